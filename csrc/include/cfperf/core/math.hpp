// Logarithms and exponentials of whole packs, to a few units in the last place. They use only
// arithmetic, so without contraction they give the same bits on every processor.
#pragma once

#include "cfperf/core/pack.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

constexpr double kLn2 = 0.693147180559945309417;

CFPERF_INLINE float log(float x) { return ::logf(x); }
CFPERF_INLINE double log(double x) { return ::log(x); }
CFPERF_INLINE float exp(float x) { return ::expf(x); }
CFPERF_INLINE double exp(double x) { return ::exp(x); }

template <class T>
struct FloatLayout {
  using Word = std::conditional_t<kIsFloat<T>, std::uint32_t, std::uint64_t>;
  using Bits = Pack<Word>;
  static constexpr int kMantissa = kIsFloat<T> ? 23 : 52;
  static constexpr Word kBias = kIsFloat<T> ? 127 : 1023;
  // Adding this leaves a small integer in the low bits. AVX2 cannot convert 64-bit integers.
  static constexpr T kShifter = T(Word(3) << (kMantissa - 1));
};

// Infinity and NaN give NaN; zero and negative numbers count as the minimum normal number.
template <class T>
CFPERF_INLINE Pack<T> compute_reproducible_log(Pack<T> x) {
  using P = Pack<T>;
  using Layout = FloatLayout<T>;
  using Bits = typename Layout::Bits;
  const Bits bits = bit_cast<Bits>(max(x, splat(std::numeric_limits<T>::min())));
  const Bits one = bit_cast<Bits>(splat(T(1))),
             root_half = bit_cast<Bits>(splat(T(0.70710678118654752)));
  const Bits exponent = (bits + (one - root_half)) >> Layout::kMantissa;
  const P mantissa = bit_cast<P>(bits + one - (exponent << Layout::kMantissa));
  const P power = bit_cast<P>(exponent + bit_cast<Bits>(splat(T(Layout::kShifter)))) -
                  (Layout::kShifter + Layout::kBias);
  const P s = (mantissa - T(1)) / (mantissa + T(1)), s2 = s * s;
  P series{};
  CFPERF_UNROLL
  for (int n = kIsFloat<T> ? 4 : 9; n >= 0; --n) series = series * s2 + T(2.0 / (2 * n + 1));
  return s * series + power * T(kLn2) + (x - x);
}

// Saturates at the ends of the normal range.
template <class T>
CFPERF_INLINE Pack<T> compute_reproducible_exp(Pack<T> x) {
  using P = Pack<T>;
  using Layout = FloatLayout<T>;
  using Bits = typename Layout::Bits;
  constexpr T kRange = kIsFloat<T> ? 87 : 708, kLn2High = T(0.693145751953125);
  x = min(splat(T(kRange)), max(splat(-kRange), x));
  const P shifted = x * T(1 / kLn2) + Layout::kShifter, power = shifted - Layout::kShifter;
  const P remainder = (x - power * kLn2High) - power * T(1.42860682030941723212e-6);
  constexpr double kInverseFactorial[] = {1,
                                          1,
                                          1. / 2,
                                          1. / 6,
                                          1. / 24,
                                          1. / 120,
                                          1. / 720,
                                          1. / 5040,
                                          1. / 40320,
                                          1. / 362880,
                                          1. / 3628800,
                                          1. / 39916800,
                                          1. / 479001600,
                                          1. / 6227020800};
  P series{};
  CFPERF_UNROLL
  for (int n = kIsFloat<T> ? 7 : 13; n >= 0; --n)
    series = series * remainder + T(kInverseFactorial[n]);
  return series * bit_cast<P>((bit_cast<Bits>(shifted) + Layout::kBias) << Layout::kMantissa);
}

#ifndef CFPERF_GPU_BUILD
template <class P, class T = Element<P>>
CFPERF_INLINE P log(P x) {
  return compute_reproducible_log<T>(x);
}
template <class P, class T = Element<P>>
CFPERF_INLINE P exp(P x) {
  return compute_reproducible_exp<T>(x);
}
#endif

// ln(1 + x) for x >= 0. The second term restores what rounding 1 + x lost.
template <class P>
CFPERF_INLINE P log1p(P x) {
  const P sum = x + 1;
  return log(sum) + (x - (sum - 1)) / sum;
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
