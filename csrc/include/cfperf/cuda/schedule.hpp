// The launch parameters of a kernel besides its job, and how the host sizes its grid.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string>

#include "cfperf/core/arena_layout.hpp"
#include "cfperf/cuda/launch_policy.hpp"

namespace cfperf {

// One thread group's state in global memory, zeroed before each launch.
struct GroupControl {
  Index next_problem;
  unsigned arrival_count;
};

// The problems that a first stage left unfinished. `count` starts at zero.
struct DeferredProblems {
  unsigned long long* count;
  Index* indices;
};

struct Schedule {
  Index problem_count;
  unsigned hot_bytes;
  std::size_t workspace_bytes_per_group = 0;
  int blocks_per_group = 1;
  Index group_count = 0;
  // Counts the problems that groups claimed after their first. If null, the assignment is
  // round-robin.
  unsigned long long* claimed_count = nullptr;
  GroupControl* controls = nullptr;
  DeferredProblems deferred = {};
  char* workspace = nullptr;
};

inline void check_cuda_status(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next, unrelated call would report it again
  const char* advice = status == cudaErrorNoKernelImageForDevice
                           ? "; build cfperf from source on a machine with this GPU"
                           : "";
  throw std::runtime_error(std::string("CUDA error: ") + cudaGetErrorString(status) + advice);
}

inline DeviceLimits get_device_limits() {
  int device;
  check_cuda_status(cudaGetDevice(&device));
  const auto get_attribute = [&](cudaDeviceAttr attribute) {
    int value;
    check_cuda_status(cudaDeviceGetAttribute(&value, attribute, device));
    return value;
  };
  return {get_attribute(cudaDevAttrMultiProcessorCount),
          std::size_t(get_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)),
          std::size_t(get_attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor))};
}

// One kernel with its grid. `schedule` gets its pointers once the workspace is allocated.
struct KernelLaunch {
  const void* kernel;
  Schedule schedule;
  int threads_per_block, groups_per_block;
  std::size_t shared_bytes;
  bool balances_load =
      false;            // whether thread groups claim problems, for solvers whose time varies
  bool defers = false;  // whether the general kernel must follow

  void set_group_count(Index count) {
    schedule.group_count = ((count - 1) / groups_per_block + 1) * groups_per_block;
    balances_load &= schedule.group_count < schedule.problem_count;
  }

  // As many thread groups as are resident at once, within a limit on the workspace.
  void fill_device(const DeviceLimits& device, std::size_t static_shared_bytes = 0) {
    constexpr std::size_t kMaxWorkspaceBytes = std::size_t(4) << 30;
    // Always the maximum, so that concurrent launches of different sizes cannot undo each other.
    check_cuda_status(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             int(device.shared_bytes_per_block - static_shared_bytes)));
    int blocks_per_processor;
    check_cuda_status(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
        &blocks_per_processor, kernel, threads_per_block, shared_bytes));
    const Index resident_count = Index(device.processor_count) * blocks_per_processor *
                                 groups_per_block / schedule.blocks_per_group;
    const Index affordable_count = kMaxWorkspaceBytes / (schedule.workspace_bytes_per_group + 1);
    set_group_count(
        std::max<Index>(std::min({schedule.problem_count, resident_count, affordable_count}), 1));
  }

  // Only an inlined kernel takes `layout`.
  void enqueue(const void* job, const ArenaLayout* layout, cudaStream_t stream) const {
    const void* arguments[] = {job, &schedule, layout};
    cudaLaunchAttribute cooperative{cudaLaunchAttributeCooperative};
    cooperative.val.cooperative = schedule.blocks_per_group > 1;
    const dim3 grid(schedule.group_count / groups_per_block, schedule.blocks_per_group);
    const cudaLaunchConfig_t config{
        grid, dim3(threads_per_block), shared_bytes, stream, &cooperative, 1};
    check_cuda_status(cudaLaunchKernelExC(&config, kernel, const_cast<void**>(arguments)));
  }
};

// Defined in inlined_kernels.cu. Sets `layout`, or is empty if no inlined kernel suits the job.
template <class Job>
std::optional<KernelLaunch> plan_inlined_kernel(const Job& job, const DeviceLimits& device,
                                                ArenaLayout& layout);

}  // namespace cfperf
