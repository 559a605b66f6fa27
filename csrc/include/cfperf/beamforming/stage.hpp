// The solvers of one precision, and the best solution that their runs have found.
#pragma once

#include "cfperf/beamforming/dual.hpp"
#include "cfperf/beamforming/settings.hpp"
#include "cfperf/beamforming/stream_scores.hpp"
#include "cfperf/beamforming/wmmse.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

template <class T>
struct Stage {
  Transmitter<T> transmitter;
  SumRateDual<T> dual;
  Wmmse<T> wmmse;
  StreamScores<T> scores;

  CFPERF_INLINE Stage(const Dimensions& dimensions, Arena& arena)
      : transmitter(dimensions, arena),
        dual(dimensions, arena),
        wmmse(arena.construct_in_cold_memory([&] { return Wmmse<T>(dimensions, arena); })),
        scores(dimensions, arena) {}

  // Sets the dual solver's start from the transmitter's precoder, and returns that precoder's rate.
  template <class ThreadGroup>
  CFPERF_INLINE T start_from_precoder(ThreadGroup& group, const Channel<T>& channel) const {
    const T rate = wmmse.evaluate_precoder(group, channel, transmitter);
    wmmse.set_weighted_filters(group, channel, transmitter);
    return rate;
  }

  // One dual run, polished by WMMSE if it did not converge.
  template <class ThreadGroup>
  CFPERF_STEP RunResult run_dual(ThreadGroup& group, const Channel<T>& channel,
                                 const DualOptions<T>& options, Trace& trace) const {
    RunResult run = dual.run(group, channel, transmitter, wmmse, options, trace);
    if (run.converged || run.failed || kIsFirstStage<ThreadGroup>) return run;
    const int step_count =
        min(SumRateSettings::kMaxPolishIterations, options.max_iterations - run.iterations);
    const RunResult polish =
        wmmse.run(group, channel, transmitter, true, options.tol, step_count, trace);
    run.rate = polish.rate;
    run.iterations += polish.iterations;
    run.failed = polish.failed && kIsFloat<T>;
    return run;
  }
};

// The state of one drop between runs. Every thread of the thread group holds a copy.
struct Progress {
  Trace trace;
  RunResult best{0, 0, false, true};    // `failed` until a run succeeds
  int iteration_count = 0;              // over all runs
  bool reached_max_iterations = false;  // some run used all of `max_iterations`
  bool overflowed = false;              // the gains are outside the range of the precision
  bool needs_search = false;            // another set of served streams may be better
  bool needs_baselines = false;         // one user alone, RZF or ZF may be better
};

// The precoder and multipliers of `Progress::best`.
struct Incumbent {
  ComplexMatrix<double> precoder;
  double* multipliers;

  CFPERF_INLINE Incumbent(const Dimensions& dimensions, Arena& arena)
      : precoder(dimensions.antenna_count, dimensions.stream_count, arena),
        multipliers(arena.allocate_vector<double>(dimensions.constraint_count)) {}

  // Counts `run_batch`, and stores the transmitter's precoder if it is the best so far.
  template <class T, class ThreadGroup>
  CFPERF_STEP void record_run(ThreadGroup& group, const SumRateJob& job, const Channel<T>& channel,
                              const Transmitter<T>& transmitter, RunResult run,
                              Progress& progress) const {
    progress.iteration_count += run.iterations;
    progress.reached_max_iterations |= run.iterations >= job.max_iterations;
    RunResult& best = progress.best;
    if (run.failed && kIsFloat<T>) best.failed = true;
    if (run.failed) return;
    // A run also counts as converged if it exceeds a converged one by no more than the tolerance.
    const auto confirms_convergence = [&](RunResult reference, RunResult other) {
      return reference.converged &&
             other.rate <= reference.rate * (1 + SumRateSettings::kConfirmationFactor * job.tol);
    };
    if (best.failed || run.rate > best.rate) {
      run.converged |= confirms_convergence(best, run);
      best = run;
      store_from(group, channel, transmitter);
    } else {
      best.converged |= confirms_convergence(run, best);
    }
  }

  template <class T, class ThreadGroup>
  CFPERF_STEP void store_from(ThreadGroup& group, const Dimensions& dimensions,
                              const Transmitter<T>& transmitter) const {
    const ComplexMatrix<T> source = transmitter.precoder;
    for_each_matrix_pack<double>(
        group, dimensions.antenna_count, dimensions.stream_count, [&](int t, int s) {
          precoder.set_pack(t, s,
                            {load_as<double>(source.re[t] + s), load_as<double>(source.im[t] + s)});
        });
    copy(group, dimensions.constraint_count, transmitter.constraints.multipliers, multipliers);
  }
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
