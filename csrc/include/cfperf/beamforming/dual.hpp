// The uplink-downlink fixed-point iteration for the weighted sum rate; docs/theory/beamforming.md
// states it. In the virtual uplink, stream s transmits x_s = sqrt(power_s) direction_s, and the
// noise at an antenna is the Lagrange multiplier of its power constraints.
#pragma once

#include "cfperf/beamforming/convergence_monitor.hpp"
#include "cfperf/beamforming/dual_options.hpp"
#include "cfperf/beamforming/settings.hpp"
#include "cfperf/beamforming/wmmse.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

template <class T>
class SumRateDual {
  using Settings = SumRateDualSettings;

 public:
  using ComplexPack = Complex<Pack<T>>;

  CFPERF_INLINE SumRateDual(const Dimensions& dimensions, Arena& arena)
      : direction_(dimensions.user_antenna_count, dimensions.stream_count, arena),
        gradient_(dimensions.user_antenna_count, dimensions.stream_count, arena),
        tangent_step_(dimensions.user_antenna_count, dimensions.stream_count, arena),
        best_x_(dimensions.user_antenna_count, dimensions.stream_count, arena),
        weighted_residual_(dimensions.stream_count, dimensions.stream_count, arena),
        squared_residual_(dimensions.stream_count, dimensions.stream_count, arena),
        weighted_beams_(dimensions.antenna_count, dimensions.stream_count, arena),
        power_(arena.allocate_vector<T>(dimensions.stream_count)),
        mse_weight_(arena.allocate_vector<T>(dimensions.stream_count)),
        interference_(arena.allocate_vector<T>(dimensions.stream_count)),
        signal_(arena.allocate_vector<T>(dimensions.stream_count)),
        step_size_(arena.allocate_vector<T>(dimensions.stream_count)),
        best_multipliers_(arena.allocate_vector<T>(dimensions.constraint_count)) {}

  // Sets cold start number `index`: the strongest modes, with a perturbation that grows with
  // `index`. The first is perturbed too, because identical users would otherwise start on a saddle
  // point.
  template <class ThreadGroup>
  CFPERF_STEP void start_cold(ThreadGroup& group, const Channel<T>& channel,
                              const Transmitter<T>& transmitter, int index) const {
    const int stream_count = channel.stream_count, user_antenna_count = channel.user_antenna_count;
    parallel_for(group, channel.antenna_count,
                 [&](int t) { transmitter.constraints.antenna_scale[t] = 1; });
    transmitter.beams.compute_matched_filters(group, channel, transmitter.modes,
                                              transmitter.constraints.antenna_scale);
    const auto get_matched_gain = [&](int t, int s) {
      return norm(channel.apply_mask(t, s, transmitter.beams.matched.get_pack(t, s)));
    };
    reduce_columns<T>(group, channel.antenna_count, stream_count, get_matched_gain,
                      [&](int s, Pack<T> sum) {
                        store(mse_weight_ + s, load(channel.weight + s) / (sum + kTiny<T>));
                      });
    transmitter.constraints.measure_loads(group, channel, [&](int t, int s) {
      return load(mse_weight_ + s) * get_matched_gain(t, s);
    });
    for_each_pack<T>(group, channel.constraint_count, [&](int q) {
      store(transmitter.constraints.multipliers + q, sqrt(load(transmitter.constraints.loads + q)));
    });

    transmitter.perturb_modes(group, channel, index,
                              index == 0 ? T(Settings::kFirstStartPerturbation)
                                         : T(min(index, Settings::kMaxStartPerturbation)),
                              power_);
    for_each_pack<T>(group, stream_count, [&](int s) {
      const Pack<T> power = load(channel.weight + s) * exp(load(power_ + s));
      const Pack<T> scale =
          sqrt(power / compute_squared_norm(transmitter.x, user_antenna_count, s));
      for (int n = 0; n < user_antenna_count; ++n)
        transmitter.x.set_pack(n, s, transmitter.x.get_pack(n, s) * scale);
    });
  }

