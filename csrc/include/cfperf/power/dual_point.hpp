// The dual variables of downlink max-min power control, and the terms of its dual function.
#pragma once

#include "cfperf/core/math.hpp"
#include "cfperf/power/model.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// A dual point gives an upper bound from (lambda, nu, z), and an allocation whose stream k is
// proportional to weight_k * max(net gain, 0) / (nu + lambda . gain).
template <class T>
struct DualPoint {
  T *lambda, *weight;  // [user]
  T* nu;               // [ap]
  Table<T> z;          // [user][copilot]

  CFPERF_INLINE DualPoint(int ap_count, int user_count, Arena& arena)
      : lambda(arena.allocate_vector<T>(user_count)),
        weight(arena.allocate_vector<T>(user_count)),
        nu(arena.allocate_vector<T>(ap_count)),
        z(arena.allocate_cold_table<T>(user_count, user_count)) {}

  template <class ThreadGroup, class Model, class From>
  CFPERF_STEP void assign(ThreadGroup& group, const Model& model,
                          const DualPoint<From>& other) const {
    parallel_for(group, model.user_count, [&](int k) {
      lambda[k] = T(other.lambda[k]);
      weight[k] = T(other.weight[k]);
      for (int j = 1; j < model.copilot_user_count[k]; ++j) z[k][j] = T(other.z[k][j]);
    });
    copy(group, model.ap_count, other.nu, nu);
  }
};

// Lower and upper bounds on the optimal minimum SINR.
struct Bracket {
  double lower = 0, upper = kInfinity<double>;
  CFPERF_INLINE bool is_within_tolerance(double tol) const { return lower >= (1 - tol) * upper; }
};

// Sets the inverse of each AP's cost of power, nu_scale * nu_m + base_m, with base = lambda . gain.
template <class T, class ThreadGroup>
CFPERF_STEP void compute_ap_costs(ThreadGroup& group, const PowerModel<T>& model,
                                  const DualPoint<T>& point, T nu_scale, T* inverse_ap_cost,
                                  T* base = nullptr) {
  reduce_columns<T>(
      group, model.user_count, model.ap_count,
      [&](int k, int m) { return point.lambda[k] * load(model.gain[k] + m); },
      [&](int m, Pack<T> sum) {
        if (base) store(base + m, sum);
        const Pack<T> ap_cost = sum + nu_scale * load(point.nu + m);
        store(inverse_ap_cost + m, mask_tail<T>(model.ap_count, m, T(1) / ap_cost));
      });
}

// U_k / lambda_k, given the net gain residual(m) that belongs to the point's z.
template <class T, class ThreadGroup, class Residual>
CFPERF_INLINE T compute_stream_cost(ThreadGroup& group, const PowerModel<T>& model,
                                    const DualPoint<T>& point, int k, const T* inverse_ap_cost,
                                    Residual residual) {
  Pack<T> cost{};
  for_each_lane_pack<T>(group, model.get_support(k), [&](int m) {
    const Pack<T> r = positive_part(residual(m));
    cost += load(model.quality[k] + m) * r * (r * load(inverse_ap_cost + m));
  });
  T sum = reduce_lanes(group, cost);
  for (int j = 1; j < model.copilot_user_count[k]; ++j) {
    sum += point.z[k][j] * (point.z[k][j] / point.lambda[model.copilot_users[k][j]]);
  }
  return sum;
}

// One Gauss-Seidel sweep over a user's z, the dual variables of its pilot interference. It keeps
// `residual`, the net gain, current in `support`. curvature(m) is quality / AP cost; get_copilot(j)
// and coupling(j) describe co-pilot user j > 0.
template <class T, class ThreadGroup, class Curvature, class GetCopilot, class Coupling>
CFPERF_INLINE void sweep_interference_duals(ThreadGroup& group, const Table<T>& gain,
                                            Support support, int copilot_user_count,
                                            const T* lambda, Curvature curvature,
                                            GetCopilot get_copilot, Coupling coupling, T* z,
                                            T* residual) {
  for (int j = 1; j < copilot_user_count; ++j) {
    const T* other = gain[get_copilot(j)];
    const T previous_z = z[j], c = coupling(j), coupled_lambda = lambda[get_copilot(j)] * c;
    Pack<T> slope{}, second_derivative{};
    for_each_lane_pack<T>(group, support, [&](int m) {
      const Pack<T> r = load(residual + m), g = load(other + m);
      const Pack<T> q = r > Pack<T>{} ? curvature(m) * g : Pack<T>{};
      slope += q * r;
      second_derivative += q * g;
    });
    const T step = max((coupled_lambda * reduce_lanes(group, slope) - previous_z) /
                           (coupled_lambda * c * reduce_lanes(group, second_derivative) + 1),
                       -previous_z);
    if (is_first_lane(group)) z[j] = previous_z + step;
    for_each_lane_pack<T>(group, support, [&](int m) {
      store(residual + m, load(residual + m) - step * c * load(other + m));
    });
  }
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
