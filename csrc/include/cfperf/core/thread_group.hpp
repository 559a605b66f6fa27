// Parallel loops and reductions over a thread group: the threads that solve one problem together.
//
// A thread group is one CPU thread (core/run.hpp) or several GPU threads (cuda/thread_groups.cuh).
// Its threads form warps, and each warp consists of lane groups of kLaneCount threads. A lane group
// works on one matrix row. Every thread group has these members:
// - get_rank(), size(): the index of this thread, and the thread count.
// - sync(): a barrier for all threads.
// - combine_lanes(value, combine): reduces one value per lane over a lane group, and returns the
//   result in every lane. With a third argument n, it combines only lanes that are equal modulo n.
// - get_warp(): this thread's warp as one lane group.
// - kInlined: whether each thread has its own copy of the solver object.
// - poll_cancellation(work): counts arithmetic operations, and throws if the call was cancelled.
//
// Every loop except `for_each_lane_pack` ends with a barrier. Reductions return the same value in
// every thread, so all threads take the same branches.
#pragma once

#include "cfperf/core/pack.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

struct Add {
  template <class P>
  CFPERF_INLINE P operator()(P a, P b) const {
    return a + b;
  }
};
struct Maximum {
  template <class P>
  CFPERF_INLINE P operator()(P a, P b) const {
    return max(a, b);
  }
};

template <class ThreadGroup>
CFPERF_INLINE int get_lane_index(const ThreadGroup& group) {
  return group.get_rank() % ThreadGroup::kLaneCount;
}
// Whether this thread writes the scalar results of its lane group.
template <class ThreadGroup>
CFPERF_INLINE bool is_first_lane(const ThreadGroup& group) {
  return get_lane_index(group) == 0;
}

// Calls body(i) for 0 <= i < n, distributed over all threads.
template <class ThreadGroup, class Body>
CFPERF_INLINE void parallel_for(ThreadGroup& group, int n, Body body) {
  CFPERF_GPU_UNROLL(1)
  for (int i = group.get_rank(); i < n; i += group.size()) body(i);
  group.sync();
}

// Calls body() in the thread of rank 0.
template <class ThreadGroup, class Body>
CFPERF_INLINE void run_on_first_thread(ThreadGroup& group, Body body) {
  if (group.get_rank() == 0) body();
  group.sync();
}

// Whether the thread group runs only jobs that pass their solver's `has_first_stage`.
template <class ThreadGroup>
constexpr bool kIsFirstStage = ThreadGroup::kInlined && ThreadGroup::kLaneCount > 1;

// Sets members of the solver object, which the threads either share or each have a copy of.
template <class ThreadGroup, class Body>
CFPERF_INLINE void update_solver(ThreadGroup& group, Body body) {
  if constexpr (ThreadGroup::kInlined) {
    body();
  } else {
    run_on_first_thread(group, body);
  }
}

// Calls body(i) with the first index of each pack of [0, n), distributed over all threads.
template <class T, class ThreadGroup, class Body>
CFPERF_INLINE void for_each_pack(ThreadGroup& group, int n, Body body) {
  CFPERF_GPU_UNROLL(1)
  for (int i = group.get_rank() * kWidth<T>; i < n; i += group.size() * kWidth<T>) body(i);
  group.sync();
}

// Calls body(row) for 0 <= row < n, in all lanes of one lane group. The body distributes its row
// with `for_each_lane_pack`.
template <class ThreadGroup, class Body>
CFPERF_INLINE void for_each_row(ThreadGroup& group, int n, Body body) {
  CFPERF_GPU_UNROLL(1)
  for (int row = group.get_rank() / ThreadGroup::kLaneCount; row < n;
       row += group.size() / ThreadGroup::kLaneCount)
    body(row);
  group.sync();
}

// Calls body(i) with the first index of each pack of [0, n), distributed over one lane group.
template <class T, class ThreadGroup, class Body>
CFPERF_INLINE void for_each_lane_pack(ThreadGroup& group, int n, Body body) {
  CFPERF_GPU_UNROLL(2)
  for (int i = get_lane_index(group) * kWidth<T>; i < n; i += ThreadGroup::kLaneCount * kWidth<T>)
    body(i);
}

// Calls body(row, column) for each pack of a `height` x `width` matrix.
template <class T, class ThreadGroup, class Body>
CFPERF_INLINE void for_each_matrix_pack(ThreadGroup& group, int height, int width, Body body) {
  for_each_row(group, height,
               [&](int i) { for_each_lane_pack<T>(group, width, [&](int j) { body(i, j); }); });
}

// Returns the sum of `partial` over its elements and over the lanes of a lane group.
template <class ThreadGroup, class P>
CFPERF_INLINE auto reduce_lanes(ThreadGroup& group, P partial) {
  return group.combine_lanes(reduce_pack(partial, Add{}), Add{});
}

// Returns `value`, the pack at index i, with `fill_value` in the elements of index n and above.
template <class T>
CFPERF_INLINE Pack<T> mask_tail(int n, int i, Pack<T> value, T fill_value = 0) {
  if constexpr (kWidth<T> == 1) {
    return i < n ? value : fill_value;
  } else {
    return get_pack_indices<T>(i) < T(n) ? value : splat(fill_value);
  }
}