  // Iterates from the transmitter's x and multipliers, and leaves the best iterate as its precoder:
  // the iteration is not monotone.
  template <class ThreadGroup>
  CFPERF_STEP RunResult run(ThreadGroup& group, const Channel<T>& channel,
                            const Transmitter<T>& transmitter, const Wmmse<T>& wmmse,
                            const DualOptions<T>& options, Trace& trace) const {
    const double tol = options.tol;
    const int max_iterations = options.max_iterations;
    const int stream_count = channel.stream_count, user_antenna_count = channel.user_antenna_count;
    for_each_matrix_pack<T>(group, user_antenna_count, stream_count, [&](int n, int s) {
      direction_.set_pack(n, s, transmitter.modes.get_pack(n, s));
      tangent_step_.set_pack(n, s, ComplexPack{});
      if (n == 0) store(step_size_ + s, splat(T(Settings::kInitialStepSize)));
    });
    split_uplink_vectors(group, channel, transmitter);
    transmitter.constraints.reset_history(group, channel.constraint_count);
    RunResult run;
    const T load_factor = stream_count / channel.count_serving_antennas(group);
    const bool is_near_full_load = load_factor >= T(Settings::kNearFullLoad);
    const bool aligns_interference = !kIsFloat<T> && options.aligns_interference;
    const AnnealingSchedule schedule =
        plan_annealing(group, channel, transmitter, options, load_factor);
    const int reweighted_count =
        !kIsFloat<T> && options.initial_weights
            ? min(max(int(schedule.step_count), +Settings::kMinReweightedIterations),
                  max_iterations / 2)
            : 0;
    Channel<T> reweighted = channel;
    reweighted.weight = options.initial_weights;
    const int trial_factor = channel.has_mask && user_antenna_count > 1 && !aligns_interference
                                 ? +Settings::kMaskedTrialFactor
                                 : 1;
    double previous_uplink = 0;
    ConvergenceMonitor convergence(tol);
    T floor = T(Settings::kMaxFloor), best_multiplier_sum = 0;
    bool current_is_best = false;
    while (true) {
      const bool is_annealing = run.iterations < schedule.step_count;
      T sum =
          join_uplink_vectors(group, channel, transmitter, floor / Settings::kPowerFloorDivisor);
      if (is_annealing)
        sum *= exp(T(schedule.log_noise_scale * (1 - run.iterations / schedule.step_count)));
      transmitter.constraints.apply_multipliers(group, channel, sum, floor);
      const bool is_reweighted = run.iterations < reweighted_count;
      const Channel<T>& current = is_reweighted ? reweighted : channel;
      run.failed = !solve_uplink(group, current, transmitter);
      if (run.failed) break;
      const LinkRates rates = compute_rates(group, current, transmitter);
      run.failed = !is_finite(rates.uplink + rates.downlink);
      if (run.failed) break;
      current_is_best =
          !is_reweighted && (rates.downlink > run.rate || run.iterations == reweighted_count);
      if (current_is_best) {
        run.rate = rates.downlink, best_multiplier_sum = sum;
        copy_matrix(group, user_antenna_count, stream_count, transmitter.x, best_x_);
        copy(group, channel.constraint_count, transmitter.constraints.multipliers,
             best_multipliers_);
      }
      ++run.iterations;
      const bool beats_target = run.rate > options.target_rate;
      trace.add(group, beats_target ? run.rate : 0);
      const bool damping_enabled =
          is_near_full_load && run.iterations > Settings::kMinIterationsBeforeDamping;
      if (!is_annealing && !is_reweighted)
        convergence.record_rates(rates.uplink, run.rate, rates.has_low_sinr_stream,
                                 damping_enabled);
      run.converged = convergence.has_converged();
      if (run.converged || convergence.has_stalled() || run.iterations >= max_iterations) break;
      const double predicted = rates.uplink + trial_factor * Settings::kExtrapolationSteps *
                                                  abs(rates.uplink - previous_uplink);
      previous_uplink = rates.uplink;
      const bool misses_target =
          predicted < options.target_rate ||
          run.iterations >= schedule.step_count + trial_factor * Settings::kMaxTrialIterations;
      if (!beats_target && !is_annealing && run.iterations >= Settings::kMinTrialIterations &&
          misses_target)
        break;
      // The floor biases the solution, so it decreases with the gap.
      floor = T(min(Settings::kMaxFloor,
                    max(Settings::kFloorGapFraction * convergence.get_relative_gap(), tol)));
      if constexpr (!kIsFloat<T>) {
        if (aligns_interference)
          step_to_mmse_filters(group, channel, transmitter, wmmse,
                               convergence.get_damping_factor());
      }
      if (user_antenna_count > 1 && !aligns_interference)
        step_along_gradient(group, channel, T(convergence.get_damping_factor()));
      if (!(aligns_interference && is_annealing)) update_powers(group, channel);
      transmitter.constraints.update_multipliers(group, channel.constraint_count,
                                                 T(Settings::kMinMultiplierExponent));
    }
    if (run.failed && (kIsFloat<T> || run.iterations <= reweighted_count)) return run;
    if (run.rate <= options.target_rate) return {0, run.iterations, false, true};
    if (run.failed || !current_is_best) {
      copy_matrix(group, user_antenna_count, stream_count, best_x_, transmitter.x);
      copy(group, channel.constraint_count, best_multipliers_, transmitter.constraints.multipliers);
      transmitter.constraints.apply_multipliers(group, channel, best_multiplier_sum, 0);
      run.failed = !solve_uplink(group, channel, transmitter);
    }
    if (channel.streams_per_user == 1) transmitter.beams.form_beams(group, channel);
    transmitter.scale_streams(group, stream_count, [&](int s) { return sqrt(mse_weight_[s]); });
    run.failed |= !is_finite(transmitter.emit_precoder(group, channel, transmitter.precoder));
    return run;
  }

