// The 2-D convolution between two layers as a matrix product, for small grids.
//
// With one symmetry block it is the dense product. With four, a field is stored as its mirrored
// quadrants, whose sums and differences the convolution does not mix, which takes a quarter of the
// arithmetic. The middle row or column of an odd grid is stored in both of its quadrants, with
// weight 1/2 in each.
#pragma once

#include <cstdlib>
#include <vector>

#include "cfperf/cascade/butterfly.hpp"
#include "cfperf/cascade/jobs.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

template <class T, int BlockCount>
class MatrixConvolution {
 public:
  using Real = T;
  static constexpr CascadeMethod kMethod =
      BlockCount == 1 ? CascadeMethod::kDense : CascadeMethod::kMirror;
  using Scratch = ComplexPack<T>*;

  explicit MatrixConvolution(const PlanCascadeJob& job)
      : size_(get_block_size(job)), pack_count_(round_up_to_pack<T>(size_) / kLaneCount) {
    const int width = get_stored_length(job.columns);
    for (int i = 0; i < size_; ++i) {
      for (int symmetry_block = 0; symmetry_block < BlockCount; ++symmetry_block) {
        const int row = symmetry_block / 2 ? job.rows - 1 - i / width : i / width;
        const int column = symmetry_block % 2 ? job.columns - 1 - i % width : i % width;
        elements_.push_back(row * job.columns + column);
      }
    }
    fill_blocks(job);
  }

  // Approximate cycles per field. A matrix that exceeds the L1 cache is read at half speed.
  static double estimate_cost(const PlanCascadeJob& job) {
    const double packs = double(BlockCount) * get_block_size(job) *
                         round_up_to_pack<T>(get_block_size(job)) / kLaneCount;
    return packs * (packs * sizeof(ComplexPack<T>) > 40e3 ? 3 : 2) + 10 * BlockCount;
  }

  int get_pack_count() const { return BlockCount * pack_count_; }
  Scratch allocate_scratch(Arena& arena) const {
    return arena.allocate_vector<ComplexPack<T>>(get_pack_count());
  }

  int size() const { return size_; }
  int get_grid_index(int index, int symmetry_block) const {
    return elements_[index * BlockCount + symmetry_block];
  }
  CFPERF_INLINE static Complex<T> get_entry(const ComplexPack<T>* packs, unsigned index,
                                            int symmetry_block) {
    const T* number = as_real_array(packs + index / kLaneCount * BlockCount + symmetry_block) +
                      index % kLaneCount;
    return {number[0], number[kLaneCount]};
  }
  CFPERF_INLINE Complex<T> get_coefficient(int to, int from, int symmetry_block) const {
    return get_entry(blocks_.data() + Index(from) * get_pack_count(), to, symmetry_block);
  }

  // Between a row-major grid of real or complex numbers and packs. Unused lanes are zero.
  template <class S, class P>
  CFPERF_STEP void read_grid(const S* grid, P* to) const {
    for (int symmetry_block = 1; symmetry_block <= BlockCount; ++symmetry_block)
      to[get_pack_count() - symmetry_block] = P{};
    for_each_slot<S>([&](int slot, int grid_offset) {
      as_real_array(to)[slot] = as_real_array(grid)[grid_offset];
    });
  }
  template <class S, class P>
  CFPERF_STEP void write_grid(const P* from, S* grid) const {
    for_each_slot<S>([&](int slot, int grid_offset) {
      as_real_array(grid)[grid_offset] = as_real_array(from)[slot];
    });
  }

