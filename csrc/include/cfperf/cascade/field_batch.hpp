// Propagates one or two packs of fields forward through the layers of a MatrixConvolution, one
// field per SIMD lane. No lane is unused, and each matrix entry is loaded once for all fields.
#pragma once

#include "cfperf/cascade/matrix_convolution.hpp"
#include "cfperf/linalg/product.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// Other convolutions take one field at a time.
template <class Convolution>
struct FieldBatch {
  static constexpr int kMaxFieldCount = 0;
  FieldBatch(const Convolution&, Index, bool, Arena&) {}
};

template <class T, int BlockCount>
class FieldBatch<MatrixConvolution<T, BlockCount>> {
 public:
  using Convolution = MatrixConvolution<T, BlockCount>;
  static constexpr int kMaxFieldCount = 2 * kWidth<T>;

  FieldBatch(const Convolution& convolution, Index elements, bool is_enabled, Arena& arena)
      : elements_(int(elements)),
        grid_(is_enabled ? elements_ : 0, kMaxFieldCount, arena),
        field_(is_enabled ? BlockCount * convolution.size() : 0, kMaxFieldCount, arena),
        folded_(is_enabled ? BlockCount * convolution.size() : 0, kMaxFieldCount, arena) {}

  // `count` fields, a whole number of packs. `phasors` is in the convolution's layout. False unless
  // the output is finite.
  template <class ThreadGroup>
  CFPERF_STEP bool forward(ThreadGroup& group, const Convolution& convolution,
                           const ComplexPack<T>* phasors, int layers, const T* input, T* output,
                           int count) const {
    const int size = convolution.size(), length = 2 * elements_;
    const ComplexMatrix<T> grid = grid_, field = field_, folded = folded_;
    const auto row = [=](int j) { return (j % 2 ? grid.im : grid.re)[j / 2]; };
    transpose<T>(
        group, count, length,
        [=](int i, int j) { return load_partial(input + Index(i) * length + j, length - j); },
        [=](int j, int i, Pack<T> values) { store(row(j) + i, values); });
    for (int layer = 0; layer < layers; ++layer, phasors += convolution.get_pack_count()) {
      const bool last = layer == layers - 1;
      for_each_matrix_pack<T>(group, size, count, [&](int index, int i) {
        ComplexPack<T> block_values[BlockCount];
        unroll_loop<BlockCount>([&](auto symmetry_block) {
          block_values[symmetry_block.value] =
              layer ? field.get_pack(index * BlockCount + symmetry_block.value, i)
                    : grid.get_pack(convolution.get_grid_index(index, symmetry_block.value), i);
        });
        if (layer) Convolution::apply_hadamard(block_values, block_values);
        unroll_loop<BlockCount>([&](auto symmetry_block) {
          block_values[symmetry_block.value] =
              block_values[symmetry_block.value] *
              Convolution::get_entry(phasors, index, symmetry_block.value);
        });
        if (!last) Convolution::apply_hadamard(block_values, block_values);
        unroll_loop<BlockCount>([&](auto symmetry_block) {
          const int to = last ? convolution.get_grid_index(index, symmetry_block.value)
                              : index * BlockCount + symmetry_block.value;
          (last ? grid : folded).set_pack(to, i, block_values[symmetry_block.value]);
        });
      });
      for (int symmetry_block = 0; !last && symmetry_block < BlockCount; ++symmetry_block) {
        multiply_matrices_fused<Complex<T>, false, true>(
            group, {0, size}, {0, count}, DenseRange{size},
            [&](int to, int from) { return convolution.get_coefficient(to, from, symmetry_block); },
            [&](int from, int i) { return folded.get_pack(from * BlockCount + symmetry_block, i); },
            [&](int to, int i, ComplexPack<T> sum) {
              field.set_pack(to * BlockCount + symmetry_block, i, sum);
            });
      }
    }
    Pack<T> nan_accumulator{};
    transpose<T>(
        group, length, count,
        [&](int j, int i) {
          nan_accumulator += load(row(j) + i) * T(0);
          return load(row(j) + i);
        },
        [=](int i, int j, Pack<T> values) {
          store_partial(output + Index(i) * length + j, values, length - j);
        });
    return reduce_pack(nan_accumulator, Add{}) == 0;
  }

 private:
  int elements_;
  ComplexMatrix<T> grid_;            // [element][field]
  ComplexMatrix<T> field_, folded_;  // [index, symmetry block][field]
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
