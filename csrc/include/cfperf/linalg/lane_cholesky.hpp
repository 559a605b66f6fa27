// Solves small Hermitian positive definite systems, one in each element of a pack, on one thread.
#pragma once

#include "cfperf/core/thread_group.hpp"
#include "cfperf/linalg/matrix.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// Both arrays are row-major matrices of packs, with real and imaginary packs in turn.
template <class S>
struct LaneCholesky {
  using T = typename Matrix<S>::Real;
  using ValuePack = typename Matrix<S>::ValuePack;
  struct Pivots {
    Pack<T> is_positive;  // above 0 where the matrix is positive definite
    Pack<T> condition;    // the maximum diagonal entry over its pivot
  };
  T *matrix, *rhs_values;

  CFPERF_INLINE LaneCholesky(int order, int rhs_count, Arena& arena)
      : matrix(reinterpret_cast<T*>(arena.allocate_vector<ValuePack>(order * order))),
        rhs_values(reinterpret_cast<T*>(arena.allocate_vector<ValuePack>(order * rhs_count))) {}

  CFPERF_INLINE ValuePack* get_matrix() const { return reinterpret_cast<ValuePack*>(matrix); }
  CFPERF_INLINE ValuePack* get_rhs() const { return reinterpret_cast<ValuePack*>(rhs_values); }

  // Reads the upper triangle, and overwrites the sides with the solution. Row i becomes row i of
  // D U in A = U^H D U; the lower triangle takes -U's columns.
  CFPERF_STEP Pivots solve(int order, int rhs_count) const {
    Pivots pivots{splat(T(1)), splat(T(1))};
    ValuePack* const rows = get_matrix();
    for (int i = 0; i < order; ++i) {
      ValuePack* row = rows + i * order;
      const Pack<T> diagonal = real(row[i]);
      const auto eliminate = [&](ValuePack* target, const ValuePack* previous_rows, int stride,
                                 int begin, int end) {
        for_each_unrolled_block<4>(begin, end, [&](auto unroll_count, int first) {
          constexpr int n = decltype(unroll_count)::value;
          ValuePack sums[n];
          CFPERF_UNROLL
          for (int j = 0; j < n; ++j) sums[j] = target[first + j];
          for (int d = 0; d < i; ++d) {
            CFPERF_UNROLL
            for (int j = 0; j < n; ++j)
              add_conj_product(sums[j], row[d], previous_rows[d * stride + first + j]);
          }
          CFPERF_UNROLL
          for (int j = 0; j < n; ++j) target[first + j] = sums[j];
        });
      };
      eliminate(row, rows, order, i, order);
      eliminate(get_rhs() + i * rhs_count, get_rhs(), rhs_count, 0, rhs_count);
      const Pack<T> inverse = 1 / real(row[i]);
      pivots.is_positive =
          inverse > T(0) ? (inverse < kInfinity<T> ? pivots.is_positive : Pack<T>{}) : Pack<T>{};
      pivots.condition = max(diagonal * inverse, pivots.condition);
      for (int j = i + 1; j < order; ++j) rows[j * order + i] = row[j] * -inverse;
      if constexpr (std::is_same_v<S, T>)
        row[i] = inverse;
      else
        row[i].re = inverse;
    }
    for (int i = order - 1; i >= 0; --i) {
      for (int k = 0; k < rhs_count; ++k) {
        ValuePack sum = get_rhs()[i * rhs_count + k] * real(rows[i * order + i]);
        for (int j = order - 1; j > i; --j)
          add_product(sum, rows[j * order + i], get_rhs()[j * rhs_count + k]);
        get_rhs()[i * rhs_count + k] = sum;
      }
    }
    return pivots;
  }
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
