// The builds of every solver, one for each instruction set, and the choice among them.
#pragma once

#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include "cfperf/core/execution.hpp"
#include "detect_target.hpp"

namespace cfperf::cpu {

// Defined in solvers.cpp, which is compiled once for each target.
template <Target target, class Job>
void solve_on(const Job& job, const Execution& execution);

// A build has every target, or only the fastest one of the machine that compiled it.
#if defined(CFPERF_HAS_avx512)
constexpr Target kLastBuiltTarget = Target::avx512;
#elif defined(CFPERF_HAS_avx2)
constexpr Target kLastBuiltTarget = Target::avx2;
#else
constexpr Target kLastBuiltTarget = Target::baseline;
#endif
#ifdef CFPERF_HAS_baseline
constexpr Target kFirstBuiltTarget = Target::baseline;
#else
constexpr Target kFirstBuiltTarget = kLastBuiltTarget;
#endif

inline Target find_fastest_target() {
  const Target supported = detect_target();
  if (supported >= kFirstBuiltTarget) return std::min(supported, kLastBuiltTarget);
  throw std::runtime_error(std::string("cfperf was compiled only for ") +
                           kTargetNames[int(kFirstBuiltTarget)] +
                           ", which this processor lacks; run `make install`, or `pip install .`");
}

// The fastest first.
inline std::vector<std::string> list_usable_targets() {
  return {std::make_reverse_iterator(kTargetNames + int(find_fastest_target()) + 1),
          std::make_reverse_iterator(kTargetNames + int(kFirstBuiltTarget))};
}

// The fastest, or the one that CFPERF_ISA names.
inline Target select_target() {
  const char* requested = std::getenv("CFPERF_ISA");
  if (!requested || !*requested) return find_fastest_target();
  for (int target = int(kFirstBuiltTarget); target <= int(find_fastest_target()); ++target) {
    if (strcasecmp(requested, kTargetNames[target]) == 0) return Target(target);
  }
  std::string usable;
  for (const auto& name : list_usable_targets()) usable += (usable.empty() ? "" : ", ") + name;
  throw std::invalid_argument("CFPERF_ISA is '" + std::string(requested) +
                              "'; this build and machine can run " + usable);
}

template <class Job, Target candidate = kLastBuiltTarget>
void solve([[maybe_unused]] Target target, const Job& job, const Execution& execution) {
  if constexpr (candidate != kFirstBuiltTarget) {
    constexpr auto previous = static_cast<Target>(static_cast<int>(candidate) - 1);
    if (target != candidate) return solve<Job, previous>(target, job, execution);
  }
  solve_on<candidate>(job, execution);
}

}  // namespace cfperf::cpu
