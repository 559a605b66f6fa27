// Weighted sum-rate beamforming: the sequence of stages, and the final solution, which is made
// feasible and evaluated in double.
#pragma once

#include "cfperf/beamforming/settings.hpp"
#include "cfperf/beamforming/user_search.hpp"
#include "cfperf/core/solver_choice.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

class SumRate {
  using Settings = SumRateSettings;

 public:
  CFPERF_INLINE SumRate(const SumRateJob& job, Arena& arena)
      : float_channel_(job, arena),
        float_stage_(float_channel_, arena),
        end_of_hot_(arena),
        channel_(job, arena),
        double_stage_(channel_, arena),
        incumbent_(channel_, arena),
        arrivals_(Receivers<double>::allocate_arrivals(channel_, arena)),
        stream_rates_(arena.allocate_vector<double>(channel_.stream_count)),
        search_workspace_(channel_, arena) {}

  static double estimate_cost(const SumRateJob& job) {
    const double stream_count = job.users * job.streams_per_user;
    return 2000 + stream_count * job.antennas() * (10 + stream_count);
  }

  template <class ThreadGroup>
  CFPERF_INLINE void solve(ThreadGroup& group, const SumRateJob& job, Index drop) const {
    Progress progress = read_drop(group, job, drop);
    run_first_stage(group, job, drop, progress);
    if (needs_later_stages(progress)) run_later_stages(group, job, drop, progress);
    write_outputs(group, job, drop, progress);
  }

  // The jobs for which a GPU runs the first stage as its own kernel.
  CFPERF_INLINE static bool has_first_stage(const SumRateJob& job) {
    return job.method == BeamMethod::kDual && job.tol >= Settings::kMinFloatTolerance &&
           job.starts <= 1 && !job.start && !job.trace && !job.serving &&
           job.streams_per_user == 1 && job.users <= job.antennas();
  }

  // False if the drop needs `solve`.
  template <class ThreadGroup>
  CFPERF_INLINE bool solve_first_stage(ThreadGroup& group, const SumRateJob& job,
                                       Index drop) const {
    Progress progress = read_drop(group, job, drop);
    run_first_stage(group, job, drop, progress);
    if (needs_later_stages(progress) || !progress.best.converged) return false;
    write_outputs(group, job, drop, progress);
    return true;
  }

 private:
  template <class ThreadGroup>
  CFPERF_INLINE Progress read_drop(ThreadGroup& group, const SumRateJob& job, Index drop) const {
    const double scale = channel_.read_drop(group, job, drop) / kLn2;
    return {{job.trace.at(job.batch, drop), job.trace ? job.trace_length : 0, scale}};
  }

  // One run in float. Unless it leaves `progress.best.failed` set, it has written the precoder.
  template <class ThreadGroup>
  CFPERF_INLINE void run_first_stage(ThreadGroup& group, const SumRateJob& job, Index drop,
                                     Progress& progress) const {
    if (job.tol < Settings::kMinFloatTolerance || job.method == BeamMethod::kZf) return;
    float_channel_.convert_from(group, channel_);
    run_method(group, job, drop, float_channel_, float_stage_, progress);
    if (progress.best.failed) return;
    const double predicted_rate = progress.best.rate;
    progress.best.rate = write_precoder(group, job, drop);
    // The nulls that float predicted must exist in double too.
    progress.best.failed = !(progress.best.rate >= predicted_rate * (1 - job.tol));
  }

  CFPERF_INLINE static bool needs_later_stages(const Progress& progress) {
    return progress.best.failed || progress.needs_search || progress.needs_baselines;
  }

  // All in double: the run again if float failed, then the search. Of the first stage's arrays,
  // only `incumbent_` is read.
  template <class ThreadGroup>
  CFPERF_INLINE void run_later_stages(ThreadGroup& group, const SumRateJob& job, Index drop,
                                      Progress& progress) const {
    if (progress.best.failed) {
      progress = {{progress.trace.values, progress.trace.length, progress.trace.scale}};
      run_method(group, job, drop, channel_, double_stage_, progress);
    } else {
      double_stage_.transmitter.find_modes(group, channel_);
    }
    if (progress.needs_search || progress.needs_baselines) {
      UserSearch<ThreadGroup>(group, job, channel_, double_stage_, incumbent_, search_workspace_,
                              progress)
          .run();
    }
    progress.best.rate = write_precoder(group, job, drop);
  }

