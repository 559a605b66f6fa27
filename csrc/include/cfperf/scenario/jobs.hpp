// Random drops. Drop i depends only on the seed and i.
#pragma once

#include "cfperf/core/array.hpp"

namespace cfperf {

struct DrawJob {
  Batch batch;
  Array index;  // of each drop; integers below 2^53
  std::uint64_t seed = 0;

  template <class Fields>
  void describe_draw(Fields& fields) {
    fields.add_input("index", index, "");
    fields.add_option("seed", seed);
  }
};

// APs and users uniform in a square, with log-normal shadowing.
struct LayoutJob : DrawJob {
  int aps = 0, users = 0;
  double side = 1, shadowing_db = 0;

  template <class Fields>
  void describe_layout(Fields& fields) {
    describe_draw(fields);
    fields.add_axis("ap", aps);
    fields.add_axis("user", users);
    fields.add_option("side", side);
    fields.add_option("shadowing_db", shadowing_db);
  }
};

// Three-slope path loss on a wrap-around square:
// gain_db = unit_gain_db - 20 log10 max(d, near) - 15 log10 max(d, far).
struct DrawGainsJob : LayoutJob {
  static constexpr const char* kName = "draw_gains";
  double unit_gain_db = 0, near = 0, far = 0;
  double shadowed_beyond = 0;
  bool fixed_aps = false;  // the same in every drop of a seed
  Array gain;

  template <class Fields>
  void describe(Fields& fields) {
    describe_layout(fields);
    fields.add_option("unit_gain_db", unit_gain_db);
    fields.add_option("near", near);
    fields.add_option("far", far);
    fields.add_option("shadowed_beyond", shadowed_beyond);
    fields.add_option("fixed_aps", fixed_aps);
    fields.add_output("gain", gain, "ap user");
  }
};

// Rayleigh fading in which each real part has variance (reference / max(d, near))^exponent.
struct DrawChannelsJob : LayoutJob {
  static constexpr const char* kName = "draw_channels";
  int user_antennas = 0, ap_antennas = 0;
  double reference = 1, near = 0, exponent = 2;
  Array h;  // complex64

  template <class Fields>
  void describe(Fields& fields) {
    describe_layout(fields);
    fields.add_axis("user_ant", user_antennas);
    fields.add_axis("ap_ant", ap_antennas);
    fields.add_option("reference", reference);
    fields.add_option("near", near);
    fields.add_option("exponent", exponent);
    fields.add_output("h", h, "user user_ant ap ap_ant", Type::kComplex64);
  }
};

// Integers uniform in [0, count).
struct DrawLabelsJob : DrawJob {
  static constexpr const char* kName = "draw_labels";
  int length = 0, count = 1;
  Array labels;  // int32

  template <class Fields>
  void describe(Fields& fields) {
    describe_draw(fields);
    fields.add_axis("n", length);
    fields.add_option("count", count);
    fields.add_output("labels", labels, "n", Type::kInt32);
  }
};

}  // namespace cfperf
