// A matrix that mixes each user's streams among themselves.
#pragma once

#include "cfperf/beamforming/channel.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// Stored by diagonals, so that applying it takes only shifted loads.
template <class T>
class StreamMixer {
 public:
  using ComplexPack = Complex<Pack<T>>;

  CFPERF_INLINE StreamMixer(const Dimensions& dimensions, Arena& arena)
      : bandwidth_(dimensions.streams_per_user - 1),
        diagonals_(2 * bandwidth_ + 1, dimensions.stream_count, arena) {}

  // entry(from, to) is the coefficient of stream `from` in stream `to` of the same user.
  template <class ThreadGroup, class Entry>
  CFPERF_INLINE void assign(ThreadGroup& group, int stream_count, Entry entry) const {
    parallel_for(group, stream_count, [&](int s) {
      const int first = bandwidth_ == 0 ? s : s - s % (bandwidth_ + 1);
      for (int shift = -bandwidth_; shift <= bandwidth_; ++shift) {
        const bool is_same_user = s + shift >= first && s + shift <= first + bandwidth_;
        diagonals_.set(bandwidth_ + shift, s, is_same_user ? entry(s + shift, s) : Complex<T>{});
      }
    });
  }

  // Returns a pack of row i of `matrix` times this matrix. `matrix` must have guard rows.
  CFPERF_INLINE ComplexPack multiply_right(const ComplexMatrix<T>& matrix, int i, int s) const {
    ComplexPack sum = matrix.get_pack(i, s) * diagonals_.get_pack(bandwidth_, s);
    for (int shift = -bandwidth_; shift <= bandwidth_; ++shift) {
      if (shift == 0) continue;
      const ComplexPack factor = diagonals_.get_pack(bandwidth_ + shift, s);
      const auto is_nonzero = abs(factor.re) + abs(factor.im) > T(0);
      add_product(sum, select(is_nonzero, matrix.get_pack(i, s + shift), ComplexPack{}), factor);
    }
    return sum;
  }

  // A pack of row i of this matrix's adjoint times `matrix`.
  CFPERF_INLINE ComplexPack multiply_left(const ComplexMatrix<T>& matrix, int i, int s) const {
    ComplexPack sum{};
    const int first = i - i % (bandwidth_ + 1);
    for (int from = first; from <= first + bandwidth_; ++from) {
      add_conj_product(sum, diagonals_(bandwidth_ + from - i, i), matrix.get_pack(from, s));
    }
    return sum;
  }

 private:
  int bandwidth_;
  ComplexMatrix<T> diagonals_;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
