// How a job type maps to its solver. A solver's header either declares `select_solver` for its job
// or, if the choice depends on the job's values, overloads `with_solver`.
#pragma once

#include "cfperf/cuda/launch_policy.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// Lets argument-dependent lookup find the overloads of `select_solver` in the target's namespace.
struct SolverTag {};

// The kernels that run a solver on a GPU.
enum class GpuKernels {
  kGeneral,
  kInlined,     // where its arrays fit in shared memory; elsewhere the general kernel
  kFixedGroup,  // on Solver::kGroupSize lanes of one warp
  // Where Solver::has_first_stage(job), solve_first_stage runs inlined, and returns whether it
  // finished the problem. The general kernel takes the others.
  kStaged,
};

// A solver type with its GPU kernels. The thread counts are those of ThreadBudget: the largest at
// which no inner loop spills.
template <class S, GpuKernels Kernels = GpuKernels::kGeneral, int BlockThreads = 512,
          int OtherThreads = BlockThreads>
struct SolverChoice {
  using Solver = S;
  static constexpr GpuKernels kKernels = Kernels;
  static constexpr ThreadBudget kThreadBudget{BlockThreads, OtherThreads};
  static constexpr bool kIsInlined =
      Kernels == GpuKernels::kInlined || Kernels == GpuKernels::kStaged;
};

// Calls body(SolverChoice, problem count). Only the return type of `select_solver` is used.
template <class Job, class Body>
void with_solver(const Job& job, Body body) {
  body(decltype(select_solver(job, SolverTag{})){}, job.batch.size());
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
