// The memory layout of a grid for its Fourier transforms.
//
// A narrow grid would leave most SIMD lanes empty. So it may be transposed, and a long line may be
// reshaped into several rows of `columns` elements, followed by as many zero rows. The convolution
// is then still 2-D, but its taps are symmetric only under reversal of both axes together.
#pragma once

#include <cstdlib>

#include "cfperf/cascade/jobs.hpp"
#include "cfperf/cascade/padded_fft.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

template <class T>
struct FftLayout {
  int line_count, length;  // the grid's rows and their length, or its columns and theirs
  int line_step, step;     // through the grid's elements: between lines, and along one
  int columns = length, rows = line_count;
  int rows_per_line = 1;  // including its zero rows

  static FftLayout find_cheapest(const PlanCascadeJob& job) {
    const FftLayout row_major_layout{job.rows, job.columns, job.columns, 1};
    const FftLayout transposed{job.columns, job.rows, 1, job.columns};
    FftLayout best = row_major_layout;
    const auto consider = [&](FftLayout other) {
      best = other.estimate_cost() < best.estimate_cost() ? other : best;
    };
    consider(transposed);
    FftLayout wrapped = job.rows > job.columns ? transposed : row_major_layout;
    for (wrapped.columns = 16; wrapped.line_count <= 4 && wrapped.columns <= 64;
         wrapped.columns += 16) {
      const int filled_row_count = (wrapped.length + wrapped.columns - 1) / wrapped.columns;
      wrapped.rows_per_line = 2 * filled_row_count;
      wrapped.rows = (2 * wrapped.line_count - 1) * filled_row_count;
      consider(wrapped);
    }
    return best;
  }

  // Each frequency of the column transform adds one row to filter, which is its extra cost.
  Radices get_column_radices() const { return Radices::find_cheapest(get_min_period(rows), 18); }
  Radices get_row_radices() const { return Radices::find_cheapest(get_min_period(columns), 1); }

  // Cycles for one convolution, roughly.
  double estimate_cost() const {
    const Radices first = get_column_radices(), second = get_row_radices();
    const int strips = round_up_to_pack<T>(columns) / kWidth<T>,
              bands = round_up_to_pack<T>(first.period) / kWidth<T>;
    const double copy_cost = step == 1 ? 0 : line_count * length;
    return 2 * (strips * first.cost + bands * second.cost + 5 * kWidth<T> * strips * bands) +
           copy_cost;
  }

  // Returns the tap between elements that are i rows and j columns apart in this layout.
  std::complex<double> get_tap(const PlanCascadeJob& job, int i, int j) const {
    int line_distance = std::abs(i), element_distance = std::abs(j);
    if (rows_per_line > 1) {
      const int distance = std::abs(i * columns + j), pitch = rows_per_line * columns;
      line_distance = (distance + pitch / 2) / pitch;
      element_distance = std::abs(distance - line_distance * pitch);
    }
    return line_distance < line_count && element_distance < length
               ? job.taps[line_distance * line_step + element_distance * step]
               : 0;
  }

 private:
  // For taps that are even along an axis, offsets +(n-1) and -(n-1) may alias, so a period of 2n-2
  // suffices.
  int get_min_period(int count) const { return 2 * count - (rows_per_line > 1 ? 1 : 2); }
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
