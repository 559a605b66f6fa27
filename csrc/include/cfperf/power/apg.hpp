// Accelerated projected gradient (APG) for either link: in float, and again in double if float
// fails numerically or cannot reach `tol`.
#pragma once

#include "cfperf/core/solver_choice.hpp"
#include "cfperf/power/apg_iteration.hpp"
#include "cfperf/power/certificate.hpp"
#include "cfperf/power/settings.hpp"
#include "cfperf/power/uplink_model.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

template <bool Uplink>
class BasicApg {
  using Settings = ApgSettings;

 public:
  using Job = BasicApgJob<Uplink>;

  CFPERF_INLINE BasicApg(const Job& job, Arena& arena)
      : float_model_(count_transmitters(job), job.users, arena),
        float_stage_(count_transmitters(job), job.users, arena),
        end_of_hot_(arena),
        network_(job, arena),
        uplink_(job, arena),
        certificate_(count_transmitters(job), job.users, arena),
        double_stage_(count_transmitters(job), job.users, arena),
        point_(count_transmitters(job), job.users, arena),
        shape_(arena.allocate_table<double>(job.users, count_transmitters(job))),
        scratch_(arena.allocate_vector<double>(count_transmitters(job))) {}

  static double estimate_cost(const Job& job) {
    return 1000 + job.aps * job.users * (3.0 + min(job.max_iterations, 100));
  }

  template <class ThreadGroup>
  CFPERF_INLINE void solve(ThreadGroup& group, const Job& job, Index drop) {
    const bool is_max_min =
        job.goal == PowerObjective::kMaxMin || job.goal == PowerObjective::kSoftMin;
    network_.read_drop(group, job, drop, is_max_min && !Uplink, Uplink);
    if constexpr (Uplink) {
      uplink_.prepare_drop(group, network_, job, drop, is_max_min);
      uplink_.form_downlink_model(group, network_.model);
    }
    const PowerModel<double>& double_model = get_model();
    set_start(group, job, drop);
    // If `max_iterations` is 0 or no user is served, the start is the solution.
    const bool has_no_users = !(reduce_sum<double>(group, double_model.user_count,
                                                   make_pack_loader(network_.user_weight)) > 0);
    IterationResult result;
    result.converged = has_no_users || job.max_iterations == 0;
    if (!result.converged) {
      float_model_.convert_from(group, double_model);
      if (is_max_min) result.upper = compute_upper_bound(group, job);
      if (job.tol >= Settings::kMinFloatTolerance)
        run_ascent(group, job, float_stage_, float_model_, result);
    }
    if (!result.converged && result.iterations < job.max_iterations) {
      run_ascent(group, job, double_stage_, double_model, result);
    }
    const double min_sinr = evaluate_allocation(group);
    certificate_.write_allocation(group, network_, double_model, get_budget(), job, drop,
                                  is_max_min, Uplink);
    const Bracket bracket{has_no_users ? 0 : max(min_sinr, 0.0), has_no_users ? 0 : result.upper};
    const Status status = job.max_iterations == 0 ? Status::kUnchecked
                          : result.converged      ? Status::kConverged
                                                  : get_unconverged_status(job, result.iterations);
    if (job.goal == PowerObjective::kMaxMin && job.max_iterations > 0) {
      write_status(group, job, drop, bracket, result.iterations);
    } else if (is_max_min) {
      write_status(group, job, drop, convert_to_se(job, bracket.lower),
                   convert_to_se(job, bracket.upper), status, result.iterations);
    } else {
      write_status(group, job, drop, has_no_users ? 0 : compute_utility(group, job.goal),
                   kInfinity<double>, status, result.iterations);
    }
  }

