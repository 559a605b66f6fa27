// Converts one network of a job to a PowerModel, in normalized units.
#pragma once

#include "cfperf/linalg/transfer.hpp"
#include "cfperf/power/jobs.hpp"
#include "cfperf/power/model.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// A PowerModel, with the inputs and the user order that it was built from.
struct Network {
  PowerModel<double> model;
  int total_user_count;
  int* order;                // the job's index of each model user; unserved users come last
  int* inverse_order;        // the inverse of `order`, then the served user count
  double* budget;            // [ap]
  double* estimation_noise;  // [ap] the noise in a channel estimate
  double* pilot_amplitude;  // [user] the amplitude of a user's pilot, relative to its row of `gain`
  double* noise;            // [user]
  double* user_weight;      // [user]
  double* label;            // [user]

  CFPERF_INLINE Network(const NetworkJob& job, Arena& arena)
      : model(job.aps, job.users, arena),
        total_user_count(job.users),
        order(arena.allocate_vector<int>(job.users)),
        inverse_order(arena.allocate_vector<int>(job.users + 1)),
        budget(arena.allocate_vector<double>(job.aps)),
        estimation_noise(arena.allocate_vector<double>(job.aps)),
        pilot_amplitude(arena.allocate_vector<double>(job.users)),
        noise(arena.allocate_vector<double>(job.users)),
        user_weight(arena.allocate_vector<double>(job.users)),
        label(arena.allocate_vector<double>(job.users)),
        inverse_noise_(arena.allocate_vector<double>(job.users)) {
    model.copilot_users = arena.allocate_table<int>(job.users, job.users);
    model.copilot_user_count = arena.allocate_vector<int>(job.users);
    model.supports = SupportTable(job.aps, job.users, arena);
  }

  // `uses_sinr_targets` divides each SINR by the user's weight. On the uplink, APs have unit
  // budgets and all users one noise level, so `gain` is proportional to the job's.
  template <class ThreadGroup>
  CFPERF_INLINE void read_drop(ThreadGroup& group, const NetworkJob& job, Index drop,
                               bool uses_sinr_targets, bool uplink = false) {
    read_gains(group, job, drop, uplink);
    find_copilot_users(group, job, drop, uses_sinr_targets);
  }

  template <class ThreadGroup>
  CFPERF_STEP void read_gains(ThreadGroup& group, const NetworkJob& job, Index drop, bool uplink) {
    const auto get_slice = [&](const Array& array) { return array.at(job.batch, drop); };
    const Slice gain = get_slice(job.gain), budgets = get_slice(job.budget),
                ap_noise = get_slice(job.ap_noise);
    const int ap_count = model.ap_count;
    group.sync();
    parallel_for(group, round_up_to_pack<double>(ap_count),
                 [&](int m) { budget[m] = m < ap_count ? (uplink ? 1 : budgets(m)) : 0; });
    order_users(group, gain, get_slice(job.serving), uplink ? budgets : Slice{});

    const Slice noises = get_slice(job.noise), energy = get_slice(job.pilot_energy);
    const Slice labels = get_slice(job.pilots), weights = get_slice(job.weights);
    const double unit_noise = ap_noise(0), unit_energy = energy(0);
    parallel_for(group, total_user_count, [&](int k) {
      const int user = order[k];
      noise[k] = uplink ? unit_noise : noises(user);
      inverse_noise_[k] = 1 / noise[k];
      pilot_amplitude[k] = sqrt(energy(user) / unit_energy * (noise[k] / unit_noise));
      user_weight[k] = weights ? weights(user) : 1;
      label[k] = labels ? labels(user) : user;
    });
    parallel_for(group, round_up_to_pack<double>(ap_count), [&](int m) {
      estimation_noise[m] =
          m < ap_count && budget[m] > 0 ? budget[m] / unit_energy * (ap_noise(m) / unit_noise) : 1;
    });
    gain.dispatch_real_type([&](auto type) {
      const int user_count = total_user_count;
      transpose<double>(
          group, ap_count, user_count,
          [&](int m, int user) {
            return gather<double>(&gain.at<decltype(type)>(m, user), gain.stride[1],
                                  user_count - user);
          },
          [&](int user, int m, Pack<double> column) {
            store(model.gain[inverse_order[user]] + m,
                  column * inverse_noise_[inverse_order[user]] * load(budget + m));
          });
    });
  }

