// Selects the solver for a method of pilot assignment.
#pragma once

#include "cfperf/core/solver_choice.hpp"
#include "cfperf/power/pilot_heuristics.hpp"
#ifndef CFPERF_GPU_BUILD
#include "cfperf/power/pilot_search.hpp"
#endif

namespace cfperf {
inline namespace CFPERF_TARGET {

template <class Body>
void with_solver(const AssignPilotsJob& job, Body body) {
  if (job.method != PilotMethod::kGuided)
    return body(SolverChoice<HeuristicPilots>{}, job.batch.size());
#ifdef CFPERF_GPU_BUILD
  throw std::invalid_argument(
      "guided pilot assignment runs only on the CPU; move its inputs there");
#else
  body(SolverChoice<GuidedPilotSearch>{}, job.batch.size());
#endif
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
