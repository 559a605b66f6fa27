// The SINRs of a precoder. Each user decodes its streams in turn with MMSE filters and successive
// interference cancellation, so the rates of its streams sum to its log-det rate.
#pragma once

#include "cfperf/beamforming/channel.hpp"
#include "cfperf/core/math.hpp"
#include "cfperf/linalg/product.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

template <class T>
class Receivers {
 public:
  using ComplexPack = Complex<Pack<T>>;
  T* sinr;                  // [stream]
  ComplexMatrix<T> filter;  // [user antenna][stream]: (noise + interference)^-1 signal

  CFPERF_INLINE Receivers(const Dimensions& dimensions, Arena& arena)
      : sinr(arena.allocate_vector<T>(dimensions.stream_count)),
        filter(dimensions.user_antenna_count, dimensions.stream_count, arena),
        workspace_(dimensions.user_antenna_count *
                       (dimensions.stream_count + dimensions.user_antenna_count + 1),
                   dimensions.stream_count, arena) {}

  CFPERF_INLINE static ComplexMatrix<T> allocate_arrivals(const Dimensions& dimensions,
                                                          Arena& arena) {
    return {dimensions.user_antenna_count * dimensions.stream_count, dimensions.stream_count,
            arena};
  }

  // out[user antenna * stream_count + j][s]: the amplitude of stream j at the user of stream s.
  template <class ThreadGroup>
  CFPERF_STEP static void compute_arrivals(ThreadGroup& group, const Channel<T>& channel,
                                           ComplexMatrix<T> precoder, ComplexMatrix<T> out) {
    const int stream_count = channel.stream_count;
    for (int n = 0; n < channel.user_antenna_count; ++n) {
      multiply_matrices_fused<Complex<T>, true, true>(
          group, {0, stream_count}, {0, stream_count}, DenseRange{channel.antenna_count},
          [&](int j, int t) { return precoder(t, j); },
          [&](int t, int s) { return channel.at(n, t, s); },
          [&](int j, int s, ComplexPack sum) { out.set_pack(n * stream_count + j, s, conj(sum)); });
    }
  }

  // Sets `sinr` and `filter` from what `compute_arrivals` gave, and returns the weighted sum rate
  // in nats. Gram-Schmidt on [interference | I] whitens without forming the covariance, which would
  // square the range of magnitudes.
  template <class ThreadGroup>
  CFPERF_STEP T compute_sinr(ThreadGroup& group, const Channel<T>& channel,
                             ComplexMatrix<T> arrivals) const {
    const int stream_count = channel.stream_count, user_antenna_count = channel.user_antenna_count;
    const int signal = stream_count + user_antenna_count, length = signal + 1;
    const ComplexMatrix<T> workspace = workspace_;
    for_each_pack<T>(group, stream_count, [&](int s) {
      const Pack<T> self = get_pack_indices<T>(s), first = load(channel.first_stream + s);
      for (int n = 0; n < user_antenna_count; ++n) {
        ComplexPack own_amplitude{};
        for (int j = 0; j < stream_count; ++j) {
          const ComplexPack value = arrivals.get_pack(n * stream_count + j, s);
          own_amplitude = select(self == T(j), value, own_amplitude);
          workspace.set_pack(n * length + j, s,
                             select(max(first - T(j), T(j) - self) > T(0), value, ComplexPack{}));
        }
        for (int i = 0; i < user_antenna_count; ++i) {
          workspace.set_pack(n * length + stream_count + i, s, {splat(T(i == n)), Pack<T>{}});
        }
        workspace.set_pack(n * length + signal, s, own_amplitude);
        filter.set_pack(n, s, ComplexPack{});
      }
      Pack<T> sinr_sum{};
      for (int n = 0; n < user_antenna_count; ++n) {
        group.poll_cancellation(double(user_antenna_count) * length);
        const auto row = [&](int i) { return workspace.get_pack(n * length + i, s); };
        Pack<T> power{};
        for (int i = 0; i < signal; ++i) power += norm(row(i));
        const Pack<T> inverse = 1 / power;
        for (int later_row = n + 1; later_row < user_antenna_count; ++later_row) {
          ComplexPack overlap{};
          for (int i = 0; i < signal; ++i)
            overlap = overlap + conj(row(i)) * workspace.get_pack(later_row * length + i, s);
          overlap = overlap * -inverse;
          for (int i = 0; i < length; ++i) {
            ComplexPack value = workspace.get_pack(later_row * length + i, s);
            add_product(value, overlap, row(i));
            workspace.set_pack(later_row * length + i, s, value);
          }
        }
        sinr_sum += norm(row(signal)) * inverse;
        for (int i = 0; i <= n; ++i) {
          ComplexPack value = filter.get_pack(i, s);
          add_conj_product(value, row(stream_count + i), row(signal) * inverse);
          filter.set_pack(i, s, value);
        }
      }
      store(sinr + s, sinr_sum);
    });
    return reduce_sum<T>(group, stream_count,
                         [&](int s) { return load(channel.weight + s) * log1p(load(sinr + s)); });
  }

 private:
  ComplexMatrix<T> workspace_;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