 private:
  struct IterationResult {
    double upper = kInfinity<double>;
    int iterations = 0;
    bool converged = false;
  };
  template <class T>
  struct Stage {
    ApgIteration<T> apg;
    DualIteration<T> bound;
    CFPERF_INLINE Stage(int ap_count, int user_count, Arena& arena)
        : apg(ap_count, user_count, arena), bound(ap_count, user_count, arena) {}
  };
  struct NoUplink {
    CFPERF_INLINE NoUplink(const Job&, Arena&) {}
  };

  CFPERF_INLINE static int count_transmitters(const Job& job) {
    return Uplink ? job.users : job.aps;
  }
  CFPERF_INLINE const PowerModel<double>& get_model() const {
    if constexpr (Uplink)
      return uplink_.model;
    else
      return network_.model;
  }
  CFPERF_INLINE const double* get_budget() const {
    if constexpr (Uplink)
      return uplink_.budget;
    else
      return network_.budget;
  }
  template <class ThreadGroup>
  CFPERF_STEP double evaluate_allocation(ThreadGroup& group) const {
    return certificate_.evaluate_allocation(group, get_model(),
                                            [&](int k, int m) { return load(shape_[k] + m); });
  }

  // Starts from equal power, or from the job's powers mixed with a small fraction of equal power.
  template <class ThreadGroup>
  CFPERF_STEP void set_start(ThreadGroup& group, const Job& job, Index drop) const {
    const PowerModel<double>& double_model = get_model();
    const auto equal = make_equal_power_shape(group, network_, double_model, scratch_);
    for_each_row(group, double_model.user_count, [&](int k) {
      for_each_lane_pack<double>(group, double_model.ap_count,
                                 [&](int m) { store(shape_[k] + m, equal(k, m)); });
    });
    const Slice start = job.start.at(job.batch, drop);
    if (!start) return;
    parallel_for(group, double_model.ap_count, [&](int m) {
      const auto get_start_power = [&](int k) {
        if (!(double_model.quality[k][m] > 0)) return 0.0;
        return max(Uplink ? start(network_.order[k]) : start(m, network_.order[k]), 0.0);
      };
      double sum = 0;
      for (int k = 0; k < double_model.user_count; ++k) sum += get_start_power(k);
      for (int k = 0; k < double_model.user_count; ++k) {
        const double squared_shape =
            get_start_power(k) > 0
                ? get_start_power(k) / max(sum, get_budget()[m]) / double_model.quality[k][m]
                : 0;
        shape_[k][m] = (1 - Settings::kEqualPowerFraction) * sqrt(squared_shape) +
                       Settings::kEqualPowerFraction * shape_[k][m];
      }
    });
  }

  // Improves `shape_`.
  template <class T, class ThreadGroup>
  CFPERF_STEP void run_ascent(ThreadGroup& group, const Job& job, const Stage<T>& stage,
                              const PowerModel<T>& stage_model, IterationResult& result) const {
    const PowerModel<double>& double_model = get_model();
    typename ApgIteration<T>::State state{job.goal, T(job.prelog)};
    stage.apg.start(
        group, stage_model, double_model, network_.user_weight,
        [&](int k, int m) { return load(shape_[k] + m); }, state);

    const int max_iterations =
        kIsFloat<T>
            ? max(job.max_iterations / 2, min(job.max_iterations, Settings::kMinFloatIterations))
            : job.max_iterations;
    const double tol = job.tol - (kIsFloat<T> ? +Settings::kFloatMargin : 0);
    while (result.iterations < max_iterations && !result.converged) {
      const T previous_best = state.best;
      const int step_count = min(Settings::kStepsPerRound, max_iterations - result.iterations);
      if (!stage.apg.run_steps(group, stage_model, state, step_count)) break;
      result.iterations += step_count;
      const double improvement = state.best - previous_best;
      if (job.goal == PowerObjective::kMaxMin) {
        result.converged = Bracket{exp(double(state.best)), result.upper}.is_within_tolerance(tol);
        stage.apg.update_multipliers(group, stage_model, state);
      } else {
        result.converged = step_count == Settings::kStepsPerRound && improvement < tol;
      }
    }
    if (!is_finite(state.best)) return;
    for_each_row(group, double_model.user_count, [&](int k) {
      for (int m = get_lane_index(group); m < double_model.ap_count; m += ThreadGroup::kLaneCount) {
        const double root = stage.apg.root_quality[k][m];
        shape_[k][m] = root > 0 ? stage.apg.best[k][m] / root : 0;
      }
    });
    if (job.goal == PowerObjective::kMaxMin && result.converged) {
      result.converged =
          Bracket{evaluate_allocation(group), result.upper}.is_within_tolerance(job.tol);
    }
  }

