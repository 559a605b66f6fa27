// The interior-point method's Hessian, in the relative unknowns (dy / y, dt / t), as a sum of
// rank-one terms. It leaves out the one indefinite term, which comes from t lambda_k.
#pragma once

#include <algorithm>

#include "cfperf/power/interference_dual_solver.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

class SlackHessian {
 public:
  Cholesky<double> newton;  // the Hessian and four right-hand sides
  Table<double> gradients;  // of each slack

  SlackHessian(int ap_count, int user_count, Arena& arena)
      : newton(user_count + ap_count + 1, 4, arena),
        gradients(arena.allocate_table<double>(user_count, user_count + ap_count + 1)),
        terms_(arena.allocate_table<double>(kTermCapacity, user_count + ap_count + 1)),
        term_weights_(arena.allocate_vector<double>(kTermCapacity)),
        diagonal_(arena.allocate_vector<double>(user_count + ap_count)),
        descent_(arena.allocate_vector<double>(user_count + ap_count + 1 + kWidth<double>)) {}

  // `power` holds the slacks' multipliers, and `objective` the gradient of the log objective.
  template <class ThreadGroup>
  void build_hessian(ThreadGroup& group, const PowerModel<double>& model,
                     const DualPoint<double>& point, const InterferenceDualSolver& inner_solver,
                     const double* y, double t, bool t_is_free, const double* power,
                     const double* slack, const double* objective) {
    const int user_count = model.user_count, ap_count = model.ap_count;
    size_ = user_count + ap_count;
    for (int i = 0; i <= size_; ++i) std::fill_n(newton.system.values[i], size_ + 1, 0.0);
    std::fill_n(diagonal_, size_, 0.0);
    append_term(group, 1, objective);
    for (int k = 0; k < user_count; ++k) {
      const double cost = inner_solver.cost[k], weight = 2 * power[k] / square(cost);
      // Minus the gradient of S_k, first in (lambda, AP cost).
      std::fill_n(descent_, user_count, 0.0);
      for (int j = 1; j < model.copilot_user_count[k]; ++j) {
        descent_[model.copilot_users[k][j]] = square(point.z[k][j] / y[model.copilot_users[k][j]]);
      }
      for (int m = 0; m < ap_count; ++m) {
        const double amplitude =
            max(inner_solver.residual[k][m], 0.0) * inner_solver.inverse_ap_cost[m];
        descent_[user_count + m] = model.quality[k][m] * square(amplitude);
      }
      for (int i = 0; i < size_; ++i) diagonal_[i] += weight * descent_[i];
      convert_to_unknowns(group, model, y, descent_);
      append_term(group, -weight / cost, descent_);

      for (int i = 0; i < size_; ++i) gradients[k][i] = descent_[i] / square(cost);
      gradients[k][k] -= t * y[k];
      gradients[k][size_] = t_is_free ? -t * y[k] : 0;
      append_term(group, power[k] / slack[k], gradients[k]);

      // Minimizing over z reduces the curvature.
      inner_solver.for_each_sensitivity_row(group, model, point, k,
                                            [&](const double* by_copilot, const double* by_ap) {
                                              double* term = append_term(group, -weight);
                                              for (int j = 1; j < model.copilot_user_count[k]; ++j)
                                                term[model.copilot_users[k][j]] = by_copilot[j - 1];
                                              std::copy_n(by_ap, ap_count, term + user_count);
                                              convert_to_unknowns(group, model, y, term);
                                            });
    }
    for (int m = 0; m < ap_count; ++m) {
      double* term =
          append_term(group, diagonal_[user_count + m] * inner_solver.inverse_ap_cost[m]);
      for (int k = 0; k < user_count; ++k) term[k] = model.gain[k][m] * y[k];
      term[user_count + m] = y[user_count + m];
    }
    flush_terms(group);
    for (int k = 0; k < user_count; ++k) newton.system.values[k][k] += diagonal_[k] * y[k];
  }

 private:
  static constexpr int kTermCapacity = 64;  // added together, by one product

  // Turns a gradient in (lambda, AP cost) into one in the unknowns.
  template <class ThreadGroup>
  CFPERF_STEP void convert_to_unknowns(ThreadGroup& group, const PowerModel<double>& model,
                                       const double* y, double* row) const {
    for (int k = 0; k < model.user_count; ++k) {
      row[k] += reduce_sum<double>(group, model.ap_count, [&](int m) {
        return load(model.gain[k] + m) * load(row + model.user_count + m);
      });
    }
    for_each_pack<double>(group, size_,
                          [&](int i) { store(row + i, load(row + i) * load(y + i)); });
    row[size_] = 0;
  }

  // The Hessian gains weight * row row^T, for the returned row: a copy of `values`, or zeros.
  template <class ThreadGroup>
  double* append_term(ThreadGroup& group, double weight, const double* values = nullptr) {
    if (pending_count_ == kTermCapacity) flush_terms(group);
    term_weights_[pending_count_] = weight;
    double* row = terms_[pending_count_++];
    values ? std::copy_n(values, size_ + 1, row) : std::fill_n(row, size_ + 1, 0.0);
    return row;
  }

  template <class ThreadGroup>
  CFPERF_STEP void flush_terms(ThreadGroup& group) {
    const Matrix<double> hessian = newton.system;
    multiply_matrices_fused<double>(
        group, {0, size_ + 1}, {0, size_ + 1}, UpperTriangleRange{pending_count_},
        [&](int i, int d) { return terms_[d][i]; },
        [&](int d, int j) { return term_weights_[d] * load(terms_[d] + j); },
        [&](int i, int j, Pack<double> sum) {
          hessian.set_pack(i, j, hessian.get_pack(i, j) + sum);
        });
    pending_count_ = 0;
  }

  Table<double> terms_;
  double *term_weights_, *diagonal_, *descent_;
  int size_ = 0, pending_count_ = 0;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
