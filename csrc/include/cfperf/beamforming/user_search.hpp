// Improves a stationary point of the dual solver, in double. Its local optima differ mainly in
// which streams are served, so the search switches one stream at a time, between restarts. Each
// step is a trial: a dual run that ends early unless it is predicted to beat the incumbent.
#pragma once

#include "cfperf/beamforming/settings.hpp"
#include "cfperf/beamforming/stage.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

struct SearchWorkspace {
  ComplexMatrix<double> incumbent_x;  // [user antenna][stream]
  double *trial_weights, *is_tried;   // [stream]

  CFPERF_INLINE SearchWorkspace(const Dimensions& dimensions, Arena& arena)
      : incumbent_x(dimensions.user_antenna_count, dimensions.stream_count, arena),
        trial_weights(arena.allocate_vector<double>(dimensions.stream_count)),
        is_tried(arena.allocate_vector<double>(dimensions.stream_count)) {}
};

// The search of one drop. Every thread of the thread group holds a copy.
template <class ThreadGroup>
class UserSearch {
  using Settings = UserSearchSettings;

 public:
  CFPERF_INLINE UserSearch(ThreadGroup& group, const SumRateJob& job,
                           const Channel<double>& channel, const Stage<double>& stage,
                           const Incumbent& incumbent, const SearchWorkspace& workspace,
                           Progress& progress)
      : group_(group),
        job_(job),
        channel_(channel),
        reweighted_(channel),
        stage_(stage),
        transmitter_(stage.transmitter),
        incumbent_(incumbent),
        workspace_(workspace),
        progress_(progress),
        iteration_limit_(progress.iteration_count + compute_budget(job, channel)) {
    reweighted_.weight = workspace.trial_weights;
  }

  // The transmitter's modes must be set.
  CFPERF_STEP void run() {
    stage_.scores.compute_bounds(group_, channel_, transmitter_);
    const double initial_rate = progress_.best.rate = load_incumbent();
    if (progress_.needs_search) try_annealed_starts();
    try_baselines();
    if (progress_.needs_search) {
      switch_streams();
      // A gain so far shows that this drop has several local optima.
      const bool is_multimodal = progress_.best.rate > initial_rate * (1 + Settings::kMinGain);
      if (can_align()) anneal_incumbent();
      if (is_multimodal && try_random_starts()) switch_streams();
      if (try_alignment()) switch_streams();
      if (!progress_.best.converged && can_align()) resume_incumbent(true);
    }
    for (int index = 1; index < job_.starts; ++index) {
      start_cold(index);
      run_dual({job_.tol, job_.max_iterations});
    }
  }

 private:
  CFPERF_INLINE static int compute_budget(const SumRateJob& job, const Dimensions& dimensions) {
    const int budget =
        min(max(Settings::kBudgetWork / dimensions.stream_count, +Settings::kMinBudget),
            +Settings::kMaxBudget);
    return min(budget, Settings::kMaxBudgetRuns * min(job.max_iterations, budget));
  }
  CFPERF_INLINE bool has_budget() const { return progress_.iteration_count < iteration_limit_; }
  CFPERF_INLINE bool can_align() const {
    return channel_.has_mask && channel_.user_antenna_count > 1;
  }
  // Above 0 dB in the incumbent.
  CFPERF_INLINE bool is_served(int stream) const {
    return stage_.scores.rate[stream] > kLn2 * channel_.weight[stream];
  }

  // Returns whether `run_batch` replaced the incumbent, which it can only by its evaluated rate.
  CFPERF_STEP bool update_incumbent(RunResult run) {
    const double previous_rate = progress_.best.rate;
    if (!run.failed && run.rate > previous_rate) {
      run.rate = stage_.wmmse.evaluate_precoder(group_, channel_, transmitter_);
    }
    incumbent_.record_run(group_, job_, channel_, transmitter_, run, progress_);
    return progress_.best.rate > previous_rate;
  }

  CFPERF_STEP bool run_dual(const DualOptions<double>& options) {
    const bool improved =
        update_incumbent(stage_.run_dual(group_, channel_, options, progress_.trace));
    if (improved) is_aligned_ = options.aligns_interference;
    return improved;
  }

  CFPERF_INLINE bool run_trial(Annealing annealing, double* initial_weights = nullptr,
                               bool aligns_interference = false) {
    return run_dual({job_.tol, job_.max_iterations, annealing,
                     progress_.best.rate * (1 + Settings::kMinGain), initial_weights,
                     aligns_interference});
  }

