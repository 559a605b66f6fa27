// How many GPU threads solve one problem. This needs no CUDA, so it is tested on any machine.
#pragma once

#include <algorithm>
#include <cstddef>

#include "cfperf/core/array.hpp"

namespace cfperf {

constexpr int kWarpSize = 32, kRegistersPerProcessor = 65536;
// Rows have about 16 to 100 elements, so a whole warp would spend most of its time in shuffles.
constexpr int kRowLanes = 8;
constexpr int kSubwarpGroupSize = 16, kSubwarpBlockSize = 64;
// The general kernel holds every stage in both precisions, and needs up to 255 registers.
constexpr int kMaxGeneralThreads = 256;

struct DeviceLimits {
  int processor_count;
  std::size_t shared_bytes_per_block, shared_bytes_per_processor;
};

enum class GroupKind { kSubwarp, kBlock, kMultiBlock };

// The threads of an inlined kernel on one multiprocessor, which share its registers. Only a block's
// arrays are at constant addresses, so the other thread groups need more registers.
struct ThreadBudget {
  int block, other;
  constexpr int get_count(GroupKind kind) const {
    return kind == GroupKind::kBlock ? block : other;
  }
};

struct GroupShape {
  GroupKind kind;
  int threads_per_block, blocks_per_group;
};

// The size of a block whose hot arrays take `hot_bytes` of shared memory, such that the blocks of
// one multiprocessor have `thread_budget` threads together.
inline int choose_block_size(std::size_t hot_bytes, Index problem_count, int thread_budget,
                             const DeviceLimits& device) {
  constexpr std::size_t kReservedBytes = 1024;    // of shared memory, by the driver for each block
  constexpr std::size_t kMinBytesPerWarp = 4096;  // below this, further warps only wait at barriers
  const Index problems_per_processor = (problem_count - 1) / device.processor_count + 1;
  const Index block_count = std::clamp<Index>(
      device.shared_bytes_per_processor / (hot_bytes + kReservedBytes), 1, problems_per_processor);
  const Index warp_count =
      std::min<Index>(thread_budget / kWarpSize / block_count, hot_bytes / kMinBytesPerWarp + 1);
  return kWarpSize * int(std::max<Index>(warp_count, 1));
}

// The thread group for an inlined kernel whose hot arrays take `hot_bytes`.
inline GroupShape choose_group_shape(std::size_t hot_bytes, Index problem_count,
                                     ThreadBudget budget, const DeviceLimits& device) {
  // A barrier across blocks takes about a microsecond, so each block needs this much to work on.
  constexpr std::size_t kMinBytesPerBlock = 128 << 10;
  if (hot_bytes > device.shared_bytes_per_block) {
    const Index block_count =
        std::min<Index>(device.processor_count / problem_count, hot_bytes / kMinBytesPerBlock);
    return {GroupKind::kMultiBlock, budget.other, int(std::max<Index>(block_count, 1))};
  }
  // Sharing a warp pays only if memory and the batch allow more thread groups than there are warps.
  const int group_count = budget.other / kSubwarpGroupSize;
  if (hot_bytes * group_count <= device.shared_bytes_per_processor &&
      problem_count >= Index(group_count) * device.processor_count) {
    return {GroupKind::kSubwarp, kSubwarpBlockSize, 1};
  }
  return {GroupKind::kBlock, choose_block_size(hot_bytes, problem_count, budget.block, device), 1};
}

}  // namespace cfperf
