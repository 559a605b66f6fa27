// Runs a solver over a batch on CPU threads, each of which solves one problem at a time.
//
// A solver has a constructor (job, arena), a method solve(group, job, problem), and a static
// estimate_cost(job), which returns the approximate time of one problem in nanoseconds.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <memory>
#include <system_error>
#include <vector>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "cfperf/core/arena.hpp"
#include "cfperf/core/array.hpp"
#include "cfperf/core/execution.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

constexpr std::chrono::milliseconds kPollInterval{50};

// The thread group of a CPU; core/thread_group.hpp describes the interface.
class SingleThreadGroup {
 public:
  static constexpr int kLaneCount = 1;
  static constexpr bool kInlined = true;
  struct Cancelled {};

  SingleThreadGroup(const std::atomic<bool>& cancelled, const std::function<void()>* poll)
      : cancelled_(cancelled), poll_(poll) {}

  static constexpr int get_rank() { return 0; }
  static constexpr int size() { return 1; }
  static void sync() {}
  template <class T, class Combine>
  static T combine_lanes(T value, Combine) {
    return value;
  }
  SingleThreadGroup& get_warp() { return *this; }
  void poll_cancellation(double work) {
    if ((work_ += work) > 1e6) poll_if_due();
  }

 private:
  __attribute__((noinline)) void poll_if_due() {
    work_ = 0;
    if (cancelled_) throw Cancelled{};
    const auto now = std::chrono::steady_clock::now();
    if (next_poll_time_ == decltype(next_poll_time_){}) next_poll_time_ = now + kPollInterval;
    if (!poll_ || now < next_poll_time_) return;
    next_poll_time_ = now + kPollInterval;
    (*poll_)();
  }

  const std::atomic<bool>& cancelled_;
  const std::function<void()>* poll_;
  std::chrono::steady_clock::time_point
      next_poll_time_;  // set late: a short call never reads the clock
  double work_ = 0;
};

// Powers that decay to zero pass through subnormal numbers, which cost Intel cores 100 cycles each.
class FlushSubnormals {
#if defined(__SSE2__) && !defined(CFPERF_GPU_BUILD)
  const unsigned saved_ = _mm_getcsr();

 public:
  FlushSubnormals() { _mm_setcsr(saved_ | 0x8000); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }
#endif
};

// Zeroed and aligned. Pages that a solver never touches, such as its fallback's, cost nothing.
class Workspace {
 public:
  explicit Workspace(std::size_t bytes) : block_(std::calloc(bytes + 64, 1), std::free) {
    if (!block_) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    // Faulting in small pages can take longer than the one large problem that needs them.
    constexpr std::size_t kHugePage = 2 << 20;
    const std::size_t alignment_offset = -reinterpret_cast<std::uintptr_t>(get_data()) % kHugePage;
    if (bytes >= 2 * kHugePage)
      madvise(get_data() + alignment_offset, bytes - alignment_offset, MADV_HUGEPAGE);
#endif
  }
  char* get_data() const {
    return static_cast<char*>(block_.get()) + -reinterpret_cast<std::uintptr_t>(block_.get()) % 64;
  }

 private:
  std::unique_ptr<void, void (*)(void*)> block_;
};

template <class Solver, class Job>
std::size_t measure_workspace_bytes(const Job& job) {
  Arena measuring_arena;
  static_cast<void>(Solver(job, measuring_arena));
  return measuring_arena.get_cold_bytes();
}

template <class Solver, class Job>
void run_batch(const Job& job, Index problem_count, const Execution& execution) {
  if (problem_count == 0) return;
  const std::size_t bytes = measure_workspace_bytes<Solver>(job) + 1;
  if (bytes > execution.memory) {
    char message[128];
    std::snprintf(message, sizeof message,
                  "one problem of this size needs %.1f GiB of workspace, and %.1f GiB is available",
                  bytes / 0x1p30, execution.memory / 0x1p30);
    throw WorkspaceTooLarge(message);
  }
  constexpr double kThreadCost = 1e5, kChunkCost = 2e4;  // nanoseconds
  const double cost = Solver::estimate_cost(job) + 10;
  const double useful_thread_count = min(double(problem_count), problem_count * cost / kThreadCost);
  const int allowed_thread_count = execution.get_thread_count(useful_thread_count);
  const int thread_count =
      min(min(useful_thread_count, double(execution.memory / bytes)), double(allowed_thread_count));
  const Index chunk_size = 1 + Index(kChunkCost / cost);

  std::atomic<Index> next_problem{0};
  std::atomic<bool> cancelled{false};
  const std::function<void()> poll = execution.poll ? execution.poll : [] {};
  const auto run_worker = [&](bool should_poll) {
    try {
      const Workspace workspace(bytes);
      Arena arena(workspace.get_data());
      Solver solver(job, arena);
      SingleThreadGroup group(cancelled, should_poll ? &poll : nullptr);
      [[maybe_unused]] const FlushSubnormals flush;
      for (Index first; (first = next_problem.fetch_add(chunk_size)) < problem_count;
           group.poll_cancellation(chunk_size * cost)) {
        for (Index i = first; i < min(first + chunk_size, problem_count); ++i)
          solver.solve(group, job, i);
      }
    } catch (const SingleThreadGroup::Cancelled&) {  // the thread that failed reports why
    } catch (...) {
      cancelled = true;
      throw;
    }
  };

  // Threads are started anew for each call: a pool would not survive a fork.
  std::vector<std::future<void>> workers;
  try {
    while (int(workers.size()) < thread_count - 1) {
      workers.push_back(std::async(std::launch::async, run_worker, false));
    }
  } catch (const std::system_error&) {  // thread limit reached: the started threads solve the batch
  }
  try {
    run_worker(true);
    for (auto& worker : workers) {
      while (worker.wait_for(kPollInterval) != std::future_status::ready) poll();
      worker.get();
    }
  } catch (...) {
    cancelled = true;
    throw;
  }
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
