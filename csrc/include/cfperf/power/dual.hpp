// The dual iteration for downlink max-min; docs/theory/power.md derives it. It only proposes
// points, which Certificate then evaluates.
#pragma once

#include "cfperf/core/anderson.hpp"
#include "cfperf/core/math.hpp"
#include "cfperf/power/dual_point.hpp"
#include "cfperf/power/settings.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// The accelerated fixed-point iteration on the dual variables. U_k is user k's term of the upper
// bound; at the optimum, all U_k and all SINRs are equal.
template <class T>
class DualIteration {
  using Settings = MaxMinSettings;

 public:
  struct IterationResult {
    Bracket bracket;
    int iterations = 0;  // those with finite bounds
    bool is_finite = true;
  };

  CFPERF_INLINE DualIteration(int ap_count, int user_count, Arena& arena)
      : residual_(arena.allocate_table<T>(user_count, ap_count)),
        base_(arena.allocate_vector<T>(ap_count)),
        inverse_ap_cost_(arena.allocate_vector<T>(ap_count)),
        demand_(arena.allocate_vector<T>(ap_count)),
        load_(arena.allocate_vector<T>(ap_count)),
        bound_(arena.allocate_vector<T>(user_count)),
        log_iterate_(arena.allocate_vector<T>(2 * round_up_to_pack<T>(user_count))),
        log_steps_(arena.allocate_vector<T>(2 * round_up_to_pack<T>(user_count))),
        anderson_(2 * round_up_to_pack<T>(user_count), arena),
        received_signals_(user_count, arena),
        point(ap_count, user_count, arena),
        best_primal(ap_count, user_count, arena),
        best_dual(ap_count, user_count, arena) {}

  template <class ThreadGroup>
  CFPERF_STEP void start_cold(ThreadGroup& group, const PowerModel<T>& model) const {
    for_each_row(group, model.user_count, [&](int k) {
      Pack<T> sum{};
      for_each_lane_pack<T>(group, model.ap_count, [&](int m) { sum += load(model.gain[k] + m); });
      const T value = 1 / (1 + reduce_lanes(group, sum));
      if (!is_first_lane(group)) return;
      point.lambda[k] = point.weight[k] = value;
      for (int j = 1; j < model.copilot_user_count[k]; ++j) point.z[k][j] = 0;
    });
    for_each_pack<T>(group, model.ap_count,
                     [&](int m) { store(point.nu + m, splat(T(1) / model.ap_count)); });
  }

  // Iterates from `point`. z is fitted by `first_sweep_count` sweeps in the first iteration, and
  // by `sweep_count` in each later one.
  template <class ThreadGroup>
  CFPERF_STEP IterationResult run(ThreadGroup& group, const PowerModel<T>& model, double tol,
                                  int max_iterations, int first_sweep_count = 1,
                                  int sweep_count = 1) const {
    const int user_count = model.user_count, half = round_up_to_pack<T>(user_count);
    for_each_pack<T>(group, user_count, [&](int k) {
      store(log_iterate_ + k, mask_tail<T>(user_count, k, log(load(point.lambda + k))));
      store(log_iterate_ + half + k, mask_tail<T>(user_count, k, log(load(point.weight + k))));
    });
    for_each_row(group, user_count, [&](int k) {
      for_each_lane_pack<T>(group, model.ap_count, [&](int m) {
        store(residual_[k] + m,
              model.compute_net_gain(k, m, 1, [&](int j) { return point.z[k][j]; }));
      });
    });
    IterationResult result;
    typename Anderson<T>::History history;
    T level = kInfinity<T>;
    while (result.iterations < max_iterations) {
      group.poll_cancellation(8.0 * user_count * model.ap_count);
      normalize_iterate(group, user_count);
      update_interference_duals(group, model,
                                result.iterations == 0 ? first_sweep_count : sweep_count);
      level = solve_water_filling(group, model, T(Settings::kSmoothingFraction * tol), level);
      evaluate_bounds(group, model);
      const T lower = reduce_min<T>(group, user_count, make_pack_loader(received_signals_.sinr));
      const T upper = reduce_max<T>(group, user_count, make_pack_loader(bound_));
      result.is_finite = lower > 0 && is_finite(upper);
      if (!result.is_finite) break;
      ++result.iterations;
      if (lower > result.bracket.lower) {
        result.bracket.lower = lower;
        best_primal.assign(group, model, point);
      }
      if (upper < result.bracket.upper) {
        result.bracket.upper = upper;
        best_dual.assign(group, model, point);
      }
      // In double the last iterate must itself be optimal, for get_last_shape().
      const Bracket stopping{kIsFloat<T> ? result.bracket.lower : lower, result.bracket.upper};
      if (stopping.is_within_tolerance(tol)) break;
      compute_log_steps(group, user_count);

      const AndersonSettings settings{
          /*radius=*/Settings::kAndersonRadius, /*restart_growth=*/Settings::kAndersonRestartGrowth,
          /*ridge=*/Settings::kAndersonRidge, /*shift_factor=*/Settings::kAndersonShiftFactor,
          /*max_shift=*/Settings::kAndersonMaxShift};
      anderson_.extrapolate(group, history, 2 * half, log_iterate_, log_steps_, settings);
    }
    return result;
  }