  CFPERF_STEP void start_cold(int index) {
    const bool is_maximum_ratio = index == Settings::kMaximumRatioStart;
    if (is_maximum_ratio) transmitter_.precode_linearly(group_, channel_, BeamMethod::kMrt);
    stage_.dual.start_cold(group_, channel_, transmitter_, index);
    if (is_maximum_ratio) stage_.start_from_precoder(group_, channel_);
  }

  // Makes the incumbent the dual solver's start, and returns its evaluated rate.
  CFPERF_STEP double load_incumbent() {
    copy_matrix(group_, channel_.antenna_count, channel_.stream_count, incumbent_.precoder,
                transmitter_.precoder);
    copy(group_, channel_.constraint_count, incumbent_.multipliers,
         transmitter_.constraints.multipliers);
    return stage_.start_from_precoder(group_, channel_);
  }

  CFPERF_STEP void resume_incumbent(bool aligns_interference) {
    DualOptions<double> options{job_.tol, job_.max_iterations};
    options.aligns_interference = aligns_interference;
    if (aligns_interference) {
      options.max_iterations = min(job_.max_iterations, +Settings::kMaxAlignedResumeIterations);
    }
    load_incumbent();
    run_dual(options);
  }

  CFPERF_STEP void try_annealed_starts() {
    for (int index = 0; index <= Settings::kMaximumRatioStart && has_budget();
         index += Settings::kMaximumRatioStart) {
      start_cold(index);
      run_trial(Annealing::kFromLowSnr);
    }
  }

  // A trial that switches a stream ends at the nearest of many local optima, which annealing
  // escapes.
  CFPERF_STEP void anneal_incumbent() {
    for (bool improved = true; improved && has_budget();) {
      load_incumbent();
      improved = run_trial(Annealing::kFromHighSnr);
    }
  }

  CFPERF_STEP bool try_random_starts() {
    bool improved = false;
    for (int index = 1; index <= Settings::kRandomStartCount && has_budget(); ++index) {
      start_cold(index);
      improved |= run_trial(can_align() ? Annealing::kFromHighSnr : Annealing::kNone);
    }
    return improved;
  }

  // RZF, ZF, and each user alone whose bound exceeds the incumbent's rate. These are guarantees, so
  // they ignore the budget.
  CFPERF_STEP void try_baselines() {
    const double initial_rate = progress_.best.rate;
    for (int index = 0; index < (channel_.stream_count <= channel_.antenna_count ? 2 : 1);
         ++index) {
      const BeamMethod method = index == 0 ? BeamMethod::kRzf : BeamMethod::kZf;
      if (transmitter_.precode_linearly(group_, channel_, method).failed) continue;
      update_incumbent({kInfinity<double>});
    }
    for (int user = 0; channel_.user_count > 1 && user < channel_.user_count; ++user) {
      const double bound = stage_.scores.single_user_bound[user * channel_.streams_per_user];
      if (!(bound > progress_.best.rate)) continue;
      const double target_rate = Settings::kSingleUserTarget * progress_.best.rate;
      parallel_for(group_, channel_.stream_count, [&](int s) {
        reweighted_.weight[s] = s / channel_.streams_per_user == user ? channel_.weight[s] : 0;
      });
      stage_.dual.start_cold(group_, reweighted_, transmitter_, 0);
      RunResult run = stage_.run_dual(
          group_, reweighted_, {job_.tol, job_.max_iterations, Annealing::kNone, target_rate},
          progress_.trace);
      run.converged = false;  // it converged for other weights
      update_incumbent(run);
    }
    if (progress_.best.rate > initial_rate && !progress_.best.converged) resume_incumbent(false);
  }

  // Where M serving antennas cannot null all streams, receivers of N antennas can still align the
  // interference of n streams, d to a user, if n + d <= M + N. Each start holds that many streams
  // on, beginning with another user.
  CFPERF_STEP bool try_alignment() {
    const int stream_count = channel_.stream_count, user_count = channel_.user_count;
    const double antenna_count = channel_.count_serving_antennas(group_);
    if (!can_align() || antenna_count >= stream_count) return false;
    // Earlier steps must not starve this one, on which MIMO interference channels depend.
    iteration_limit_ =
        max(iteration_limit_, progress_.iteration_count + compute_budget(job_, channel_) / 2);
    int held_count = stream_count;
    while (held_count > 1 && held_count + (held_count + user_count - 1) / user_count >
                                 antenna_count + channel_.user_antenna_count) {
      --held_count;
    }
    const int start_count =
        held_count < stream_count ? +Settings::kSubsetStartCount : +Settings::kAlignedStartCount;
    bool improved = false;
    for (int index = 0; index < start_count && has_budget(); ++index) {
      parallel_for(group_, stream_count, [&](int s) {
        const int rank = s % channel_.streams_per_user * user_count +
                         (s / channel_.streams_per_user + index) % user_count;
        reweighted_.weight[s] = rank < held_count ? channel_.weight[s] : 0;
      });
      stage_.dual.start_cold(group_, reweighted_, transmitter_, index);
      improved |= run_trial(Annealing::kFromLowSnr, reweighted_.weight, true);
    }
    return improved;
  }

