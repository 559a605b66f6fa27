// The loads and Lagrange multipliers of the power constraints.
#pragma once

#include "cfperf/beamforming/channel.hpp"
#include "cfperf/beamforming/settings.hpp"
#include "cfperf/core/math.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

template <class T>
class PowerConstraints {
  using Settings = SumRateSettings;

 public:
  T* loads;          // [constraint]: power over budget
  T* multipliers;    // [constraint]
  T* antenna_scale;  // [antenna]: 1 / sqrt(the multiplier of its power)

  CFPERF_INLINE PowerConstraints(const Dimensions& dimensions, Arena& arena)
      : loads(arena.allocate_vector<T>(dimensions.constraint_count)),
        multipliers(arena.allocate_vector<T>(dimensions.constraint_count)),
        antenna_scale(arena.allocate_vector<T>(dimensions.antenna_count)),
        cell_power_(arena.allocate_vector<T>(dimensions.cell_count)),
        exponent_(arena.allocate_vector<T>(dimensions.constraint_count)),
        last_excess_(arena.allocate_vector<T>(dimensions.constraint_count)) {}

  // Sets `loads` from power(antenna, stream), and returns the maximum.
  template <class ThreadGroup, class Power>
  CFPERF_INLINE T measure_loads(ThreadGroup& group, const Channel<T>& channel, Power power) const {
    const int stream_count = channel.stream_count, antennas_per_cell = channel.antennas_per_cell;
    for_each_row(group, channel.cell_count, [&](int cell) {
      Pack<T> sum{};
      for_each_lane_pack<T>(group, stream_count, [&](int s) {
        Pack<T> cell_sum{};
        for (int t = cell * antennas_per_cell; t < (cell + 1) * antennas_per_cell; ++t)
          cell_sum += power(t, s);
        sum += mask_tail<T>(stream_count, s, cell_sum);
      });
      const T value = reduce_lanes(group, sum);
      if (is_first_lane(group)) cell_power_[cell] = value;
    });
    CFPERF_GPU_UNROLL(3)
    for (int family = 0; family < 3; ++family) {
      if (channel.first_constraint[family] < 0) continue;
      const int cell_span = channel.get_cell_span(family);
      parallel_for(group, cell_span == 1 ? channel.cell_count : channel.cell_count / cell_span,
                   [&](int constraint) {
                     T sum = 0;
                     for (int cell = constraint * cell_span; cell < (constraint + 1) * cell_span;
                          ++cell) {
                       sum += channel.budget_fraction[family][cell] * cell_power_[cell];
                     }
                     loads[channel.first_constraint[family] + constraint] = sum;
                   });
    }
    return reduce_max<T>(group, channel.constraint_count, make_pack_loader(loads));
  }

  // Resets the adaptive exponents of `update_multipliers`.
  template <class ThreadGroup>
  CFPERF_INLINE void reset_history(ThreadGroup& group, int constraint_count) const {
    for_each_pack<T>(group, constraint_count, [&](int q) {
      store(exponent_ + q, Pack<T>{});
      store(last_excess_ + q, Pack<T>{});
    });
  }

  // Scales the multipliers to sum to 1, none below `floor` times the mean, and sets `antenna_scale`
  // for multipliers that sum to `sum`.
  template <class ThreadGroup>
  CFPERF_STEP void apply_multipliers(ThreadGroup& group, const Channel<T>& channel, T sum,
                                     T floor) const {
    const int constraint_count = channel.constraint_count, cell_count = channel.cell_count;
    const T scale =
        1 / (reduce_sum<T>(group, constraint_count, make_pack_loader(multipliers)) + kSmallest<T>);
    for_each_pack<T>(group, constraint_count, [&](int q) {
      store(multipliers + q, max(load(multipliers + q) * scale, splat(floor / constraint_count)));
    });
    parallel_for(group, cell_count, [&](int cell) {
      T multiplier = 0;
      CFPERF_UNROLL
      for (int family = 0; family < 3; ++family) {
        multiplier += channel.budget_fraction[family][cell] *
                      multipliers[channel.constraint_index[family * cell_count + cell]];
      }
      cell_power_[cell] = multiplier;
    });
    for_each_pack<T>(group, cell_count, [&](int cell) {
      store(cell_power_ + cell, 1 / sqrt(sum * load(cell_power_ + cell)));
    });
    parallel_for(group, cell_count, [&](int cell) {
      for (int i = 0; i < channel.antennas_per_cell; ++i) {
        antenna_scale[cell * channel.antennas_per_cell + i] = cell_power_[cell];
      }
    });
  }

  // Multiplies each multiplier by (load / mean load)^exponent, where the multipliers weight the
  // mean. The exponent is at least `min_exponent`, and grows while the load stays on one side of
  // the mean. Returns the mean.
  template <class ThreadGroup>
  CFPERF_STEP T update_multipliers(ThreadGroup& group, int constraint_count, T min_exponent) const {
    const T mean = reduce_sum<T>(group, constraint_count,
                                 [&](int q) { return load(multipliers + q) * load(loads + q); }) /
                   reduce_sum<T>(group, constraint_count, make_pack_loader(multipliers));
    for_each_pack<T>(group, constraint_count, [&](int q) {
      const Pack<T> excess = log(load(loads + q) / (mean + kSmallest<T>)+T(1e-30));
      const Pack<T> previous_exponent = load(exponent_ + q);
      const Pack<T> exponent = excess * load(last_excess_ + q) > T(0)
                                   ? min(T(Settings::kMultiplierExponentGrowth) * previous_exponent,
                                         splat(T(Settings::kMaxMultiplierExponent)))
                                   : max(previous_exponent / 2, splat(min_exponent));
      const Pack<T> extra = min(max((exponent - min_exponent) * excess, splat(T(-1))), splat(T(1)));
      store(multipliers + q, load(multipliers + q) * exp(min_exponent * excess + extra));
      store(exponent_ + q, exponent);
      store(last_excess_ + q, excess);
    });
    return mean;
  }

 private:
  T *cell_power_, *exponent_, *last_excess_;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
