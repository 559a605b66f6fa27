// Inputs and outputs of sum-rate beamforming.
#pragma once

#include "cfperf/core/array.hpp"
#include "cfperf/core/status.hpp"

namespace cfperf {

enum class BeamMethod { kDual, kWmmse, kPlainWmmse, kRzf, kZf, kMrt };

// Weighted sum-rate precoding for the channels `h`, under per-AP, per-antenna and total power
// constraints.
struct SumRateJob {
  static constexpr const char* kName = "sum_rate";
  Batch batch;
  int users = 0, user_antennas = 0, aps = 0, ap_antennas = 0;
  int streams_per_user = 1;
  Array h;  // complex
  Array noise;
  Array ap_power, antenna_power, total_power;  // at least one
  Array serving, weights;

  BeamMethod method = BeamMethod::kDual;
  int starts = 0;  // 1: one run; 0: a search too where it may help; n: and n - 1 more runs
  double tol = 1e-4;
  int max_iterations = 200;  // of one run from one start
  Array start, start_prices;

  Array precoder;                                // of h's type
  Array rate, objective, converged, iterations;  // double, double, bool, int32
  // Optional. `prices` holds the Lagrange multipliers of the AP, antenna and total power
  // constraints, in that order.
  Array prices, trace;
  int streams = 0, limits = 0, trace_length = 0;
  Array status;  // optional, int32: a cfperf::Status

  CFPERF_INLINE int antennas() const { return aps * ap_antennas; }
  CFPERF_INLINE int limit_count() const {
    return (ap_power ? aps : 0) + (antenna_power ? antennas() : 0) + (total_power ? 1 : 0);
  }

  template <class Fields>
  void describe(Fields& fields) {
    fields.add_axis("user", users);
    fields.add_axis("user_ant", user_antennas);
    fields.add_axis("ap", aps);
    fields.add_axis("ap_ant", ap_antennas);
    fields.add_axis("step", trace_length, 0);
    fields.add_option("streams", streams_per_user);
    fields.add_option("method", method);
    fields.add_option("starts", starts);
    fields.add_option("tol", tol);
    fields.add_option("max_iterations", max_iterations);
    fields.add_input("h", h, "user user_ant ap ap_ant", Type::kAnyComplex);
    fields.add_input("noise", noise, "user");
    fields.add_optional_input("ap_power", ap_power, "ap");
    fields.add_optional_input("antenna_power", antenna_power, "ap ap_ant");
    fields.add_optional_input("total_power", total_power, "");
    fields.add_optional_input("serving", serving, "ap user", Type::kBool);
    fields.add_optional_input("weights", weights, "user");
    fields.add_derived_axis("stream", streams, Index(users) * streams_per_user);
    fields.add_derived_axis("limit", limits, limit_count());
    fields.add_optional_input("start", start, "ap ap_ant stream", Type::kAnyComplex);
    fields.add_optional_input("start_prices", start_prices, "limit");
    fields.add_output("precoder", precoder, "ap ap_ant stream", Type::kLikeFirst);
    fields.add_output("rate", rate, "user");
    fields.add_output("objective", objective, "");
    fields.add_output("converged", converged, "", Type::kBool);
    fields.add_output("iterations", iterations, "", Type::kInt32);
    fields.add_output("prices", prices, "limit");
    fields.add_output("trace", trace, "step");
    fields.add_output("status", status, "", Type::kInt32);
  }
};

}  // namespace cfperf
