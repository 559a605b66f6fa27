// The 2-D convolution between two layers by Fourier transforms, in memory proportional to the grid.
//
// A field is stored as strips, each one pack wide and as tall as its FftLayout. The strips are
// transformed along columns, transposed into frequency bands, filtered along rows, and transformed
// back.
#pragma once

#include <algorithm>

#include "cfperf/cascade/fft_layout.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

template <class T>
class FftConvolution {
 public:
  using Real = T;
  static constexpr CascadeMethod kMethod = CascadeMethod::kFft;

  struct Scratch {
    ComplexPack<T>*line, *bands;
  };

  explicit FftConvolution(const PlanCascadeJob& job)
      : layout_(FftLayout<T>::find_cheapest(job)),
        column_transform_(layout_.rows, layout_.get_column_radices()),
        row_transform_(layout_.columns, layout_.get_row_radices()),
        height_(round_up_to_pack<T>(column_transform_.get_period())),
        width_(round_up_to_pack<T>(layout_.columns)),
        response_(height_ / kLaneCount * row_transform_.get_period()) {
    for (const int vertical_sign : {1, -1}) {
      for (const int horizontal_sign : {1, -1})
        add_quadrant_of_taps(job, vertical_sign, horizontal_sign);
    }
  }

  static double estimate_cost(const PlanCascadeJob& job) {
    return FftLayout<T>::find_cheapest(job).estimate_cost();
  }

  int get_pack_count() const { return layout_.rows * width_ / kLaneCount; }

  Scratch allocate_scratch(Arena& arena) const {
    return {arena.allocate_vector<ComplexPack<T>>(max(height_, row_transform_.get_period())),
            arena.allocate_vector<ComplexPack<T>>(height_ / kLaneCount * width_)};
  }

  // Between a row-major grid of real or complex numbers and packs. Unused lanes are zero.
  template <class S, class P>
  CFPERF_STEP void read_grid(const S* grid, P* to) const {
    for_each_grid_pack([&](int pack, int first, int count, int step) {
      S gathered[kLaneCount];
      for (int i = 0; step != 1 && i < count; ++i) gathered[i] = grid[first + i * step];
      to[pack] = count > 0 ? load_partial(step == 1 ? grid + first : gathered, count) : P{};
    });
  }
  template <class S, class P>
  CFPERF_STEP void write_grid(const P* from, S* grid) const {
    for_each_grid_pack([&](int pack, int first, int count, int step) {
      S gathered[kLaneCount];
      if (count > 0) store_partial(step == 1 ? grid + first : gathered, from[pack], count);
      for (int i = 0; step != 1 && i < count; ++i) grid[first + i * step] = gathered[i];
    });
  }

  void convolve_field(ComplexPack<T>* field, const Scratch& scratch) const {
    for (int column = 0; column < width_; column += kLaneCount) {
      column_transform_.forward(field + column / kLaneCount * layout_.rows, scratch.line);
      transpose_to_bands(scratch.line, scratch.bands + column);
    }
    for (int band = 0; band < height_ / kLaneCount; ++band) {
      row_transform_.filter_line(scratch.bands + band * width_,
                                 &response_[band * row_transform_.get_period()], scratch.line);
    }
    for (int column = 0; column < width_; column += kLaneCount) {
      for (int row = 0; row < height_; row += kLaneCount) {
        transpose_square<T>(scratch.bands + row / kLaneCount * width_ + column, scratch.line + row);
      }
      column_transform_.inverse(scratch.line, field + column / kLaneCount * layout_.rows);
    }
  }

 private:
  static constexpr int kLaneCount = kWidth<T>;

  // body(pack, its first element in the grid, their number, the step between them)
  template <class Body>
  CFPERF_INLINE void for_each_grid_pack(Body body) const {
    const FftLayout<T> layout = layout_;
    for (int column = 0, pack = 0; column < layout.columns; column += kLaneCount) {
      const int count = min(kLaneCount, layout.columns - column);
      for (int row = 0, line = 0, row_in_line = 0; row < layout.rows; ++row) {
        const int line_offset = row_in_line * layout.columns + column;
        body(pack++, line * layout.line_step + line_offset * layout.step,
             min(count, layout.length - line_offset), layout.step);
        if (++row_in_line == layout.rows_per_line) row_in_line = 0, ++line;
      }
    }
  }

  void transpose_to_bands(ComplexPack<T>* line, ComplexPack<T>* bands) const {
    std::fill(line + column_transform_.get_period(), line + height_, ComplexPack<T>{});
    for (int row = 0; row < height_; row += kLaneCount) {
      transpose_square<T>(line + row, bands + row / kLaneCount * width_);
    }
  }

  // Adds the spectrum of the taps on one side of each axis, scaled for the inverse transforms.
  // Conjugating before and after a transform reverses its line.
  void add_quadrant_of_taps(const PlanCascadeJob& job, int vertical_sign, int horizontal_sign) {
    const auto weight = [](int i, int period) { return (2 * i % period ? 1.0 : 0.5) / period; };
    std::vector<ComplexPack<T>> strip(layout_.rows),
        line(max(height_, row_transform_.get_period()));
    std::vector<ComplexPack<T>> bands(height_ / kLaneCount * width_);
    for (int column = 0; column < width_; column += kLaneCount) {
      for (int i = 0; i < layout_.rows; ++i) {
        strip[i] = ComplexPack<T>{};
        for (int j = column; j < min(column + kLaneCount, layout_.columns); ++j) {
          const double tap_weight =
              weight(i, column_transform_.get_period()) * weight(j, row_transform_.get_period());
          const std::complex<double> tap =
              layout_.get_tap(job, vertical_sign * i, horizontal_sign * j) * tap_weight;
          strip[i].re[j - column] = T(tap.real());
          strip[i].im[j - column] = T(tap.imag() * vertical_sign);
        }
      }
      column_transform_.forward(strip.data(), line.data());
      for (ComplexPack<T>& value : line) value.im *= T(vertical_sign * horizontal_sign);
      transpose_to_bands(line.data(), &bands[column]);
    }
    ComplexPack<T>* response = response_.data();
    for (int band = 0; band < height_ / kLaneCount; ++band) {
      row_transform_.forward(&bands[band * width_], line.data());
      for (int i = 0; i < row_transform_.get_period(); ++i, ++response) {
        *response = *response + (horizontal_sign > 0 ? line[i] : conj(line[i]));
      }
    }
  }

  FftLayout<T> layout_;
  PaddedFft<T> column_transform_, row_transform_;
  int height_, width_;  // after the column transform, rounded up to packs
  std::vector<ComplexPack<T>> response_;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
