// One drop in normalized units: the noise is 1, and each antenna's amplitude is relative to the
// maximum that it could have alone. Streams are the last, vectorized axis of every matrix; a user's
// channel is repeated for each of its streams.
#pragma once

#include "cfperf/beamforming/jobs.hpp"
#include "cfperf/core/thread_group.hpp"
#include "cfperf/linalg/transfer.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

struct Dimensions {
  int user_count, user_antenna_count, streams_per_user, stream_count, ap_count, antennas_per_ap,
      antenna_count, constraint_count;
  // A cell is a range of antennas that have the same coefficients in every power constraint.
  int antennas_per_cell, cell_count;
  bool has_mask;
  // The first index of each family of constraints (per AP, per antenna, total), or -1 if it is
  // absent.
  int first_constraint[3];

  CFPERF_INLINE explicit Dimensions(const SumRateJob& job)
      : user_count(job.users),
        user_antenna_count(job.user_antennas),
        streams_per_user(job.streams_per_user),
        stream_count(user_count * streams_per_user),
        ap_count(job.aps),
        antennas_per_ap(job.ap_antennas),
        antenna_count(job.antennas()),
        constraint_count(job.limit_count()),
        antennas_per_cell(job.antenna_power ? 1 : antennas_per_ap),
        cell_count(job.antenna_power ? antenna_count : ap_count),
        has_mask(job.serving),
        first_constraint{job.ap_power ? 0 : -1,
                         job.antenna_power ? (job.ap_power ? ap_count : 0) : -1,
                         job.total_power ? constraint_count - 1 : -1} {}

  // How many cells one constraint of a family covers.
  CFPERF_INLINE int get_cell_span(int family) const {
    return family == 0   ? (antennas_per_cell == 1 ? antennas_per_ap : 1)
           : family == 1 ? 1
                         : cell_count;
  }
};

template <class T>
struct Channel : Dimensions {
  ComplexMatrix<T> conjugate;  // [user antenna * antenna_count + antenna][stream]
  Table<T> budget_fraction;    // [family][cell]: the load of unit power
  Table<T> allowed;            // [ap][stream], 0 or 1, if masked
  T* weight;                   // [stream], the largest being 1
  T* first_stream;             // [stream]: the first stream of the same user
  int* constraint_index;       // [family * cell_count + cell]

  CFPERF_INLINE Channel(const SumRateJob& job, Arena& arena)
      : Dimensions(job),
        conjugate(user_antenna_count * antenna_count, stream_count, arena),
        budget_fraction(arena.allocate_table<T>(3, cell_count)),
        allowed(arena.allocate_table<T>(has_mask ? ap_count : 0, stream_count)),
        weight(arena.allocate_vector<T>(stream_count)),
        first_stream(arena.allocate_vector<T>(stream_count)),
        constraint_index(arena.allocate_vector<int>(3 * cell_count)) {}

  CFPERF_INLINE Complex<Pack<T>> at(int receiver, int antenna, int stream) const {
    return conjugate.get_pack(receiver * antenna_count + antenna, stream);
  }
  // `value` where the antenna may carry the stream, and exactly zero elsewhere.
  CFPERF_INLINE Complex<Pack<T>> apply_mask(int antenna, int stream, Complex<Pack<T>> value) const {
    if (!has_mask) return value;
    return select(load(allowed[antenna / antennas_per_ap] + stream) > T(0), value,
                  Complex<Pack<T>>{});
  }

  // Returns the mean number of antennas that serve a stream.
  template <class ThreadGroup>
  CFPERF_STEP T count_serving_antennas(ThreadGroup& group) const {
    const T link_count = reduce_sum<T>(group, stream_count, [&](int s) {
      Pack<T> count = splat(T(has_mask ? 0 : ap_count));
      for (int ap = 0; has_mask && ap < ap_count; ++ap) count += load(allowed[ap] + s);
      return count;
    });
    return antennas_per_ap * (link_count / stream_count);
  }

  template <class ThreadGroup>
  CFPERF_STEP void convert_from(ThreadGroup& group, const Channel<double>& double_channel) const {
    const auto convert_table = [&](int height, int width, Table<double> from, Table<T> to) {
      for_each_matrix_pack<double>(group, height, width,
                                   [&](int i, int j) { store_as(to[i] + j, load(from[i] + j)); });
    };
    convert_table(user_antenna_count * antenna_count, stream_count, double_channel.conjugate.re,
                  conjugate.re);
    convert_table(user_antenna_count * antenna_count, stream_count, double_channel.conjugate.im,
                  conjugate.im);
    convert_table(3, cell_count, double_channel.budget_fraction, budget_fraction);
    convert_table(has_mask ? ap_count : 0, stream_count, double_channel.allowed, allowed);
    copy(group, stream_count, double_channel.weight, weight);
    copy(group, stream_count, double_channel.first_stream, first_stream);
    copy(group, 3 * cell_count, double_channel.constraint_index, constraint_index);
  }
};

