// The guided search for an assignment of orthogonal pilots, on one CPU thread.
#pragma once

#include <algorithm>

#include "cfperf/power/max_min.hpp"
#include "cfperf/power/pilot_heuristics.hpp"
#include "cfperf/power/settings.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

class GuidedPilotSearch {
  using Settings = PilotSearchSettings;

 public:
  GuidedPilotSearch(const AssignPilotsJob& job, Arena& arena)
      : solver_(job, arena),
        pilot_loads_(job.pilot_count, arena),
        pilot_count_(job.pilot_count),
        antenna_count_(job.antennas),
        members_(arena.allocate_table<int>(pilot_count_, job.users)),
        sizes_(arena.allocate_vector<int>(pilot_count_)),
        pilot_users_(arena.allocate_vector<int>(job.users)),
        is_pilot_used_(arena.allocate_vector<bool>(pilot_count_)),
        moves_(arena.allocate_vector<Move>(std::size_t(pilot_count_) * pilot_count_)) {
    for (double** vector : {&inverse_ap_cost_, &curvature_, &shared_curvature_, &residual_}) {
      *vector = arena.allocate_vector<double>(job.aps);
    }
    for (double** vector : {&lambda_, &sensitivity_weight_, &z_, &saved_labels_}) {
      *vector = arena.allocate_vector<double>(job.users + 1);
    }
    pilot_scores_ = arena.allocate_vector<double>(pilot_count_);
  }

  static double estimate_cost(const AssignPilotsJob& job) {
    return 100 * MaxMin::estimate_cost(job);
  }

  template <class ThreadGroup>
  void solve(ThreadGroup& group, const AssignPilotsJob& job, Index drop) {
    Network& network = solver_.network;
    network.read_gains(group, job, drop, false);
    pilot_loads_.assign_least_contaminated(group, network, job.gain.at(job.batch, drop));
    if (network.total_user_count > pilot_count_ && network.model.user_count > 0)
      search_moves(group, job, drop);
    write_labels(group, network, job, drop);
  }

 private:
  // User `first` takes pilot `to`; `second`, unless it is -1, takes the pilot that `first` leaves.
  struct Move {
    double gain;
    int first, second, from, to;
  };

  // At a fixed dual point, the optimum changes by about the change in sum_k sensitivity_weight_k ln
  // U_k, which is separable over pilots. Each round applies the best moves on disjoint pilots, and
  // keeps them if the optimum increases.
  template <class ThreadGroup>
  void search_moves(ThreadGroup& group, const AssignPilotsJob& job, Index drop) {
    Network& network = solver_.network;
    const auto solve_max_min = [&] {
      network.find_copilot_users(group, job, drop, true);
      MaxMin::Progress progress;
      solver_.optimize(group, Settings::kTolerance, Settings::kMaxIterations, false, progress,
                       [] {});
      return progress.has_dual() ? progress.bracket.lower : 0;
    };
    double best = solve_max_min();
    int solve_count = 1;
    // Keeps `count` moves from `first` on if they raise the optimum by more than its tolerance.
    const auto try_moves = [&](int first, int count) {
      std::copy_n(network.label, network.total_user_count, saved_labels_);
      for (const Move* move = moves_ + first; move < moves_ + first + count; ++move) {
        network.label[move->first] = move->to;
        if (move->second >= 0) network.label[move->second] = move->from;
      }
      ++solve_count;
      const double min_sinr = solve_max_min();
      const bool better = min_sinr > best * (1 + Settings::kTolerance);
      if (better) best = min_sinr;
      if (!better) std::copy_n(saved_labels_, network.total_user_count, network.label);
      return better;
    };
    for (bool is_improving = best > 0; is_improving && solve_count < Settings::kMaxSolveCount;) {
      freeze_dual(group);
      const auto [disjoint_count, improving_count] = choose_moves(group, job, drop);
      is_improving = false;
      for (int count = disjoint_count; count > 0 && !is_improving; count /= 2)
        is_improving = try_moves(0, count);
      // If no set of disjoint moves improved the optimum, try the next best moves alone.
      for (int i = 1; i < min(improving_count, Settings::kMaxSingleMoves) && !is_improving; ++i)
        is_improving = try_moves(i, 1);
    }
  }

  template <class ThreadGroup>
  void freeze_dual(ThreadGroup& group) const {
    const Network& network = solver_.network;
    const DualPoint<double>& dual = solver_.get_best_dual();
    solver_.certificate.compute_lower_bound(group, network.model, dual, true);
    compute_ap_costs(group, network.model, dual, 1.0, inverse_ap_cost_);
    for (int k = 0; k < network.total_user_count; ++k) {
      const bool served = k < network.model.user_count;
      lambda_[k] = served ? dual.lambda[k] : 0;
      sensitivity_weight_[k] =
          served ? lambda_[k] * square(solver_.certificate.get_received_signals().signal[k]) : 0;
    }
  }

