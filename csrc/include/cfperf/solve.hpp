// The C++ interface: fill in a job and call cfperf::solve(job). docs/guide/embedding.md has an
// example.
#pragma once

#include "cfperf/core/run.hpp"
#include "cfperf/solvers.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

template <class Job>
void solve(const Job& job, const Execution& execution = {}) {
  with_solver(job, [&](auto choice, Index problem_count) {
    run_batch<typename decltype(choice)::Solver>(job, problem_count, execution);
  });
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
