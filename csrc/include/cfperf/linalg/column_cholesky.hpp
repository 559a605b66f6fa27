// Small Hermitian systems on a GPU: each thread keeps one column in registers, and the factor's
// rows are broadcast through memory.
#pragma once

#include "cfperf/core/thread_group.hpp"
#include "cfperf/linalg/matrix.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// For systems of up to `MaxOrder` unknowns, on a thread group of at least that many threads. With
// A = U^H D^-1 U and D the diagonal of U, it stores U above the diagonal and D^-1 on it.
template <class S, int MaxOrder>
class ColumnCholesky {
 public:
  using T = typename Matrix<S>::Real;
  struct alignas(16) Row {  // the alignment allows 128-bit loads
    S values[MaxOrder];
  };
  static constexpr int kBytes = MaxOrder * sizeof(Row);

  CFPERF_INLINE explicit ColumnCholesky(char* memory) : rows_(reinterpret_cast<Row*>(memory)) {}

  // read(i, j) gives the upper triangle of A. False if A is not positive definite.
  template <class ThreadGroup, class Read>
  CFPERF_INLINE bool factorize(ThreadGroup& group, int order, Read read) const {
    const int j = group.get_rank();
    S column[MaxOrder];
    CFPERF_UNROLL
    for (int i = 0; i < MaxOrder; ++i) column[i] = i <= j && j < order ? read(i, j) : S{T(i == j)};
    bool is_positive = true;
    CFPERF_UNROLL
    for (int pivot = 0; pivot < MaxOrder; ++pivot) {
      if (j < MaxOrder) {
        rows_[pivot].values[j] = j == pivot ? S{1 / real(column[pivot])} : column[pivot];
      }
      group.sync();
      const T inverse = real(rows_[pivot].values[pivot]);
      is_positive &= (inverse > 0) & (inverse < kInfinity<T>);
      if (j < MaxOrder) eliminate_pivot(pivot, column);
    }
    return is_positive;
  }

  // write(i, j, entry of A^-1 B), where read(i, j) gives B, of `column_count` columns.
  template <class ThreadGroup, class Read, class Write>
  CFPERF_INLINE void solve(ThreadGroup& group, int order, int column_count, Read read,
                           Write write) const {
    parallel_for(group, column_count, [&](int j) {
      S column[MaxOrder];
      CFPERF_UNROLL
      for (int i = 0; i < MaxOrder; ++i) column[i] = i < order ? read(i, j) : S{};
      CFPERF_UNROLL
      for (int pivot = 0; pivot < MaxOrder; ++pivot) eliminate_pivot(pivot, column);
      insert_compiler_barrier();
      CFPERF_UNROLL
      for (int i = MaxOrder - 1; i >= 0; --i) {
        CFPERF_UNROLL
        for (int k = MaxOrder - 1; k > i; --k)
          add_product(column[i], -rows_[i].values[k], column[k]);
        column[i] = column[i] * real(rows_[i].values[i]);
        if (i < order) write(i, j, column[i]);
      }
      insert_compiler_barrier();
    });
  }

 private:
  // Otherwise the compiler keeps the whole factor in registers for its next use, and spills.
  CFPERF_INLINE static void insert_compiler_barrier() { asm volatile("" ::: "memory"); }

  CFPERF_INLINE void eliminate_pivot(int pivot, S (&column)[MaxOrder]) const {
    const S multiplier = column[pivot] * -real(rows_[pivot].values[pivot]);
    CFPERF_UNROLL
    for (int i = 0; i < MaxOrder; ++i) {
      if (i > pivot) add_conj_product(column[i], rows_[pivot].values[i], multiplier);
    }
  }

  Row* rows_;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