  // The score of a pilot's users, without `removed_user` and with `added_user`; either may be -1.
  template <class ThreadGroup>
  CFPERF_STEP double score_pilot(ThreadGroup& group, Slice serving, int pilot, int removed_user,
                                 int added_user) const {
    const Network& network = solver_.network;
    const PowerModel<double>& model = network.model;
    const int ap_count = model.ap_count;
    int size = std::remove_copy(members_[pilot], members_[pilot] + sizes_[pilot], pilot_users_,
                                removed_user) -
               pilot_users_;
    if (added_user >= 0) pilot_users_[size++] = added_user;
    group.poll_cancellation(double(ap_count) * size * size);
    for_each_pack<double>(group, ap_count, [&](int m) {
      Pack<double> received_power = load(network.estimation_noise + m);
      for (int j = 0; j < size; ++j) {
        received_power += square(network.pilot_amplitude[pilot_users_[j]]) *
                          load(model.gain[pilot_users_[j]] + m);
      }
      store(shared_curvature_ + m, antenna_count_ * load(inverse_ap_cost_ + m) / received_power);
    });
    double sum = 0;
    for (int member = 0; member < size; ++member) {
      std::swap(pilot_users_[0], pilot_users_[member]);
      const int k = pilot_users_[0];
      if (!(sensitivity_weight_[k] > 0)) continue;
      const double own_factor = network.pilot_amplitude[k] / sqrt(network.user_weight[k]);
      const double* curvature = serving ? curvature_ : shared_curvature_;
      for (int m = 0; serving && m < round_up_to_pack<double>(ap_count); ++m) {
        curvature_[m] = m < ap_count && serving.at<unsigned char>(m, network.order[k])
                            ? shared_curvature_[m]
                            : 0;
      }
      for_each_pack<double>(group, ap_count, [&](int m) {
        store(residual_ + m, own_factor * load(model.gain[k] + m));
      });
      std::fill_n(z_, size, 0.0);
      for (int sweep = 0; sweep < Settings::kSweepCount; ++sweep) {
        sweep_interference_duals(
            group, model.gain, Support{ap_count}, size, lambda_, make_pack_loader(curvature),
            [&](int j) { return pilot_users_[j]; },
            [&](int j) { return network.pilot_amplitude[pilot_users_[j]]; }, z_, residual_);
      }
      double cost = reduce_sum<double>(group, ap_count, [&](int m) {
        return load(curvature + m) * square(positive_part(load(residual_ + m)));
      });
      for (int j = 1; j < size; ++j)
        cost += z_[j] > 0 ? square(z_[j]) / lambda_[pilot_users_[j]] : 0;
      sum += sensitivity_weight_[k] * log(cost);
    }
    return sum;
  }

  // Fills `moves_` with the best improving move between each pair of pilots, starting with the best
  // set on disjoint pilots. Returns the size of that set, and the number of all moves.
  template <class ThreadGroup>
  std::pair<int, int> choose_moves(ThreadGroup& group, const AssignPilotsJob& job,
                                   Index drop) const {
    const Network& network = solver_.network;
    const Slice serving = job.serving.at(job.batch, drop);
    std::fill_n(sizes_, pilot_count_, 0);
    for (int k = 0; k < network.total_user_count; ++k) {
      const int pilot = network.label[k];
      members_[pilot][sizes_[pilot]++] = k;
    }
    for (int p = 0; p < pilot_count_; ++p)
      pilot_scores_[p] = score_pilot(group, serving, p, -1, -1);
    std::fill_n(moves_, pilot_count_ * pilot_count_, Move{});
    const auto consider_move = [&](Move move) {
      move.gain -= pilot_scores_[move.from] + pilot_scores_[move.to];
      Move& best = moves_[min(move.from, move.to) * pilot_count_ + max(move.from, move.to)];
      if (move.gain > best.gain) best = move;
    };
    for (int k = 0; k < network.total_user_count; ++k) {
      const int from = network.label[k];
      const double score_without_user = score_pilot(group, serving, from, k, -1);
      for (int to = 0; to < pilot_count_; ++to) {
        if (to == from) continue;
        consider_move(
            {score_without_user + score_pilot(group, serving, to, -1, k), k, -1, from, to});
        for (int j = 0; to > from && j < sizes_[to]; ++j) {
          const int i = members_[to][j];
          consider_move(
              {score_pilot(group, serving, from, k, i) + score_pilot(group, serving, to, i, k), k,
               i, from, to});
        }
      }
    }
    Move* end = std::remove_if(moves_, moves_ + pilot_count_ * pilot_count_,
                               [](Move m) { return m.gain == 0; });
    std::sort(moves_, end, [](Move a, Move b) { return a.gain > b.gain; });
    std::fill_n(is_pilot_used_, pilot_count_, false);
    int count = 0;
    for (Move* move = moves_; move < end; ++move) {
      if (is_pilot_used_[move->from] || is_pilot_used_[move->to]) continue;
      is_pilot_used_[move->from] = is_pilot_used_[move->to] = true;
      std::rotate(moves_ + count++, move, move + 1);
    }
    return {count, end - moves_};
  }

  MaxMin solver_;
  PilotLoads pilot_loads_;
  int pilot_count_;
  double antenna_count_;
  Table<int> members_;
  int *sizes_, *pilot_users_;
  bool* is_pilot_used_;
  Move* moves_;
  double *inverse_ap_cost_, *curvature_, *shared_curvature_, *residual_;
  double *lambda_, *sensitivity_weight_, *z_, *saved_labels_, *pilot_scores_;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
