// Short Fourier transforms and transposes, unrolled so that their values stay in registers.
#pragma once

#include <utility>

#include "cfperf/cascade/phasor.hpp"
#include "cfperf/linalg/transfer.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

template <class T>
using ComplexPack = Complex<Pack<T>>;

// Not CFPERF_INLINE: GCC would stop flattening a step there, and call the lambdas beyond.
template <class Body, int... I>
inline void unroll_loop([[maybe_unused]] Body body, std::integer_sequence<int, I...>) {
  (body(IntConstant<I>{}), ...);
}
// body(Count<i>) for i < N.
template <int N, class Body>
inline void unroll_loop(Body body) {
  unroll_loop(body, std::make_integer_sequence<int, N>{});
}

// x exp(-2 pi j K / N), or with the opposite sign if `Inverse`.
template <int K, int N, bool Inverse, class P>
CFPERF_INLINE Complex<P> multiply_by_root(Complex<P> x) {
  constexpr int k = Inverse ? N - K % N : K % N;
  if constexpr (k % N == 0) {
    return x;
  } else if constexpr (4 * k == N) {
    return {x.im, -x.re};
  } else if constexpr (4 * k == 3 * N) {
    return {-x.im, x.re};
  } else {
    constexpr auto root = compute_root_of_unity<Element<P>>(k, N);
    return x * root;
  }
}

// The unscaled transform of N values, in place and in natural order.
template <bool Inverse, int N, class P>
inline void apply_butterfly(Complex<P> (&x)[N]) {
  constexpr int kHalf = N / 2;
  if constexpr (N % 2 == 0) {
    Complex<P> even[kHalf], odd[kHalf];
    unroll_loop<kHalf>([&](auto i) {
      even[i.value] = x[i.value] + x[i.value + kHalf];
      odd[i.value] = multiply_by_root<i.value, N, Inverse>(x[i.value] - x[i.value + kHalf]);
    });
    apply_butterfly<Inverse>(even);
    apply_butterfly<Inverse>(odd);
    unroll_loop<N>([&](auto i) { x[i.value] = (i.value % 2 ? odd : even)[i.value / 2]; });
  } else if constexpr (N > 1) {
    // Outputs k and N - k share their cosine part and their sine part.
    const Complex<P> first = x[0];
    Complex<P> sum[kHalf], difference[kHalf];
    unroll_loop<kHalf>([&](auto i) {
      sum[i.value] = x[1 + i.value] + x[N - 1 - i.value];
      difference[i.value] = multiply_by_root<1, 4, !Inverse>(x[1 + i.value] - x[N - 1 - i.value]);
      x[0] = x[0] + sum[i.value];
    });
    unroll_loop<kHalf>([&](auto k) {
      Complex<P> cosines = first, sines{};
      unroll_loop<kHalf>([&](auto i) {
        constexpr auto root = compute_root_of_unity<Element<P>>((i.value + 1) * (k.value + 1), N);
        const Complex<P> term = difference[i.value] * root.im;
        cosines = cosines + sum[i.value] * root.re;
        sines = i.value ? sines + term : term;
      });
      x[1 + k.value] = cosines + sines;
      x[N - 1 - k.value] = cosines - sines;
    });
  }
}

// Transposes a square of as many packs as a pack has elements.
template <class T>
CFPERF_STEP void transpose_square(const ComplexPack<T>* from, ComplexPack<T>* to) {
  for (const auto symmetry_block : {&ComplexPack<T>::re, &ComplexPack<T>::im}) {
    Pack<T> x[kWidth<T>];
    CFPERF_UNROLL
    for (int i = 0; i < kWidth<T>; ++i) x[i] = from[i].*symmetry_block;
    transpose_square(x);
    CFPERF_UNROLL
    for (int i = 0; i < kWidth<T>; ++i) to[i].*symmetry_block = x[i];
  }
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
