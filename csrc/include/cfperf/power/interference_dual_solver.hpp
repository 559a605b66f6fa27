// Minimizes every stream's cost over z exactly, by damped Newton steps, on one CPU thread. The
// cost is convex and piecewise quadratic in z.
#pragma once

#include "cfperf/linalg/cholesky.hpp"
#include "cfperf/power/dual.hpp"
#include "cfperf/power/settings.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

class InterferenceDualSolver {
  using Settings = InteriorPointSettings;

 public:
  InterferenceDualSolver(int ap_count, int user_count, Arena& arena)
      : residual(arena.allocate_table<double>(user_count, ap_count)),
        inverse_ap_cost(arena.allocate_vector<double>(ap_count)),
        cost(arena.allocate_vector<double>(user_count)),
        active_(arena.allocate_vector<double>(ap_count)),
        previous_(arena.allocate_vector<double>(user_count)),
        newton_(user_count, round_up_to_pack<double>(user_count) + ap_count, arena) {}

  template <class ThreadGroup>
  CFPERF_STEP void run(ThreadGroup& group, const PowerModel<double>& model,
                       const DualPoint<double>& point) const {
    compute_ap_costs(group, model, point, 1.0, inverse_ap_cost);
    for (int k = 0; k < model.user_count; ++k) {
      double* z = point.z[k];
      const int interferer_count = model.copilot_user_count[k] - 1,
                rhs_column = newton_.get_rhs_column(interferer_count);
      group.poll_cancellation(double(model.ap_count) * square(interferer_count + 1));
      cost[k] = evaluate_cost(group, model, point, k);
      for (int step = 0; step < Settings::kMaxInnerIterations && interferer_count > 0; ++step) {
        build_hessian(group, model, point, k);
        for (int j = 1; j <= interferer_count; ++j) {
          const double descent =
              compute_weighted_sum(group, model, k, j, make_pack_loader(residual[k]));
          newton_.system.set(j - 1, rhs_column,
                             descent - z[j] / point.lambda[model.copilot_users[k][j]]);
          previous_[j] = z[j];
        }
        if (!newton_.factorize(group, interferer_count, 1)) break;
        newton_.back_substitute(group, interferer_count, 1);
        const double previous_cost = cost[k];
        for (double length = 1;; length = length > Settings::kMinInnerStepLength ? length / 2 : 0) {
          for (int j = 1; j <= interferer_count; ++j) {
            z[j] = previous_[j] + (length > 0 ? length * newton_.system(j - 1, rhs_column) : 0);
          }
          cost[k] = evaluate_cost(group, model, point, k);
          if (cost[k] <= previous_cost * (1 + Settings::kInnerRounding) || length == 0) break;
        }
        if (!(cost[k] < previous_cost * (1 - Settings::kMinInnerDecrease))) break;
      }
    }
  }

  // visit(by co-pilot user, by AP) for each row of L^-1 T, where L L^T is half the cost's Hessian
  // in z and T is half its mixed derivative in z and (lambda of the co-pilot users, AP costs), up
  // to sign.
  template <class ThreadGroup, class Visit>
  void for_each_sensitivity_row(ThreadGroup& group, const PowerModel<double>& model,
                                const DualPoint<double>& point, int k, Visit visit) const {
    const int interferer_count = model.copilot_user_count[k] - 1,
              rhs_column = newton_.get_rhs_column(interferer_count);
    if (interferer_count == 0) return;
    build_hessian(group, model, point, k);
    for (int j = 1; j <= interferer_count; ++j) {
      const int copilot = model.copilot_users[k][j];
      double* row = newton_.system.values[j - 1] + rhs_column;
      for (int i = 0; i < rhs_column; ++i) row[i] = 0;
      row[j - 1] = -point.z[k][j] / square(point.lambda[copilot]);
      for_each_pack<double>(group, model.ap_count, [&](int m) {
        store(row + rhs_column + m, model.coupling[k][j] * load(active_ + m) *
                                        load(model.gain[copilot] + m) * load(residual[k] + m) *
                                        load(inverse_ap_cost + m));
      });
    }
    if (!newton_.factorize(group, interferer_count, rhs_column + model.ap_count)) return;
    for (int j = 0; j < interferer_count; ++j) {
      visit(newton_.system.values[j] + rhs_column, newton_.system.values[j] + 2 * rhs_column);
    }
  }

  Table<double> residual;  // the net gains
  double *inverse_ap_cost, *cost;

 private:
  template <class ThreadGroup>
  double evaluate_cost(ThreadGroup& group, const PowerModel<double>& model,
                       const DualPoint<double>& point, int k) const {
    for_each_pack<double>(group, model.ap_count, [&](int m) {
      store(residual[k] + m, model.compute_net_gain(k, m, 1, [&](int j) { return point.z[k][j]; }));
    });
    return compute_stream_cost(group, model, point, k, inverse_ap_cost,
                               make_pack_loader(residual[k]));
  }

  template <class ThreadGroup, class Values>
  double compute_weighted_sum(ThreadGroup& group, const PowerModel<double>& model, int k, int j,
                              Values values) const {
    const double* gain = model.gain[model.copilot_users[k][j]];
    return model.coupling[k][j] * reduce_sum<double>(group, model.ap_count, [&](int m) {
             return load(active_ + m) * load(gain + m) * values(m);
           });
  }

  template <class ThreadGroup>
  void build_hessian(ThreadGroup& group, const PowerModel<double>& model,
                     const DualPoint<double>& point, int k) const {
    for_each_pack<double>(group, model.ap_count, [&](int m) {
      const Pack<double> curvature = load(model.quality[k] + m) * load(inverse_ap_cost + m);
      store(active_ + m, load(residual[k] + m) > 0 ? curvature : Pack<double>{});
    });
    for (int i = 1; i < model.copilot_user_count[k]; ++i) {
      double* row = newton_.system.values[i - 1];
      for (int j = i; j < model.copilot_user_count[k]; ++j) {
        row[j - 1] = model.coupling[k][j] *
                     compute_weighted_sum(group, model, k, i,
                                          make_pack_loader(model.gain[model.copilot_users[k][j]]));
      }
      row[i - 1] =
          row[i - 1] * (1 + Settings::kInnerRidge) + 1 / point.lambda[model.copilot_users[k][i]];
    }
  }

  double *active_, *previous_;
  Cholesky<double> newton_;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
