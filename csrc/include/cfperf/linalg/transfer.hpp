// Moves data between the caller's interleaved, strided arrays and the solvers' layouts.
#pragma once

#include <utility>

#include "cfperf/core/array.hpp"
#include "cfperf/core/thread_group.hpp"
#include "cfperf/linalg/matrix.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

#ifndef CFPERF_GPU_BUILD

// Element i of the result is element SelectIndex(i) of the two packs laid end to end.
template <int (*SelectIndex)(int, int), class P, std::size_t... I>
CFPERF_INLINE P shuffle(P a, P b, std::index_sequence<I...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, SelectIndex(I, sizeof...(I))...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){SelectIndex(I, sizeof...(I))...});
#endif
}
template <int (*SelectIndex)(int, int), class P>
CFPERF_INLINE P shuffle(P a, P b) {
  return shuffle<SelectIndex>(a, b, std::make_index_sequence<kWidth<Element<P>>>{});
}
constexpr int select_even(int i, int) { return 2 * i; }
constexpr int select_odd(int i, int) { return 2 * i + 1; }
constexpr int zip_low(int i, int width) { return i / 2 + i % 2 * width; }
constexpr int zip_high(int i, int width) { return zip_low(i, width) + width / 2; }

// The first `count` elements, which may be none or more than a pack; the rest are zero.
template <class T, class = std::enable_if_t<std::is_floating_point_v<T>>>
CFPERF_INLINE Pack<T> load_partial(const T* from, int count) {
  if (count >= kWidth<T>) return load(from);
#if CFPERF_VECTOR_BYTES == 64
  const unsigned mask = (1u << max(count, 0)) - 1;
  if constexpr (kIsFloat<T>)
    return _mm512_maskz_loadu_ps(mask, from);
  else
    return _mm512_maskz_loadu_pd(mask, from);
#elif CFPERF_VECTOR_BYTES == 32
  const __m256i mask = __m256i(get_pack_indices<T>(0) < T(count));
  if constexpr (kIsFloat<T>)
    return _mm256_maskload_ps(from, mask);
  else
    return _mm256_maskload_pd(from, mask);
#else
  Pack<T> value{};
  for (int i = 0; i < count; ++i) value[i] = from[i];
  return value;
#endif
}

template <class T, class = std::enable_if_t<std::is_floating_point_v<T>>>
CFPERF_INLINE void store_partial(T* to, Pack<T> value, int count) {
  if (count >= kWidth<T>) return store(to, value);
#if CFPERF_VECTOR_BYTES == 64
  const unsigned mask = (1u << max(count, 0)) - 1;
  if constexpr (kIsFloat<T>)
    _mm512_mask_storeu_ps(to, mask, value);
  else
    _mm512_mask_storeu_pd(to, mask, value);
#else
  for (int i = 0; i < count; ++i) to[i] = value[i];
#endif
}

template <class T>
CFPERF_INLINE Complex<Pack<T>> load_partial(const Complex<T>* from, int count) {
  const T* components = &from->re;
  const Pack<T> low = load_partial(components, 2 * count);
  const Pack<T> high =
      2 * count > kWidth<T> ? load_partial(components + kWidth<T>, 2 * count - kWidth<T>) : low;
  return {shuffle<select_even>(low, high), shuffle<select_odd>(low, high)};
}

template <class T>
CFPERF_INLINE void store_partial(Complex<T>* to, Complex<Pack<T>> value, int count) {
  T* components = &to->re;
  store_partial(components, shuffle<zip_low>(value.re, value.im), 2 * count);
  if (2 * count <= kWidth<T>) return;
  store_partial(components + kWidth<T>, shuffle<zip_high>(value.re, value.im),
                2 * count - kWidth<T>);
}

// Both patterns keep to what one x86 instruction can do: they move single elements only within
// blocks of 16 bytes, which hold `Block` elements, and otherwise move whole blocks.
template <int Block, int Half>
constexpr int zip_in_blocks(int i, int width) {
  return i / Block * Block + i % Block / 2 + Half * Block / 2 + i % 2 * width;
}
template <int Block, int Parity>
constexpr int alternate_blocks(int i, int) {
  return (i / Block * 2 + Parity) * Block + i % Block;
}

// Prefetches base + offset. The address need not be valid.
CFPERF_INLINE void prefetch(const char* base, Index offset) {
  __builtin_prefetch(
      reinterpret_cast<const char*>(reinterpret_cast<std::uintptr_t>(base) + offset));
}

// Transposes a square of packs in registers.
template <class P, int N>
CFPERF_INLINE void transpose_square(P (&x)[N]) {
  constexpr int kBlock = 16 / sizeof(Element<P>), kBlocks = N / kBlock;
  P y[N];
  CFPERF_UNROLL
  for (int round = 0; round < kBlock / 2 + kBlocks / 2; ++round) {
    CFPERF_UNROLL
    for (int i = 0; i < N / 2; ++i) {
      if (round < kBlock / 2) {
        const int from = i / (kBlock / 2) * kBlock + i % (kBlock / 2);
        y[2 * i] = shuffle<zip_in_blocks<kBlock, 0>>(x[from], x[from + kBlock / 2]);
        y[2 * i + 1] = shuffle<zip_in_blocks<kBlock, 1>>(x[from], x[from + kBlock / 2]);
      } else if constexpr (kBlocks > 1) {
        const int from = i / kBlock * 2 * kBlock + i % kBlock;
        y[i] = shuffle<alternate_blocks<kBlock, 0>>(x[from], x[from + kBlock]);
        y[i + N / 2] = shuffle<alternate_blocks<kBlock, 1>>(x[from], x[from + kBlock]);
      }
    }
    CFPERF_UNROLL
    for (int i = 0; i < N; ++i) x[i] = y[i];
  }
}