  template <class ThreadGroup>
  CFPERF_INLINE void write_outputs(ThreadGroup& group, const SumRateJob& job, Index drop,
                                   const Progress& progress) const {
    const Trace& trace = progress.trace;
    const double nan_accumulator = progress.overflowed ? kInfinity<double> - kInfinity<double> : 0;
    const double objective = trace.scale * progress.best.rate + nan_accumulator;
    const Slice rates = job.rate.at(job.batch, drop), multipliers = job.prices.at(job.batch, drop);
    parallel_for(group, channel_.user_count, [&](int user) {
      double sum = nan_accumulator;
      for (int a = 0; a < channel_.streams_per_user; ++a)
        sum += stream_rates_[user * channel_.streams_per_user + a];
      rates.at<double>(user) = sum;
    });
    parallel_for(group, multipliers ? channel_.constraint_count : 0,
                 [&](int q) { multipliers.at<double>(q) = incumbent_.multipliers[q]; });
    parallel_for(group, trace.length, [&](int i) {
      if (i + 1 >= trace.written_count) trace.values.at<double>(i) = objective;
    });
    run_on_first_thread(group, [&] {
      const bool converged =
          progress.best.converged && !progress.best.failed && is_finite(objective);
      job.objective.at(job.batch, drop).at<double>() = objective;
      job.converged.at(job.batch, drop).at<bool>() = converged;
      job.iterations.at(job.batch, drop).at<std::int32_t>() = progress.iteration_count;
      if (job.status)
        job.status.at(job.batch, drop).at<Status>() = get_status(job, progress, converged);
    });
  }

  CFPERF_INLINE static Status get_status(const SumRateJob& job, const Progress& progress,
                                         bool converged) {
    const bool iterative = job.method == BeamMethod::kDual || job.method == BeamMethod::kWmmse ||
                           job.method == BeamMethod::kPlainWmmse;
    if (!iterative) return Status::kUnchecked;
    if (converged) return Status::kConverged;
    return progress.reached_max_iterations ? Status::kIterationLimit : Status::kStalled;
  }

  // One run of the job's method, whose precoder it leaves in `incumbent_`.
  template <class T, class ThreadGroup>
  CFPERF_STEP void run_method(ThreadGroup& group, const SumRateJob& job, Index drop,
                              const Channel<T>& channel, const Stage<T>& stage,
                              Progress& progress) const {
    const Transmitter<T>& transmitter = stage.transmitter;
    progress.overflowed = !transmitter.find_modes(group, channel);
    if (progress.overflowed) return;
    const auto record_run = [&](RunResult run) {
      incumbent_.record_run(group, job, channel, transmitter, run, progress);
    };
    const auto get_usable_gain = [&](int s) {
      return min(load(channel.weight + s), load(transmitter.gain + s));
    };

    if (!(reduce_max<T>(group, channel.stream_count, get_usable_gain) > 0)) {
      if (!kIsFirstStage<ThreadGroup>)
        record_run(transmitter.precode_linearly(group, channel, BeamMethod::kMrt));
    } else if (kIsFirstStage<ThreadGroup> || job.method == BeamMethod::kDual) {
      stage.dual.start_cold(group, channel, transmitter, 0);
      if (!kIsFirstStage<ThreadGroup> && job.start) {
        read_start(group, job, drop, channel, transmitter);
        record_run({stage.start_from_precoder(group, channel)});
      }
      const Annealing annealing = job.start ? Annealing::kNone : Annealing::kNearFullLoad;
      const RunResult run =
          stage.run_dual(group, channel, {job.tol, job.max_iterations, annealing}, progress.trace);
      record_run(run);
      if (job.starts != 1) plan_later_stages(group, job, channel, stage, run, progress);
    } else if (job.method == BeamMethod::kWmmse || job.method == BeamMethod::kPlainWmmse) {
      RunResult run = transmitter.precode_linearly(group, channel,
                                                   job.start ? BeamMethod::kMrt : BeamMethod::kRzf,
                                                   T(Settings::kWmmsePerturbation));
      if (run.failed && !kIsFloat<T>)
        run = transmitter.precode_linearly(group, channel, BeamMethod::kMrt,
                                           T(Settings::kWmmsePerturbation));
      if (job.start) read_start(group, job, drop, channel, transmitter);
      if (!run.failed) {
        run = stage.wmmse.run(group, channel, transmitter, job.method == BeamMethod::kWmmse,
                              job.tol, job.max_iterations, progress.trace);
        run.failed &= kIsFloat<T>;  // its last valid precoder remains
      }
      record_run(run);
    } else {
      record_run(transmitter.precode_linearly(group, channel, job.method));
    }
    if (progress.best.failed && !kIsFloat<T>) {  // a feasible fallback, flagged as unconverged
      transmitter.precode_linearly(group, channel, BeamMethod::kMrt);
      incumbent_.store_from(group, channel, transmitter);
    }
  }

  // Decides from the first dual run, without a linear solve, what must follow it. A warm start that
  // converged keeps its set of served users.
  template <class T, class ThreadGroup>
  CFPERF_INLINE static void plan_later_stages(ThreadGroup& group, const SumRateJob& job,
                                              const Channel<T>& channel, const Stage<T>& stage,
                                              RunResult run, Progress& progress) {
    progress.needs_search = run.failed || !progress.best.converged;
    if (progress.needs_search) return;
    stage.scores.compute_bounds(group, channel, stage.transmitter);
    if (!job.start && channel.user_count > 1) {
      stage.scores.compute_rates(group, channel, stage.transmitter);
      progress.needs_search = stage.scores.suggests_search(group, channel, T(run.rate));
    }
    progress.needs_baselines =
        job.starts > 1 ||
        stage.scores.suggests_baselines(group, channel, stage.transmitter, T(run.rate), T(job.tol));
  }

