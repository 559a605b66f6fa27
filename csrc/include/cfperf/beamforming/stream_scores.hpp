// Per-stream scores that indicate whether, and at which stream, a solution might be improved. All
// are weighted rates in nats, and cost one pass over the channel.
#pragma once

#include "cfperf/beamforming/settings.hpp"
#include "cfperf/beamforming/transmitter.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

template <class T>
struct StreamScores {
  using Settings = UserSearchSettings;

  T* rate;               // [stream]: in the virtual uplink
  T* interference_loss;  // [stream]: what `rate` would gain if no other stream transmitted
  T* single_user_bound;  // [stream]: for a user's first, an upper bound on its rate alone

  CFPERF_INLINE StreamScores(const Dimensions& dimensions, Arena& arena)
      : rate(arena.allocate_vector<T>(dimensions.stream_count)),
        interference_loss(arena.allocate_vector<T>(dimensions.stream_count)),
        single_user_bound(arena.allocate_vector<T>(dimensions.stream_count)) {}

  // Sets `rate` and `interference_loss` from the transmitter's last linear solve.
  template <class ThreadGroup>
  CFPERF_STEP void compute_rates(ThreadGroup& group, const Channel<T>& channel,
                                 const Transmitter<T>& transmitter) const {
    const Beams<T>& beams = transmitter.beams;
    // Aligning a user's streams rotated x after `matched` was formed.
    if (channel.streams_per_user > 1)
      beams.compute_matched_filters(group, channel, transmitter.x,
                                    transmitter.constraints.antenna_scale);
    reduce_columns<T>(
        group, channel.antenna_count, channel.stream_count,
        [&](int t, int s) { return norm(channel.apply_mask(t, s, beams.matched.get_pack(t, s))); },
        [&](int s, Pack<T> snr) {
          const Pack<T> weight = load(channel.weight + s), log_mse = log(load(beams.mse + s));
          store(rate + s, -weight * log_mse);
          store(interference_loss + s, weight * (log1p(snr) + log_mse));
        });
  }

  // The received power is at most that of coherent transmission with every cell at its own maximum,
  // that of maximum ratio under the total power constraint, and that of all power on the strongest
  // mode. Equal eigenvalues maximize the rate for a given received power.
  template <class ThreadGroup>
  CFPERF_STEP void compute_bounds(ThreadGroup& group, const Channel<T>& channel,
                                  const Transmitter<T>& transmitter) const {
    for_each_pack<T>(group, channel.stream_count, [&](int s) {
      Pack<T> amplitude{}, maximum_ratio_snr{};
      T power = 0;
      for (int cell = 0; cell < channel.cell_count; ++cell) {
        Pack<T> gain{};
        for (int t = cell * channel.antennas_per_cell; t < (cell + 1) * channel.antennas_per_cell;
             ++t) {
          for (int n = 0; n < channel.user_antenna_count; ++n) gain += norm(channel.at(n, t, s));
        }
        gain = channel.apply_mask(cell * channel.antennas_per_cell, s, {gain, gain}).re;
        const T total_fraction = channel.budget_fraction[2][cell];
        const T cell_power =
            1 / max(max(channel.budget_fraction[0][cell], channel.budget_fraction[1][cell]),
                    total_fraction);
        power += cell_power;
        amplitude += sqrt(gain * cell_power);
        maximum_ratio_snr += gain / max(total_fraction, kTiny<T>);
      }
      const Pack<T> snr = min(min(maximum_ratio_snr, square(amplitude)),
                              power * positive_part(load(transmitter.mode_gain + s)));
      const T rank = T(channel.streams_per_user);
      store(single_user_bound + s, load(channel.weight + s) * rank * log1p(snr / rank));
    });
  }

  // Whether serving other streams might beat a converged solution of rate `sum_rate`. Local optima
  // need interference: either a stream costs the others more than it carries, or interference is
  // what keeps a stream below 0 dB.
  template <class ThreadGroup>
  CFPERF_STEP bool suggests_search(ThreadGroup& group, const Channel<T>& channel,
                                   T sum_rate) const {
    const T negligible = T(Settings::kNegligibleFraction) * sum_rate;
    const T max_loss =
        reduce_max<T>(group, channel.stream_count, make_pack_loader(interference_loss));
    const T max_excess = reduce_max<T>(group, channel.stream_count, [&](int s) {
      const Pack<T> weight = load(channel.weight + s), stream_rate = load(rate + s),
                    loss = load(interference_loss + s);
      // Without a mask, a stream causes about the loss that it suffers, at a weight of at most 1.
      const Pack<T> caused_loss = channel.has_mask ? splat(max_loss) : loss / weight;
      const Pack<T> excess = stream_rate > T(kLn2) * weight
                                 ? T(Settings::kLossMargin) * caused_loss - stream_rate - negligible
                                 : loss + T(Settings::kRateResolution) - stream_rate;
      return load(single_user_bound + s) > negligible ? excess : Pack<T>{};
    });
    return max_excess > 0;
  }

  // Whether one user alone, RZF or ZF might beat the transmitter's converged precoder. RZF and ZF
  // give all streams equal power, so they can come within `tol` of it only if it nearly does too.
  // Overwrites `rate`.
  template <class ThreadGroup>
  CFPERF_STEP bool suggests_baselines(ThreadGroup& group, const Channel<T>& channel,
                                      const Transmitter<T>& transmitter, T sum_rate, T tol) const {
    const int stream_count = channel.stream_count;
    if (reduce_max<T>(group, stream_count, make_pack_loader(single_user_bound)) > sum_rate)
      return true;
    T* const power = rate;
    reduce_columns<T>(
        group, channel.antenna_count, stream_count,
        [&](int t, int s) { return norm(transmitter.precoder.get_pack(t, s)); },
        [&](int s, Pack<T> sum) { store(power + s, sum); });
    const auto sum_weighted = [&](auto term) {
      return reduce_sum<T>(group, stream_count, [&](int s) {
        const Pack<T> weight = load(channel.weight + s);
        return load(single_user_bound + s) > T(0) ? weight * term(load(power + s)) : Pack<T>{};
      });
    };
    const T mean_power = sum_weighted([](Pack<T> value) { return value; }) /
                         sum_weighted([](Pack<T>) { return splat(T(1)); });
    // The first-order terms cancel, which leaves the rate that equal powers would lose.
    const T equal_power_loss =
        sum_weighted([&](Pack<T> value) { return -log(value / mean_power); });
    return !(equal_power_loss > T(Settings::kEqualPowerMargin) * tol * sum_rate);
  }
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
