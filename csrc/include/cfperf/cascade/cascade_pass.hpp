// One forward or backward pass through the layers, a few fields at a time so that they stay in
// cache.
#pragma once

#include <algorithm>
#include <atomic>

#include "cfperf/cascade/butterfly.hpp"
#include "cfperf/cascade/field_batch.hpp"
#include "cfperf/cascade/jobs.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// The fields of a group are split into `chunk_count` chunks, and each chunk is one problem.
template <class Convolution>
struct CascadePassJob : CascadeJob {
  const Convolution& convolution;
  Index elements, chunk_count;
  const Pack<typename Convolution::Real>*
      amplitudes;     // zero in unused lanes, which a convolution may fill
  double field_cost;  // nanoseconds
  std::atomic<bool>* finite;
};

template <class Convolution, bool Backward>
class CascadePass {
 public:
  using T = typename Convolution::Real;
  using Job = CascadePassJob<Convolution>;

  CascadePass(const Job& job, Arena& arena)
      : pack_count_(job.convolution.get_pack_count()),
        scratch_(job.convolution.allocate_scratch(arena)),
        field_(arena.allocate_vector<ComplexPack<T>>(pack_count_)),
        phasors_(arena.allocate_vector<ComplexPack<T>>(job.layers * pack_count_)),
        angles_(arena.allocate_vector<Pack<T>>((Backward ? job.layers : 1) * pack_count_)),
        field_batch_(job.convolution, job.elements, uses_field_batch(job), arena) {}

  static double estimate_cost(const Job& job) {
    return job.field_cost * job.fields / job.chunk_count;
  }

  template <class ThreadGroup>
  void solve(ThreadGroup& group, const Job& job, Index problem) const {
    const Index field_group = problem / job.chunk_count, chunk = problem % job.chunk_count;
    const Index phase_count = job.layers * job.elements;
    compute_phasors(job, static_cast<const T*>(job.phases) + field_group * phase_count);
    if (Backward) std::fill_n(angles_, job.layers * pack_count_, Pack<T>{});

    const auto get_chunk_start = [&](Index i) {
      return field_group * job.fields + i * job.fields / job.chunk_count;
    };
    Index i = get_chunk_start(chunk);
    const Index end = get_chunk_start(chunk + 1);
    if constexpr (!Backward && FieldBatch<Convolution>::kMaxFieldCount > 0) {
      while (uses_field_batch(job) && end - i >= kWidth<T>) {
        const int count =
            int(min(Index(field_batch_.kMaxFieldCount), (end - i) / kWidth<T> * kWidth<T>));
        const Index first = 2 * i * job.elements;
        if (!field_batch_.forward(group, job.convolution, phasors_, job.layers,
                                  static_cast<const T*>(job.input) + first,
                                  static_cast<T*>(job.output) + first, count)) {
          *job.finite = false;
        }
        i += count;
        group.poll_cancellation(count * job.field_cost);
      }
    }
    for (; i < end; ++i) {
      T* saved = static_cast<T*>(job.saved);
      if (saved) saved += i * job.layers * pack_count_ * kStride;
      job.convolution.read_grid(static_cast<const Complex<T>*>(job.input) + i * job.elements,
                                field_);
      Backward ? propagate_backward(job, saved) : propagate_forward(job, saved);
      if (job.output)
        job.convolution.write_grid(field_, static_cast<Complex<T>*>(job.output) + i * job.elements);
      group.poll_cancellation(job.field_cost);
    }
    for (int layer = 0; Backward && job.for_phases && layer < job.layers; ++layer) {
      job.convolution.write_grid(
          angles_ + layer * pack_count_,
          static_cast<T*>(job.for_phases) + problem * phase_count + layer * job.elements);
    }
  }

 private:
  static constexpr int kStride = 2 * kWidth<T>;  // of saved packs, which need not be aligned

  static bool uses_field_batch(const Job& job) {
    return !Backward && !job.saved && job.output && job.fields >= kWidth<T>;
  }

  CFPERF_STEP void compute_phasors(const Job& job, const T* phases) const {
    for (int layer = 0; layer < job.layers; ++layer) {
      job.convolution.read_grid(phases + layer * job.elements, angles_);
      for (Index i = 0; i < pack_count_; ++i)
        phasors_[layer * pack_count_ + i] = compute_phasor(angles_[i]) * job.amplitudes[i];
    }
  }

  void propagate_forward(const Job& job, T* saved) const {
    ComplexPack<T>* const field = field_;
    const ComplexPack<T>* layer_phasors = phasors_;
    Pack<T> nan_accumulator{};
    for (int layer = 0; layer < job.layers; ++layer) {
      if (layer) job.convolution.convolve_field(field, scratch_);
      for (Index i = 0, pack_count = pack_count_; i < pack_count; ++i) {
        const ComplexPack<T> value = field[i] = field[i] * *layer_phasors++;
        if (layer == job.layers - 1) nan_accumulator += value.re * T(0) + value.im * T(0);
        if (!saved) continue;
        store(saved, value.re);
        store(saved + kWidth<T>, value.im);
        saved += kStride;
      }
    }
    if (reduce_pack(nan_accumulator, Add{}) != 0) *job.finite = false;
  }

  // The convolution is symmetric, so the conjugate of the gradient goes through the same
  // convolution.
  void propagate_backward(const Job& job, const T* saved) const {
    ComplexPack<T>* const field = field_;
    for (int layer = job.layers - 1; layer >= 0; --layer) {
      const ComplexPack<T>* const layer_phasors = phasors_ + layer * pack_count_;
      Pack<T>* const phase_gradient = angles_ + layer * pack_count_;
      const T* const output = saved ? saved + layer * pack_count_ * kStride : nullptr;
      for (Index i = 0, pack_count = pack_count_; i < pack_count; ++i) {
        ComplexPack<T> value = layer == job.layers - 1 ? conj(field[i]) : field[i];
        if (output) {
          const T* saved_pack = output + i * kStride;
          phase_gradient[i] = phase_gradient[i] + value.re * load(saved_pack + kWidth<T>) +
                              value.im * load(saved_pack);
        }
        value = value * layer_phasors[i];
        field[i] = layer ? value : conj(value);
      }
      if (layer) job.convolution.convolve_field(field, scratch_);
    }
  }

  Index pack_count_;
  typename Convolution::Scratch scratch_;
  ComplexPack<T>*field_, *phasors_;
  Pack<T>* angles_;  // a layer's phases while they are read; then every layer's gradient
  FieldBatch<Convolution> field_batch_;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
