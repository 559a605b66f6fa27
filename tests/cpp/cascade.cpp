// Tests every cascade method against a direct sum, and its gradient against a finite difference.
#include <cstdio>
#include <cstdlib>

#include "cases.hpp"
#include "cfperf/cascade/plan.hpp"

namespace cfperf::testing {
namespace {

constexpr int kRows = 7, kColumns = 10, kElements = kRows * kColumns, kLayers = 3;
using Field = std::vector<std::complex<double>>;

Field propagate_reference(const Field& taps, const std::vector<double>& phases, Field field) {
  for (int layer = 0; layer < kLayers; ++layer) {
    Field next(kElements);
    for (int to = 0; to < kElements; ++to) {
      for (int from = 0; from < kElements; ++from) {
        const int tap = std::abs(to / kColumns - from / kColumns) * kColumns +
                        std::abs(to % kColumns - from % kColumns);
        next[to] += (layer == 0 ? double(to == from) : taps[tap]) * field[from];
      }
      next[to] *= std::polar(1.0, -phases[layer * kElements + to]);
    }
    field = next;
  }
  return field;
}

}  // namespace

int check_cascade() {
  std::mt19937 random(3);
  const auto draw = [&] { return random() / 0x1p31 - 1; };
  Field taps(kElements), field(kElements), direction(kElements);
  for (Field* values : {&taps, &field, &direction}) {
    for (auto& value : *values) value = {draw() / 5, draw() / 5};
  }
  std::vector<double> phases(kLayers * kElements);
  for (double& phase : phases) phase = 3 * draw();
  const Field expected = propagate_reference(taps, phases, field);
  constexpr int kProbe = kElements + 13;
  const auto loss = [&](double shift) {
    std::vector<double> shifted = phases;
    shifted[kProbe] += shift;
    const Field out = propagate_reference(taps, shifted, field);
    double sum = 0;
    for (int i = 0; i < kElements; ++i) sum += std::real(std::conj(direction[i]) * out[i]);
    return sum;
  };
  const double slope = (loss(1e-5) - loss(-1e-5)) / 2e-5;

  int failure_count = 0;
  for (auto method : {CascadeMethod::kDense, CascadeMethod::kMirror, CascadeMethod::kFft}) {
    std::unique_ptr<Cascade> cascade;
    solve(PlanCascadeJob{kRows, kColumns, taps.data(), 1, false, method, &cascade});
    Field out(kElements);
    std::vector<double> saved(kLayers * cascade->saved_length()), gradient(phases.size());
    bool passed =
        cascade->forward({1, 1, kLayers, phases.data(), field.data(), out.data(), saved.data()});
    cascade->backward(
        {1, 1, kLayers, phases.data(), direction.data(), nullptr, saved.data(), gradient.data()});
    for (int i = 0; i < kElements; ++i) passed &= std::abs(out[i] - expected[i]) < 1e-13;
    passed &= std::abs(gradient[kProbe] - slope) < 1e-6 * std::abs(slope);
    constexpr int kFields = 27;
    Field batched_fields, batched_outputs(kFields * kElements);
    for (int i = 0; i < kFields; ++i)
      batched_fields.insert(batched_fields.end(), field.begin(), field.end());
    passed &= cascade->forward(
        {1, kFields, kLayers, phases.data(), batched_fields.data(), batched_outputs.data()});
    for (int i = 0; i < kFields * kElements; ++i) {
      passed &= std::abs(batched_outputs[i] - expected[i % kElements]) < 1e-13;
    }
    std::printf("cascade method %d: %s\n", int(method), passed ? "ok" : "FAILED");
    failure_count += !passed;
  }
  return failure_count;
}

}  // namespace cfperf::testing
