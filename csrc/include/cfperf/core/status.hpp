// The quality of one drop's solution. cfperf_kernels/status.py has the same values, which result
// files store, so they never change.
#pragma once

#include <cstdint>

namespace cfperf {

enum class Status : std::int32_t {
  kUnchecked = 0,       // no optimality test was applied
  kCertified = 1,       // a proven bound is within `tol` of the objective
  kConverged = 2,       // the stopping rule was met; the optimum may be local
  kIterationLimit = 3,  // `max_iterations` was reached first
  kStalled = 4,         // progress ended first
};

}  // namespace cfperf
