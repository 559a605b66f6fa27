// The greedy and least-contaminated assignments of orthogonal pilots.
#pragma once

#include "cfperf/power/certificate.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// The interference on each pilot.
class PilotLoads {
 public:
  CFPERF_INLINE PilotLoads(int pilot_count, Arena& arena)
      : pilot_count_(pilot_count),
        loads_(arena.allocate_vector<double>(pilot_count)),
        user_counts_(arena.allocate_vector<int>(pilot_count)) {}

  // The pilot on which the other users, among the first `user_count`, have the minimum total
  // strength(user). For one thread.
  template <class Strength>
  CFPERF_INLINE int find_least_loaded(const Network& network, int user, int user_count,
                                      Strength strength) const {
    for (int p = 0; p < pilot_count_; ++p) loads_[p] = 0, user_counts_[p] = 0;
    for (int i = 0; i < user_count; ++i) {
      const double label = network.label[i];
      if (i == user || !(label >= 0 && label < pilot_count_)) continue;
      loads_[int(label)] += strength(i);
      ++user_counts_[int(label)];
    }
    int best = 0;
    for (int p = 1; p < pilot_count_; ++p) {
      const bool is_tie = loads_[p] == loads_[best];
      if (is_tie ? user_counts_[p] < user_counts_[best] : loads_[p] < loads_[best]) best = p;
    }
    return best;
  }

  // In turn, each user takes the pilot that is least contaminated at its strongest AP.
  template <class ThreadGroup>
  CFPERF_STEP void assign_least_contaminated(ThreadGroup& group, const Network& network,
                                             Slice gain) const {
    run_on_first_thread(group, [&] {
      for (int k = 0; k < network.total_user_count; ++k) {
        int ap = 0;
        for (int m = 1; m < network.model.ap_count; ++m) {
          if (gain(m, network.order[k]) > gain(ap, network.order[k])) ap = m;
        }
        network.label[k] = find_least_loaded(network, k, k, [&](int i) {
          return square(network.pilot_amplitude[i]) * network.model.gain[i][ap];
        });
      }
    });
  }

 private:
  int pilot_count_;
  double* loads_;
  int* user_counts_;
};

template <class ThreadGroup>
CFPERF_INLINE void write_labels(ThreadGroup& group, const Network& network,
                                const AssignPilotsJob& job, Index drop) {
  const Slice assigned = job.assigned.at(job.batch, drop);
  parallel_for(group, network.total_user_count,
               [&](int k) { assigned.at<std::int32_t>(network.order[k]) = network.label[k]; });
}

class HeuristicPilots {
 public:
  CFPERF_INLINE HeuristicPilots(const AssignPilotsJob& job, Arena& arena)
      : pilot_loads_(job.pilot_count, arena),
        strengths_(arena.allocate_vector<double>(job.users)),
        ap_scales_(arena.allocate_vector<double>(job.aps)),
        network_(job, arena),
        certificate_(job.aps, job.users, arena) {}

  static double estimate_cost(const AssignPilotsJob& job) {
    return 2000 + 8.0 * job.aps * job.users;
  }

  template <class ThreadGroup>
  CFPERF_INLINE void solve(ThreadGroup& group, const AssignPilotsJob& job, Index drop) {
    network_.read_gains(group, job, drop, false);
    if (job.method != PilotMethod::kGreedy) {
      pilot_loads_.assign_least_contaminated(group, network_, job.gain.at(job.batch, drop));
    } else if (network_.model.user_count > 0) {
      reassign_weakest_users(group, job, drop);
    }
    write_labels(group, network_, job, drop);
  }

 private:
  // Ngo et al. (2017), Algorithm 1: the weakest user at equal power takes the least loaded pilot.
  template <class ThreadGroup>
  CFPERF_STEP void reassign_weakest_users(ThreadGroup& group, const AssignPilotsJob& job,
                                          Index drop) {
    const PowerModel<double>& model = network_.model;
    for_each_row(group, network_.total_user_count, [&](int k) {
      Pack<double> sum{};
      for_each_lane_pack<double>(group, model.ap_count,
                                 [&](int m) { sum += load(model.gain[k] + m); });
      const double strength = square(network_.pilot_amplitude[k]) * reduce_lanes(group, sum);
      if (is_first_lane(group)) strengths_[k] = strength;
    });
    for (int round = 0; round < job.rounds; ++round) {
      network_.find_copilot_users(group, job, drop, true);
      certificate_.evaluate_allocation(group, model,
                                       make_equal_power_shape(group, network_, model, ap_scales_));
      run_on_first_thread(group, [&] {
        const double* sinr = certificate_.get_received_signals().sinr;
        int weakest = 0;
        for (int k = 1; k < model.user_count; ++k) weakest = sinr[k] < sinr[weakest] ? k : weakest;
        network_.label[weakest] = pilot_loads_.find_least_loaded(
            network_, weakest, network_.total_user_count, [&](int k) { return strengths_[k]; });
      });
    }
  }

  PilotLoads pilot_loads_;
  double *strengths_, *ap_scales_;
  Network network_;
  Certificate certificate_;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
