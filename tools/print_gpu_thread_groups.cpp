// Prints the thread group that the launch policy gives to each reference size on an H100, for
// report_gpu_resources.py: case, solver, thread group, shared bytes and threads of a block, thread
// groups of a block.
#define CFPERF_GPU_BUILD

#include <cstdio>
#include <string>

#include "cfperf/cuda/launch_policy.hpp"
#include "cfperf/solvers.hpp"

using namespace cfperf;

constexpr DeviceLimits kH100{132, 227 << 10, 228 << 10};
constexpr Index kProblemCount = 1 << 16;

template <class Job>
void print_group(const std::string& name, const std::string& solver, Job job) {
  job.batch = kProblemCount;
  with_solver(job, [&](auto choice, Index) {
    using Choice = decltype(choice);
    ArenaLayout layout;
    record_layout<typename Choice::Solver>(job, layout);
    GroupShape shape =
        choose_group_shape(layout.hot_bytes, kProblemCount, Choice::kThreadBudget, kH100);
    int group_size =
        shape.kind == GroupKind::kSubwarp ? kSubwarpGroupSize : shape.threads_per_block;
    if constexpr (Choice::kKernels == GpuKernels::kFixedGroup) {
      shape = {GroupKind::kSubwarp, kSubwarpBlockSize, 1}, group_size = Choice::Solver::kGroupSize;
    }
    const char* kernel_names[] = {"SubwarpGroup", "CudaBlockGroup", "MultiBlockGroup"};
    const int group_count = shape.threads_per_block / group_size;
    const std::size_t shared_bytes =
        shape.kind == GroupKind::kMultiBlock ? 0 : layout.hot_bytes * group_count;
    std::printf(
        "%s;%s;%s;%zu;%d;%d\n", name.c_str(), solver.c_str(),
        Choice::kKernels == GpuKernels::kFixedGroup ? "fixed" : kernel_names[int(shape.kind)],
        shared_bytes, shape.threads_per_block, group_count);
  });
}

std::string format_size(int first, int second) {
  return "(" + std::to_string(first) + ", " + std::to_string(second) + ")";
}

int main() {
  const double budget = 1;
  for (int size : {3, 16, 32, 64}) {
    SumRateJob job;
    job.aps = job.users = size, job.ap_antennas = 4, job.user_antennas = 2,
    job.ap_power = uniform(&budget);
    print_group("Sum rate, " + format_size(size, size), "SumRate", job);
  }
  for (auto [ap_count, user_count] : {std::pair{30, 6}, {100, 40}, {400, 160}}) {
    MaxMinJob job;
    job.aps = ap_count, job.users = user_count;
    print_group("Max-min, " + format_size(ap_count, user_count), "MaxMin", job);
  }
  for (int order : {4, 8, 16, 32, 64}) {
    HermitianSolveJob job;
    job.order = order, job.sides = 16, job.a.type = job.b.type = job.x.type = Type::kComplex64;
    const std::string suffix = order <= 32 ? ", " + std::to_string(order) + ">" : " >";
    print_group("`hermitian_solve`, order " + std::to_string(order),
                "HermitianSolve<Complex<float>" + suffix, job);
  }
}
