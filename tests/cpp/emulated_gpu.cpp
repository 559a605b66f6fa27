// The GPU build of the solvers, on CPU threads that emulate each kind of GPU thread group.
// ThreadSanitizer then finds missing barriers.
#define CFPERF_GPU_BUILD

#include <barrier>
#include <deque>
#include <optional>
#include <thread>

#include "cases.hpp"
#include "cfperf/solvers.hpp"

namespace cfperf::testing {
namespace {

// Smaller than a GPU's, so that few threads make several groups and warps.
constexpr int kLaneGroupSize = 2, kEmulatedWarpSize = 4;

// The barriers of consecutive groups of `size` threads, and a slot for each thread's value.
struct BarrierSet {
  int size;
  std::deque<std::barrier<>> barriers;
  std::vector<double> values;

  BarrierSet(int thread_count, int group_size) : size(group_size), values(thread_count) {
    for (int first = 0; first < thread_count; first += size) barriers.emplace_back(size);
  }
};

template <int Lanes>
struct EmulatedLanes {
  static constexpr int kLaneCount = Lanes;
  BarrierSet* barrier_set;
  int index;

  int get_rank() const { return index; }
  template <class T, class Combine>
  T combine_lanes(T value, Combine combine, int lane_stride = 1) const {
    std::barrier<>& barrier = barrier_set->barriers[index / barrier_set->size];
    const double* lanes =
        barrier_set->values.data() + index / barrier_set->size * barrier_set->size;
    barrier_set->values[index] = value;
    barrier.arrive_and_wait();
    T result = T(lanes[index % lane_stride]);
    for (int i = index % lane_stride + lane_stride; i < barrier_set->size; i += lane_stride) {
      result = combine(result, T(lanes[i]));
    }
    barrier.arrive_and_wait();
    return result;
  }
};

template <bool Inlined, int WarpSize = kEmulatedWarpSize>
struct EmulatedGroup : EmulatedLanes<kLaneGroupSize> {
  static constexpr bool kInlined = Inlined;
  BarrierSet *warps, *all_threads;

  int size() const { return all_threads->size; }
  void sync() { all_threads->barriers[0].arrive_and_wait(); }
  EmulatedLanes<WarpSize> get_warp() const { return {warps, index}; }
  static void poll_cancellation(double) {}

  // body(thread group) in each of `thread_count` threads.
  template <class Body>
  static void run(int thread_count, Body body) {
    BarrierSet barrier_set(thread_count, kLaneGroupSize), warps(thread_count, WarpSize);
    BarrierSet all_threads(thread_count, thread_count);
    std::vector<std::jthread> threads;
    for (int index = 0; index < thread_count; ++index) {
      threads.emplace_back([&, index] {
        EmulatedGroup group{{&barrier_set, index}, &warps, &all_threads};
        body(group);
      });
    }
  }
};

// GPU memory is uninitialized. All bits set is a NaN, and the index -1.
std::vector<char> allocate_uninitialized(std::size_t bytes) { return std::vector<char>(bytes, -1); }

// The threads share one solver, whose arrays are split over both kinds of memory.
template <class Solver, class Job>
void run_general_kernel(const Job& job, const std::vector<Index>& problems) {
  constexpr std::size_t kSharedBytes = 1024;
  Arena measuring_arena(nullptr, nullptr, kSharedBytes);
  static_cast<void>(Solver(job, measuring_arena));
  auto global = allocate_uninitialized(measuring_arena.get_cold_bytes()),
       shared = allocate_uninitialized(measuring_arena.get_hot_bytes());
  Arena arena(global.data(), shared.data(), shared.size());
  Solver solver(job, arena);
  EmulatedGroup<false>::run(2 * kEmulatedWarpSize, [&](auto& group) {
    for (Index problem : problems) {
      solver.solve(group, job, problem);
      group.sync();
    }
  });
}

// Each thread builds its own solver from a recorded layout. Returns the deferred problems.
template <class Choice, int WarpSize, class Job>
std::vector<Index> run_inlined_kernel(const Job& job, const std::vector<Index>& problems,
                                      int thread_count) {
  using Solver = typename Choice::Solver;
  ArenaLayout layout;
  record_layout<Solver>(job, layout);
  auto cold = allocate_uninitialized(layout.cold_bytes),
       hot = allocate_uninitialized(layout.hot_bytes);
  std::vector<Index> deferred;
  EmulatedGroup<true, WarpSize>::run(thread_count, [&](auto& group) {
    for (Index problem : problems) {
      Arena arena(cold.data(), hot.data());
      arena.replay_offsets(layout);
      Solver solver(job, arena);
      if constexpr (Choice::kKernels == GpuKernels::kStaged) {
        if (!solver.solve_first_stage(group, job, problem) && group.get_rank() == 0)
          deferred.push_back(problem);
      } else {
        solver.solve(group, job, problem);
      }
      group.sync();
    }
  });
  return deferred;
}

// As cfperf::launch does. With no `inlined_thread_count`, the general kernel takes everything.
template <class Job>
void launch_on_threads(const Job& job, std::optional<int> inlined_thread_count,
                       StageCounts& counts) {
  with_solver(job, [&](auto choice, Index problem_count) {
    using Choice = decltype(choice);
    using Solver = typename Choice::Solver;
    std::vector<Index> problems(problem_count);
    for (Index i = 0; i < problem_count; ++i) problems[i] = i;
    if constexpr (Choice::kKernels == GpuKernels::kFixedGroup) {
      run_inlined_kernel<Choice, Solver::kGroupSize>(job, problems, Solver::kGroupSize);
    } else {
      if constexpr (Choice::kIsInlined) {
        bool is_inlined = inlined_thread_count.has_value();
        if constexpr (Choice::kKernels == GpuKernels::kStaged)
          is_inlined &= Solver::has_first_stage(job);
        if (is_inlined)
          problems =
              run_inlined_kernel<Choice, kEmulatedWarpSize>(job, problems, *inlined_thread_count);
        if (is_inlined && Choice::kKernels == GpuKernels::kStaged) {
          counts.finished += problem_count - problems.size(), counts.deferred += problems.size();
        }
      }
      if (!problems.empty()) run_general_kernel<Solver>(job, problems);
    }
  });
}

}  // namespace

std::vector<CaseResult> run_on_general_groups() {
  StageCounts counts;
  return Cases().run_general([&](const auto& job) { launch_on_threads(job, {}, counts); });
}

std::vector<CaseResult> run_on_inlined_groups(int warp_count, StageCounts& counts) {
  return Cases().run_inlined(
      [&](const auto& job) { launch_on_threads(job, warp_count * kEmulatedWarpSize, counts); });
}

}  // namespace cfperf::testing
