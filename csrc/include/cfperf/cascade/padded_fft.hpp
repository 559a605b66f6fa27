// The Fourier transform of a zero-padded line of packs, with an independent line in each SIMD lane.
//
// It serves only convolutions. So the spectrum stays in digit-reversed order, and the zero half of
// the input and the unused half of the output are never accessed. A line may extend to the middle
// of the period.
#pragma once

#include <vector>

#include "cfperf/cascade/butterfly.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// The period is twice the product of the radices: the first pass does two butterflies at once.
struct Radices {
  static constexpr int kMaxRadix = 8;
  std::vector<int> passes;
  int period = 2;
  double cost = kInfinity<double>;  // cycles for one transform, roughly

  // Returns the cheapest radices with a period of at least `min_period`, where each point adds
  // `extra_point_cost` cycles outside the transform.
  static Radices find_cheapest(int min_period, double extra_point_cost) {
    Radices best;
    Radices{{}, 2, 0}.search_extensions(min_period, extra_point_cost, best);
    return best;
  }

 private:
  void search_extensions(int min_period, double extra_point_cost, Radices& best) const {
    constexpr double kCostPerPoint[kMaxRadix + 1] = {0, 0, 2.6, 2.8, 2.7, 3.3, 3.4, 4.0, 3.4};
    if (passes.size() >= 2 && period >= min_period) {
      if (cost + extra_point_cost * period < best.cost + extra_point_cost * best.period)
        best = *this;
      return;
    }
    for (int radix = passes.empty() ? 2 : passes.back(); radix <= kMaxRadix; ++radix) {
      Radices longer{passes, period * radix, (cost + kCostPerPoint[radix] * period) * radix};
      longer.passes.push_back(radix);
      longer.search_extensions(min_period, extra_point_cost, best);
    }
  }
};

template <class T>
class PaddedFft {
 public:
  PaddedFft(int length, const Radices& radices) : length_(length), period_(radices.period) {
    int span = period_;
    for (const int radix : radices.passes) {
      const int outputs = passes_.empty() ? 2 * radix : radix;
      Pass pass{radix, span / outputs, {}};
      for (int k = 0; k < pass.step; ++k) {
        for (int q = 0; q < outputs; ++q)
          pass.twiddles.push_back(compute_root_of_unity<T>(k * q, span));
      }
      span = pass.step;
      passes_.push_back(std::move(pass));
    }
  }

  int get_period() const { return period_; }

  void forward(const ComplexPack<T>* line, ComplexPack<T>* spectrum) const {
    run_forward_passes(line, spectrum, passes_.size());
  }
  // Unscaled. It overwrites the spectrum.
  void inverse(ComplexPack<T>* spectrum, ComplexPack<T>* line) const {
    run_inverse_passes(spectrum, line, passes_.size());
  }

  // line = inverse(response * forward(line)), with the innermost passes fused.
  void filter_line(ComplexPack<T>* line, const ComplexPack<T>* response,
                   ComplexPack<T>* scratch) const {
    run_forward_passes(line, scratch, passes_.size() - 1);
    dispatch_radix(passes_.back(),
                   [&](auto radix) { run_filter_pass<radix.value>(scratch, response); });
    run_inverse_passes(scratch, line, passes_.size() - 1);
  }

 private:
  struct Pass {
    int radix, step;  // a butterfly joins values that lie `step` apart
    std::vector<Complex<T>> twiddles;
  };

  template <class Body>
  CFPERF_INLINE static void dispatch_radix(const Pass& pass, Body body) {
    unroll_loop<Radices::kMaxRadix - 1>([&](auto i) {
      if (pass.radix == i.value + 2) body(IntConstant<i.value + 2>{});
    });
  }

  void run_forward_passes(const ComplexPack<T>* line, ComplexPack<T>* values, int passes) const {
    dispatch_radix(passes_[0], [&](auto radix) { run_first_pass<radix.value>(line, values); });
    for (int i = 1; i < passes; ++i) {
      dispatch_radix(passes_[i],
                     [&](auto radix) { run_inner_pass<radix.value, false>(passes_[i], values); });
    }
  }

