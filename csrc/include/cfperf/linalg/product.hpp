// The matrix product of all solvers. Operands and result are lambdas, so that scalings, transposes
// and updates are fused into it.
#pragma once

#include "cfperf/core/thread_group.hpp"
#include "cfperf/linalg/matrix.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

constexpr int kTileRows = 4;

struct Span {
  int begin, end;
};

// Sums over the whole inner axis, for every entry.
struct DenseRange {
  int depth;
  CFPERF_INLINE Span operator()(Span, Span) const { return {0, depth}; }
};
// The same for tiles that reach the upper triangle. The others come out as zero.
struct UpperTriangleRange {
  int depth;
  CFPERF_INLINE Span operator()(Span rows, Span columns) const {
    return {0, rows.begin < columns.end ? depth : 0};
  }
};

// A complex sum of products in three real ones, by Gauss's trick. That saves a quarter of the
// multiplications, and doubles the rounding error of the imaginary part.
template <class P, bool Conjugate>
struct GaussSum {
  P reals, imaginaries, mixed;

  template <class T>
  CFPERF_INLINE void add(Complex<T> a, Complex<P> b) {
    P re = splat(a.re), im = splat(a.im);
#if defined(__AVX2__) && !defined(CFPERF_GPU_BUILD)
    asm(""
        : "+v"(re),
          "+v"(im));  // or GCC loads each of them twice, and the loads limit the throughput
#endif
    reals += re * b.re;
    imaginaries += im * b.im;
    mixed += (Conjugate ? re - im : re + im) * (b.re + b.im);
  }
  CFPERF_INLINE Complex<P> get_value() const {
    const P second = Conjugate ? -imaginaries : imaginaries;
    return {reals - second, mixed - reals - second};
  }
};

template <class ValuePack, bool Conjugate>
struct DirectSum {
  ValuePack sum;

  template <class S>
  CFPERF_INLINE void add(S a, ValuePack b) {
    if constexpr (Conjugate) {
      add_conj_product(sum, a, b);
    } else {
      add_product(sum, a, b);
    }
  }
  CFPERF_INLINE ValuePack get_value() const { return sum; }
};

#ifdef CFPERF_GPU_BUILD

// `multiply_matrices_fused` with a register tile of Height x Width entries in each thread. At an
// edge, a tile repeats the last row and column. If the matrix `Fits` a whole tile, the tile is
// shifted inwards instead, which keeps its entries at constant offsets.
template <class S, bool Conjugate, int Height, int Width, bool Fits, class ThreadGroup,
          class InnerRange, class Left, class Right, class WriteResult>
CFPERF_INLINE void multiply_in_tiles(ThreadGroup& group, Span rows, Span columns,
                                     InnerRange get_inner_range, Left left, Right right,
                                     WriteResult write_result) {
  const int row_tiles = (rows.end - rows.begin + Height - 1) / Height;
  const int column_tiles = (columns.end - columns.begin + Width - 1) / Width;
  // Consecutive threads cover a panel of at most 8 tiles' width, so a warp reads few of both.
  const int panel_bits = column_tiles > 4 || row_tiles == 1 ? 3
                         : column_tiles > 2                 ? 2
                                                            : column_tiles / 2;
  const int panel_count = column_tiles == 0 ? 0 : ((column_tiles - 1) >> panel_bits) + 1;
  parallel_for(group, row_tiles * panel_count << panel_bits, [&](int tile) {
    const unsigned strip = tile >> panel_bits, panel = panel_count == 1 ? 0 : strip % panel_count;
    const int unshifted_top =
        rows.begin + (panel_count == 1 ? strip : strip / panel_count) * Height;
    const int unshifted_column =
        columns.begin + ((panel << panel_bits) + (tile & ((1 << panel_bits) - 1))) * Width;
    if (unshifted_column >= columns.end) return;
    const int top = Fits ? min(unshifted_top, rows.end - Height) : unshifted_top;
    const int column = Fits ? min(unshifted_column, columns.end - Width) : unshifted_column;
    const auto get_row = [&](int i) { return Fits ? top + i : min(top + i, rows.end - 1); };
    const auto get_column = [&](int j) {
      return Fits ? column + j : min(column + j, columns.end - 1);
    };
    const Span span = get_inner_range(Span{top, top + Height}, Span{column, column + Width});
    DirectSum<S, Conjugate> sums[Height][Width] = {};
    CFPERF_GPU_UNROLL(2)
    for (int d = span.begin; d < span.end; ++d) {
      S right_values[Width];
      CFPERF_UNROLL
      for (int j = 0; j < Width; ++j) right_values[j] = right(d, get_column(j));
      CFPERF_UNROLL
      for (int i = 0; i < Height; ++i) {
        const auto factor = left(get_row(i), d);
        CFPERF_UNROLL
        for (int j = 0; j < Width; ++j) sums[i][j].add(factor, right_values[j]);
      }
    }
    CFPERF_UNROLL
    for (int i = 0; i < Height; ++i) {
      CFPERF_UNROLL
      for (int j = 0; j < Width; ++j) {
        const bool is_assigned = Fits ? top + i >= unshifted_top && column + j >= unshifted_column
                                      : top + i < rows.end && column + j < columns.end;
        if (is_assigned) write_result(top + i, column + j, sums[i][j].get_value());
      }
    }
  });
}

