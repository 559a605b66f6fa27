// The weighted minimum mean square error (WMMSE) iteration. The transmit step is solved through its
// dual, with the dual solver's linear system. Nesterov momentum is optional. A step that lowers the
// rate is rejected, so the rate is monotone.
#pragma once

#include "cfperf/beamforming/receivers.hpp"
#include "cfperf/beamforming/settings.hpp"
#include "cfperf/beamforming/transmitter.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

template <class T>
class Wmmse {
  using Settings = WmmseSettings;

 public:
  Receivers<T> mmse_receivers;

  CFPERF_INLINE Wmmse(const Dimensions& dimensions, Arena& arena)
      : mmse_receivers(dimensions, arena),
        trial_(dimensions.antenna_count, dimensions.stream_count, arena),
        arrivals_{mmse_receivers.allocate_arrivals(dimensions, arena),
                  mmse_receivers.allocate_arrivals(dimensions, arena)} {}

  // Returns the weighted sum rate of the transmitter's precoder, and sets `mmse_receivers`.
  template <class ThreadGroup>
  CFPERF_INLINE T evaluate_precoder(ThreadGroup& group, const Channel<T>& channel,
                                    const Transmitter<T>& transmitter) const {
    mmse_receivers.compute_arrivals(group, channel, transmitter.precoder, arrivals_[0]);
    return mmse_receivers.compute_sinr(group, channel, arrivals_[0]);
  }

  // Sets the transmitter's x to the weighted MMSE filters, and returns the sum of their squares.
  template <class ThreadGroup>
  CFPERF_STEP T set_weighted_filters(ThreadGroup& group, const Channel<T>& channel,
                                     const Transmitter<T>& transmitter) const {
    for_each_matrix_pack<T>(
        group, channel.user_antenna_count, channel.stream_count, [&](int n, int s) {
          const Pack<T> scale =
              sqrt(load(channel.weight + s) / (1 + load(mmse_receivers.sinr + s)));
          transmitter.x.set_pack(n, s, mmse_receivers.filter.get_pack(n, s) * scale);
        });
    return reduce_sum<T>(group, channel.stream_count, [&](int s) {
      return compute_squared_norm(transmitter.x, channel.user_antenna_count, s);
    });
  }

