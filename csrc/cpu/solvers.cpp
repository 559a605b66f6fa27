// Compiled once for each target and each unit of operations.def, so that the builds run in
// parallel.
#include "cfperf/finite_range.hpp"
#include "cfperf/solve.hpp"
#include "targets.hpp"
#ifdef CFPERF_UNIT_cascade
#include "cfperf/cascade/plan.hpp"
#endif

namespace cfperf::cpu {

template <Target target, class Job>
void solve_on(const Job& job, const Execution& execution) {
  cfperf::solve(job, execution);
}

#define CFPERF_INSTANTIATE(Job) \
  template void solve_on<Target::CFPERF_BUILT_FOR>(const Job&, const Execution&);

// CMake defines this as one CFPERF_INSTANTIATE for each job of the unit.
CFPERF_UNIT_INSTANTIATIONS

}  // namespace cfperf::cpu