// As on the CPU, below. An inlined kernel takes the larger tile if that keeps half of the thread
// group busy.
template <class S, bool Conjugate = false, bool Gauss = false, class ThreadGroup, class... Operands>
CFPERF_INLINE void multiply_matrices_fused(ThreadGroup& group, Span rows, Span columns,
                                           Operands... operands) {
  if constexpr (ThreadGroup::kInlined && sizeof(S) <= 8) {
    const int height = rows.end - rows.begin, width = columns.end - columns.begin;
    if (height >= 4 && width >= 4 && height * width >= 8 * group.size()) {
      return multiply_in_tiles<S, Conjugate, 4, 4, true>(group, rows, columns, operands...);
    }
  }
  multiply_in_tiles<S, Conjugate, 2, 2, false>(group, rows, columns, operands...);
}

#else

// write_result(i, j, the pack at column j of sum over d of left(i, d) right(d, j)), with `left`
// conjugated on request. get_inner_range(rows, columns) gives the range of d for a tile. Columns
// start on a pack boundary. `Gauss` allows GaussSum, on a CPU.
template <class S, bool Conjugate = false, bool Gauss = false, class ThreadGroup, class InnerRange,
          class Left, class Right, class WriteResult>
CFPERF_INLINE void multiply_matrices_fused(ThreadGroup& group, Span rows, Span columns,
                                           InnerRange get_inner_range, Left left, Right right,
                                           WriteResult write_result) {
  using T = typename Matrix<S>::Real;
  using ValuePack = typename Matrix<S>::ValuePack;
  using Sum =
      std::conditional_t<Gauss, GaussSum<Pack<T>, Conjugate>, DirectSum<ValuePack, Conjugate> >;
  const auto multiply_tile = [&](auto unroll_count, int top, int first) {
    constexpr int n = decltype(unroll_count)::value;
    const int column = columns.begin + first * kWidth<T>;
    const Span span =
        get_inner_range(Span{top, top + kTileRows}, Span{column, column + n * kWidth<T>});
    int row[kTileRows];
    CFPERF_UNROLL
    for (int i = 0; i < kTileRows; ++i) row[i] = min(top + i, rows.end - 1);
    Sum sums[kTileRows][n] = {};
    for (int d = span.begin; d < span.end; ++d) {
      ValuePack right_values[n];
      CFPERF_UNROLL
      for (int j = 0; j < n; ++j) right_values[j] = right(d, column + j * kWidth<T>);
      CFPERF_UNROLL
      for (int i = 0; i < kTileRows; ++i) {
        const auto factor = left(row[i], d);
        CFPERF_UNROLL
        for (int j = 0; j < n; ++j) sums[i][j].add(factor, right_values[j]);
      }
    }
    CFPERF_UNROLL
    for (int i = 0; i < kTileRows; ++i) {
      if (top + i >= rows.end) break;
      CFPERF_UNROLL
      for (int j = 0; j < n; ++j)
        write_result(top + i, column + j * kWidth<T>, sums[i][j].get_value());
    }
  };
  const int count = round_up_to_pack<T>(columns.end - columns.begin) / kWidth<T>;
  // Two complex packs need 16 or 24 accumulators, which only a 32-register machine has.
  constexpr int kUnrollCount = std::is_same_v<S, T> ? 3 : kWidth<float> == 16 ? 2 : 1;
  for_each_unrolled_block<kUnrollCount>(0, count, [&](auto unroll_count, int first) {
    for (int top = rows.begin; top < rows.end; top += kTileRows)
      multiply_tile(unroll_count, top, first);
    const int height = rows.end - rows.begin;
    if (height > 128) group.poll_cancellation(double(height) * get_inner_range(rows, columns).end);
  });
}

#endif  // CFPERF_GPU_BUILD

}  // namespace CFPERF_TARGET
}  // namespace cfperf
