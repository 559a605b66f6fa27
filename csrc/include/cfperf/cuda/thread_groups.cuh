// The thread groups of a GPU: part of a warp, a block, or several blocks. core/thread_group.hpp has
// the interface.
#pragma once

#include <cuda/atomic>

#include "cfperf/core/thread_group.hpp"
#include "cfperf/cuda/schedule.hpp"

// The host pass parses the solvers, and so the thread groups, but never runs them.
#ifdef __CUDA_ARCH__
#define CFPERF_ON_DEVICE(expression, placeholder) (expression)
#else
#define CFPERF_ON_DEVICE(expression, placeholder) (placeholder)
#endif

namespace cfperf {
inline namespace CFPERF_TARGET {

// `value`, which the compiler cannot see through. Otherwise it computes each loop's addresses once,
// outside the solver's iteration, and runs out of registers to keep them.
CFPERF_INLINE unsigned make_opaque(unsigned value) {
#ifdef __CUDA_ARCH__
  asm volatile("" : "+r"(value));
#endif
  return value;
}

CFPERF_INLINE int get_thread_index() {
  const unsigned index = make_opaque(CFPERF_ON_DEVICE(threadIdx.x, 0));
  CFPERF_ON_DEVICE(__builtin_assume(index < 1024), void());
  return index;
}

// `Lanes` consecutive threads of one warp.
template <int Lanes>
struct LaneGroup {
  static constexpr int kLaneCount = Lanes;

  CFPERF_INLINE static int get_rank() { return get_thread_index() % Lanes; }
  CFPERF_INLINE static unsigned get_mask() {
    constexpr unsigned kFirstGroup = 0xffffffffu >> (kWarpSize - Lanes);
    return CFPERF_ON_DEVICE(kFirstGroup << (threadIdx.x & (kWarpSize - Lanes)), kFirstGroup);
  }
  CFPERF_INLINE static void sync() { CFPERF_ON_DEVICE(__syncwarp(get_mask()), void()); }
  template <class T, class Combine>
  CFPERF_INLINE static T combine_lanes(T value, Combine combine, int lane_stride = 1) {
    CFPERF_UNROLL
    for (int distance = Lanes / 2; distance > 0; distance /= 2) {
      if (distance < lane_stride) break;
      value = combine(value, CFPERF_ON_DEVICE(__shfl_xor_sync(get_mask(), value, distance), value));
    }
    sync();  // shuffles alone do not order memory
    return value;
  }
  CFPERF_INLINE static void poll_cancellation(double) {}
};

template <int Size>
struct SubwarpGroup : LaneGroup<(Size < kRowLanes ? Size : kRowLanes)> {
  static constexpr GroupKind kKind = GroupKind::kSubwarp;
  static constexpr bool kInlined = true;

  CFPERF_INLINE explicit SubwarpGroup(GroupControl*) {}
  CFPERF_INLINE static int get_rank() { return LaneGroup<Size>::get_rank(); }
  CFPERF_INLINE static constexpr int size() { return Size; }
  CFPERF_INLINE static void sync() { LaneGroup<Size>::sync(); }
  CFPERF_INLINE static LaneGroup<Size> get_warp() { return {}; }

  __device__ static Index get_index() {
    return Index(blockIdx.x) * (blockDim.x / Size) + threadIdx.x / Size;
  }
  __device__ static char* find_hot_memory(char* shared, char*, unsigned hot_bytes) {
    return shared + threadIdx.x / Size * hot_bytes;
  }
};

template <bool Inlined>
struct CudaBlockGroup : LaneGroup<kRowLanes> {
  static constexpr GroupKind kKind = GroupKind::kBlock;
  static constexpr bool kInlined = Inlined;

  CFPERF_INLINE explicit CudaBlockGroup(GroupControl*) {}
  CFPERF_INLINE static int get_rank() { return get_thread_index(); }
  CFPERF_INLINE static int size() { return CFPERF_ON_DEVICE(blockDim.x, kWarpSize); }
  CFPERF_INLINE static void sync() { CFPERF_ON_DEVICE(__syncthreads(), void()); }
  CFPERF_INLINE static LaneGroup<kWarpSize> get_warp() { return {}; }

  __device__ static int get_index() { return blockIdx.x; }
  __device__ static char* find_hot_memory(char* shared, char*, unsigned) { return shared; }
};

// The gridDim.y blocks of one blockIdx.x, with every array in global memory. More than one block
// needs a cooperative launch, which guarantees that all are resident while they wait for each
// other.
class MultiBlockGroup : public LaneGroup<kWarpSize> {
 public:
  static constexpr GroupKind kKind = GroupKind::kMultiBlock;
  static constexpr bool kInlined = true;

  __device__ explicit MultiBlockGroup(GroupControl* controls) : controls_(controls) {}
  CFPERF_INLINE static int get_rank() {
    return CFPERF_ON_DEVICE(blockIdx.y * blockDim.x, 0) + get_thread_index();
  }
  CFPERF_INLINE static int size() { return CFPERF_ON_DEVICE(gridDim.y * blockDim.x, 1); }
  CFPERF_INLINE void sync() {
#ifdef __CUDA_ARCH__
    __syncthreads();
    if (gridDim.y == 1) return;
    expected_count_ += gridDim.y;
    if (threadIdx.x == 0) {
      ::cuda::atomic_ref<unsigned, ::cuda::thread_scope_device> count(
          controls_[get_index()].arrival_count);
      count.fetch_add(1, ::cuda::memory_order_release);
      while (int(count.load(::cuda::memory_order_acquire) - expected_count_) < 0) {
      }
    }
    __syncthreads();
#endif
  }
  CFPERF_INLINE static LaneGroup<kWarpSize> get_warp() { return {}; }

  __device__ int get_index() const { return blockIdx.x; }
  __device__ static char* find_hot_memory(char*, char* global, unsigned) { return global; }

 private:
  GroupControl* controls_;
  unsigned expected_count_ = 0;
};

template <class ThreadGroup>
__device__ __forceinline__ Index claim_next_problem(ThreadGroup& group, const Schedule& schedule,
                                                    Index previous) {
  group.sync();
  if (!schedule.claimed_count) return previous + schedule.group_count;
  Index& next = schedule.controls[group.get_index()].next_problem;
  run_on_first_thread(
      group, [&] { next = schedule.group_count + Index(atomicAdd(schedule.claimed_count, 1)); });
  return next;
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf

#undef CFPERF_ON_DEVICE
