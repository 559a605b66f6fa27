// Workspace allocation. A solver allocates all its arrays from an arena in its constructor, and
// reuses them for every problem, so memory does not grow with the batch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>

#include "cfperf/core/arena_layout.hpp"
#include "cfperf/core/pack.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// An offset in elements. A GPU multiplies 32-bit integers much faster, so its launcher limits
// sizes.
using Offset = std::conditional_t<(kWidth<float> > 1), std::ptrdiff_t, int>;

// Rows that start on a pack boundary.
template <class T>
struct Table {
  T* data;
  int stride;
  CFPERF_INLINE T* operator[](int row) const { return data + Offset(row) * stride; }
};

// A bump allocator. On a GPU, hot memory (shared memory) serves requests while they fit, up to the
// solver's EndOfHotArrays; cold memory (global memory) serves all others. With null pointers it
// only measures sizes. Its members are scalars, so the compiler can resolve each choice of memory.
class Arena {
 public:
  static constexpr std::size_t kAlignment = kWidth<float> > 1 ? 64 : 16;

  CFPERF_INLINE explicit Arena(char* cold = nullptr, char* hot = nullptr,
                               std::size_t hot_capacity = 0)
      : cold_(cold), hot_(hot), hot_capacity_(hot_capacity), is_hot_(hot_capacity > 0) {}

  // Recording and replaying a layout place all hot arrays in hot memory, whatever their size.
  CFPERF_INLINE void record_offsets(ArenaLayout& layout) { recorded_ = &layout, is_hot_ = true; }
  CFPERF_INLINE void replay_offsets(const ArenaLayout& layout) {
    replayed_ = &layout, is_replaying_ = is_hot_ = true;
  }

  template <class T>
  CFPERF_INLINE T* allocate_vector(std::size_t count) {
    const int index = array_count_++;
    if (is_replaying_)
      return reinterpret_cast<T*>((is_hot_ ? hot_ : cold_) + replayed_->offsets[index]);
    const std::size_t bytes = (count * sizeof(T) + kAlignment - 1) / kAlignment * kAlignment;
    const bool fits = is_hot_ && (recorded_ || hot_bytes_ + bytes <= hot_capacity_);
    char* const base = fits ? hot_ : cold_;
    const std::size_t offset = fits ? hot_bytes_ : cold_bytes_;
    hot_bytes_ += fits ? bytes : 0;
    cold_bytes_ += fits ? 0 : bytes;
    has_overflowed_ |= is_hot_ && !fits;
    max_element_count_ = max(count, max_element_count_);
    if (recorded_ && index < ArenaLayout::kCapacity) recorded_->offsets[index] = offset;
    return base ? reinterpret_cast<T*>(base + offset) : nullptr;
  }

  // `is_operand` means that matrix products read the table by columns, which needs another stride.
  template <class T>
  CFPERF_INLINE Table<T> allocate_table(int height, int width, bool is_operand = false) {
    int stride = round_up_to_pack<T>(width);
    if constexpr (kWidth<T> > 1) {
      if (stride * sizeof(T) % 512 == 0)
        stride += kWidth<T>;  // avoids cache-set conflicts in a column
    } else if (is_operand) {
      stride |= 1;  // spreads a column over all banks of shared memory
    } else if (width > 16) {
      stride = (width + 7) / 16 * 16 + 8;  // likewise four rows of eight lanes
    }
    return {allocate_vector<T>(std::size_t(height) * stride), stride};
  }

  // Returns construct(), whose arrays go to cold memory: for arrays that the iteration rarely
  // reads.
  template <class Construct>
  CFPERF_INLINE auto construct_in_cold_memory(Construct construct) {
    const bool was_hot = is_hot_;
    is_hot_ = false;
    auto result = construct();
    is_hot_ = was_hot;
    return result;
  }
  template <class T>
  CFPERF_INLINE Table<T> allocate_cold_table(int height, int width) {
    return construct_in_cold_memory([&] { return allocate_table<T>(height, width); });
  }

  CFPERF_INLINE void end_hot_arrays() { is_hot_ = false; }
  CFPERF_INLINE std::size_t get_hot_bytes() const { return hot_bytes_; }
  CFPERF_INLINE std::size_t get_cold_bytes() const { return cold_bytes_; }
  CFPERF_INLINE std::size_t get_max_element_count() const { return max_element_count_; }
  CFPERF_INLINE int get_array_count() const { return array_count_; }
  // Whether a hot array did not fit.
  CFPERF_INLINE bool has_overflowed() const { return has_overflowed_; }

 private:
  char *cold_, *hot_;
  std::size_t hot_capacity_, hot_bytes_ = 0, cold_bytes_ = 0, max_element_count_ = 0;
  ArenaLayout* recorded_ = nullptr;
  const ArenaLayout* replayed_ = nullptr;
  int array_count_ = 0;
  bool is_hot_, is_replaying_ = false, has_overflowed_ = false;
};

// A solver's member that marks where its hot arrays end. Keeping the rest out of shared memory
// lets more blocks run at once.
struct EndOfHotArrays {
  CFPERF_INLINE explicit EndOfHotArrays(Arena& arena) { arena.end_hot_arrays(); }
};

// False if the offsets would exceed 32 bits.
template <class Solver, class Job>
bool record_layout(const Job& job, ArenaLayout& layout) {
  Arena arena;
  arena.record_offsets(layout);
  static_cast<void>(Solver(job, arena));
  if (arena.get_array_count() > ArenaLayout::kCapacity) {
    throw std::logic_error("the solver has more arrays than ArenaLayout::kCapacity");
  }
  layout.hot_bytes = arena.get_hot_bytes(), layout.cold_bytes = arena.get_cold_bytes();
  return arena.get_hot_bytes() + arena.get_cold_bytes() <= UINT32_MAX;
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
