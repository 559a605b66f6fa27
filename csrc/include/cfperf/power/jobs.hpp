// Inputs and outputs of the power-control operations. `describe` names every field with its core
// axes; the bindings and the argument checks are generated from it.
#pragma once

#include "cfperf/core/array.hpp"
#include "cfperf/core/status.hpp"

namespace cfperf {

// A batch of networks. Real inputs are float or double, in any one consistent system of units.
struct NetworkJob {
  Batch batch;
  int aps = 0, users = 0;
  double antennas = 1;
  Array gain;
  Array budget;  // of each AP on the downlink; of each user on the uplink
  Array noise, ap_noise, pilot_energy;
  Array pilots;   // equal labels share a pilot
  Array overlap;  // or the squared inner products of unit pilots; with neither, all are orthogonal
  Array serving, weights;

  template <class Fields>
  void describe_network(Fields& fields, const char* transmitter) {
    fields.add_axis("ap", aps);
    fields.add_axis("user", users);
    fields.add_option("antennas", antennas);
    fields.add_input("gain", gain, "ap user");
    fields.add_input("budget", budget, transmitter);
    fields.add_input("noise", noise, "user");
    fields.add_input("ap_noise", ap_noise, "ap");
    fields.add_input("pilot_energy", pilot_energy, "user");
    fields.add_optional_input("pilots", pilots, "user");
    fields.add_optional_input("overlap", overlap, "user user");
    fields.add_optional_input("serving", serving, "ap user", Type::kBool);
    fields.add_optional_input("weights", weights, "user");
  }
};

enum class PowerObjective { kMaxMin, kSumSe, kProportionalFair, kSoftMin };

struct PowerJob : NetworkJob {
  double prelog = 1;  // the fraction of the coherence block that carries data
  double tol = 1e-4;
  int max_iterations = 2000;
  // Double outputs, but for `converged` and `unserved` (bool) and `iterations` (int32).
  Array power, se, objective, upper_bound, converged, iterations, unserved;
  Array status;  // optional; int32 values of Status

  template <class Fields>
  void describe_power(Fields& fields, bool uplink) {
    describe_network(fields, uplink ? "user" : "ap");
    fields.add_option("prelog", prelog);
    fields.add_option("tol", tol);
    fields.add_option("max_iterations", max_iterations);
    fields.add_output("power", power, uplink ? "user" : "ap user");
    fields.add_output("se", se, "user");
    fields.add_output("objective", objective, "");
    fields.add_output("upper_bound", upper_bound, "");
    fields.add_output("converged", converged, "", Type::kBool);
    fields.add_output("iterations", iterations, "", Type::kInt32);
    fields.add_output("unserved", unserved, "user", Type::kBool);
  }

  // `status` is the last output of every job.
  template <class Fields>
  void describe_status(Fields& fields) {
    fields.add_output("status", status, "", Type::kInt32);
  }
};

// Certified downlink max-min by the dual iteration.
struct MaxMinJob : PowerJob {
  static constexpr const char* kName = "max_min";
  int duals = 0;  // 2 * users + aps, if either array below is given
  Array start, dual;

  template <class Fields>
  void describe(Fields& fields) {
    describe_power(fields, false);
    fields.add_derived_axis("dual", duals, 2 * users + aps);
    fields.add_optional_input("start", start, "dual");
    fields.add_output("dual", dual, "dual");
    describe_status(fields);
  }
};

// Accelerated projected gradient. With max_iterations = 0 and no start, equal power.
template <bool Uplink>
struct BasicApgJob : PowerJob {
  static constexpr const char* kName = Uplink ? "uplink_apg" : "apg";
  PowerObjective goal = PowerObjective::kMaxMin;
  Array start;  // powers

  template <class Fields>
  void describe(Fields& fields) {
    describe_power(fields, Uplink);
    fields.add_option("goal", goal);
    fields.add_optional_input("start", start, Uplink ? "user" : "ap user");
    describe_status(fields);
  }
};
using ApgJob = BasicApgJob<false>;
using UplinkApgJob = BasicApgJob<true>;

// Certified uplink max-min.
struct UplinkMaxMinJob : PowerJob {
  static constexpr const char* kName = "uplink_max_min";
  Array start;  // powers

  template <class Fields>
  void describe(Fields& fields) {
    describe_power(fields, true);
    fields.add_optional_input("start", start, "user");
    describe_status(fields);
  }
};

enum class PilotMethod { kGreedy, kLeastContaminated, kGuided };

// The greedy method improves `pilots`, which must lie in [0, pilot_count); the others ignore it.
struct AssignPilotsJob : NetworkJob {
  static constexpr const char* kName = "assign_pilots";
  PilotMethod method = PilotMethod::kGuided;
  int pilot_count = 1, rounds = 4;
  Array assigned;  // int32

  template <class Fields>
  void describe(Fields& fields) {
    describe_network(fields, "ap");
    fields.add_option("method", method);
    fields.add_option("pilot_count", pilot_count);
    fields.add_option("rounds", rounds);
    fields.add_output("assigned", assigned, "user", Type::kInt32);
  }
};

}  // namespace cfperf
