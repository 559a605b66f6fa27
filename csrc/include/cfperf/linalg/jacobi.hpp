// Eigenvectors of many small Hermitian matrices, one in each element of a pack.
#pragma once

#include "cfperf/core/thread_group.hpp"
#include "cfperf/linalg/matrix.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// Entry (r, c) of matrix number i is at [r * order + c][i].
template <class T>
struct Jacobi {
  using ValuePack = Complex<Pack<T>>;
  ComplexMatrix<T> values, vectors;

  CFPERF_INLINE Jacobi(int order, int count, Arena& arena)
      : values(order * order, count, arena), vectors(order * order, count, arena) {}

  // Makes `values` diagonal, with the eigenvectors as the columns of `vectors`. Rotations are by at
  // most 45 degrees, so a nearly diagonal matrix gives nearly the identity.
  template <class ThreadGroup>
  CFPERF_STEP void diagonalize(ThreadGroup& group, int order, int count) const {
    for_each_pack<T>(group, count, [&](int i) {
      for (int r = 0; r < order; ++r) {
        for (int c = 0; c < order; ++c)
          vectors.set_pack(r * order + c, i, {splat(T(r == c)), Pack<T>{}});
      }
      for (int sweep = 0; sweep < (order <= 2 ? 1 : 4 + order / 4); ++sweep) {
        group.poll_cancellation(double(order) * order * order);
        for (int p = 0; p < order; ++p) {
          for (int q = p + 1; q < order; ++q) apply_rotation(order, i, p, q);
        }
      }
    });
  }

 private:
  CFPERF_INLINE void apply_rotation(int order, int i, int p, int q) const {
    const Pack<T> first = values.get_pack(p * order + p, i).re,
                  second = values.get_pack(q * order + q, i).re;
    const Pack<T> scale = 1 / (abs(first) + abs(second) + kSmallest<T>);
    const ValuePack off_diagonal = values.get_pack(p * order + q, i) * scale;
    const Pack<T> half_difference = (second - first) * scale / 2;
    const Pack<T> denominator = abs(half_difference) +
                                sqrt(half_difference * half_difference + norm(off_diagonal)) +
                                kTiny<T>;
    const ValuePack tangent =
        off_diagonal * (1 / (half_difference < T(0) ? -denominator : denominator));
    const Pack<T> cosine = 1 / sqrt(1 + norm(tangent));
    const auto rotate_pair = [&](const ComplexMatrix<T>& matrix, int index_p, int index_q,
                                 ValuePack sine) {
      const ValuePack a = matrix.get_pack(index_p, i), b = matrix.get_pack(index_q, i);
      matrix.set_pack(index_p, i, a * cosine - b * conj(sine));
      matrix.set_pack(index_q, i, b * cosine + a * sine);
    };
    const ValuePack sine = tangent * cosine;
    for (int r = 0; r < order; ++r) {
      rotate_pair(values, r * order + p, r * order + q, sine);
      rotate_pair(vectors, r * order + p, r * order + q, sine);
    }
    for (int c = 0; c < order; ++c) rotate_pair(values, p * order + c, q * order + c, conj(sine));
  }
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
