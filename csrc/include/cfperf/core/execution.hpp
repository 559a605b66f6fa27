// How a job is run on the CPU.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <stdexcept>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

namespace cfperf {

// How many CPUs this process may use.
inline int count_usable_cpus() {
#ifdef __linux__
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) == 0) return CPU_COUNT(&cpus);
#endif
  return std::max(int(std::thread::hardware_concurrency()), 1);
}

struct Execution {
  static constexpr int kAllThreads = -1, kMaxThreads = 4096;
  int threads = 1;  // an upper limit: a short job uses fewer
  // Bytes of workspace that all threads together may take.
  std::size_t memory = std::size_t(-1);
  // Called in the calling thread about every 50 ms. It cancels the job by throwing.
  std::function<void()> poll;

  // The thread limit for a job that can use `useful_thread_count` threads. A short job skips the
  // system call.
  int get_thread_count(double useful_thread_count) const {
    return threads != kAllThreads ? threads : useful_thread_count >= 2 ? count_usable_cpus() : 1;
  }
};

// Thrown if the workspace of one problem exceeds Execution::memory.
struct WorkspaceTooLarge : std::length_error {
  using std::length_error::length_error;
};

}  // namespace cfperf
