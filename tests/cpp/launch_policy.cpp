// The thread group that each size and batch gets.
#include "cfperf/cuda/launch_policy.hpp"

#include <cstdio>

#include "cases.hpp"

namespace cfperf::testing {

int check_launch_policy() {
  constexpr DeviceLimits kH100{132, 227 << 10, 228 << 10}, kT4{40, 64 << 10, 64 << 10};
  constexpr ThreadBudget kBudget{512, 384};
  int failure_count = 0;
  const auto expect = [&](bool condition, const char* description) {
    if (!condition) std::printf("launch policy: %s FAILED\n", description);
    failure_count += !condition;
  };
  const auto get_kind = [&](std::size_t bytes, Index count) {
    return choose_group_shape(bytes, count, kBudget, kH100).kind;
  };
  expect(get_kind(3000, 1 << 16) == GroupKind::kSubwarp, "many small problems share warps");
  expect(get_kind(3000, 100) == GroupKind::kBlock, "few small problems have a warp each");
  expect(get_kind(50 << 10, 1 << 16) == GroupKind::kBlock, "a medium problem has a block");
  expect(choose_group_shape(5 << 20, 1, kBudget, kH100).blocks_per_group > 16,
         "one large problem has many blocks");
  expect(choose_group_shape(5 << 20, 1000, kBudget, kH100).blocks_per_group == 1,
         "many large problems have one block each");

  for (const DeviceLimits& device : {kH100, kT4}) {
    for (ThreadBudget budget : {kBudget, ThreadBudget{256, 256}}) {
      for (std::size_t bytes = 16; bytes < (std::size_t(1) << 32); bytes += bytes / 3) {
        for (Index count = 1; count < (Index(1) << 33); count = 3 * count + 1) {
          const GroupShape shape = choose_group_shape(bytes, count, budget, device);
          const int threads = shape.threads_per_block;
          const std::size_t group_count = shape.kind == GroupKind::kSubwarp
                                              ? threads / kSubwarpGroupSize
                                              : shape.kind == GroupKind::kBlock;
          expect(threads > 0 && threads <= budget.get_count(shape.kind) && threads % kWarpSize == 0,
                 "a block has whole warps within the budget");
          expect(bytes * group_count <= device.shared_bytes_per_block, "the hot arrays fit");
          expect(shape.blocks_per_group == 1 ||
                     (shape.kind == GroupKind::kMultiBlock &&
                      shape.blocks_per_group * count <= device.processor_count),
                 "blocks that wait for each other are all resident");
        }
      }
    }
  }
  return failure_count;
}

}  // namespace cfperf::testing
