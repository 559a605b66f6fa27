// The uplink with matched filtering: SINR_k = q_k / (F q + u)_k for power fractions 0 <= q <= 1 of
// the users' budgets.
#pragma once

#include "cfperf/linalg/product.hpp"
#include "cfperf/power/network.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// Calls write_result(k, the pack at index k of matrix * x). Both operands have zeros in their
// padding.
template <class T, class ThreadGroup, class WriteResult>
CFPERF_INLINE void multiply_matrix_vector(ThreadGroup& group, Table<T> matrix, int height,
                                          int width, const T* x, WriteResult write_result) {
  constexpr int n = kWidth<T>;
  for_each_row(group, round_up_to_pack<T>(height) / n, [&](int block) {
    const int first = block * n;
    Pack<T> sums[n] = {};
    const T* row[n];
    CFPERF_UNROLL
    for (int j = 0; j < n; ++j) row[j] = matrix[min(first + j, height - 1)];
    for_each_lane_pack<T>(group, width, [&](int i) {
      CFPERF_UNROLL
      for (int j = 0; j < n; ++j) sums[j] += load(row[j] + i) * load(x + i);
    });
    const Pack<T> products = group.combine_lanes(reduce_each_pack(sums), Add{});
    if (is_first_lane(group)) write_result(first, products);
  });
}

// F is the product of two [user][ap] tables, plus the pilot interference between co-pilot users.
// `compute_interference` applies it in that factored form. `form_downlink_model` multiplies it out,
// as a downlink model of gain F / u whose "AP" k serves only user k, so that APG and Certificate
// apply.
struct UplinkModel {
  double* signal;  // 1 / u: the SINR of a single user at full power
  double* budget;

 private:
  double *ap_noise_, *received_, *sent_;
  Table<double> variance_, pilot_interference_;  // [user][ap] and [user][copilot], over the noise

 public:
  PowerModel<double> model;

  CFPERF_INLINE UplinkModel(const NetworkJob& job, Arena& arena)
      : signal(arena.allocate_vector<double>(job.users)),
        budget(arena.allocate_vector<double>(job.users)),
        ap_noise_(arena.allocate_vector<double>(job.aps)),
        received_(arena.allocate_vector<double>(job.aps)),
        sent_(arena.allocate_vector<double>(job.users)),
        variance_(arena.allocate_table<double>(job.users, job.aps)),
        pilot_interference_(arena.allocate_table<double>(job.users, job.users)),
        model(job.users, job.users, arena),
        by_ap_(arena.allocate_table<double>(job.aps, job.users)) {
    model.copilot_users = arena.allocate_table<int>(job.users, 1);
    model.copilot_user_count = arena.allocate_vector<int>(job.users);
  }

  template <class ThreadGroup>
  CFPERF_STEP void prepare_drop(ThreadGroup& group, const Network& network, const NetworkJob& job,
                                Index drop, bool uses_sinr_targets) const {
    const PowerModel<double>& downlink = network.model;
    const int user_count = downlink.user_count, ap_count = downlink.ap_count;
    const Slice budgets = job.budget.at(job.batch, drop), noise = job.ap_noise.at(job.batch, drop);
    const double unit = 1 / noise(0);
    parallel_for(group, round_up_to_pack<double>(ap_count),
                 [&](int m) { ap_noise_[m] = m < ap_count ? noise(m) * unit : 0; });
    parallel_for(group, round_up_to_pack<double>(user_count),
                 [&](int k) { budget[k] = k < user_count ? budgets(network.order[k]) : 0; });
    const auto prepare_user = [&](int k) {
      const auto combiner = [&](int m) {
        return network.pilot_amplitude[k] * load(downlink.quality[k] + m) *
               load(downlink.gain[k] + m);
      };
      Pack<double> sum{}, noise_sum{};
      for_each_lane_pack<double>(group, ap_count, [&](int m) {
        const Pack<double> variance =
            combiner(m) * (network.pilot_amplitude[k] * load(downlink.gain[k] + m));
        store(variance_[k] + m, variance);
        sum += variance;
        noise_sum += variance * load(ap_noise_ + m);
      });
      const double amplitude = reduce_lanes(group, sum),
                   inverse = 1 / reduce_lanes(group, noise_sum);
      for_each_lane_pack<double>(group, ap_count, [&](int m) {
        store(variance_[k] + m, load(variance_[k] + m) * inverse);
      });
      if (is_first_lane(group)) {
        signal[k] = amplitude * inverse * amplitude * budget[k];
        if (uses_sinr_targets) signal[k] /= network.user_weight[k];
      }
      if (downlink.copilot_user_count[k] == 1) return;
      downlink.for_each_copilot_amplitude(group, k, combiner, [&](int j, double copilot_amplitude) {
        if (is_first_lane(group))
          pilot_interference_[k][j] = square(downlink.coupling[k][j] * copilot_amplitude) * inverse;
      });
    };
    // Pilot by pilot, while the gains of its users are in cache.
    for_each_row(group, user_count, [&](int k) {
      for (int j = 0; j < network.count_represented_users(job, k); ++j)
        prepare_user(downlink.copilot_users[k][j]);
    });
  }

