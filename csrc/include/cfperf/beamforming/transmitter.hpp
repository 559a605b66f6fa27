// The state and steps that the dual solver, WMMSE and the linear precoders have in common.
#pragma once

#include "cfperf/beamforming/beams.hpp"
#include "cfperf/beamforming/jitter.hpp"
#include "cfperf/beamforming/power_constraints.hpp"
#include "cfperf/beamforming/settings.hpp"
#include "cfperf/beamforming/stream_mixer.hpp"
#include "cfperf/linalg/jacobi.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// The result of one run of a method. Every thread holds a copy.
struct RunResult {
  double rate = 0;  // weighted, in nats, in the precision of the run
  int iterations = 0;
  bool converged = false;
  bool failed = false;  // there is no precoder; in float, the precision is insufficient
};

// Records the best rate so far, step by step.
struct Trace {
  Slice values;
  int length;
  double scale, best = 0;
  int written_count = 0;

  template <class ThreadGroup>
  CFPERF_INLINE void add(ThreadGroup& group, double rate) {
    best = max(rate, best);
    if (written_count < length && group.get_rank() == 0)
      values.at<double>(written_count) = scale * best;
    ++written_count;
  }
};

template <class T>
struct Transmitter {
  using Settings = SumRateSettings;

  using ComplexPack = Complex<Pack<T>>;
  static constexpr T kMaxCondition =
      kIsFloat<T> ? T(Settings::kMaxFloatCondition) : T(Settings::kMaxDoubleCondition);
  static constexpr T kMaxGain =
      kIsFloat<T> ? T(Settings::kMaxFloatGain) : T(Settings::kMaxDoubleGain);
  static constexpr T kMinGain = kIsFloat<T> ? T(Settings::kMinFloatGain) : T(0);
  static constexpr T kMinModeFraction =
      kIsFloat<T> ? T(Settings::kMinFloatModeFraction) : T(Settings::kMinDoubleModeFraction);

  PowerConstraints<T> constraints;
  Beams<T> beams;
  StreamMixer<T> mixer;
  ComplexMatrix<T> x;         // [user antenna][stream]: the virtual uplink's transmit vectors
  ComplexMatrix<T> modes;     // [user antenna][stream]: each user's strongest receive directions
  T* gain;                    // [stream]: the squared norm of its user's usable channel
  T* mode_gain;               // [stream]: the part of `gain` along its mode
  T* log_power_offset;        // [stream]: the perturbation of a linear precoder
  ComplexMatrix<T> precoder;  // [antenna][stream]: a method's result, feasible
  Jacobi<T> jacobi;

  CFPERF_INLINE Transmitter(const Dimensions& dimensions, Arena& arena)
      : constraints(dimensions, arena),
        beams(dimensions, arena),
        mixer(dimensions, arena),
        x(allocate_guarded_matrix<T>(dimensions.user_antenna_count, dimensions.stream_count,
                                     arena)),
        modes(dimensions.user_antenna_count, dimensions.stream_count, arena),
        gain(arena.allocate_vector<T>(dimensions.stream_count)),
        mode_gain(arena.allocate_vector<T>(dimensions.stream_count)),
        log_power_offset(arena.allocate_vector<T>(dimensions.stream_count)),
        precoder(arena.construct_in_cold_memory([&] {
          return ComplexMatrix<T>(dimensions.antenna_count, dimensions.stream_count, arena);
        })),
        jacobi(dimensions.user_antenna_count, dimensions.stream_count, arena) {}

