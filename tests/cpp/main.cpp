// Every case must succeed on one CPU thread, and give the same result on each kind of GPU thread
// group.
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "cases.hpp"

using namespace cfperf::testing;

static int count_mismatches(const char* group_name, const std::vector<CaseResult>& actual,
                            const std::vector<CaseResult>& expected) {
  int failure_count = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    double error = 0;
    for (std::size_t j = 0; j < expected[i].values.size(); ++j) {
      const double difference = std::abs(actual[i].values[j] - expected[i].values[j]);
      if (difference != 0) error = std::max(difference / std::abs(expected[i].values[j]), error);
      if (std::isnan(difference)) error = INFINITY;
    }
    const bool passed =
        expected[i].succeeded && actual[i].succeeded && error <= expected[i].tolerance;
    std::printf("%-20s %s against one thread: %.1e %s\n", expected[i].name.c_str(), group_name,
                error, passed ? "ok" : "FAILED");
    failure_count += !passed;
  }
  return failure_count;
}

int main() {
  int failure_count = check_cpu_only_solvers() + check_cascade() + check_launch_policy();
  failure_count += count_mismatches("general kernel", run_on_general_groups(), run_on_one_thread());

  // A thread group within one warp; a block; and several blocks, whose size is not a power of two.
  const std::vector<CaseResult> expected = run_inlined_cases_on_one_thread();
  for (int warp_count : {1, 4, 6}) {
    StageCounts counts;
    const std::string name = std::to_string(warp_count) + " inlined warps";
    failure_count +=
        count_mismatches(name.c_str(), run_on_inlined_groups(warp_count, counts), expected);
    const bool passed = counts.finished > counts.deferred && counts.deferred > 0;
    std::printf("first stages finished %d problems and deferred %d: %s\n", counts.finished,
                counts.deferred, passed ? "ok" : "FAILED");
    failure_count += !passed;
  }
  return failure_count != 0;
}