 private:
  struct LinkRates {
    double uplink, downlink;
    bool has_low_sinr_stream;
  };

  // Splits x into a unit direction and a power. A stream of zero power keeps its direction.
  template <class ThreadGroup>
  CFPERF_STEP void split_uplink_vectors(ThreadGroup& group, const Channel<T>& channel,
                                        const Transmitter<T>& transmitter) const {
    for_each_pack<T>(group, channel.stream_count, [&](int s) {
      const Pack<T> power = compute_squared_norm(transmitter.x, channel.user_antenna_count, s),
                    scale = 1 / sqrt(power);
      store(power_ + s, power);
      for (int n = 0; n < channel.user_antenna_count; ++n) {
        direction_.set_pack(n, s,
                            select(power > kSmallest<T>, transmitter.x.get_pack(n, s) * scale,
                                   direction_.get_pack(n, s)));
      }
    });
  }

  // Sets x from the directions and the powers, with a floor on the powers. Returns their sum.
  template <class ThreadGroup>
  CFPERF_STEP T join_uplink_vectors(ThreadGroup& group, const Channel<T>& channel,
                                    const Transmitter<T>& transmitter, T floor) const {
    const T sum =
        max(reduce_sum<T>(group, channel.stream_count, make_pack_loader(power_)), kTiny<T>);
    for_each_pack<T>(group, channel.stream_count, [&](int s) {
      const Pack<T> power = max(load(power_ + s), floor * sum / (1 + load(transmitter.gain + s)));
      store(power_ + s, power);
      for (int n = 0; n < channel.user_antenna_count; ++n)
        transmitter.x.set_pack(n, s, direction_.get_pack(n, s) * sqrt(power));
    });
    return reduce_sum<T>(group, channel.stream_count, make_pack_loader(power_));
  }

  // Computes the uplink MMSE receivers, which are the downlink beams, and `mse_weight_` = weight /
  // MSE. Returns false if the system is too ill-conditioned for T.
  template <class ThreadGroup>
  CFPERF_STEP bool solve_uplink(ThreadGroup& group, const Channel<T>& channel,
                                const Transmitter<T>& transmitter) const {
    transmitter.beams.compute_matched_filters(group, channel, transmitter.x,
                                              transmitter.constraints.antenna_scale);
    if (!(transmitter.beams.solve(group, channel) < transmitter.kMaxCondition)) return false;
    if constexpr (!kIsFirstStage<ThreadGroup>) {
      if (channel.streams_per_user > 1) align_streams(group, channel, transmitter);
    }
    for_each_pack<T>(group, channel.stream_count, [&](int s) {
      store(mse_weight_ + s,
            load(channel.weight + s) / max(load(transmitter.beams.mse + s), splat(T(1e-30))));
    });
    return true;
  }

