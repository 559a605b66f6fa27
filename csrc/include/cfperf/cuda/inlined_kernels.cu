// The kernels for common jobs, compiled apart because they inline every step of their solver.
//
// Each thread has a private copy of the solver, built from offsets that the host computed. The
// compiler then knows which arrays are in shared memory, and addresses them with 32 bits. In the
// general kernel, addressing takes several times as many instructions as the arithmetic.
#define CFPERF_INLINE_STEPS

#include "cfperf/cuda/thread_groups.cuh"
#include "cfperf/solvers.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

template <class Choice, class ThreadGroup, class Job>
__global__ void __launch_bounds__(Choice::kThreadBudget.get_count(ThreadGroup::kKind), 1)
    solve_inlined(const __grid_constant__ Job job, const __grid_constant__ Schedule schedule,
                  const __grid_constant__ ArenaLayout layout) {
  using Solver = typename Choice::Solver;
  extern __shared__ __align__(16) char shared[];
  // The host checked this. Here it lets the compiler drop the code for other jobs.
  if constexpr (Choice::kKernels == GpuKernels::kStaged) {
    if (!Solver::has_first_stage(job)) return;
  }
  ThreadGroup group(schedule.controls);
  for (Index problem = group.get_index(); problem < schedule.problem_count;
       problem = claim_next_problem(group, schedule, problem)) {
    std::size_t offset = group.get_index() * schedule.workspace_bytes_per_group;
    asm volatile("" : "+l"(offset));  // or every array's address stays in registers across problems
    char* const global = schedule.workspace + offset;
    Arena arena(global,
                group.find_hot_memory(shared, global + layout.cold_bytes, layout.hot_bytes));
    arena.replay_offsets(layout);
    Solver solver(job, arena);
    if constexpr (Choice::kKernels == GpuKernels::kStaged) {
      if (!solver.solve_first_stage(group, job, problem) && group.get_rank() == 0) {
        schedule.deferred.indices[atomicAdd(schedule.deferred.count, 1)] = problem;
      }
    } else {
      solver.solve(group, job, problem);
    }
  }
}

template <class Choice, class Job>
std::optional<KernelLaunch> plan_groups(const Job& job, Index problem_count,
                                        const DeviceLimits& device, ArenaLayout& layout) {
  constexpr bool kIsStaged = Choice::kKernels == GpuKernels::kStaged;
  if (!record_layout<typename Choice::Solver>(job, layout)) return {};
  const GroupShape shape =
      choose_group_shape(layout.hot_bytes, problem_count, Choice::kThreadBudget, device);
  KernelLaunch launch{
      reinterpret_cast<const void*>(solve_inlined<Choice, CudaBlockGroup<true>, Job>),
      {problem_count, layout.hot_bytes, layout.cold_bytes, shape.blocks_per_group},
      shape.threads_per_block,
      1,
      layout.hot_bytes,
      kIsStaged,
      kIsStaged};
  if constexpr (kIsStaged) {
    if (!Choice::Solver::has_first_stage(job)) return {};
    if (shape.kind == GroupKind::kSubwarp) {
      launch.kernel = reinterpret_cast<const void*>(
          solve_inlined<Choice, SubwarpGroup<kSubwarpGroupSize>, Job>);
      launch.groups_per_block = shape.threads_per_block / kSubwarpGroupSize;
      launch.shared_bytes *= launch.groups_per_block;
      launch.balances_load = false;  // round-robin keeps one warp's groups convergent
    } else if (shape.kind == GroupKind::kMultiBlock) {
      launch.kernel = reinterpret_cast<const void*>(solve_inlined<Choice, MultiBlockGroup, Job>);
      launch.schedule.workspace_bytes_per_group += layout.hot_bytes;
      launch.shared_bytes = 0;
    }
  } else if (shape.kind == GroupKind::kMultiBlock) {
    return {};
  }
  launch.fill_device(device);
  return launch;
}

}  // namespace CFPERF_TARGET

template <class Job>
std::optional<KernelLaunch> plan_inlined_kernel(const Job& job, const DeviceLimits& device,
                                                ArenaLayout& layout) {
  std::optional<KernelLaunch> launch;
  with_solver(job, [&](auto choice, Index problem_count) {
    using Choice = decltype(choice);
    if constexpr (Choice::kIsInlined)
      launch = plan_groups<Choice>(job, problem_count, device, layout);
  });
  return launch;
}

#define CFPERF_INSTANTIATE(Job)                                                             \
  template std::optional<KernelLaunch> plan_inlined_kernel(const Job&, const DeviceLimits&, \
                                                           ArenaLayout&)
#ifdef CFPERF_JOB  // one job at a time, for a parallel build
CFPERF_INSTANTIATE(CFPERF_JOB);
#else
#define CFPERF_INSTANTIATE_general(Job)
#define CFPERF_INSTANTIATE_inlined(Job) CFPERF_INSTANTIATE(Job);
#define CFPERF_OPERATION(Job, unit, kernels, arithmetic) CFPERF_INSTANTIATE_##kernels(Job)
#include "cfperf/operations.def"
#undef CFPERF_OPERATION
#endif

}  // namespace cfperf
