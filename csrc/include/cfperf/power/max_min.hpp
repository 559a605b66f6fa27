// Certified downlink max-min: the dual iteration in float, then in double, then the interior-point
// method. Each stage runs only if the relative gap of the bounds still exceeds `tol`.
#pragma once

#include "cfperf/core/solver_choice.hpp"
#include "cfperf/power/certificate.hpp"
#include "cfperf/power/settings.hpp"
#ifndef CFPERF_GPU_BUILD
#include "cfperf/power/interior.hpp"
#endif

namespace cfperf {
inline namespace CFPERF_TARGET {

// For thread groups of several threads, which cannot run the interior-point method.
struct NoFallback {
  CFPERF_INLINE NoFallback(int, int, Arena&) {}
};

template <class Fallback>
class BasicMaxMin {
  using Settings = MaxMinSettings;

 public:
  CFPERF_INLINE BasicMaxMin(const NetworkJob& job, Arena& arena)
      : float_model_(job.aps, job.users, arena),
        float_stage_(job.aps, job.users, arena),
        end_of_hot_(arena),
        network(job, arena),
        certificate(job.aps, job.users, arena),
        candidate_(job.aps, job.users, arena),
        best_(job.aps, job.users, arena),
        double_stage_(job.aps, job.users, arena),
        fallback_(job.aps, job.users, arena) {}

  static double estimate_cost(const NetworkJob& job) { return 2000 + 8.0 * job.aps * job.users; }

  template <class ThreadGroup>
  CFPERF_INLINE void solve(ThreadGroup& group, const MaxMinJob& job, Index drop) {
    read_drop(group, job, drop);
    const PowerModel<double>& model = network.model;
    const auto write_allocation = [&] { write_best_allocation(group, job, drop); };
    Progress progress;
    if (model.user_count > 0) {
      const bool is_warm_start = job.start && read_start(group, job.start.at(job.batch, drop));
      optimize(group, job.tol, job.max_iterations, is_warm_start, progress, write_allocation);
    }
    if (!(progress.bracket.lower > 0)) {  // nothing was written
      const double min_sinr = certificate.evaluate_allocation(
          group, model, make_equal_power_shape(group, network, model, candidate_.nu));
      progress.bracket.lower = max(min_sinr, 0.0);
      if (model.user_count == 0) progress.bracket = {0, 0};
      write_allocation();
    }
    write_outputs(group, job, drop, progress);
  }

  // The jobs for which a GPU runs the first stage as its own kernel.
  CFPERF_INLINE static bool has_first_stage(const MaxMinJob& job) {
    return job.tol >= Settings::kMinFloatTolerance;
  }

  // False if the drop needs `solve`.
  template <class ThreadGroup>
  CFPERF_INLINE bool solve_first_stage(ThreadGroup& group, const MaxMinJob& job, Index drop) {
    read_drop(group, job, drop);
    if (network.model.user_count == 0) return false;
    const bool is_warm_start = job.start && read_start(group, job.start.at(job.batch, drop));
    Progress progress;
    run_first_stage(group, job.tol, job.max_iterations, is_warm_start, progress,
                    [&] { write_best_allocation(group, job, drop); });
    if (!(progress.bracket.lower > 0 && progress.is_done(job.tol, job.max_iterations)))
      return false;
    write_outputs(group, job, drop, progress);
    return true;
  }

  struct Progress {
    Bracket bracket;
    int iterations = 0;
    CFPERF_INLINE bool has_dual() const { return bracket.upper > 0 && is_finite(bracket.upper); }
    CFPERF_INLINE bool is_done(double tol, int max_iterations) const {
      return bracket.is_within_tolerance(tol) || iterations >= max_iterations;
    }
  };

  // Solves `network`, from get_best_dual() if `is_warm_start`. Calls on_improvement() after
  // evaluating a better allocation.
  template <class ThreadGroup, class OnImprovement>
  CFPERF_INLINE void optimize(ThreadGroup& group, double tol, int max_iterations,
                              bool is_warm_start, Progress& progress,
                              OnImprovement on_improvement) {
    run_first_stage(group, tol, max_iterations, is_warm_start, progress, on_improvement);
    run_later_stages(group, tol, max_iterations, is_warm_start || progress.has_dual(), progress,
                     on_improvement);
  }

  // The iteration in float and its certificate in double, which finish nearly all drops.
  template <class ThreadGroup, class OnImprovement>
  CFPERF_INLINE void run_first_stage(ThreadGroup& group, double tol, int max_iterations,
                                     bool is_warm_start, Progress& progress,
                                     OnImprovement on_improvement) {
    if (tol < Settings::kMinFloatTolerance) return;
    float_model_.convert_from(group, network.model);
    run_dual_iteration(group, float_stage_, float_model_, tol - Settings::kFloatMargin,
                       min(Settings::kMaxFloatIterations, max_iterations), is_warm_start, 1,
                       progress, on_improvement);
  }

  // Continues from get_best_dual() if `is_warm_start`. Of the first stage, it needs only that point
  // and `progress`.
  template <class ThreadGroup, class OnImprovement>
  CFPERF_INLINE void run_later_stages(ThreadGroup& group, double tol, int max_iterations,
                                      bool is_warm_start, Progress& progress,
                                      OnImprovement on_improvement) {
    const double margin = Certificate::get_rounding_margin(network.model.user_count);
    for (; !progress.is_done(tol, max_iterations); is_warm_start = false) {
      const bool stayed_finite = run_dual_iteration(
          group, double_stage_, network.model, tol - margin,
          min(Settings::kMaxDoubleIterations, max_iterations - progress.iterations), is_warm_start,
          Settings::kDoubleSweepCount, progress, on_improvement);
      if (stayed_finite && !progress.bracket.is_within_tolerance(tol)) {
        update_lower_bound(evaluate_last_iterate(group), progress, on_improvement);
      }
      if (stayed_finite || !is_warm_start) break;  // only a start that overflows is discarded
    }
    if constexpr (!std::is_same_v<Fallback, NoFallback>) {
      if (progress.has_dual())
        run_interior_point(group, tol, max_iterations, progress, on_improvement);
    }
  }

  // The fallback, of cubic cost, on one CPU thread. It starts from get_best_dual().
  template <class ThreadGroup, class OnImprovement>
  void run_interior_point(ThreadGroup& group, double tol, int max_iterations, Progress& progress,
                          OnImprovement on_improvement) {
    if (progress.is_done(tol, max_iterations)) return;
    const PowerModel<double>& model = network.model;
    Bracket& bracket = progress.bracket;
    const auto get_limit = [&](int count) {
      return min(count, max_iterations - progress.iterations);
    };
    const auto update_bounds = [&](const DualPoint<double>& point) {
      update_lower_bound(certificate.compute_lower_bound(group, model, point, true), progress,
                         on_improvement);
      update_upper_bound(group, point, progress);
      return bracket.is_within_tolerance(tol);
    };
    fallback_.point.assign(group, model, best_);
    const double gap = 1 - bracket.lower / bracket.upper;
    progress.iterations += fallback_.refine_solution(
        group, model, gap, get_limit(Settings::kMaxRefinementIterations), update_bounds);
    // Bisection. A test overshoots its target, so a few of them close the bracket.
    for (bool narrowed = true; narrowed && !progress.is_done(tol, max_iterations);) {
      const Bracket previous = bracket;
      const double sinr =
          sqrt(max(previous.lower, Settings::kMinBisectionRatio * previous.upper) * previous.upper);
      progress.iterations += fallback_.test_feasibility(
          group, model, sinr, get_limit(Settings::kMaxFeasibilityIterations),
          [&](const auto& point) {
            return update_bounds(point) || bracket.upper < sinr ||
                   bracket.lower > sinr * (1 - tol / Settings::kFeasibilityToleranceDivisor);
          });
      narrowed = bracket.upper < previous.upper || bracket.lower > previous.lower;
    }
  }

  // The point that gave the best upper bound.
  CFPERF_INLINE const DualPoint<double>& get_best_dual() const { return best_; }

 private:
  template <class ThreadGroup>
  CFPERF_INLINE void read_drop(ThreadGroup& group, const MaxMinJob& job, Index drop) {
    network.read_drop(group, job, drop, true);
    network.model.remove_disjoint_copilots(group, candidate_.z);
  }

  template <class ThreadGroup>
  CFPERF_INLINE void write_best_allocation(ThreadGroup& group, const MaxMinJob& job,
                                           Index drop) const {
    certificate.write_allocation(group, network, network.model, network.budget, job, drop, true,
                                 false);
  }

  template <class ThreadGroup>
  CFPERF_INLINE void write_outputs(ThreadGroup& group, const MaxMinJob& job, Index drop,
                                   const Progress& progress) const {
    if (job.dual) write_dual(group, job.dual.at(job.batch, drop), progress.has_dual());
    write_status(group, job, drop, progress.bracket, progress.iterations);
  }

  // `lower` is the minimum SINR of the allocation that the certificate evaluated last.
  template <class OnImprovement>
  CFPERF_INLINE static void update_lower_bound(double lower, Progress& progress,
                                               OnImprovement on_improvement) {
    if (!(lower > progress.bracket.lower && is_finite(lower))) return;
    progress.bracket.lower = lower;
    on_improvement();
  }

  template <class ThreadGroup>
  CFPERF_INLINE void update_upper_bound(ThreadGroup& group, const DualPoint<double>& point,
                                        Progress& progress) const {
    const double upper = certificate.compute_upper_bound(group, network.model, point);
    if (!(upper < progress.bracket.upper)) return;
    progress.bracket.upper = upper;
    best_.assign(group, network.model, point);
  }

  // Runs the dual iteration and certifies its best points. False if its arithmetic failed
  // numerically.
  template <class ThreadGroup, class T, class OnImprovement>
  CFPERF_INLINE bool run_dual_iteration(ThreadGroup& group, const DualIteration<T>& iteration,
                                        const PowerModel<T>& model, double tol, int max_iterations,
                                        bool is_warm_start, int sweep_count, Progress& progress,
                                        OnImprovement on_improvement) const {
    if (is_warm_start) {
      iteration.point.assign(group, network.model, best_);
    } else {
      iteration.start_cold(group, model);
    }
    const auto result =
        iteration.run(group, model, tol, max_iterations,
                      is_warm_start ? Settings::kWarmSweepCount : sweep_count, sweep_count);
    progress.iterations += result.iterations;
    if (result.iterations > 0) {
      candidate_.assign(group, network.model, iteration.best_primal);
      update_lower_bound(certificate.compute_lower_bound(group, network.model, candidate_),
                         progress, on_improvement);
      candidate_.assign(group, network.model, iteration.best_dual);
      update_upper_bound(group, candidate_, progress);
    }
    return result.is_finite;
  }

  template <class ThreadGroup>
  CFPERF_STEP double evaluate_last_iterate(ThreadGroup& group) const {
    return certificate.evaluate_allocation(group, network.model, double_stage_.get_last_shape());
  }

  // The stored form is (lambda, weight, nu), with users in the job's order. Zeros mean no start.
  template <class ThreadGroup>
  CFPERF_STEP bool read_start(ThreadGroup& group, Slice start) const {
    const int user_count = network.model.user_count, ap_count = network.model.ap_count,
              total_user_count = network.total_user_count;
    parallel_for(group, user_count, [&](int k) {
      best_.lambda[k] = start(network.order[k]);
      best_.weight[k] = start(total_user_count + network.order[k]);
      for (int j = 1; j < network.model.copilot_user_count[k]; ++j) best_.z[k][j] = 0;
    });
    parallel_for(group, ap_count, [&](int m) { best_.nu[m] = start(2 * total_user_count + m); });
    const auto get_min_entry = [&](int k) {
      return min(load(best_.lambda + k), load(best_.weight + k));
    };
    if (!(min(reduce_min<double>(group, user_count, get_min_entry),
              reduce_min<double>(group, ap_count, make_pack_loader(best_.nu))) > 0)) {
      return false;
    }
    // The scales carry no information, and could lie outside the range of float.
    normalize_sum(group, user_count, best_.lambda);
    normalize_sum(group, user_count, best_.weight);
    normalize_sum(group, ap_count, best_.nu);
    return true;
  }

  template <class ThreadGroup>
  CFPERF_INLINE static void normalize_sum(ThreadGroup& group, int count, double* values) {
    const double sum = reduce_sum<double>(group, count, make_pack_loader(values));
    parallel_for(group, count, [&](int i) { values[i] /= sum; });
  }

  template <class ThreadGroup>
  CFPERF_STEP void write_dual(ThreadGroup& group, Slice dual, bool has_dual_point) const {
    const int total_user_count = network.total_user_count;
    parallel_for(group, total_user_count, [&](int k) {
      const bool is_set = has_dual_point && k < network.model.user_count;
      dual.at<double>(network.order[k]) = is_set ? best_.lambda[k] : 0;
      dual.at<double>(total_user_count + network.order[k]) = is_set ? best_.weight[k] : 0;
    });
    parallel_for(group, network.model.ap_count, [&](int m) {
      dual.at<double>(2 * total_user_count + m) = has_dual_point ? best_.nu[m] : 0;
    });
  }

  PowerModel<float> float_model_;
  DualIteration<float> float_stage_;
  EndOfHotArrays end_of_hot_;

 public:
  Network network;
  Certificate certificate;

 private:
  DualPoint<double> candidate_, best_;
  // Only the later stages use these.
  DualIteration<double> double_stage_;
  Fallback fallback_;
};

#ifndef CFPERF_GPU_BUILD
using MaxMin = BasicMaxMin<InteriorPoint>;
#endif

#ifdef CFPERF_GPU_BUILD
SolverChoice<BasicMaxMin<NoFallback>, GpuKernels::kStaged, 512, 384> select_solver(const MaxMinJob&,
                                                                                   SolverTag);
#else
SolverChoice<MaxMin> select_solver(const MaxMinJob&, SolverTag);
#endif

}  // namespace CFPERF_TARGET
}  // namespace cfperf