  // Rotates each user's streams until its block of the error matrix is diagonal. They can then be
  // treated as separate users without loss.
  template <class ThreadGroup>
  CFPERF_STEP void align_streams(ThreadGroup& group, const Channel<T>& channel,
                                 const Transmitter<T>& transmitter) const {
    const int stream_count = channel.stream_count, order = channel.streams_per_user;
    const Beams<T>& beams = transmitter.beams;
    parallel_for(group, stream_count, [&](int s) {
      const int first = s - s % order;
      for (int r = 0; r < order; ++r) {
        for (int c = r; c < order; ++c) {
          transmitter.jacobi.values.set(r * order + c, s, beams.residual(first + r, first + c));
          transmitter.jacobi.values.set(c * order + r, s,
                                        conj(beams.residual(first + r, first + c)));
        }
      }
    });
    transmitter.jacobi.diagonalize(group, order, stream_count);
    transmitter.mixer.assign(group, stream_count, [&](int from, int to) {
      return transmitter.jacobi.vectors(from % order * order + to % order, to);
    });
    const auto rotate_streams = [&](int height, ComplexMatrix<T> from, ComplexMatrix<T> to) {
      for_each_matrix_pack<T>(group, height, stream_count, [&](int i, int s) {
        to.set_pack(i, s, transmitter.mixer.multiply_right(from, i, s));
      });
    };
    beams.form_beams(group, channel);
    rotate_streams(channel.antenna_count, beams.beams, weighted_beams_);
    copy_matrix(group, channel.antenna_count, stream_count, weighted_beams_, beams.beams);
    rotate_streams(channel.user_antenna_count, transmitter.x, gradient_);
    copy_matrix(group, channel.user_antenna_count, stream_count, gradient_, transmitter.x);
    rotate_streams(stream_count, beams.residual, weighted_residual_);
    for_each_matrix_pack<T>(group, stream_count, stream_count, [&](int i, int s) {
      beams.residual.set_pack(i, s, transmitter.mixer.multiply_left(weighted_residual_, i, s));
    });
    parallel_for(group, stream_count, [&](int s) { beams.mse[s] = beams.residual.re[s][s]; });
    split_uplink_vectors(group, channel, transmitter);
  }

