// Cholesky factorization, solves and inversion, four rows at a time.
#pragma once

#include "cfperf/linalg/column_cholesky.hpp"
#include "cfperf/linalg/product.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// Holds [A | B] for a Hermitian A, of which only the upper triangle is read. With A = R^H R,
// `factorize` leaves [R | R^-H B], and `back_substitute` then leaves [R | A^-1 B].
template <class S>
struct Cholesky {
  using T = typename Matrix<S>::Real;
  using ValuePack = typename Matrix<S>::ValuePack;
  Matrix<S> system;
  T* inverse_diagonal;
#ifdef CFPERF_GPU_BUILD
  static constexpr int kMaxColumnOrder = sizeof(S) <= 8 ? 16 : 0;  // for `invert`
  char* column_memory;
#endif

  CFPERF_INLINE Cholesky(int order, int rhs_count, Arena& arena)
      : system(order, round_up_to_pack<T>(order) + rhs_count, arena),
        inverse_diagonal(arena.allocate_vector<T>(order)) {
#ifdef CFPERF_GPU_BUILD
    const int column_order = order > kMaxColumnOrder ? 0 : order > 8 ? 16 : 8;
    column_memory = arena.allocate_vector<char>(column_order * column_order * sizeof(S));
#endif
  }

  // The column at which B starts.
  CFPERF_INLINE static int get_rhs_column(int order) { return round_up_to_pack<T>(order); }

  // Returns false if A is not positive definite. `is_rhs_lower_triangular` skips the zeros of B.
  template <class ThreadGroup>
  CFPERF_STEP bool factorize(ThreadGroup& group, int order, int rhs_count,
                             bool is_rhs_lower_triangular = false) const {
    const Matrix<S> a = system;
    const int rhs_column = get_rhs_column(order);
    bool is_positive = true;
    for_each_unrolled_block<kTileRows>(0, order, [&](auto unroll_count, int top) {
      constexpr int n = decltype(unroll_count)::value;
      const Span columns{top / kWidth<T> * kWidth<T>,
                         rhs_column + (is_rhs_lower_triangular ? top + n : rhs_count)};
      if (top > 0) {
        group.poll_cancellation(double(top) * (columns.end - columns.begin));
        multiply_matrices_fused<S, true>(
            group, {top, top + n}, columns,
            [&](Span, Span tile) {
              return Span{is_rhs_lower_triangular ? max(tile.begin - rhs_column, 0) : 0, top};
            },
            [&](int i, int d) { return a(d, i); }, [&](int d, int j) { return a.get_pack(d, j); },
            [&](int i, int j, ValuePack sum) { a.set_pack(i, j, a.get_pack(i, j) - sum); });
      }
      // Every thread eliminates the diagonal block. Square roots stay off the chain of pivots.
      S block[n][n], multiplier[n][n];
      T scale[n];
      CFPERF_UNROLL
      for (int i = 0; i < n; ++i) {
        CFPERF_UNROLL
        for (int j = i; j < n; ++j) block[i][j] = a(top + i, top + j);
      }
      CFPERF_UNROLL
      for (int i = 0; i < n; ++i) {
        const T inverse = 1 / real(block[i][i]);
        is_positive &= (inverse > 0) & (inverse < kInfinity<T>);
        scale[i] = sqrt(inverse);
        CFPERF_UNROLL
        for (int j = i + 1; j < n; ++j) {
          multiplier[i][j] = block[i][j] * -inverse;
          CFPERF_UNROLL
          for (int l = j; l < n; ++l) add_conj_product(block[j][l], multiplier[i][j], block[i][l]);
        }
      }
      group.sync();
      if (group.get_rank() == 0) {
        CFPERF_UNROLL
        for (int i = 0; i < n; ++i) inverse_diagonal[top + i] = scale[i];
      }
      for_each_pack<T>(group, columns.end - columns.begin, [&](int offset) {
        ValuePack row[n];
        CFPERF_UNROLL
        for (int i = 0; i < n; ++i) {
          row[i] = a.get_pack(top + i, columns.begin + offset);
          CFPERF_UNROLL
          for (int d = 0; d < i; ++d) add_conj_product(row[i], multiplier[d][i], row[d]);
          a.set_pack(top + i, columns.begin + offset, row[i] * scale[i]);
        }
      });
    });
    return is_positive;
  }

  template <class ThreadGroup>
  CFPERF_STEP void back_substitute(ThreadGroup& group, int order, int rhs_count) const {
    const Matrix<S> a = system;
    const int rhs_column = get_rhs_column(order);
    for_each_unrolled_block<kTileRows>(0, order, [&](auto unroll_count, int solved_count) {
      constexpr int n = decltype(unroll_count)::value;
      const int top = order - solved_count - n;
      if (solved_count > 0) {
        group.poll_cancellation(double(solved_count) * rhs_count);
        multiply_matrices_fused<S>(
            group, {top, top + n}, {rhs_column, rhs_column + rhs_count},
            [&](Span, Span) { return Span{top + n, order}; }, [&](int i, int d) { return a(i, d); },
            [&](int d, int j) { return a.get_pack(d, j); },
            [&](int i, int j, ValuePack sum) { a.set_pack(i, j, a.get_pack(i, j) - sum); });
      }
      for_each_pack<T>(group, rhs_count, [&](int j) {
        ValuePack row[n];
        CFPERF_UNROLL
        for (int i = n - 1; i >= 0; --i) {
          row[i] = a.get_pack(top + i, rhs_column + j);
          CFPERF_UNROLL
          for (int d = n - 1; d > i; --d) add_product(row[i], -a(top + i, top + d), row[d]);
          row[i] = row[i] * inverse_diagonal[top + i];
          a.set_pack(top + i, rhs_column + j, row[i]);
        }
      });
    });
  }

  // write_result(i, j, pack of A^-1), for a complex system built with this order and as many sides.
  template <class ThreadGroup, class WriteResult>
  CFPERF_INLINE bool invert(ThreadGroup& group, int order, WriteResult write_result) const {
    const Matrix<S> a = system;
#ifdef CFPERF_GPU_BUILD
    // A multi-block group, of 32 lanes, has large systems and too few registers for the column
    // path.
    if constexpr (kMaxColumnOrder > 0 && ThreadGroup::kLaneCount < 32) {
      const auto invert_columns = [&](auto cholesky) {
        const bool is_positive =
            cholesky.factorize(group, order, [&](int i, int j) { return a(i, j); });
        cholesky.solve(
            group, order, order, [](int i, int j) { return S{T(i == j)}; }, write_result);
        return is_positive;
      };
      if (order <= 8 && group.size() >= 8)
        return invert_columns(ColumnCholesky<S, 8>(column_memory));
      if (order <= 16 && group.size() >= 16)
        return invert_columns(ColumnCholesky<S, 16>(column_memory));
    }
#endif
    const int rhs_column = get_rhs_column(order);
    for_each_row(group, order, [&](int i) {
      for_each_lane_pack<T>(group, order, [&](int j) {
        a.set_pack(i, rhs_column + j,
                   {get_pack_indices<T>(j) == T(i) ? splat(T(1)) : Pack<T>{}, Pack<T>{}});
      });
    });
    const bool is_positive = factorize(group, order, order, true);
    multiply_matrices_fused<S, true>(
        group, {0, order}, {0, order},
        [&](Span rows, Span columns) { return Span{max(rows.begin, columns.begin), order}; },
        [&](int i, int d) { return a(d, rhs_column + i); },
        [&](int d, int j) { return a.get_pack(d, rhs_column + j); }, write_result);
    return is_positive;
  }
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