  CFPERF_STEP void convolve_field(ComplexPack<T>* field, Scratch folded) const {
    for (int pack = 0; pack < pack_count_; ++pack)
      apply_hadamard(field + pack * BlockCount, folded + pack * BlockCount);
    // Enough accumulators to hide the latency of a multiply-add, and no more than there are
    // registers.
    constexpr int kUnrollCount = (kWidth<float> == 16 ? 8 : 4) / BlockCount;
    for_each_unrolled_block<kUnrollCount>(0, pack_count_, [&](auto unroll_count, int first) {
      constexpr int n = decltype(unroll_count)::value;
      ComplexPack<T> sums[n][BlockCount] = {};
      const ComplexPack<T>* block = &blocks_[first * BlockCount];
      for (int i = 0; i < size_; ++i, block += get_pack_count()) {
        unroll_loop<BlockCount>([&](auto symmetry_block) {
          const Complex<T> value = get_entry(folded, i, symmetry_block.value);
          unroll_loop<n>([&](auto j) {
            add_product(sums[j.value][symmetry_block.value], value,
                        block[j.value * BlockCount + symmetry_block.value]);
          });
        });
      }
      unroll_loop<n>(
          [&](auto j) { apply_hadamard(sums[j.value], field + (first + j.value) * BlockCount); });
    });
  }

  // The Hadamard transform over the symmetry blocks. Applied twice, it multiplies by their count.
  template <class Value>
  CFPERF_INLINE static void apply_hadamard(const Value* from, Value* to) {
    if constexpr (BlockCount == 1) {
      to[0] = from[0];
    } else {
      const Value a = from[0] + from[1], b = from[0] - from[1];
      const Value c = from[2] + from[3], d = from[2] - from[3];
      to[0] = a + c, to[1] = b + d, to[2] = a - c, to[3] = b - d;
    }
  }

 private:
  static constexpr int kLaneCount = kWidth<T>;

  static int get_stored_length(int length) { return BlockCount == 1 ? length : (length + 1) / 2; }
  static int get_block_size(const PlanCascadeJob& job) {
    return get_stored_length(job.rows) * get_stored_length(job.columns);
  }

  template <class S>
  CFPERF_INLINE static auto as_real_array(S* values) {
    return reinterpret_cast<std::conditional_t<std::is_const_v<S>, const T, T>*>(values);
  }

  // Calls body(offset in the packs, offset in the grid), both counted in real numbers.
  template <class S, class Body>
  CFPERF_INLINE void for_each_slot(Body body) const {
    constexpr int kReals = sizeof(S) / sizeof(T);
    const int* element = elements_.data();
    for (unsigned i = 0; i < unsigned(size_); ++i, element += BlockCount) {
      const int slot = i / kLaneCount * BlockCount * kReals * kLaneCount + i % kLaneCount;
      unroll_loop<BlockCount * kReals>([&](auto j) {
        body(slot + j.value * kLaneCount, element[j.value / kReals] * kReals + j.value % kReals);
      });
    }
  }

  void fill_blocks(const PlanCascadeJob& job) {
    const auto tap = [&](int a, int b) {
      const int n = job.columns;
      return job.taps[std::abs(a / n - b / n) * n + std::abs(a % n - b % n)];
    };
    blocks_.resize(std::size_t(size_) * get_pack_count());
    for (int from = 0; from < size_; ++from) {
      const int* mirror_indices = &elements_[from * BlockCount];
      int copy_count = 0;
      for (int symmetry_block = 0; symmetry_block < BlockCount; ++symmetry_block)
        copy_count += mirror_indices[symmetry_block] == mirror_indices[0];
      for (int to = 0; to < size_; ++to) {
        std::complex<double> taps[BlockCount];
        for (int symmetry_block = 0; symmetry_block < BlockCount; ++symmetry_block) {
          taps[symmetry_block] = tap(mirror_indices[symmetry_block], elements_[to * BlockCount]) /
                                 double(BlockCount * copy_count);
        }
        apply_hadamard(taps, taps);
        for (int symmetry_block = 0; symmetry_block < BlockCount; ++symmetry_block) {
          ComplexPack<T>& block =
              blocks_[from * get_pack_count() + to / kLaneCount * BlockCount + symmetry_block];
          block.re[to % kLaneCount] = T(taps[symmetry_block].real());
          block.im[to % kLaneCount] = T(taps[symmetry_block].imag());
        }
      }
    }
  }

  int size_, pack_count_;               // of one symmetry block
  std::vector<int> elements_;           // [index, symmetry block]: the grid index
  std::vector<ComplexPack<T>> blocks_;  // [source, destination pack, symmetry block]
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