  // Sets the loads, and `gradient_`: the gradient of the uplink rate in x, which equals x at a
  // stationary point. The downlink rate assumes receive filters along x, so it is a lower bound.
  template <class ThreadGroup>
  CFPERF_STEP LinkRates compute_rates(ThreadGroup& group, const Channel<T>& channel,
                                      const Transmitter<T>& transmitter) const {
    const int stream_count = channel.stream_count, antenna_count = channel.antenna_count;
    const Beams<T>& beams = transmitter.beams;
    const T* antenna_scale = transmitter.constraints.antenna_scale;
    reduce_columns<T>(
        group, stream_count, stream_count,
        [&](int j, int s) {
          const ComplexPack error = beams.residual.get_pack(j, s);
          weighted_residual_.set_pack(j, s, error * mse_weight_[j]);
          return get_pack_indices<T>(s) == T(j) ? Pack<T>{} : norm(error) * mse_weight_[j];
        },
        [&](int s, Pack<T> sum) { store(interference_ + s, sum); });
    T max_load;
    if (beams.has_direct_solution(channel) && channel.streams_per_user == 1) {
      // This order of the products avoids forming the beams.
      beams.multiply_matrices(group, stream_count, stream_count, beams.residual, weighted_residual_,
                              squared_residual_);
      beams.multiply_matrices(group, antenna_count, stream_count, beams.matched, squared_residual_,
                              weighted_beams_);
      max_load = transmitter.constraints.measure_loads(group, channel, [&](int t, int s) {
        return square(antenna_scale[t]) *
               real(conj(beams.matched.get_pack(t, s)) * weighted_beams_.get_pack(t, s));
      });
    } else {
      beams.multiply_matrices(group, antenna_count, stream_count, beams.beams, weighted_residual_,
                              weighted_beams_);
      max_load = transmitter.constraints.measure_loads(group, channel, [&](int t, int s) {
        return square(antenna_scale[t]) * load(mse_weight_ + s) * norm(beams.beams.get_pack(t, s));
      });
    }
    for (int n = 0; n < channel.user_antenna_count; ++n) {
      reduce_columns<T>(
          group, antenna_count, stream_count,
          [&](int t, int s) {
            return conj(channel.at(n, t, s)) * weighted_beams_.get_pack(t, s) * antenna_scale[t];
          },
          [&](int s, ComplexPack sum) { gradient_.set_pack(n, s, sum); });
    }
    // weight * (1 - MSE), which for a low-SINR stream must come from the gradient: 1 - MSE cancels.
    for_each_pack<T>(group, stream_count, [&](int s) {
      const Pack<T> mse = load(beams.mse + s), interference = load(interference_ + s),
                    weight = load(channel.weight + s);
      Pack<T> gradient_signal = interference;
      for (int n = 0; n < channel.user_antenna_count; ++n)
        gradient_signal += real(conj(transmitter.x.get_pack(n, s)) * gradient_.get_pack(n, s));
      const Pack<T> signal =
          mse < T(Settings::kMaxAccurateMse)
              ? weight * (1 - mse)
              : min(gradient_signal, T(Settings::kMaxWeakSignalFraction) * weight);
      store(signal_ + s,
            max(signal, T(Settings::kMinSignalFraction) * interference + kSmallest<T>));
    });
    const auto compute_sum_rate = [&](auto sinr) {
      return reduce_sum<T>(group, stream_count, [&](int s) {
        const Pack<T> weight = load(channel.weight + s);
        const Pack<T> uplink = load(signal_ + s) / weight * (load(mse_weight_ + s) / weight);
        return weight > T(0) ? weight * log1p(sinr(s, uplink)) : Pack<T>{};
      });
    };
    const T max_mse = reduce_max<T>(group, stream_count, [&](int s) {
      return min(load(channel.weight + s), load(transmitter.gain + s)) > T(0) ? load(beams.mse + s)
                                                                              : Pack<T>{};
    });
    return {compute_sum_rate([](int, Pack<T> uplink) { return uplink; }),
            compute_sum_rate([&](int s, Pack<T> uplink) {
              return uplink * load(signal_ + s) /
                     (load(interference_ + s) + max_load * load(power_ + s) + kSmallest<T>);
            }),
            max_mse > T(Settings::kLowSinrMse)};
  }

