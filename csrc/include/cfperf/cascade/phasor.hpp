// Points on the unit circle: constants for the compiler, and whole packs at run time.
#pragma once

#include "cfperf/core/math.hpp"
#include "cfperf/core/thread_group.hpp"
#include "cfperf/linalg/matrix.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

constexpr long double kPi = 3.14159265358979323846264338327950288L;

// exp(-2 pi j k / n)
template <class T>
constexpr Complex<T> compute_root_of_unity(int k, int n) {
  k %= n;
  const long double angle = -2 * kPi * (2 * k > n ? k - n : k) / n;
  Complex<long double> sum{0, 0}, term{1, 0};
  for (int power = 1; power < 36; ++power) {
    sum = {sum.re + term.re, sum.im + term.im};
    term = {-term.im * angle / power, term.re * angle / power};
  }
  return {T(sum.re), T(sum.im)};
}

// 1/first! - x/(first + 2)! + x^2/(first + 4)! - ..., up to the term in 1/last!.
template <int First, int Last, class P, class T = Element<P>>
CFPERF_INLINE P sum_alternating_series(P x, double get_coefficient = 1) {
  if constexpr (First == Last) {
    return splat(T(get_coefficient));
  } else {
    const double next = -get_coefficient / ((First + 1) * (First + 2));
    return sum_alternating_series<First + 2, Last>(x, next) * x + T(get_coefficient);
  }
}

// exp(-j angle)
template <class P, class T = Element<P>>
CFPERF_INLINE Complex<P> compute_phasor(P angle) {
  using Layout = FloatLayout<T>;
  using Bits = typename Layout::Bits;
  // pi / 2 as a sum of three terms with so few digits that their multiples below kExact are exact.
  constexpr T kHigh = kIsFloat<T> ? 0x1.92p0 : 0x1.921fb544p0;
  constexpr T kMiddle = kIsFloat<T> ? 0x1.fb4p-12 : 0x1.0b4611a6p-34;
  constexpr T kLow = kIsFloat<T> ? 0x1.4442d2p-24 : 0x1.3198a2e037073p-69;
  constexpr T kExact = kIsFloat<T> ? 8e3 : 1e6;
  if (__builtin_expect(reduce_pack(abs(angle), Maximum{}) > kExact, 0)) {
    Complex<P> result{};
    for (int i = 0; i < kWidth<T>; ++i) {
      result.re[i] = std::cos(angle[i]);
      result.im[i] = -std::sin(angle[i]);
    }
    return result;
  }
  const P shifted = angle * T(2 / kPi) + Layout::kShifter;
  const P quarters = shifted - Layout::kShifter;
  const P remainder = angle - quarters * kHigh - quarters * kMiddle - quarters * kLow;
  const P cosine = sum_alternating_series<0, (kIsFloat<T> ? 8 : 16)>(remainder * remainder);
  const P sine =
      remainder * sum_alternating_series<1, (kIsFloat<T> ? 9 : 17)>(remainder * remainder);
  const Bits quadrant = Bits(shifted);
  const auto odd = (quadrant & 1) != 0;
  constexpr int kToSign = 8 * sizeof(T) - 2;
  return {P(Bits(odd ? sine : cosine) ^ (((quadrant + 1) & 2) << kToSign)),
          P(Bits(odd ? cosine : sine) ^ ((~quadrant & 2) << kToSign))};
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