// Combines the packs term(i) of [0, n) to a scalar. Every warp computes the full reduction, which
// for short vectors is faster than a second barrier.
template <class T, class ThreadGroup, class Term, class Combine>
CFPERF_INLINE T reduce_range(ThreadGroup& group, int n, Term term, Combine combine, T identity) {
  Pack<T> partial = splat(identity);
  auto&& warp = group.get_warp();
  CFPERF_GPU_UNROLL(1)
  for (int i = get_lane_index(warp) * kWidth<T>; i < n; i += warp.kLaneCount * kWidth<T>) {
    partial = combine(partial, kWidth<T> == 1 ? term(i) : mask_tail<T>(n, i, term(i), identity));
  }
  const T result = warp.combine_lanes(reduce_pack(partial, combine), combine);
  group.sync();
  return result;
}
template <class T, class ThreadGroup, class Term>
CFPERF_INLINE T reduce_sum(ThreadGroup& group, int n, Term term) {
  return reduce_range<T>(group, n, term, Add{}, T(0));
}
// A NaN counts as infinity in reduce_max, and as minus infinity in reduce_min.
template <class T, class ThreadGroup, class Term>
CFPERF_INLINE T reduce_max(ThreadGroup& group, int n, Term term) {
  const auto replace_nan = [&](int i) { return min(term(i), splat(kInfinity<T>)); };
  return reduce_range<T>(group, n, replace_nan, Maximum{}, -kInfinity<T>);
}
template <class T, class ThreadGroup, class Term>
CFPERF_INLINE T reduce_min(ThreadGroup& group, int n, Term term) {
  return -reduce_max<T>(group, n, [&](int i) { return -term(i); });
}

// The entries of a vector, as a term for the reductions above.
template <class T>
struct PackLoader {
  const T* values;
  CFPERF_INLINE Pack<T> operator()(int i) const { return load(values + i); }
};
template <class T>
CFPERF_INLINE PackLoader<T> make_pack_loader(const T* values) {
  return {values};
}

template <class T, class From, class ThreadGroup>
CFPERF_INLINE void copy(ThreadGroup& group, int n, const From* from, T* to) {
  parallel_for(group, n, [&](int i) { to[i] = T(from[i]); });
}

// Splits [begin, end) into blocks of compile-time size n <= MaxBlockSize, and calls
// body(IntConstant<n>, first index) for each. The body can then keep n accumulators in registers.
template <int N>
struct IntConstant {
  static constexpr int value = N;
};
template <int MaxBlockSize, class Body>
CFPERF_INLINE void for_each_unrolled_block(int begin, int end, Body body) {
  for (; begin + MaxBlockSize <= end; begin += MaxBlockSize)
    body(IntConstant<MaxBlockSize>{}, begin);
  // Each length is another copy of the body, and on a GPU another divergent path.
  if constexpr (MaxBlockSize > 1)
    for_each_unrolled_block<(kWidth<float> > 1 ? MaxBlockSize - 1 : 1)>(begin, end, body);
}

// The sum over the lanes of a warp that are equal modulo `lane_stride`. matrix.hpp overloads it.
template <class Warp, class T>
CFPERF_INLINE T sum_strided_lanes(Warp warp, T value, int lane_stride) {
  return warp.combine_lanes(value, Add{}, lane_stride);
}

#ifdef CFPERF_GPU_BUILD

// write_result(column, sum over row < height of term(row, column)). Idle threads split the rows.
template <class T, class ThreadGroup, class Term, class WriteResult>
CFPERF_INLINE void reduce_columns(ThreadGroup& group, int height, int width, Term term,
                                  WriteResult write_result) {
  const auto warp = group.get_warp();
  const int split_bits = 4 * width <= group.size() ? 2 : 2 * width <= group.size() ? 1 : 0;
  const int columns_per_warp = warp.kLaneCount >> split_bits;
  const int first_row = (get_lane_index(warp) << split_bits) / warp.kLaneCount;
  CFPERF_GPU_UNROLL(1)
  for (int first = group.get_rank() / warp.kLaneCount * columns_per_warp; first < width;
       first += group.size() >> split_bits) {
    const int column = first + (get_lane_index(warp) & (columns_per_warp - 1));
    const int row_count =
        column < width ? (height - first_row + (1 << split_bits) - 1) >> split_bits : 0;
    decltype(term(0, 0)) sum{};
    CFPERF_GPU_UNROLL(4)
    for (int i = 0; i < row_count; ++i) sum = sum + term(first_row + (i << split_bits), column);
    sum = sum_strided_lanes(warp, sum, columns_per_warp);
    if (first_row == 0 && column < width) write_result(column, sum);
  }
  group.sync();
}

#else

// write_result(column, sum over row < height of term(row, column)), a pack of columns at a time.
template <class T, class ThreadGroup, class Term, class WriteResult>
CFPERF_INLINE void reduce_columns(ThreadGroup& group, int height, int width, Term term,
                                  WriteResult write_result) {
  constexpr int kUnrollCount = 4;  // one thread needs independent accumulators
  const int count = round_up_to_pack<T>(width) / kWidth<T>;
  for (int begin = 0; begin < count; begin += kUnrollCount) {
    for_each_unrolled_block<kUnrollCount>(
        begin, min(begin + kUnrollCount, count), [&](auto block, int first) {
          constexpr int n = decltype(block)::value;
          decltype(term(0, 0)) sums[n] = {};
          int row = 0;
          if constexpr (n == 1) {  // or the latency of one chain of additions limits the throughput
            decltype(term(0, 0)) odd{};
            for (; row + 1 < height; row += 2) {
              sums[0] = sums[0] + term(row, first * kWidth<T>);
              odd = odd + term(row + 1, first * kWidth<T>);
            }
            sums[0] = sums[0] + odd;
          }
          for (; row < height; ++row) {
            CFPERF_UNROLL
            for (int j = 0; j < n; ++j) sums[j] = sums[j] + term(row, (first + j) * kWidth<T>);
          }
          CFPERF_UNROLL
          for (int j = 0; j < n; ++j) write_result((first + j) * kWidth<T>, sums[j]);
        });
  }
  group.sync();
}

#endif  // CFPERF_GPU_BUILD

}  // namespace CFPERF_TARGET
}  // namespace cfperf
