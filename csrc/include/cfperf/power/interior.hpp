// The fallback for downlink max-min, on one CPU thread: a primal-dual interior-point method in the
// user_count + ap_count unknowns y = (lambda, nu) > 0. With S_k(y) the minimum stream cost over z,
// the constraints are sum(nu) = 1 and slack_k = 1 / S_k(y) - t lambda_k >= 0, where 1 / S_k is
// concave. Their multipliers are the powers of the streams. It solves two problems.
//
// `refine_solution` maximizes ln t at sum(lambda) = 1. From the dual iteration's best point this
// takes about 15 steps, but it is not convex, and can converge slowly where noise is negligible.
// After each step t is set to its optimal value, so every y is feasible.
//
// `test_feasibility` maximizes ln sum(lambda) at a fixed t, which is convex. A sum above 1 proves
// that the SINR 1 / t is infeasible; otherwise the multipliers achieve it.
#pragma once

#include "cfperf/power/settings.hpp"
#include "cfperf/power/slack_hessian.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

class InteriorPoint {
  using Settings = InteriorPointSettings;

 public:
  DualPoint<double> point;

  InteriorPoint(int ap_count, int user_count, Arena& arena)
      : point(ap_count, user_count, arena),
        inner_solver_(ap_count, user_count, arena),
        hessian_(ap_count, user_count, arena) {
    for (double** vector :
         {&y_, &trial_, &bound_multiplier_, &step_, &rhs_[0], &rhs_[1], &rhs_[2], &rhs_[3]}) {
      *vector = arena.allocate_vector<double>(user_count + ap_count + 1);
    }
    for (double** vector : {&slack_, &power_, &next_power_})
      *vector = arena.allocate_vector<double>(user_count);
  }

  // Both call is_done(point) after each step, with weights that are right up to a common factor,
  // and return the steps taken. `refine_solution` starts from `point`, whose bounds are a relative
  // `gap` apart.
  template <class ThreadGroup, class IsDone>
  int refine_solution(ThreadGroup& group, const PowerModel<double>& model, double gap,
                      int max_iterations, IsDone is_done) {
    user_count_ = model.user_count, unknown_count_ = model.user_count + model.ap_count,
    is_feasibility_test_ = false;
    gap = min(gap, Settings::kMaxInitialGap);
    const double lambda_sum =
        reduce_sum<double>(group, user_count_, make_pack_loader(point.lambda));
    const double nu_sum = reduce_sum<double>(group, model.ap_count, make_pack_loader(point.nu));
    for (int i = 0; i < unknown_count_; ++i) {
      y_[i] = i < user_count_
                  ? point.lambda[i] / lambda_sum
                  : (1 - gap) * point.nu[i - user_count_] / nu_sum + gap / model.ap_count;
    }
    return follow_path(group, model, gap, max_iterations, is_done);
  }

  template <class ThreadGroup, class IsDone>
  int test_feasibility(ThreadGroup& group, const PowerModel<double>& model, double sinr,
                       int max_iterations, IsDone is_done) {
    user_count_ = model.user_count, unknown_count_ = model.user_count + model.ap_count,
    is_feasibility_test_ = true, t_ = 1 / sinr;
    for (int k = 0; k < user_count_; ++k) {
      const double single_user_gain = reduce_sum<double>(group, model.ap_count, [&](int m) {
        return load(model.quality[k] + m) * square(model.coupling[k][0] * load(model.gain[k] + m));
      });
      y_[k] = Settings::kInitialLambdaFraction * sinr / (model.ap_count * single_user_gain);
      for (int j = 1; j < model.copilot_user_count[k]; ++j) point.z[k][j] = 0;
    }
    for (int i = user_count_; i < unknown_count_; ++i) y_[i] = 1.0 / model.ap_count;
    return follow_path(group, model, Settings::kInitialFeasibilityGap, max_iterations, is_done);
  }

 private:
  // Right-hand sides of the Newton system, in the unknowns (dy / y, dt / t).
  enum RightHandSide { kObjective, kBarrier, kFixed, kNuSum };