  // A bound on the max-min optimum, from a dual iteration of a quarter of `max_iterations` at most.
  // APG's own multipliers give a loose one: they vanish for users that a soft minimum neglects.
  template <class ThreadGroup>
  CFPERF_STEP double compute_upper_bound(ThreadGroup& group, const Job& job) const {
    const double tol = job.goal == PowerObjective::kMaxMin ? job.tol / Settings::kBoundDivisor
                                                           : Settings::kSoftMinBoundTol;
    const int max_iterations =
        max(job.max_iterations / Settings::kBoundDivisor, Settings::kMinBoundSteps);
    double upper = kInfinity<double>;
    if (tol >= Settings::kMinFloatTolerance) {
      float_stage_.bound.start_cold(group, float_model_);
      const auto result = float_stage_.bound.run(group, float_model_, tol,
                                                 min(max_iterations, Settings::kFloatBoundSteps));
      upper = certify_bound(group, float_stage_, result.iterations);
      const bool is_accurate = result.is_finite && upper <= (1 + tol) * result.bracket.upper;
      if (is_accurate && result.iterations < Settings::kFloatBoundSteps) return upper;
    }
    double_stage_.bound.start_cold(group, get_model());
    const int iterations =
        double_stage_.bound.run(group, get_model(), tol, max_iterations).iterations;
    return min(certify_bound(group, double_stage_, iterations), upper);
  }

  // The proven bound of the best dual point of a run of `iterations`.
  template <class T, class ThreadGroup>
  CFPERF_INLINE double certify_bound(ThreadGroup& group, const Stage<T>& stage,
                                     int iterations) const {
    if (iterations == 0) return kInfinity<double>;
    point_.assign(group, get_model(), stage.bound.best_dual);
    return certificate_.compute_upper_bound(group, get_model(), point_);
  }

  // The weighted sum of the users' SEs, or their weighted geometric mean.
  template <class ThreadGroup>
  CFPERF_STEP double compute_utility(ThreadGroup& group, PowerObjective objective) const {
    const int user_count = get_model().user_count;
    const auto sum_weighted = [&](auto function) {
      return reduce_sum<double>(group, user_count, [&](int k) {
        return load(network_.user_weight + k) * function(load(certificate_.get_se() + k));
      });
    };
    if (objective == PowerObjective::kSumSe)
      return sum_weighted([](Pack<double> se) { return se; });
    return exp(sum_weighted([](Pack<double> se) { return log(se); }) /
               reduce_sum<double>(group, user_count, make_pack_loader(network_.user_weight)));
  }

  PowerModel<float> float_model_;
  Stage<float> float_stage_;
  EndOfHotArrays end_of_hot_;
  Network network_;
  std::conditional_t<Uplink, UplinkModel, NoUplink> uplink_;
  Certificate certificate_;
  Stage<double> double_stage_;
  DualPoint<double> point_;
  Table<double> shape_;
  double* scratch_;
};

using Apg = BasicApg<false>;
using UplinkApg = BasicApg<true>;

SolverChoice<Apg> select_solver(const ApgJob&, SolverTag);
SolverChoice<UplinkApg> select_solver(const UplinkApgJob&, SolverTag);

}  // namespace CFPERF_TARGET
}  // namespace cfperf
