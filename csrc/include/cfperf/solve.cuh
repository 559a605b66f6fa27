// The CUDA interface: cfperf::launch(job, stream, allocate) solves a whole batch, and never waits
// for the GPU. Compile with --expt-relaxed-constexpr. The CMake target cfperf::cuda adds the faster
// kernels of cuda/inlined_kernels.cu, and defines CFPERF_HAS_INLINED_KERNELS.
#pragma once

#include <new>

#include "cfperf/cuda/thread_groups.cuh"
#include "cfperf/solvers.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// Solves the deferred problems from their start or, if there is no such list, all problems.
template <class Solver, class Job>
__global__ void __launch_bounds__(kMaxGeneralThreads, 1)
    solve_general(const __grid_constant__ Job job, const __grid_constant__ Schedule schedule) {
  const DeferredProblems& deferred = schedule.deferred;
  const Index count = deferred.count ? Index(*deferred.count) : schedule.problem_count;
  if (blockIdx.x >= count) return;
  extern __shared__ __align__(16) char shared[];
  // The solver holds only sizes and pointers. In shared memory they cost no registers.
  __shared__ __align__(16) char storage[sizeof(Solver)];
  CudaBlockGroup<false> group(nullptr);
  run_on_first_thread(group, [&] {
    Arena arena(schedule.workspace + blockIdx.x * schedule.workspace_bytes_per_group, shared,
                schedule.hot_bytes);
    new (storage) Solver(job, arena);
  });
  for (Index i = blockIdx.x; i < count; i = claim_next_problem(group, schedule, i)) {
    reinterpret_cast<Solver*>(storage)->solve(group, job, deferred.count ? deferred.indices[i] : i);
  }
}

// The grid has one thread group for each problem.
template <class Solver, class Job>
__global__ void __maxnreg__(Solver::kMaxRegisters)
    solve_in_fixed_groups(const __grid_constant__ Job job,
                          const __grid_constant__ Schedule schedule) {
  extern __shared__ __align__(16) char shared[];
  SubwarpGroup<Solver::kGroupSize> group(nullptr);
  if (group.get_index() >= schedule.problem_count) return;
  Arena arena(group.find_hot_memory(shared, nullptr, schedule.hot_bytes));
  Solver(job, arena).solve(group, job, group.get_index());
}

template <class Solver, class Job>
KernelLaunch plan_fixed_groups(const Job& job, Index problem_count) {
  constexpr int kGroupCount = kSubwarpBlockSize / Solver::kGroupSize;
  Arena arena;
  static_cast<void>(Solver(job, arena));
  KernelLaunch launch{reinterpret_cast<const void*>(solve_in_fixed_groups<Solver, Job>),
                      {problem_count, unsigned(arena.get_cold_bytes())},
                      kSubwarpBlockSize,
                      kGroupCount,
                      arena.get_cold_bytes() * kGroupCount};
  launch.set_group_count(problem_count);
  return launch;
}

template <class Solver, class Job>
KernelLaunch plan_general_kernel(const Job& job, Index problem_count, const DeviceLimits& device) {
  const auto kernel = reinterpret_cast<const void*>(solve_general<Solver, Job>);
  cudaFuncAttributes attributes;
  check_cuda_status(cudaFuncGetAttributes(&attributes, kernel));
  Arena arena(nullptr, nullptr, device.shared_bytes_per_block - attributes.sharedSizeBytes);
  static_cast<void>(Solver(job, arena));
  const std::size_t hot_bytes = arena.get_hot_bytes(), cold_bytes = arena.get_cold_bytes();
  if (arena.get_max_element_count() > INT32_MAX) {
    throw std::length_error(
        "one problem has an array of more than 2^31 elements; solve it on the CPU");
  }
  int thread_count = kMaxGeneralThreads;
  if (hot_bytes > 0 && !arena.has_overflowed()) {
    const int thread_budget = kRegistersPerProcessor / std::max(attributes.numRegs, 64);
    thread_count = std::min(thread_count, choose_block_size(hot_bytes + attributes.sharedSizeBytes,
                                                            problem_count, thread_budget, device));
  }
  KernelLaunch launch{kernel,       {problem_count, unsigned(hot_bytes), cold_bytes},
                      thread_count, 1,
                      hot_bytes,    cold_bytes > 0};
  launch.fill_device(device, attributes.sharedSizeBytes);
  return launch;
}

// Gives the launches their memory, and enqueues them. Either may be empty.
template <class Allocate>
void enqueue_stages(std::optional<KernelLaunch> (&stages)[2], const void* job,
                    const ArenaLayout& layout, cudaStream_t stream, Allocate allocate) {
  // The memory holds these counters, the thread groups' controls, the deferred indices and the
  // arrays.
  struct alignas(16) Counters {
    unsigned long long claimed[2], deferred;
  };
  const bool defers = stages[0] && stages[1];
  std::size_t control_count = 0, array_bytes = 0;
  for (const auto& stage : stages) {
    if (!stage) continue;
    const std::size_t group_count = stage->schedule.group_count;
    if (defers || stage->balances_load) control_count = std::max(group_count, control_count);
    array_bytes = std::max(group_count * stage->schedule.workspace_bytes_per_group, array_bytes);
  }
  const std::size_t zeroed_bytes =
      control_count > 0 ? sizeof(Counters) + control_count * sizeof(GroupControl) : 0;
  const std::size_t index_bytes = defers ? stages[0]->schedule.problem_count * sizeof(Index) : 0;
  const std::size_t array_offset = (zeroed_bytes + index_bytes + 255) / 256 * 256;
  const std::size_t bytes = array_offset + array_bytes;
  char* const memory = bytes > 0 ? static_cast<char*>(allocate(bytes)) : nullptr;
  if (zeroed_bytes > 0) check_cuda_status(cudaMemsetAsync(memory, 0, zeroed_bytes, stream));
  auto* const counters = reinterpret_cast<Counters*>(memory);
  for (int i = 0; i < 2; ++i) {
    if (!stages[i]) continue;
    Schedule& schedule = stages[i]->schedule;
    if (zeroed_bytes > 0) schedule.controls = reinterpret_cast<GroupControl*>(counters + 1);
    if (stages[i]->balances_load) schedule.claimed_count = counters->claimed + i;
    if (defers)
      schedule.deferred = {&counters->deferred, reinterpret_cast<Index*>(memory + zeroed_bytes)};
    schedule.workspace = memory + array_offset;
    stages[i]->enqueue(job, &layout, stream);
  }
}

// The job's arrays are on the current device. allocate(bytes) is called at most once. It must
// return device memory, aligned to 16 bytes, that stays valid until the stream has run the kernels.
template <class Job, class Allocate>
void launch(const Job& job, cudaStream_t stream, Allocate allocate) {
  with_solver(job, [&](auto choice, Index problem_count) {
    using Choice = decltype(choice);
    using Solver = typename Choice::Solver;
    if (problem_count == 0) return;
    ArenaLayout layout;
    std::optional<KernelLaunch> stages[2];
    if constexpr (Choice::kKernels == GpuKernels::kFixedGroup) {
      stages[0] = plan_fixed_groups<Solver>(job, problem_count);
    } else {
      const DeviceLimits device = get_device_limits();
#ifdef CFPERF_HAS_INLINED_KERNELS
      if constexpr (Choice::kIsInlined) stages[0] = plan_inlined_kernel(job, device, layout);
#endif
      if (!stages[0] || stages[0]->defers)
        stages[1] = plan_general_kernel<Solver>(job, problem_count, device);
    }
    enqueue_stages(stages, &job, layout, stream, allocate);
  });
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