// A Channel<double> read from a job, with the factors that restore physical units.
struct ScaledChannel : Channel<double> {
  double* amplitude_unit;           // [antenna]: the amplitude that counts as 1
  double* inverse_noise_amplitude;  // [stream]: 1 / sqrt(noise)

  CFPERF_INLINE ScaledChannel(const SumRateJob& job, Arena& arena)
      : Channel<double>(job, arena),
        amplitude_unit(arena.allocate_vector<double>(antenna_count)),
        inverse_noise_amplitude(arena.allocate_vector<double>(stream_count)) {}

  // Returns the largest weight, by which all were divided.
  template <class ThreadGroup>
  CFPERF_STEP double read_drop(ThreadGroup& group, const SumRateJob& job, Index drop) const {
    const auto get_slice = [&](const Array& array) { return array.at(job.batch, drop); };
    const Slice budgets[3] = {get_slice(job.ap_power), get_slice(job.antenna_power),
                              get_slice(job.total_power)};
    group.sync();
    parallel_for(group, cell_count, [&](int cell) {
      const int ap = cell * antennas_per_cell / antennas_per_ap;
      const int index[3] = {ap, cell, 0};
      double budget[3], sum = 0;
      CFPERF_UNROLL
      for (int family = 0; family < 3; ++family) {
        budget[family] = !budgets[family]
                             ? kInfinity<double>
                             : budgets[family](ap, family == 1 ? cell % antennas_per_ap : 0);
        sum += 1 / budget[family];
      }
      CFPERF_UNROLL
      for (int family = 0; family < 3; ++family) {
        budget_fraction[family][cell] = budget[family] > 0 ? 1 / (sum * budget[family]) : 1;
        constraint_index[family * cell_count + cell] =
            budgets[family] ? first_constraint[family] + index[family] : 0;
      }
      for (int t = cell * antennas_per_cell; t < (cell + 1) * antennas_per_cell; ++t)
        amplitude_unit[t] = 1 / sqrt(sum);
    });

    const Slice noise = get_slice(job.noise), weights = get_slice(job.weights),
                serving = get_slice(job.serving);
    parallel_for(group, stream_count, [&](int s) {
      const int user = s / streams_per_user;
      weight[s] = weights ? weights(user) : 1;
      first_stream[s] = user * streams_per_user;
      inverse_noise_amplitude[s] = 1 / sqrt(noise(user));
      for (int ap = 0; has_mask && ap < ap_count; ++ap)
        allowed[ap][s] = serving.at<unsigned char>(ap, user) != 0;
    });
    const double max_weight =
        max(reduce_max<double>(group, stream_count, make_pack_loader(weight)), kSmallest<double>);
    parallel_for(group, stream_count, [&](int s) { weight[s] /= max_weight; });

    const Slice h = get_slice(job.h);
    h.dispatch_real_type([&](auto type) { read_channel<decltype(type)>(group, h); });
    return max_weight;
  }

 private:
  template <class Stored, class ThreadGroup>
  CFPERF_INLINE void read_channel(ThreadGroup& group, Slice h) const {
    const auto scale = [&](int t, int s) {
      return mask_tail<double>(stream_count, s,
                               amplitude_unit[t] * load(inverse_noise_amplitude + s));
    };
    constexpr Index kElementBytes = 2 * sizeof(Stored);
    if ((antennas_per_ap == 1 || h.stride[3] == kElementBytes) &&
        (ap_count == 1 || h.stride[2] == antennas_per_ap * kElementBytes)) {
      // A receiver's coefficients are one row of real and imaginary parts in turn.
      for (int n = 0; n < user_antenna_count; ++n) {
        transpose<double>(
            group, stream_count, 2 * antenna_count,
            [&](int s, int j) {
              const Stored* components =
                  &h.at<Stored>(streams_per_user == 1 ? s : s / streams_per_user, n);
              return gather<double>(components + j, sizeof(Stored), 2 * antenna_count - j);
            },
            [&](int j, int s, Pack<double> components) {
              const Pack<double> value = components * scale(j / 2, s);
              store((j % 2 ? conjugate.im : conjugate.re)[n * antenna_count + j / 2] + s,
                    j % 2 ? -value : value);
            });
      }
      return;
    }
    for_each_row(group, user_antenna_count * antenna_count, [&](int row) {
      const int t = row % antenna_count;
      const char* from =
          &h.at<char>(0, row / antenna_count, t / antennas_per_ap, t % antennas_per_ap);
      double *re = conjugate.re[row], *im = conjugate.im[row];
      for (int a = 0; a < streams_per_user; ++a) {
        for (int user = get_lane_index(group); user < user_count; user += ThreadGroup::kLaneCount) {
          const auto* value = reinterpret_cast<const Stored*>(from + user * h.stride[0]);
          re[user * streams_per_user + a] = value[0];
          im[user * streams_per_user + a] = value[1];
        }
      }
    });
    for_each_matrix_pack<double>(group, antenna_count, stream_count, [&](int t, int s) {
      for (int n = 0; n < user_antenna_count; ++n) {
        conjugate.set_pack(n * antenna_count + t, s, conj(at(n, t, s)) * scale(t, s));
      }
    });
  }
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
