// Pack<T>: one SIMD register of T on a CPU, a single T on a GPU.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "cfperf/core/config.hpp"

#if defined(__SSE2__) && !defined(CFPERF_GPU_BUILD)
#include <immintrin.h>
#endif

namespace cfperf {
inline namespace CFPERF_TARGET {

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T>
constexpr bool kIsFloat = std::is_same_v<T, float>;
// Guards a division or a logarithm. Its square is still a normal number.
template <class T>
constexpr T kTiny = kIsFloat<T> ? T(1e-18) : T(1e-150);
template <class T>
constexpr T kSmallest = kIsFloat<T> ? T(1e-36) : T(1e-300);

// A NaN in `a` gives `b`.
template <class P>
CFPERF_INLINE P max(P a, P b) {
  return a > b ? a : b;
}
template <class P>
CFPERF_INLINE P min(P a, P b) {
  return a < b ? a : b;
}
template <class P>
CFPERF_INLINE P abs(P x) {
  return max(-x, x);
}
template <class P>
CFPERF_INLINE P square(P x) {
  return x * x;
}
template <class T>
CFPERF_INLINE bool is_finite(T x) {
  return x - x == 0;
}
// C++20's std::bit_cast.
template <class To, class From>
CFPERF_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}
CFPERF_INLINE float sqrt(float x) { return ::sqrtf(x); }
CFPERF_INLINE double sqrt(double x) { return ::sqrt(x); }

#ifdef CFPERF_GPU_BUILD

template <class T>
using Pack = T;
template <class T>
constexpr int kWidth = 1;

template <class T>
CFPERF_INLINE T load(const T* from) {
  return *from;
}
template <class T>
CFPERF_INLINE void store(T* to, T value) {
  *to = value;
}
template <class T, class From>
CFPERF_INLINE void store_as(T* to, From value) {
  *to = T(value);
}
template <class T, class From>
CFPERF_INLINE T load_as(const From* from) {
  return T(*from);
}
template <class T>
CFPERF_INLINE T get_pack_indices(int first) {
  return T(first);
}
template <class T, class Combine>
CFPERF_INLINE T reduce_pack(T value, Combine) {
  return value;
}

#else

template <class T, int Bytes>
struct Vector {
  typedef T Type __attribute__((vector_size(Bytes)));
  typedef T Unaligned __attribute__((vector_size(Bytes), aligned(sizeof(T))));
};
template <class T>
using Pack = typename Vector<T, CFPERF_VECTOR_BYTES>::Type;
template <class T>
constexpr int kWidth = CFPERF_VECTOR_BYTES / sizeof(T);
template <class P>
using Element = std::decay_t<decltype(P{}[0])>;

template <class T>
CFPERF_INLINE Pack<T> load(const T* from) {
  return *reinterpret_cast<const typename Vector<T, CFPERF_VECTOR_BYTES>::Unaligned*>(from);
}
template <class T>
CFPERF_INLINE void store(T* to, Pack<T> value) {
  *reinterpret_cast<typename Vector<T, CFPERF_VECTOR_BYTES>::Unaligned*>(to) = value;
}
// Stores every element of `value`, converted to T.
template <class T, class P>
CFPERF_INLINE void store_as(T* to, P value) {
  using Converted = Vector<T, sizeof(P) / sizeof(Element<P>) * sizeof(T)>;
  *reinterpret_cast<typename Converted::Unaligned*>(to) =
      __builtin_convertvector(value, typename Converted::Type);
}

// Loads as many elements as fill a pack of T.
template <class T, class From>
CFPERF_INLINE Pack<T> load_as(const From* from) {
  using Source = Vector<From, kWidth<T> * sizeof(From)>;
  return __builtin_convertvector(*reinterpret_cast<const typename Source::Unaligned*>(from),
                                 Pack<T>);
}

// Returns {first, first + 1, ...}.
template <class T>
CFPERF_INLINE Pack<T> get_pack_indices(int first) {
  static constexpr T kRamp[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(kRamp) + T(first);
}

// Combines the elements of a pack, by halves.
template <class P, class Combine>
CFPERF_INLINE Element<P> reduce_pack(P value, Combine combine) {
  if constexpr (sizeof(P) == 2 * sizeof(Element<P>)) {
    return combine(value[0], value[1]);
  } else if constexpr (sizeof(P) == 16) {
    value = combine(value, P{value[2], value[3], value[2], value[3]});
    return combine(value[0], value[1]);
  } else {
    union {
      P full;
      typename Vector<Element<P>, sizeof(P) / 2>::Type half[2];
    } halves{value};
    return reduce_pack(combine(halves.half[0], halves.half[1]), combine);
  }
}

// GCC does not find these instructions by itself unless it may ignore NaN.
#define CFPERF_X86_PACK(T, prefix, suffix)                                                \
  CFPERF_INLINE Pack<T> max(Pack<T> a, Pack<T> b) { return prefix##_max_##suffix(a, b); } \
  CFPERF_INLINE Pack<T> min(Pack<T> a, Pack<T> b) { return prefix##_min_##suffix(a, b); } \
  CFPERF_INLINE Pack<T> sqrt(Pack<T> x) { return prefix##_sqrt_##suffix(x); }
#if CFPERF_VECTOR_BYTES == 64
CFPERF_X86_PACK(float, _mm512, ps)
CFPERF_X86_PACK(double, _mm512, pd)
#elif CFPERF_VECTOR_BYTES == 32
CFPERF_X86_PACK(float, _mm256, ps)
CFPERF_X86_PACK(double, _mm256, pd)
#elif defined(__SSE2__)
CFPERF_X86_PACK(float, _mm, ps)
CFPERF_X86_PACK(double, _mm, pd)
#else
template <class P, class T = Element<P> >
CFPERF_INLINE P sqrt(P x) {
  for (int i = 0; i < kWidth<T>; ++i) x[i] = sqrt(T(x[i]));
  return x;
}
#endif
#undef CFPERF_X86_PACK

#endif  // CFPERF_GPU_BUILD

// Returns a pack with `value` in every element.
template <class T>
CFPERF_INLINE Pack<T> splat(T value) {
  return value - Pack<T>{};
}
template <class P>
CFPERF_INLINE P positive_part(P x) {
  return max(P{}, x);  // keeps a NaN
}
// `n` rounded up to whole packs.
template <class T>
CFPERF_INLINE constexpr int round_up_to_pack(int n) {
  return (n + kWidth<T> - 1) / kWidth<T> * kWidth<T>;
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