  // Sets `gain`, `modes` and `mode_gain`. False if the gains are outside this precision's range.
  template <class ThreadGroup>
  CFPERF_STEP bool find_modes(ThreadGroup& group, const Channel<T>& channel) const {
    const int order = channel.user_antenna_count, stream_count = channel.stream_count;
    for (int r = 0; r < order; ++r) {
      for (int c = r; c < order; ++c) {
        group.poll_cancellation(double(channel.antenna_count) * stream_count);
        reduce_columns<T>(
            group, channel.antenna_count, stream_count,
            [&](int t, int s) {
              return conj(channel.at(r, t, s)) * channel.apply_mask(t, s, channel.at(c, t, s));
            },
            [&](int s, ComplexPack sum) {
              jacobi.values.set_pack(r * order + c, s, sum);
              jacobi.values.set_pack(c * order + r, s, conj(sum));
            });
      }
    }
    jacobi.diagonalize(group, order, stream_count);
    for_each_pack<T>(group, stream_count, [&](int s) {
      const auto value = [&](int i) { return jacobi.values.get_pack(i * order + i, s).re; };
      const Pack<T> mode_index = get_pack_indices<T>(s) - load(channel.first_stream + s),
                    one = splat(T(1));
      Pack<T> sum{}, mode_eigenvalue{};
      for (int i = 0; i < order; ++i) {
        Pack<T> eigenvalue_rank{};
        for (int j = 0; j < order; ++j) {
          eigenvalue_rank += j < i ? (value(j) >= value(i) ? one : Pack<T>{})
                                   : (value(j) > value(i) ? one : Pack<T>{});
        }
        for (int n = 0; n < order; ++n) {
          const ComplexPack vector = jacobi.vectors.get_pack(n * order + i, s);
          modes.set_pack(n, s,
                         i == 0
                             ? vector
                             : select(eigenvalue_rank == mode_index, vector, modes.get_pack(n, s)));
        }
        sum += value(i);
        mode_eigenvalue = eigenvalue_rank == mode_index ? value(i) : mode_eigenvalue;
      }
      store(mode_gain + s, mode_eigenvalue);
      store(gain + s, sum);
    });
    const T max_gain = reduce_max<T>(group, stream_count, [&](int s) {
      return load(channel.weight + s) > T(0) ? load(gain + s) : Pack<T>{};
    });
    return max_gain >= kMinGain &&
           reduce_max<T>(group, stream_count, make_pack_loader(gain)) < kMaxGain;
  }

  // Sets `out` to the beams times `mixer`, scaled by one common factor to meet the constraints,
  // because scaling APs separately would destroy the nulls. Leaves the loads from before that
  // scaling, and returns their maximum.
  template <class ThreadGroup>
  CFPERF_STEP T emit_precoder(ThreadGroup& group, const Channel<T>& channel,
                              ComplexMatrix<T> out) const {
    const T max_load = constraints.measure_loads(group, channel, [&](int t, int s) {
      const ComplexPack value =
          mixer.multiply_right(beams.beams, t, s) * constraints.antenna_scale[t];
      out.set_pack(t, s, value);
      return norm(value);
    });
    const T scale = max_load > kSmallest<T> ? 1 / sqrt(max_load) : 0;
    for_each_matrix_pack<T>(group, channel.antenna_count, channel.stream_count,
                            [&](int t, int s) { out.set_pack(t, s, out.get_pack(t, s) * scale); });
    return max_load;
  }

  // Makes `mixer` diagonal.
  template <class ThreadGroup, class Scale>
  CFPERF_INLINE void scale_streams(ThreadGroup& group, int stream_count, Scale scale) const {
    mixer.assign(group, stream_count,
                 [&](int from, int to) { return Complex<T>{from == to ? scale(to) : 0, 0}; });
  }

  // Sets x to `modes` plus noise of norm about `scale`, and `log_power` to noise of that size.
  template <class ThreadGroup>
  CFPERF_STEP void perturb_modes(ThreadGroup& group, const Dimensions& dimensions, int seed,
                                 T scale, T* log_power) const {
    const T component_scale = scale / sqrt(T(2 * dimensions.user_antenna_count));
    parallel_for(group, dimensions.stream_count, [&](int s) {
      const std::uint32_t key = (std::uint32_t(seed) * dimensions.stream_count + s) *
                                (2 * dimensions.user_antenna_count + 1);
      const auto draw = [&](int offset) { return scale > 0 ? hash_to_normal(key + offset) : 0; };
      log_power[s] = scale * draw(0);
      for (int n = 0; n < dimensions.user_antenna_count; ++n) {
        const Complex<T> noise{draw(2 * n + 1), draw(2 * n + 2)};
        x.set(n, s, modes(n, s) + noise * component_scale);
      }
    });
  }