  // Finds each user's co-pilot users from `label` (or the job's overlaps), and the estimates'
  // quality.
  template <class ThreadGroup>
  CFPERF_STEP void find_copilot_users(ThreadGroup& group, const NetworkJob& job, Index drop,
                                      bool uses_sinr_targets) {
    const Slice overlap = job.overlap.at(job.batch, drop),
                serving = job.serving.at(job.batch, drop);
    const int ap_count = model.ap_count, user_count = model.user_count;
    parallel_for(group, user_count, [&](int k) {
      int* copilot_users = model.copilot_users[k];
      double* coupling = model.coupling[k];
      int count = 1;
      copilot_users[0] = k;
      coupling[0] = pilot_amplitude[k];
      if (overlap) {
        for (int i = 0; i < total_user_count; ++i) {
          // One triangle serves both directions, so that co-pilot users are always mutual.
          const double overlap_value = overlap(min(order[k], order[i]), max(order[k], order[i]));
          if (i == k || !(overlap_value > 0)) continue;
          copilot_users[count] = i;
          coupling[count++] = sqrt(overlap_value) * pilot_amplitude[i];
        }
      } else {
        for_each_copilot_label(k, [&](int i) {
          if (i == k) return;
          copilot_users[count] = i;
          coupling[count++] = pilot_amplitude[i];
        });
      }
      model.copilot_user_count[k] = count;
    });
    for_each_row(group, user_count, [&](int k) {
      const int represented_count = count_represented_users(job, k);
      if (represented_count == 0) return;
      double* quality = model.quality[k];
      for (int j = 0; j < model.copilot_user_count[k]; ++j) {
        const double *received_power = j == 0 ? estimation_noise : quality,
                     *gain = model.gain[model.copilot_users[k][j]];
        const double strength = square(model.coupling[k][j]);
        for_each_lane_pack<double>(group, ap_count, [&](int m) {
          store(quality + m, load(received_power + m) + strength * load(gain + m));
        });
      }
      const double antenna_count = job.antennas;
      for_each_lane_pack<double>(
          group, ap_count, [&](int m) { store(quality + m, antenna_count / load(quality + m)); });
      for (int j = represented_count - 1; j >= 0; --j) {
        const int i = model.copilot_users[k][j];
        if (i >= user_count) continue;
        for_each_lane_pack<double>(group, ap_count, [&](int m) {
          store(model.quality[i] + m,
                load(model.gain[i] + m) > 0 ? load(quality + m) : Pack<double>{});
        });
        for (int m = get_lane_index(group); serving && m < ap_count; m += ThreadGroup::kLaneCount) {
          model.quality[i][m] *= serving.at<unsigned char>(m, order[i]) != 0;
        }
      }
    });
    parallel_for(group, user_count, [&](int k) {
      // Unserved users contaminate the estimates above, but what reaches them does not matter.
      while (model.copilot_users[k][model.copilot_user_count[k] - 1] >= user_count)
        --model.copilot_user_count[k];
      if (uses_sinr_targets) model.coupling[k][0] /= sqrt(user_weight[k]);
    });
    model.supports.find_ranges(group, model.quality, user_count, ap_count);
  }

  // Returns how many co-pilot users, from k itself on, share the estimate that user k computes. APs
  // receive one pilot signal per label, so the first user of a label represents all, and the others
  // none.
  CFPERF_INLINE int count_represented_users(const NetworkJob& job, int k) const {
    return job.overlap ? 1
           : model.copilot_user_count[k] > 1 && model.copilot_users[k][1] < k
               ? 0
               : model.copilot_user_count[k];
  }

 private:
  double* inverse_noise_;

  // Calls visit(i), in order, for every user with user k's label. One reduction tests 48 users, as
  // bits of a double.
  template <class Visit>
  CFPERF_INLINE void for_each_copilot_label(int k, Visit visit) const {
#ifdef CFPERF_GPU_BUILD
    for (int i = 0; i < total_user_count; ++i) {
      if (label[i] == label[k]) visit(i);
    }
#else
    static constexpr double kBits[8] = {1, 2, 4, 8, 16, 32, 64, 128};
    for (int first = 0; first < total_user_count; first += 48) {
      const int count = min(48, total_user_count - first);
      Pack<double> match_bits{}, bits = load(kBits);
      for (int i = 0; i < count; i += kWidth<double>, bits *= 1 << kWidth<double>) {
        match_bits += load(label + first + i) == label[k] ? bits : Pack<double>{};
      }
      for (Index remaining_bits = Index(reduce_pack(match_bits, Add{})) & ((Index(1) << count) - 1);
           remaining_bits; remaining_bits &= remaining_bits - 1) {
        visit(first + __builtin_ctzll(remaining_bits));
      }
    }
#endif
  }

  template <class ThreadGroup>
  CFPERF_INLINE void order_users(ThreadGroup& group, Slice gain, Slice serving, Slice user_budget) {
    int* is_served = model.copilot_user_count;
    parallel_for(group, total_user_count, [&](int k) {
      int m = 0;
      while (m < model.ap_count &&
             !(gain(m, k) > 0 && budget[m] > 0 && (!serving || serving.at<unsigned char>(m, k)))) {
        ++m;
      }
      is_served[k] = m < model.ap_count && (!user_budget || user_budget(k) > 0);
    });
    run_on_first_thread(group, [&] {
      int front = 0, back = total_user_count;
      for (int k = 0; k < total_user_count; ++k)
        order[inverse_order[k] = is_served[k] ? front++ : --back] = k;
      inverse_order[total_user_count] = front;
    });
    update_solver(group, [&] { model.user_count = inverse_order[total_user_count]; });
  }
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