  // Improves the transmitter's precoder, starting from its multipliers.
  template <class ThreadGroup>
  CFPERF_STEP RunResult run(ThreadGroup& group, const Channel<T>& channel,
                            const Transmitter<T>& transmitter, bool accelerate, double tol,
                            int max_iterations, Trace& trace) const {
    RunResult run;
    run.rate = evaluate_precoder(group, channel, transmitter);
    transmitter.constraints.reset_history(group, channel.constraint_count);
    const double weight =
        reduce_sum<T>(group, channel.stream_count, make_pack_loader(channel.weight));
    double recent_rates[Settings::kConvergenceWindow];
    CFPERF_UNROLL
    for (int i = 0; i < Settings::kConvergenceWindow; ++i) recent_rates[i] = -1;
    int current = 0, momentum_count = 0, solve_count = Settings::kInitialSolveCount;
    bool is_evaluated = true;  // whether `mmse_receivers` describes the current precoder
    while (run.iterations < max_iterations && !run.converged) {
      const ComplexMatrix<T> current_arrivals = arrivals_[current],
                             other_arrivals = arrivals_[1 - current];
      // Arrivals are linear in the precoder, so extrapolating them takes no product.
      const T momentum_factor = T(momentum_count) / T(momentum_count + Settings::kMomentumOffset);
      if (momentum_count > 0) {
        for_each_matrix_pack<T>(group, channel.user_antenna_count * channel.stream_count,
                                channel.stream_count, [&](int i, int s) {
                                  other_arrivals.set_pack(i, s,
                                                          current_arrivals.get_pack(i, s) +
                                                              (current_arrivals.get_pack(i, s) -
                                                               other_arrivals.get_pack(i, s)) *
                                                                  momentum_factor);
                                });
      }
      if (momentum_count > 0 || !is_evaluated)
        mmse_receivers.compute_sinr(group, channel,
                                    momentum_count > 0 ? other_arrivals : current_arrivals);
      const T slack = solve_transmit_step(group, channel, transmitter,
                                          momentum_count > 0 ? other_arrivals : current_arrivals,
                                          solve_count, T(min(tol, Settings::kMaxTransmitSlack)));
      run.failed = !is_finite(slack);
      if (run.failed) return run;
      const bool is_at_max_solves = solve_count == Settings::kMaxSolveCount;
      mmse_receivers.compute_arrivals(group, channel, trial_, other_arrivals);
      const T rate = mmse_receivers.compute_sinr(group, channel, other_arrivals);
      is_evaluated = rate >= run.rate;
      if (is_evaluated) {
        copy_matrix(group, channel.antenna_count, channel.stream_count, trial_,
                    transmitter.precoder);
        run.rate = rate, current = 1 - current, momentum_count += accelerate,
        solve_count = Settings::kInitialSolveCount;
      } else {  // drop the momentum or, if there was none, solve the transmit step more exactly
        solve_count =
            momentum_count > 0 ? solve_count : min(2 * solve_count, Settings::kMaxSolveCount);
        momentum_count = 0;
      }
      ++run.iterations;
      trace.add(group, run.rate);
      // A constant rate means convergence only if the unused power is worth less than `tol`.
      const bool is_stationary =
          run.rate <= recent_rates[0] * (1 + tol / Settings::kToleranceDivisor);
      run.converged = is_stationary &&
                      slack <= Settings::kSlackToleranceFactor * tol * max(run.rate / weight, 1.0);
      if (is_stationary && is_at_max_solves) break;
      if (is_stationary) solve_count = Settings::kMaxSolveCount;
      CFPERF_UNROLL
      for (int i = 0; i < Settings::kConvergenceWindow; ++i)
        recent_rates[i] = i + 1 < Settings::kConvergenceWindow ? recent_rates[i + 1] : run.rate;
    }
    return run;
  }

 private:
  // Sets `trial_` to the optimal precoder for the current filters. Returns the fraction of the
  // multiplier-weighted power that it leaves unused, or infinity if the solve failed numerically.
  template <class ThreadGroup>
  CFPERF_STEP T solve_transmit_step(ThreadGroup& group, const Channel<T>& channel,
                                    const Transmitter<T>& transmitter, ComplexMatrix<T> arrivals,
                                    int solve_count, T max_slack) const {
    const T noise = set_weighted_filters(group, channel, transmitter) + kSmallest<T>;
    // The target of filter s is its own stream, plus the current amplitudes of the streams
    // cancelled before it.
    transmitter.mixer.assign(group, channel.stream_count, [&](int s, int stream) {
      Complex<T> target{s == stream ? sqrt(channel.weight[s] * (1 + mmse_receivers.sinr[s])) : 0,
                        0};
      for (int n = 0; stream < s && n < channel.user_antenna_count; ++n) {
        add_conj_product(target, transmitter.x(n, s),
                         arrivals(n * channel.stream_count + stream, s));
      }
      return target;
    });
    T slack = 1;
    for (int solve = 0; solve < solve_count && slack > max_slack; ++solve) {
      transmitter.constraints.apply_multipliers(group, channel, noise, max_slack);
      transmitter.beams.compute_matched_filters(group, channel, transmitter.x,
                                                transmitter.constraints.antenna_scale);
      if (!(transmitter.beams.solve(group, channel) < transmitter.kMaxCondition))
        return kInfinity<T>;
      transmitter.beams.form_beams(group, channel);
      const T max_load = transmitter.emit_precoder(group, channel, trial_);
      if (!is_finite(max_load)) return kInfinity<T>;
      slack = 1 - transmitter.constraints.update_multipliers(group, channel.constraint_count,
                                                             T(Settings::kMinMultiplierExponent)) /
                      max(max_load, kSmallest<T>);
    }
    return slack;
  }

  ComplexMatrix<T> trial_, arrivals_[2];
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