  // Sets out = (F power_fraction + u) / u.
  template <class ThreadGroup>
  CFPERF_INLINE void compute_interference(ThreadGroup& group, const PowerModel<double>& downlink,
                                          const double* power_fraction, double* out) const {
    const int user_count = downlink.user_count, ap_count = downlink.ap_count;
    for_each_pack<double>(group, user_count, [&](int k) {
      store(sent_ + k, load(power_fraction + k) * load(budget + k));
    });
    for_each_unrolled_block<4>(0, user_count, [&](auto block, int first) {
      for_each_pack<double>(group, ap_count, [&](int m) {
        Pack<double> sum = first > 0 ? load(received_ + m) : Pack<double>{};
        CFPERF_UNROLL
        for (int j = 0; j < block.value; ++j)
          sum += sent_[first + j] * load(downlink.gain[first + j] + m);
        store(received_ + m, sum);
      });
    });
    multiply_matrix_vector(group, variance_, user_count, ap_count, received_,
                           [&](int k, Pack<double> sums) { store(out + k, 1 + sums); });
    parallel_for(group, user_count, [&](int k) {
      if (downlink.copilot_user_count[k] == 1) return;
      double sum = out[k];
      for (int j = 1; j < downlink.copilot_user_count[k]; ++j)
        sum += pilot_interference_[k][j] * sent_[downlink.copilot_users[k][j]];
      out[k] = sum;
    });
  }

  // Sets `out` to F / u, with zeros in its padding. `by_ap` is workspace, [ap][user].
  template <class T, class ThreadGroup>
  CFPERF_STEP void form_interference_matrix(ThreadGroup& group, const PowerModel<double>& downlink,
                                            Table<T> by_ap, Table<T> out) const {
    const int user_count = downlink.user_count, ap_count = downlink.ap_count;
    transpose<double>(
        group, user_count, ap_count,
        [&](int k, int m) { return load(downlink.gain[k] + m) * budget[k]; },
        [&](int m, int k, Pack<double> row) { store_as(by_ap[m] + k, row); });
    multiply_matrices_fused<T>(
        group, {0, user_count}, {0, user_count}, DenseRange{ap_count},
        [&](int k, int m) { return T(variance_[k][m]); },
        [&](int m, int i) { return load(by_ap[m] + i); },
        [&](int k, int i, Pack<T> sum) { store(out[k] + i, mask_tail<T>(user_count, i, sum)); });
    parallel_for(group, user_count, [&](int k) {
      for (int j = 1; j < downlink.copilot_user_count[k]; ++j) {
        out[k][downlink.copilot_users[k][j]] +=
            T(pilot_interference_[k][j] * budget[downlink.copilot_users[k][j]]);
      }
    });
  }

  template <class ThreadGroup>
  CFPERF_STEP void form_downlink_model(ThreadGroup& group, const PowerModel<double>& downlink) {
    const int user_count = downlink.user_count;
    run_on_first_thread(group, [&] { model.ap_count = model.user_count = user_count; });
    form_interference_matrix(group, downlink, by_ap_, model.gain);
    for_each_row(group, user_count, [&](int k) {
      for_each_lane_pack<double>(group, user_count, [&](int i) {
        store(model.quality[k] + i,
              get_pack_indices<double>(i) == double(k) ? splat(1.0) : Pack<double>{});
      });
    });
    parallel_for(group, user_count, [&](int k) {
      model.coupling[k][0] = sqrt(signal[k]) / model.gain[k][k];
      model.copilot_users[k][0] = k;
      model.copilot_user_count[k] = 1;
    });
  }

 private:
  Table<double> by_ap_;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
