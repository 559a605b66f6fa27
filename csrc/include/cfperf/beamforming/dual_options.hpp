// The options of one run of the sum-rate dual solver, and its noise annealing schedule.
#pragma once

#include "cfperf/beamforming/settings.hpp"
#include "cfperf/beamforming/transmitter.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// Annealing starts a run with the noise raised, and lowers it to the true one.
enum class Annealing { kNone, kNearFullLoad, kFromLowSnr, kFromHighSnr };

template <class T>
struct DualOptions {
  double tol;
  int max_iterations;
  Annealing annealing = Annealing::kNone;
  // A run ends early once it is unlikely to exceed this rate, and then counts as `failed`.
  double target_rate = -1;
  // [stream]: these replace the channel's weights in the first iterations, and while annealing.
  T* initial_weights = nullptr;
  // Use `step_to_mmse_filters`, and keep the powers constant while annealing. Only in double.
  bool aligns_interference = false;
};

// The noise is multiplied by exp(log_noise_scale) at first, and by 1 after `step_count` iterations.
struct AnnealingSchedule {
  double log_noise_scale, step_count;
};

// Beyond a mean SNR of 30 dB, the rate of a network near full load has narrow valleys and many
// local optima. With more noise the iteration crosses them, in more steps under a mask. Well
// beyond full load users must be dropped, and only a schedule from 9 dB helps to select them.
template <class T, class ThreadGroup>
CFPERF_STEP AnnealingSchedule plan_annealing(ThreadGroup& group, const Channel<T>& channel,
                                             const Transmitter<T>& transmitter,
                                             const DualOptions<T>& options, T load_factor) {
  using Settings = SumRateDualSettings;
  const bool from_low_snr = options.annealing == Annealing::kFromLowSnr;
  const bool near_full_load = options.annealing == Annealing::kNearFullLoad &&
                              load_factor >= T(Settings::kNearFullLoad) &&
                              load_factor <= T(SumRateDualSettings::kMaxNearFullLoad);
  const bool from_high_snr = options.annealing == Annealing::kFromHighSnr;
  if (!from_low_snr && !from_high_snr && !near_full_load) return {0, 0};
  const T initial_log_snr = from_low_snr ? +SumRateDualSettings::kLowInitialLogSnr
                                         : +SumRateDualSettings::kHighInitialLogSnr;
  const T max_log_noise_scale = SumRateDualSettings::kMaxLogNoiseScale;
  const double step_factor = options.aligns_interference
                                 ? +SumRateDualSettings::kAlignedAnnealingSteps
                             : from_high_snr ? +SumRateDualSettings::kHighSnrAnnealingSteps
                             : from_low_snr  ? +SumRateDualSettings::kLowSnrAnnealingSteps
                                             : +SumRateDualSettings::kFullLoadAnnealingSteps;
  const T sum = reduce_sum<T>(group, channel.stream_count,
                              [&](int s) { return log1p(load(transmitter.gain + s)); });
  const double log_noise_scale =
      min(max(sum / channel.stream_count - initial_log_snr, T(0)), max_log_noise_scale);
  return {log_noise_scale,
          min(step_factor * sqrt(log_noise_scale), double(options.max_iterations / 2))};
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
