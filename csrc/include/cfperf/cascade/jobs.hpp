// The cascade: out = S_L W ... S_2 W S_1 field, where S_l multiplies each element of a grid by
// amplitude * exp(-j phase), and W is a 2-D convolution whose taps are even along both axes.
//
// Solve a PlanCascadeJob once for a geometry, then call the Cascade that it makes.
#pragma once

#include <complex>
#include <memory>

#include "cfperf/core/array.hpp"
#include "cfperf/core/execution.hpp"

namespace cfperf {

enum class CascadeMethod { kFastest, kDense, kMirror, kFft };

// Every array is contiguous and in the plan's precision. The fields of a group share its phases.
struct CascadeJob {
  Index groups = 1, fields = 1;
  int layers = 1;
  const void* phases = nullptr;  // real [group, layer, row, column]
  const void* input = nullptr;   // complex [group, field, row, column]
  void* output = nullptr;        // likewise
  void* saved = nullptr;         // real [group, field, layer, saved_length()]
  void* for_phases = nullptr;    // like `phases`
};

// Calls may run at the same time.
class Cascade {
 public:
  virtual ~Cascade() = default;
  virtual CascadeMethod method() const = 0;
  virtual Index saved_length() const = 0;
  // Fills `output`, and `saved` unless it is null. Returns whether the output is finite.
  virtual bool forward(const CascadeJob& job, const Execution& execution = {}) const = 0;
  // `input` is the gradient in the forward output. Fills `output` with the gradient in the field
  // and `for_phases` with that in the phases, which needs `saved`. Either may be null.
  virtual void backward(const CascadeJob& job, const Execution& execution = {}) const = 0;
};

struct PlanCascadeJob {
  static constexpr int kLongestSide = 4096, kMostElements = 1 << 20, kMostInMatrix = 4096;
  int rows = 0, columns = 0;
  // taps[i * columns + j] joins elements that are i rows and j columns apart.
  const std::complex<double>* taps = nullptr;
  double amplitude = 1;
  bool single = false;
  CascadeMethod method = CascadeMethod::kFastest;
  std::unique_ptr<Cascade>* result = nullptr;
};

}  // namespace cfperf