  // The last iterate's allocation, as a shape for Certificate::evaluate_allocation. Rebuilding it
  // from z cancels most digits of the net gains where pilot interference is far stronger than the
  // signal.
  CFPERF_INLINE auto get_last_shape() const {
    return [this](int k, int m) {
      return point.weight[k] * positive_part(load(residual_[k] + m)) * load(inverse_ap_cost_ + m);
    };
  }

 private:
  template <class ThreadGroup>
  CFPERF_STEP void normalize_iterate(ThreadGroup& group, int user_count) const {
    const T *log_lambda = log_iterate_,
            *log_weight = log_iterate_ + round_up_to_pack<T>(user_count);
    const T max_log_lambda = reduce_max<T>(group, user_count, make_pack_loader(log_lambda));
    const T max_log_weight = reduce_max<T>(group, user_count, make_pack_loader(log_weight));
    for_each_pack<T>(group, user_count, [&](int k) {
      store(point.lambda + k, exp(load(log_lambda + k) - max_log_lambda));
      store(point.weight + k, exp(load(log_weight + k) - max_log_weight));
    });
    const T scale = 1 / reduce_sum<T>(group, user_count, make_pack_loader(point.lambda));
    for_each_pack<T>(group, user_count,
                     [&](int k) { store(point.lambda + k, scale * load(point.lambda + k)); });
  }

  template <class ThreadGroup>
  CFPERF_STEP void update_interference_duals(ThreadGroup& group, const PowerModel<T>& model,
                                             int sweep_count) const {
    compute_ap_costs(group, model, point, T(1), inverse_ap_cost_, base_);
    for (int sweep = 0; sweep < sweep_count; ++sweep) {
      for_each_row(group, model.user_count, [&](int k) {
        sweep_interference_duals(
            group, model.gain, model.get_support(k), model.copilot_user_count[k], point.lambda,
            [&](int m) { return load(model.quality[k] + m) * load(inverse_ap_cost_ + m); },
            [&](int j) { return model.copilot_users[k][j]; },
            [&](int j) { return model.coupling[k][j]; }, point.z[k], residual_[k]);
      });
    }
  }