  // RZF, ZF or MRT on the strongest modes, with equal power for every stream that has a positive
  // weight and a mode that is not null. `perturbation` is the relative noise in modes and powers.
  template <class ThreadGroup>
  CFPERF_STEP RunResult precode_linearly(ThreadGroup& group, const Channel<T>& channel,
                                         BeamMethod method, T perturbation = 0) const {
    const int stream_count = channel.stream_count;
    const auto get_margin = [&](int s) {
      return load(mode_gain + s) - kMinModeFraction * load(gain + s);
    };
    RunResult run;
    run.failed = kIsFloat<T> && channel.streams_per_user > 1 &&
                 reduce_min<T>(group, stream_count, get_margin) < 0;
    if (run.failed) return run;
    perturb_modes(group, channel, 0, perturbation, log_power_offset);
    parallel_for(group, channel.constraint_count, [&](int q) { constraints.multipliers[q] = 1; });
    // A user's null modes do not count in the regularization.
    const T active_stream_count = reduce_sum<T>(
        group, stream_count, [&](int s) { return get_margin(s) < T(0) ? Pack<T>{} : splat(T(1)); });
    constraints.apply_multipliers(group, channel, active_stream_count, 0);
    for_each_matrix_pack<T>(group, channel.user_antenna_count, stream_count, [&](int n, int s) {
      x.set_pack(n, s,
                 select(min(load(channel.weight + s), get_margin(s)) > T(0), x.get_pack(n, s),
                        ComplexPack{}));
    });
    beams.compute_matched_filters(group, channel, x, constraints.antenna_scale);
    const auto compute_inverse_norms = [&](auto entry) {
      reduce_columns<T>(
          group, channel.antenna_count, stream_count,
          [&](int t, int s) { return norm(entry(t, s)); },
          [&](int s, Pack<T> sum) {
            store(beams.mse + s, sum > kSmallest<T> ? 1 / sqrt(sum) : Pack<T>{});
          });
    };
    if (method == BeamMethod::kZf) {
      compute_inverse_norms([&](int t, int s) { return beams.matched.get_pack(t, s); });
      for_each_matrix_pack<T>(group, channel.antenna_count, stream_count, [&](int t, int s) {
        beams.matched.set_pack(t, s,
                               beams.matched.get_pack(t, s) *
                                   (T(Settings::kZeroForcingAmplitude) * load(beams.mse + s)));
      });
    }
    if (method == BeamMethod::kMrt) {
      for_each_matrix_pack<T>(group, channel.antenna_count, stream_count, [&](int t, int s) {
        beams.beams.set_pack(t, s, channel.apply_mask(t, s, beams.matched.get_pack(t, s)));
      });
    } else {
      run.failed = !(beams.solve(group, channel) < kMaxCondition);
      if (run.failed) return run;
      beams.form_beams(group, channel);
    }
    compute_inverse_norms(
        [&](int t, int s) { return beams.beams.get_pack(t, s) * constraints.antenna_scale[t]; });
    scale_streams(group, stream_count,
                  [&](int s) { return beams.mse[s] * (1 + log_power_offset[s] / 2); });
    run.converged = is_finite(emit_precoder(group, channel, precoder));
    run.failed = !run.converged;
    return run;
  }
};

// The squared norms of a pack of short columns.
template <class T>
CFPERF_INLINE Pack<T> compute_squared_norm(const ComplexMatrix<T>& matrix, int height, int column) {
  Pack<T> sum{};
  for (int i = 0; i < height; ++i) sum += norm(matrix.get_pack(i, column));
  return sum;
}

template <class T, class ThreadGroup>
CFPERF_INLINE void copy_matrix(ThreadGroup& group, int height, int width, ComplexMatrix<T> from,
                               ComplexMatrix<T> to) {
  for_each_matrix_pack<T>(group, height, width,
                          [&](int i, int j) { to.set_pack(i, j, from.get_pack(i, j)); });
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