  template <class ThreadGroup, class IsDone>
  int follow_path(ThreadGroup& group, const PowerModel<double>& model, double gap,
                  int max_iterations, IsDone is_done) {
    mu_ = gap / (user_count_ + unknown_count_);
    set_point(group, model, y_);
    compute_merit(y_);
    for (int k = 0; k < user_count_; ++k) power_[k] = mu_ / slack_[k];
    for (int i = 0; i < unknown_count_; ++i) bound_multiplier_[i] = mu_;
    for (int steps = 1; steps <= max_iterations; ++steps) {
      if (!solve_newton(group, model)) return steps;
      double decrement = compute_direction();
      if (decrement < (is_feasibility_test_ ? Settings::kFeasibilityCenteringFactor
                                            : Settings::kRefinementCenteringFactor) *
                          mu_) {
        mu_ /= Settings::kBarrierDivisor;
        decrement = compute_direction();
      }
      for (int k = 0; k < user_count_; ++k) {
        const double change = reduce_sum<double>(group, unknown_count_ + 1, [&](int i) {
          return load(hessian_.gradients[k] + i) * load(step_ + i);
        });
        next_power_[k] = (mu_ - power_[k] * change) / slack_[k];
        point.weight[k] = sqrt(max(next_power_[k], Settings::kMinPowerFraction * power_[k])) /
                          inner_solver_.cost[k];
      }
      if (is_done(point) || mu_ < Settings::kMinBarrier || !search_line(group, model, decrement))
        return steps;
    }
    return max_iterations;
  }

  template <class ThreadGroup>
  void set_point(ThreadGroup& group, const PowerModel<double>& model, const double* y) {
    copy(group, user_count_, y, point.lambda);
    copy(group, model.ap_count, y + user_count_, point.nu);
    inner_solver_.run(group, model, point);
  }

  // Sets the slacks, and t where it is free, and returns the barrier function: NaN if infeasible.
  double compute_merit(const double* y) {
    double logs = 0, lambda_sum = 0;
    if (!is_feasibility_test_) choose_t(y);
    for (int k = 0; k < user_count_; ++k) {
      if (is_feasibility_test_) slack_[k] = 1 / inner_solver_.cost[k] - t_ * y[k];
      logs += log(slack_[k]);
      lambda_sum += y[k];
    }
    for (int i = 0; i < unknown_count_; ++i) logs += log(y[i]);
    return log(is_feasibility_test_ ? lambda_sum : t_) + mu_ * logs;
  }

  // Newton's method on relative_margin = 1 - t / max_t, which approaches the root from one side.
  void choose_t(const double* y) {
    double max_t = kInfinity<double>, relative_margin = mu_ / (1 + mu_);
    for (int k = 0; k < user_count_; ++k)
      max_t = min(slack_[k] = 1 / (inner_solver_.cost[k] * y[k]), max_t);
    for (int k = 0; k < user_count_; ++k) slack_[k] = (slack_[k] - max_t) / max_t;
    for (int iteration = 0; iteration < Settings::kMaxLevelIterations; ++iteration) {
      double slope = -1 / (1 - relative_margin), second_derivative = square(slope);
      for (int k = 0; k < user_count_; ++k) {
        slope += mu_ / (slack_[k] + relative_margin);
        second_derivative += mu_ / square(slack_[k] + relative_margin);
      }
      relative_margin += slope / second_derivative;
      if (abs(slope / second_derivative) < Settings::kLevelTolerance * relative_margin) break;
    }
    t_ = max_t * (1 - relative_margin);
    for (int k = 0; k < user_count_; ++k) slack_[k] = y[k] * max_t * (slack_[k] + relative_margin);
  }

  template <class ThreadGroup>
  bool solve_newton(ThreadGroup& group, const PowerModel<double>& model) {
    const Cholesky<double>& newton = hessian_.newton;
    const int order = unknown_count_ + 1, rhs_column = newton.get_rhs_column(order);
    const double lambda_sum = reduce_sum<double>(group, user_count_, make_pack_loader(y_));
    for (int i = 0; i < order; ++i) {
      rhs_[is_feasibility_test_ ? kFixed : kObjective][i] = i == unknown_count_;
      rhs_[is_feasibility_test_ ? kObjective : kFixed][i] =
          i < user_count_ ? y_[i] / lambda_sum : 0;
      rhs_[kNuSum][i] = i >= user_count_ && i < unknown_count_ ? y_[i] : 0;
    }
    // Rounding can leave the Hessian indefinite; a ridge then repairs it.
    for (double ridge : Settings::kRidges) {
      hessian_.build_hessian(group, model, point, inner_solver_, y_, t_, !is_feasibility_test_,
                             power_, slack_, rhs_[kObjective]);
      for (int i = 0; i < order; ++i) {
        double* row = newton.system.values[i];
        row[i] += (i < unknown_count_ ? bound_multiplier_[i] : is_feasibility_test_) +
                  ridge * abs(row[i]);
        rhs_[kBarrier][i] = i < unknown_count_;
        for (int k = 0; k < user_count_; ++k)
          rhs_[kBarrier][i] += hessian_.gradients[k][i] / slack_[k];
        for (int j = 0; j < 4; ++j) row[rhs_column + j] = rhs_[j][i];
      }
      if (!newton.factorize(group, order, 4)) continue;
      newton.back_substitute(group, order, 4);
      return true;
    }
    return false;
  }