  void run_inverse_passes(ComplexPack<T>* values, ComplexPack<T>* line, int passes) const {
    for (int i = passes - 1; i > 0; --i) {
      dispatch_radix(passes_[i],
                     [&](auto radix) { run_inner_pass<radix.value, true>(passes_[i], values); });
    }
    dispatch_radix(passes_[0], [&](auto radix) { run_last_pass<radix.value>(values, line); });
  }

  // The first pass, of radix 2 R. Of its upper R inputs, only the middle of the period may be set.
  template <int R>
  CFPERF_STEP void run_first_pass(const ComplexPack<T>* line, ComplexPack<T>* values) const {
    const int step = passes_[0].step, length = length_;
    const Complex<T>* twiddle = passes_[0].twiddles.data();
    for (int k = 0; k < step; ++k, twiddle += 2 * R) {
      unroll_loop<2>([&](auto odd) {
        ComplexPack<T> x[R];
        unroll_loop<R>([&](auto i) {
          const int position = k + i.value * step;
          x[i.value] = multiply_by_root<odd.value * i.value, 2 * R, false>(
              position < length ? line[position] : ComplexPack<T>{});
        });
        if (const int middle = k + R * step; middle < length) {
          x[0] = odd.value ? x[0] - line[middle] : x[0] + line[middle];
        }
        apply_butterfly<false>(x);
        unroll_loop<R>([&](auto i) {
          constexpr int q = 2 * i.value + odd.value;
          values[k + q * step] = q ? x[i.value] * twiddle[q] : x[0];
        });
      });
    }
  }

  // The adjoint of `run_first_pass`.
  template <int R>
  CFPERF_STEP void run_last_pass(const ComplexPack<T>* values, ComplexPack<T>* line) const {
    const int step = passes_[0].step, length = length_;
    const Complex<T>* twiddle = passes_[0].twiddles.data();
    for (int k = 0; k < step; ++k, twiddle += 2 * R) {
      ComplexPack<T> x[2][R];
      unroll_loop<2>([&](auto odd) {
        unroll_loop<R>([&](auto i) {
          constexpr int q = 2 * i.value + odd.value;
          x[odd.value][i.value] = q ? values[k + q * step] * conj(twiddle[q]) : values[k];
        });
        apply_butterfly<true>(x[odd.value]);
      });
      unroll_loop<R>([&](auto i) {
        const int position = k + i.value * step;
        if (position < length)
          line[position] = x[0][i.value] + multiply_by_root<i.value, 2 * R, true>(x[1][i.value]);
      });
      if (const int middle = k + R * step; middle < length) line[middle] = x[0][0] - x[1][0];
    }
  }

  template <int R, bool Inverse>
  CFPERF_STEP void run_inner_pass(const Pass& pass, ComplexPack<T>* values) const {
    const int step = pass.step;
    const auto column = [&](auto has_twiddles, ComplexPack<T>* position,
                            const Complex<T>* twiddle) {
      ComplexPack<T> x[R];
      unroll_loop<R>([&](auto i) {
        x[i.value] = position[i.value * step];
        if (Inverse && has_twiddles.value && i.value)
          x[i.value] = x[i.value] * conj(twiddle[i.value]);
      });
      apply_butterfly<Inverse>(x);
      unroll_loop<R>([&](auto i) {
        if (!Inverse && has_twiddles.value && i.value) x[i.value] = x[i.value] * twiddle[i.value];
        position[i.value * step] = x[i.value];
      });
    };
    for (ComplexPack<T>* const end = values + period_; values < end; values += R * step) {
      column(IntConstant<0>{}, values, nullptr);
      for (int k = 1; k < step; ++k) column(IntConstant<1>{}, values + k, &pass.twiddles[k * R]);
    }
  }

  template <int R>
  CFPERF_STEP void run_filter_pass(ComplexPack<T>* values, const ComplexPack<T>* response) const {
    for (ComplexPack<T>* const end = values + period_; values < end; values += R, response += R) {
      ComplexPack<T> x[R];
      unroll_loop<R>([&](auto i) { x[i.value] = values[i.value]; });
      apply_butterfly<false>(x);
      unroll_loop<R>([&](auto i) { x[i.value] = x[i.value] * response[i.value]; });
      apply_butterfly<true>(x);
      unroll_loop<R>([&](auto i) { values[i.value] = x[i.value]; });
    }
  }

  int length_, period_;
  std::vector<Pass> passes_;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
