// Detects when a run of the dual solver has converged or stalled. Every thread holds a copy.
#pragma once

#include "cfperf/beamforming/settings.hpp"
#include "cfperf/core/math.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

class ConvergenceMonitor {
  using Settings = SumRateDualSettings;

 public:
  CFPERF_INLINE explicit ConvergenceMonitor(double tol)
      : tol_(tol), precision_ratio_(max(log(tol) / log(Settings::kReferenceTolerance), 1.0)) {}

  // Records an iteration's uplink rate and the best downlink rate so far. Near full load, the
  // directions move slowly along a narrow valley, which gains little and keeps the downlink rate
  // below the uplink rate. So if `damping_enabled`, the damping factor decays once the change of
  // the uplink rate has stayed below the tolerance.
  CFPERF_INLINE void record_rates(double uplink_rate, double best_rate, bool has_low_sinr_stream,
                                  bool damping_enabled) {
    const double tolerance_factor = has_low_sinr_stream ? +Settings::kLowSinrToleranceFactor : 1;
    const double absolute_tolerance = tol_ * best_rate * tolerance_factor;
    const double change = abs(uplink_rate - previous_uplink_rate_);
    previous_uplink_rate_ = uplink_rate;
    relative_gap_ = abs(uplink_rate - best_rate) / best_rate;
    converged_step_count_ =
        change <= absolute_tolerance && relative_gap_ <= Settings::kGapToleranceFactor * tol_
            ? converged_step_count_ + 1
            : 0;
    const int hysteresis =
        stationary_step_count_ >= get_window_length() ? +Settings::kDampingHysteresis : 1;
    stationary_step_count_ = damping_enabled && change <= hysteresis * absolute_tolerance
                                 ? stationary_step_count_ + 1
                                 : 0;
    damping_factor_ = stationary_step_count_ >= get_window_length()
                          ? Settings::kDampingDecay * damping_factor_
                          : 1;
    ++stalled_step_count_;
    if (best_rate > best_downlink_rate_ + absolute_tolerance)
      best_downlink_rate_ = best_rate, stalled_step_count_ = 0;
    if (uplink_rate > best_uplink_rate_ + absolute_tolerance)
      best_uplink_rate_ = uplink_rate, stalled_step_count_ = 0;
  }

  // Whether, for a full window, the uplink rate was constant and the downlink rate agreed with it.
  CFPERF_INLINE bool has_converged() const { return converged_step_count_ >= get_window_length(); }
  // Whether neither rate has improved for the stall window.
  CFPERF_INLINE bool has_stalled() const {
    return stalled_step_count_ >=
           Settings::kStallWindow * precision_ratio_ * precision_ratio_ * precision_ratio_;
  }
  // The relative gap between the uplink and downlink rates.
  CFPERF_INLINE double get_relative_gap() const { return relative_gap_; }
  // The factor, at most 1, on the steps of the directions.
  CFPERF_INLINE double get_damping_factor() const { return damping_factor_; }

 private:
  CFPERF_INLINE int get_window_length() const {
    return int(Settings::kConvergenceWindow * precision_ratio_);
  }

  double tol_, precision_ratio_;
  double previous_uplink_rate_ = kInfinity<double>, relative_gap_ = 1, damping_factor_ = 1;
  double best_downlink_rate_ = 0, best_uplink_rate_ = 0;
  int converged_step_count_ = 0, stationary_step_count_ = 0, stalled_step_count_ = 0;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
