// Selects the convolution method for a grid, and distributes a call's fields over threads. CPU
// only.
#pragma once

#include <string>

#include "cfperf/cascade/cascade_pass.hpp"
#include "cfperf/cascade/fft_convolution.hpp"
#include "cfperf/cascade/matrix_convolution.hpp"
#include "cfperf/core/run.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

template <class Convolution>
class PlannedCascade final : public Cascade {
 public:
  using T = typename Convolution::Real;

  explicit PlannedCascade(const PlanCascadeJob& job)
      : convolution_(job),
        elements_(job.rows * job.columns),
        amplitudes_(convolution_.get_pack_count()),
        layer_cost_(Convolution::estimate_cost(job) / 3) {
    convolution_.read_grid(std::vector<T>(elements_, T(job.amplitude)).data(), amplitudes_.data());
  }

  CascadeMethod method() const override { return Convolution::kMethod; }
  Index saved_length() const override { return 2 * kWidth<T> * convolution_.get_pack_count(); }

  bool forward(const CascadeJob& job, const Execution& execution) const override {
    std::atomic<bool> finite{true};
    const CascadePassJob<Convolution> pass_job = split_into_chunks(job, execution, &finite);
    run_batch<CascadePass<Convolution, false>>(pass_job, job.groups * pass_job.chunk_count,
                                               execution);
    return finite;
  }

  // Each chunk has a gradient of its own. They are added in order, so that a result depends on the
  // number of threads, in its last digits, but not on their timing.
  void backward(const CascadeJob& job, const Execution& execution) const override {
    CascadePassJob<Convolution> pass_job = split_into_chunks(job, execution, nullptr);
    const Index phase_count = job.layers * elements_,
                problem_count = job.groups * pass_job.chunk_count;
    std::vector<T> chunk_gradients(
        job.for_phases && pass_job.chunk_count > 1 ? problem_count * phase_count : 0);
    if (!chunk_gradients.empty()) pass_job.for_phases = chunk_gradients.data();
    run_batch<CascadePass<Convolution, true>>(pass_job, problem_count, execution);
    for (Index problem = 0; !chunk_gradients.empty() && problem < problem_count; ++problem) {
      T* const total =
          static_cast<T*>(job.for_phases) + problem / pass_job.chunk_count * phase_count;
      const T* const chunk_gradient = &chunk_gradients[problem * phase_count];
      if (problem % pass_job.chunk_count == 0) std::fill_n(total, phase_count, T(0));
      for (Index i = 0; i < phase_count; ++i) total[i] += chunk_gradient[i];
    }
  }

 private:
  CascadePassJob<Convolution> split_into_chunks(const CascadeJob& job, const Execution& execution,
                                                std::atomic<bool>* finite) const {
    constexpr double kMinChunkCost = 1e5;  // nanoseconds
    const double field_cost = job.layers * layer_cost_;
    const Index useful_chunk_count =
        min(job.fields, Index(job.fields * field_cost / kMinChunkCost));
    const Index chunks_per_group =
        (execution.get_thread_count(useful_chunk_count) - 1) / max(job.groups, Index(1)) + 1;
    return {job,
            convolution_,
            elements_,
            max(min(chunks_per_group, useful_chunk_count), Index(1)),
            amplitudes_.data(),
            field_cost,
            finite};
  }

  Convolution convolution_;
  Index elements_;
  std::vector<Pack<T>> amplitudes_;
  double layer_cost_;  // nanoseconds
};

template <class T>
std::unique_ptr<Cascade> plan_cascade(const PlanCascadeJob& job) {
  using DenseConvolution = MatrixConvolution<T, 1>;
  using MirrorConvolution = MatrixConvolution<T, 4>;
  CascadeMethod method = job.method;
  if (method == CascadeMethod::kFastest) {
    const double dense = DenseConvolution::estimate_cost(job),
                 mirror = MirrorConvolution::estimate_cost(job);
    method = FftConvolution<T>::estimate_cost(job) < min(dense, mirror) ? CascadeMethod::kFft
             : mirror < dense                                           ? CascadeMethod::kMirror
                                                                        : CascadeMethod::kDense;
  }
  if (method == CascadeMethod::kFft)
    return std::make_unique<PlannedCascade<FftConvolution<T>>>(job);
  if (job.rows * job.columns > job.kMostInMatrix) {
    throw std::invalid_argument("the dense and mirror methods take at most " +
                                std::to_string(job.kMostInMatrix) + " elements");
  }
  if (method == CascadeMethod::kMirror)
    return std::make_unique<PlannedCascade<MirrorConvolution>>(job);
  return std::make_unique<PlannedCascade<DenseConvolution>>(job);
}

inline void solve(const PlanCascadeJob& job, const Execution& = {}) {
  if (min(job.rows, job.columns) < 1 || max(job.rows, job.columns) > job.kLongestSide ||
      job.rows * job.columns > job.kMostElements) {
    throw std::invalid_argument("a grid has 1 to " + std::to_string(job.kLongestSide) +
                                " elements a side, and at most " +
                                std::to_string(job.kMostElements) + " in all");
  }
  *job.result = job.single ? plan_cascade<float>(job) : plan_cascade<double>(job);
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