  // First-improvement local search, in passes that try each stream at most once.
  CFPERF_STEP void switch_streams() {
    bool is_scored = false;
    for (bool improved = true; improved && has_budget();) {
      improved = false;
      parallel_for(group_, channel_.stream_count, [&](int s) { workspace_.is_tried[s] = 0; });
      while (has_budget()) {
        if (!is_scored && !score_incumbent()) return;
        is_scored = true;
        const int stream = select_stream();
        if (stream < 0) break;
        if (try_switch(stream)) improved = true, is_scored = false;
      }
    }
  }

  // One linear solve at the incumbent. False if it failed numerically.
  CFPERF_STEP bool score_incumbent() {
    load_incumbent();
    const RunResult run = stage_.run_dual(
        group_, channel_, {job_.tol, 1, Annealing::kNone, kInfinity<double>}, progress_.trace);
    progress_.iteration_count += run.iterations;
    if (run.iterations == 0) return false;
    stage_.scores.compute_rates(group_, channel_, transmitter_);
    copy_matrix(group_, channel_.user_antenna_count, channel_.stream_count, transmitter_.x,
                workspace_.incumbent_x);
    return true;
  }

  // Marks and returns the untried stream of the highest priority, or -1.
  CFPERF_STEP int select_stream() {
    const StreamScores<double>& scores = stage_.scores;
    const int stream_count = channel_.stream_count;
    const double max_bound =
        reduce_max<double>(group_, stream_count, make_pack_loader(scores.single_user_bound));
    const double negligible_rate = Settings::kNegligibleFraction * progress_.best.rate;
    int selected = -1;
    double max_priority = channel_.has_mask ? -1 : +Settings::kMinPriority;
    for (int s = 0; s < stream_count; ++s) {
      const double bound = scores.single_user_bound[s], loss = scores.interference_loss[s];
      if (workspace_.is_tried[s] > 0 || !(bound > negligible_rate)) continue;
      const double priority = is_served(s) ? loss / (loss + scores.rate[s])
                                           : Settings::kMaxUnservedPriority * bound / max_bound;
      if (priority > max_priority) max_priority = priority, selected = s;
    }
    group_.sync();
    run_on_first_thread(group_, [&] {
      if (selected >= 0) workspace_.is_tried[selected] = 1;
    });
    return selected;
  }

  // Restarts from the incumbent with the weight of `stream` changed for a few iterations: to zero
  // if it is served, and to a large one if not. The other streams adapt, which makes swaps too.
  CFPERF_STEP bool try_switch(int stream) {
    const int stream_count = channel_.stream_count,
              user_antenna_count = channel_.user_antenna_count;
    const ComplexMatrix<double> x = workspace_.incumbent_x;
    const double max_power = reduce_max<double>(group_, stream_count, [&](int s) {
      return compute_squared_norm(x, user_antenna_count, s);
    });
    parallel_for(group_, stream_count, [&](int s) {
      const bool is_switched = s == stream;
      reweighted_.weight[s] = !is_switched   ? channel_.weight[s]
                              : is_served(s) ? 0
                                             : +Settings::kAddedWeight;
      // A removed stream keeps its direction, at a power below the floor.
      const double scale = is_switched && is_served(s) ? +Settings::kRemovedAmplitude : 1;
      const double added_power =
          is_served(s)
              ? 0
              : max_power * (is_switched ? 1 : channel_.weight[s] * Settings::kUnservedPower);
      for (int n = 0; n < user_antenna_count; ++n) {
        transmitter_.x.set(n, s, x(n, s) * scale + transmitter_.modes(n, s) * sqrt(added_power));
      }
    });
    parallel_for(group_, channel_.constraint_count, [&](int q) {
      transmitter_.constraints.multipliers[q] =
          incumbent_.multipliers[q] + Settings::kMultiplierOffset / channel_.constraint_count;
    });
    return run_trial(Annealing::kNone, reweighted_.weight, is_aligned_);
  }

  ThreadGroup& group_;
  const SumRateJob& job_;
  const Channel<double>& channel_;
  Channel<double> reweighted_;  // `channel_` with a trial's weights
  const Stage<double>& stage_;
  const Transmitter<double>& transmitter_;
  const Incumbent& incumbent_;
  const SearchWorkspace& workspace_;
  Progress& progress_;
  int iteration_limit_;
  bool is_aligned_ = false;  // whether the incumbent came from a run that aligns interference
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