  // Sets the transmitter's precoder, made feasible, and its multipliers if they are given.
  template <class T, class ThreadGroup>
  CFPERF_STEP void read_start(ThreadGroup& group, const SumRateJob& job, Index drop,
                              const Channel<T>& channel, const Transmitter<T>& transmitter) const {
    const Slice start = job.start.at(job.batch, drop),
                multipliers = job.start_prices.at(job.batch, drop);
    for_each_row(group, channel.antenna_count, [&](int t) {
      const int ap = t / channel.antennas_per_ap;
      if (is_first_lane(group)) transmitter.constraints.antenna_scale[t] = 1;
      for (int s = get_lane_index(group); s < channel.stream_count; s += ThreadGroup::kLaneCount) {
        const bool is_allowed =
            channel_.amplitude_unit[t] > 0 && (!channel.has_mask || channel.allowed[ap][s] > 0);
        start.dispatch_real_type([&](auto type) {
          const auto* value = &start.at<decltype(type)>(ap, t % channel.antennas_per_ap, s);
          const Complex<T> scaled{T(value[0] / channel_.amplitude_unit[t]),
                                  T(value[1] / channel_.amplitude_unit[t])};
          transmitter.beams.beams.set(t, s, is_allowed ? scaled : Complex<T>{});
        });
      }
    });
    transmitter.scale_streams(group, channel.stream_count, [](int) { return T(1); });
    transmitter.emit_precoder(group, channel, transmitter.precoder);
    parallel_for(group, multipliers ? channel.constraint_count : 0,
                 [&](int q) { transmitter.constraints.multipliers[q] = T(multipliers(q)); });
  }

  // Writes the incumbent in the job's units and type, and returns the rate of the rounded precoder.
  template <class ThreadGroup>
  CFPERF_STEP double write_precoder(ThreadGroup& group, const SumRateJob& job, Index drop) const {
    const int stream_count = channel_.stream_count;
    const ComplexMatrix<double> solution = incumbent_.precoder;
    const Slice out = job.precoder.at(job.batch, drop);
    const double max_load = double_stage_.transmitter.constraints.measure_loads(
        group, channel_, [&](int t, int s) { return norm(solution.get_pack(t, s)); });
    // The margin keeps the rounded precoder within its constraints.
    const double margin = out.is_single_precision() ? 1 - Settings::kFloatOutputMargin
                                                    : 1 - Settings::kDoubleOutputMargin;
    const double scale = max_load > 0 && is_finite(max_load) ? margin / sqrt(max_load) : 0;
    out.dispatch_real_type([&](auto type) {
      using Stored = decltype(type);
      for_each_row(group, channel_.antenna_count, [&](int t) {
        const double unit = channel_.amplitude_unit[t], inverse = unit > 0 ? 1 / unit : 0;
        char* to = &out.at<char>(t / channel_.antennas_per_ap, t % channel_.antennas_per_ap);
        for_each_lane_pack<double>(group, stream_count, [&](int s) {
          const auto value =
              scale > 0 ? solution.get_pack(t, s) * (scale * unit) : Complex<Pack<double>>{};
          Stored components[2][kWidth<double>];
          store_as(components[0], value.re), store_as(components[1], value.im);
          solution.set_pack(
              t, s,
              {load_as<double>(components[0]) * inverse, load_as<double>(components[1]) * inverse});
          for (int i = 0; i < min(kWidth<double>, stream_count - s); ++i) {
            *reinterpret_cast<Complex<Stored>*>(to + (s + i) * out.stride[2]) = {components[0][i],
                                                                                 components[1][i]};
          }
        });
      });
    });
    const Receivers<double>& mmse_receivers = double_stage_.wmmse.mmse_receivers;
    mmse_receivers.compute_arrivals(group, channel_, solution, arrivals_);
    const double rate = mmse_receivers.compute_sinr(group, channel_, arrivals_);
    for_each_pack<double>(group, stream_count, [&](int s) {
      store(stream_rates_ + s, log1p(load(mmse_receivers.sinr + s)) / kLn2);
    });
    return rate;
  }

  Channel<float> float_channel_;
  Stage<float> float_stage_;
  EndOfHotArrays end_of_hot_;
  ScaledChannel channel_;
  Stage<double> double_stage_;
  Incumbent incumbent_;
  ComplexMatrix<double> arrivals_;
  double* stream_rates_;
  SearchWorkspace search_workspace_;
};

SolverChoice<SumRate, GpuKernels::kStaged, 256> select_solver(const SumRateJob&, SolverTag);

}  // namespace CFPERF_TARGET
}  // namespace cfperf