// Element i of the result is the sum of the elements of x[i]. Overwrites x.
template <class P, int N>
CFPERF_INLINE P reduce_each_pack(P (&x)[N]) {
  CFPERF_UNROLL
  for (int half = N / 2; half > 0; half /= 2) {
    CFPERF_UNROLL
    for (int i = 0; i < half; ++i) {
      x[i] = shuffle<select_even>(x[2 * i], x[2 * i + 1]) +
             shuffle<select_odd>(x[2 * i], x[2 * i + 1]);
    }
  }
  return x[0];
}

#else

CFPERF_INLINE void prefetch(const char*, Index) {}
template <class P>
CFPERF_INLINE void transpose_square(P (&)[1]) {}
template <class P>
CFPERF_INLINE P reduce_each_pack(P (&x)[1]) {
  return x[0];
}
template <class S>
CFPERF_INLINE S load_partial(const S* from, int) {
  return *from;
}
template <class S>
CFPERF_INLINE void store_partial(S* to, S value, int) {
  *to = value;
}

#endif  // CFPERF_GPU_BUILD

// Prefetches the next problem's slice of `array`, if that is small and directly follows.
CFPERF_INLINE void prefetch_next(const Array& array, const Batch& batch, Index problem,
                                 Index bytes) {
  if (batch.axes == 0 || array.batch_stride[batch.axes - 1] != bytes || bytes > 4096) return;
  const char* current = array.at(batch, problem).data;
  for (Index offset = 0; offset < bytes; offset += 64) prefetch(current, bytes + offset);
}

// write(j, i, pack) receives column j from row i on; read(i, j) gives row i from column j on. Rows
// past `height` count as zero.
template <class T, class ThreadGroup, class Read, class Write>
CFPERF_INLINE void transpose(ThreadGroup& group, int height, int width, Read read, Write write) {
  constexpr int n = kWidth<T>;
  for_each_matrix_pack<T>(group, round_up_to_pack<T>(height) / n, width, [&](int block, int j) {
    Pack<T> square[n];
    CFPERF_UNROLL
    for (int i = 0; i < n; ++i)
      square[i] = block * n + i < height ? read(block * n + i, j) : Pack<T>{};
    transpose_square(square);
    CFPERF_UNROLL
    for (int i = 0; i < n; ++i) {
      if (j + i < width) write(j + i, block * n, square[i]);
    }
  });
}

// Up to a pack of `count` numbers of type From, `step` bytes apart, as T; the rest are zero.
template <class T, class From>
CFPERF_INLINE Pack<T> gather(const From* from, Index step, int count) {
  if (step == sizeof(From)) {
    if constexpr (std::is_same_v<T, From>) return load_partial(from, count);
    if (count >= kWidth<T>) return load_as<T>(from);
  }
  T values[kWidth<T>] = {};
  for (int i = 0; i < min(count, kWidth<T>); ++i) {
    values[i] = *reinterpret_cast<const From*>(reinterpret_cast<const char*>(from) + i * step);
  }
  return load(values);
}

template <class T>
CFPERF_INLINE void scatter(T* to, Index step, int count, Pack<T> value) {
  if (step == sizeof(T)) return store_partial(to, value, count);
  T values[kWidth<T>];
  store(values, value);
  for (int i = 0; i < min(count, kWidth<T>); ++i) {
    *reinterpret_cast<T*>(reinterpret_cast<char*>(to) + i * step) = values[i];
  }
}

// Copies `count` elements, `step` bytes apart, to a row from `column` on. For one group.
template <class S, class ThreadGroup>
CFPERF_INLINE void read_row(ThreadGroup& group, const char* from, Index step, int count,
                            Matrix<S> matrix, int row, int column) {
  if (step == sizeof(S) || count == 1) {
    for_each_lane_pack<typename Matrix<S>::Real>(group, count, [&](int j) {
      matrix.set_pack(row, column + j,
                      load_partial(reinterpret_cast<const S*>(from) + j, count - j));
    });
    return;
  }
  for (int j = get_lane_index(group); j < count; j += ThreadGroup::kLaneCount) {
    matrix.set(row, column + j, *reinterpret_cast<const S*>(from + j * step));
  }
}

template <class S, class ThreadGroup>
CFPERF_INLINE void write_row(ThreadGroup& group, Matrix<S> matrix, int row, int column, int count,
                             char* to, Index step) {
  if (step == sizeof(S)) {
    for_each_lane_pack<typename Matrix<S>::Real>(group, count, [&](int j) {
      store_partial(reinterpret_cast<S*>(to) + j, matrix.get_pack(row, column + j), count - j);
    });
    return;
  }
  for (int j = get_lane_index(group); j < count; j += ThreadGroup::kLaneCount) {
    *reinterpret_cast<S*>(to + j * step) = matrix(row, column + j);
  }
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