  // Sets the AP multipliers nu, of sum 1, by water-filling, and scales the weights so that every
  // active AP is at its budget. `smoothing_fraction` of nu is distributed evenly, which keeps all
  // multipliers positive. Returns the water level.
  template <class ThreadGroup>
  CFPERF_STEP T solve_water_filling(ThreadGroup& group, const PowerModel<T>& model,
                                    T smoothing_fraction, T initial_level) const {
    const int ap_count = model.ap_count;
    const T min_multiplier = smoothing_fraction / ap_count;
    reduce_columns<T>(
        group, model.user_count, ap_count,
        [&](int k, int m) {
          const Pack<T> amplitude = point.weight[k] * positive_part(load(residual_[k] + m));
          return load(model.quality[k] + m) * amplitude * amplitude;
        },
        [&](int m, Pack<T> sum) { store(demand_ + m, sqrt(sum)); });
    // Any set of active APs gives a level at or above the true one; repeating lowers it to that.
    const auto refine_level = [&](T level) {
      Pack<T> cost{}, demand{};
      auto&& warp = group.get_warp();
      for_each_lane_pack<T>(warp, ap_count, [&](int m) {
        const Pack<T> target_cost = load(demand_ + m), floor = load(base_ + m) + min_multiplier;
        const auto is_active = level * target_cost >= floor;
        cost += is_active ? floor : Pack<T>{};
        demand += is_active ? target_cost : Pack<T>{};
      });
      return (1 - smoothing_fraction + reduce_lanes(warp, cost)) / reduce_lanes(warp, demand);
    };
    T level = refine_level(initial_level);
    if (!is_finite(level)) level = refine_level(kInfinity<T>);
    for (T next; (next = refine_level(level)) < level;) level = next;
    group.sync();
    for_each_pack<T>(group, ap_count, [&](int m) {
      const Pack<T> target_cost = level * load(demand_ + m), base = load(base_ + m);
      const Pack<T> nu = max(target_cost - base, splat(min_multiplier));
      const Pack<T> inverse = mask_tail<T>(ap_count, m, T(1) / (base + nu));
      store(point.nu + m, nu);
      store(inverse_ap_cost_ + m, inverse);
      store(load_ + m, square(target_cost * inverse));
    });
    for_each_pack<T>(group, model.user_count,
                     [&](int k) { store(point.weight + k, level * load(point.weight + k)); });
    return level;
  }

  template <class ThreadGroup>
  CFPERF_STEP void evaluate_bounds(ThreadGroup& group, const PowerModel<T>& model) const {
    received_signals_.compute_sinr(
        group, model, load_, [&](int k) { return point.weight[k]; },
        [&](int k, int m) {
          return load(model.quality[k] + m) * load(inverse_ap_cost_ + m) *
                 positive_part(load(residual_[k] + m));
        });
    for_each_row(group, model.user_count, [&](int k) {
      const T cost = compute_stream_cost(group, model, point, k, inverse_ap_cost_,
                                         [&](int m) { return load(residual_[k] + m); });
      if (is_first_lane(group)) bound_[k] = point.lambda[k] * cost;
    });
  }

  // Computes the multiplicative updates of lambda and the weights, as centered steps in their
  // logarithms.
  template <class ThreadGroup>
  CFPERF_STEP void compute_log_steps(ThreadGroup& group, int user_count) const {
    T *lambda_step = log_steps_, *weight_step = log_steps_ + round_up_to_pack<T>(user_count);
    for_each_pack<T>(group, user_count, [&](int k) {
      const Pack<T> step = -log(load(bound_ + k));
      store(lambda_step + k, T(Settings::kLambdaExponent) * step);
      store(weight_step + k,
            T(Settings::kWeightExponent) * step -
                T(Settings::kSinrExponent) * log(load(received_signals_.sinr + k)));
    });
    const T lambda_mean =
        reduce_sum<T>(group, user_count, make_pack_loader(lambda_step)) / user_count;
    const T weight_mean =
        reduce_sum<T>(group, user_count, make_pack_loader(weight_step)) / user_count;
    for_each_pack<T>(group, user_count, [&](int k) {
      store(lambda_step + k, mask_tail<T>(user_count, k, load(lambda_step + k) - lambda_mean));
      store(weight_step + k, mask_tail<T>(user_count, k, load(weight_step + k) - weight_mean));
    });
  }

  Table<T> residual_;
  T *base_, *inverse_ap_cost_, *demand_, *load_, *bound_, *log_iterate_, *log_steps_;
  Anderson<T> anderson_;
  ReceivedSignals<T> received_signals_;

 public:
  DualPoint<T> point, best_primal, best_dual;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