  // With too few serving antennas to null every stream, the receivers must align the interference.
  // The gradient's curvature is then the SNR, so each direction moves to its downlink MMSE filter
  // instead, with momentum that restarts when it opposes the step.
  template <class ThreadGroup>
  CFPERF_STEP void step_to_mmse_filters(ThreadGroup& group, const Channel<T>& channel,
                                        const Transmitter<T>& transmitter, const Wmmse<T>& wmmse,
                                        T damping) const {
    const int user_antenna_count = channel.user_antenna_count;
    for_each_matrix_pack<T>(group, channel.antenna_count, channel.stream_count, [&](int t, int s) {
      const Pack<T> scale = sqrt(load(mse_weight_ + s)) * transmitter.constraints.antenna_scale[t];
      transmitter.precoder.set_pack(t, s, transmitter.beams.beams.get_pack(t, s) * scale);
    });
    wmmse.evaluate_precoder(group, channel, transmitter);
    const ComplexMatrix<T> filter = wmmse.mmse_receivers.filter;
    for_each_pack<T>(group, channel.stream_count, [&](int s) {
      const Pack<T> filter_norm = compute_squared_norm(filter, user_antenna_count, s),
                    scale = 1 / sqrt(filter_norm);
      const auto get_step = [&](int n) {
        return select(filter_norm > kSmallest<T>,
                      filter.get_pack(n, s) * scale - direction_.get_pack(n, s), ComplexPack{});
      };
      Pack<T> step_correlation{};
      for (int n = 0; n < user_antenna_count; ++n)
        step_correlation += real(conj(get_step(n)) * tangent_step_.get_pack(n, s));
      const Pack<T> momentum =
          step_correlation > T(0) ? splat(T(Settings::kAlignmentMomentum)) : Pack<T>{};
      for (int n = 0; n < user_antenna_count; ++n) {
        tangent_step_.set_pack(n, s,
                               (get_step(n) + tangent_step_.get_pack(n, s) * momentum) * damping);
        direction_.set_pack(n, s, direction_.get_pack(n, s) + tangent_step_.get_pack(n, s));
      }
      const Pack<T> inverse_norm =
          1 / sqrt(compute_squared_norm(direction_, user_antenna_count, s));
      for (int n = 0; n < user_antenna_count; ++n)
        direction_.set_pack(n, s, direction_.get_pack(n, s) * inverse_norm);
    });
  }

  // Steps each direction along the tangential component of the gradient. The step size halves when
  // a step opposes the previous one.
  template <class ThreadGroup>
  CFPERF_STEP void step_along_gradient(ThreadGroup& group, const Channel<T>& channel,
                                       T damping_factor) const {
    const int user_antenna_count = channel.user_antenna_count;
    for_each_pack<T>(group, channel.stream_count, [&](int s) {
      const Pack<T> power = load(power_ + s), signal = load(signal_ + s);
      ComplexPack radial_gradient{};
      for (int n = 0; n < user_antenna_count; ++n)
        add_conj_product(radial_gradient, direction_.get_pack(n, s), gradient_.get_pack(n, s));
      Pack<T> step_correlation{};
      for (int n = 0; n < user_antenna_count; ++n) {
        const ComplexPack tangent_step =
            (gradient_.get_pack(n, s) - direction_.get_pack(n, s) * radial_gradient) *
            (sqrt(power) / signal);
        step_correlation += real(conj(tangent_step) * tangent_step_.get_pack(n, s));
        tangent_step_.set_pack(n, s, tangent_step);
      }
      const Pack<T> previous_step_size = load(step_size_ + s);
      const Pack<T> step_size =
          step_correlation < T(0)
              ? previous_step_size / 2
              : min(T(Settings::kStepSizeGrowth) * previous_step_size, splat(T(1)));
      store(step_size_ + s, step_size);
      const Pack<T> length =
          damping_factor * min(T(Settings::kMaxStepLength) /
                                   sqrt(compute_squared_norm(tangent_step_, user_antenna_count, s)),
                               step_size);
      for (int n = 0; n < user_antenna_count; ++n) {
        direction_.set_pack(n, s,
                            direction_.get_pack(n, s) + tangent_step_.get_pack(n, s) * length);
      }
      const Pack<T> scale = 1 / sqrt(compute_squared_norm(direction_, user_antenna_count, s));
      for (int n = 0; n < user_antenna_count; ++n)
        direction_.set_pack(n, s, direction_.get_pack(n, s) * scale);
    });
  }

  template <class ThreadGroup>
  CFPERF_INLINE void update_powers(ThreadGroup& group, const Channel<T>& channel) const {
    for_each_pack<T>(group, channel.stream_count, [&](int s) {
      const Pack<T> power = load(power_ + s);
      store(power_ + s,
            power * (load(signal_ + s) / (power + load(interference_ + s) + kSmallest<T>)));
    });
  }

  ComplexMatrix<T> direction_, gradient_, tangent_step_, best_x_;  // [user antenna][stream]
  // D F, F D F and W D F, for F = Beams::residual and D = diag(mse_weight_).
  ComplexMatrix<T> weighted_residual_, squared_residual_, weighted_beams_;
  T *power_, *mse_weight_, *interference_, *signal_, *step_size_, *best_multipliers_;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