  // Combines the solutions into a step that keeps both equalities. Returns the Newton decrement.
  double compute_direction() {
    const auto get_solution = [&](int i, RightHandSide rhs_index) {
      return hessian_.newton.system(i,
                                    hessian_.newton.get_rhs_column(unknown_count_ + 1) + rhs_index);
    };
    double sums[2][3] = {};
    for (int i = 0; i <= unknown_count_; ++i) {
      step_[i] = get_solution(i, kObjective) + mu_ * get_solution(i, kBarrier);
      for (int j = 0; j < 2; ++j) {
        sums[j][0] += rhs_[kFixed + j][i] * get_solution(i, kFixed);
        sums[j][1] += rhs_[kFixed + j][i] * get_solution(i, kNuSum);
        sums[j][2] += rhs_[kFixed + j][i] * step_[i];
      }
    }
    const double determinant = sums[0][0] * sums[1][1] - sums[0][1] * sums[1][0];
    const double first = (sums[0][2] * sums[1][1] - sums[0][1] * sums[1][2]) / determinant;
    const double second = (sums[0][0] * sums[1][2] - sums[0][2] * sums[1][0]) / determinant;
    double decrement = 0;
    for (int i = 0; i <= unknown_count_; ++i) {
      step_[i] -= first * get_solution(i, kFixed) + second * get_solution(i, kNuSum);
      decrement += step_[i] * (rhs_[kObjective][i] + mu_ * rhs_[kBarrier][i]);
    }
    return decrement;
  }

  template <class ThreadGroup>
  bool search_line(ThreadGroup& group, const PowerModel<double>& model, double decrement) {
    const double initial_merit = compute_merit(y_);
    double length = Settings::kBoundaryFraction /
                    max(-reduce_min<double>(group, unknown_count_, make_pack_loader(step_)),
                        Settings::kBoundaryFraction);
    for (int halvings = 0;; ++halvings, length /= 2) {
      if (halvings == Settings::kMaxHalvings) return false;
      for (int i = 0; i < unknown_count_; ++i) trial_[i] = y_[i] * (1 + length * step_[i]);
      set_point(group, model, trial_);
      if (compute_merit(trial_) >=
          initial_merit + Settings::kArmijoFraction * length * decrement - Settings::kMeritRounding)
        break;
    }
    const auto update_multiplier = [&](double old, double next, double central) {
      return min(max(max(old + length * (next - old), Settings::kMinMultiplierFraction * old),
                     central / Settings::kCentralPathBand),
                 central * Settings::kCentralPathBand);
    };
    for (int k = 0; k < user_count_; ++k)
      power_[k] = update_multiplier(power_[k], next_power_[k], mu_ / slack_[k]);
    for (int i = 0; i < unknown_count_; ++i) {
      const double growth = trial_[i] / y_[i], multiplier = bound_multiplier_[i];
      bound_multiplier_[i] =
          update_multiplier(multiplier * growth, (mu_ - multiplier * step_[i]) * growth, mu_);
      y_[i] = trial_[i];
    }
    return true;
  }

  InterferenceDualSolver inner_solver_;
  SlackHessian hessian_;
  double *y_, *trial_, *step_, *rhs_[4];
  double* bound_multiplier_;  // the multiplier of y_i >= 0, times y_i
  double *slack_, *power_, *next_power_;
  int user_count_ = 0, unknown_count_ = 0;
  bool is_feasibility_test_ = false;
  double mu_ = 0, t_ = 0;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
