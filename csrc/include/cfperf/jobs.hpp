// Every operation's inputs and outputs.
#pragma once

#include "cfperf/beamforming/jobs.hpp"
#include "cfperf/core/array.hpp"
#include "cfperf/power/jobs.hpp"
#include "cfperf/scenario/jobs.hpp"

namespace cfperf {

// Solves a x = b for Hermitian positive definite `a` of size `order`, with `sides` right-hand
// sides.
struct HermitianSolveJob {
  static constexpr const char* kName = "hermitian_solve";
  static constexpr int kSolved = 0, kIndefinite = 1, kNotFinite = 2;
  Batch batch;
  int order = 0, sides = 0;
  Array a, b, x;  // of one type, real or complex
  Array status;   // int32

  CFPERF_INLINE static int outcome(bool positive, bool finite) {
    return !positive ? kIndefinite : finite ? kSolved : kNotFinite;
  }

  template <class Fields>
  void describe(Fields& fields) {
    fields.add_axis("n", order, 0);
    fields.add_axis("k", sides, 0);
    fields.add_input("a", a, "n n", Type::kAnyNumber);
    fields.add_shape_input("b", b, "n k", Type::kLikeFirst);
    fields.add_output("x", x, "n k", Type::kLikeFirst);
    fields.add_status(status);
  }
};

// Projects rows of `length` elements onto {x >= 0, |x| <= 1}.
struct ProjectAmplitudesJob {
  static constexpr const char* kName = "project_amplitudes";
  Batch batch;
  int length = 0;
  Array x, projected;  // of one real type

  template <class Fields>
  void describe(Fields& fields) {
    fields.add_axis("n", length, 0);
    fields.add_input("x", x, "n");
    fields.add_output("projected", projected, "n", Type::kLikeFirst);
  }
};

// Sets range[0] and range[1] to the minimum and maximum real or imaginary component of `count`
// contiguous numbers, or both to NaN unless all are finite.
struct FiniteRangeJob {
  const void* values;
  Type type;
  Index count;
  double* range;
};

}  // namespace cfperf
