// Certified uplink max-min. For any power fractions q > 0 with max q = 1, the optimum lies between
// the minimum and the maximum SINR (Collatz-Wielandt).
#pragma once

#include "cfperf/core/solver_choice.hpp"
#include "cfperf/power/certificate.hpp"
#include "cfperf/power/settings.hpp"
#include "cfperf/power/uplink_model.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

class UplinkMaxMin {
  using Settings = UplinkMaxMinSettings;

 public:
  CFPERF_INLINE UplinkMaxMin(const NetworkJob& job, Arena& arena)
      : network_(arena.construct_in_cold_memory([&] { return Network(job, arena); })),
        uplink_(arena.construct_in_cold_memory([&] { return UplinkModel(job, arena); })),
        anderson_(round_up_to_pack<double>(job.users), arena),
        by_ap_(arena.allocate_table<float>(job.aps, job.users)),
        float_matrix_(arena.allocate_table<float>(job.users, job.users)),
        float_power_fraction_(arena.allocate_vector<float>(job.users)),
        system_(arena.allocate_cold_table<double>(job.users, job.users + 1)) {
    for (double** vector : {&power_fraction_, &sinr_, &best_, &best_sinr_, &required_fraction_,
                            &log_iterate_, &log_steps_})
      *vector = arena.allocate_vector<double>(round_up_to_pack<float>(job.users));
  }

  static double estimate_cost(const NetworkJob& job) { return 1000 + 3.0 * job.aps * job.users; }

  template <class ThreadGroup>
  CFPERF_STEP void solve(ThreadGroup& group, const UplinkMaxMinJob& job, Index drop) {
    network_.read_drop(group, job, drop, false, true);
    uplink_.prepare_drop(group, network_, job, drop, true);
    const int user_count = network_.model.user_count;
    const Slice start = job.start.at(job.batch, drop);
    const auto reset_iterate = [&] {
      parallel_for(group, user_count, [&](int k) {
        required_fraction_[k] =
            start ? max(start(network_.order[k]) / uplink_.budget[k], Settings::kMinStartFraction)
                  : 1;
      });
    };
    reset_iterate();
    int iterations = 0;
    if (user_count >= Settings::kMinFloatUserCount && !run_float_stage(group, job, iterations))
      reset_iterate();
    Bracket bracket{0, user_count > 0 ? kInfinity<double> : 0};
    const int inverse_start = iterations + Settings::kMaxFixedPointSteps,
              max_iterations = min(job.max_iterations, inverse_start + Settings::kMaxInverseSteps);
    Anderson<double>::History history;
    while (iterations < max_iterations &&
           !bracket.is_within_tolerance(Settings::kDoubleToleranceFactor * job.tol)) {
      const double min_sinr = evaluate_iterate(group);
      if (!(min_sinr > 0)) break;
      bracket.upper = min(reduce_max<double>(group, user_count, make_pack_loader(sinr_)) *
                              (1 + Settings::kBoundMargin),
                          bracket.upper);
      if (min_sinr > bracket.lower) {
        bracket.lower = min_sinr;
        store_best(group);
      }
      ++iterations;
      if (bracket.is_within_tolerance(Settings::kDoubleToleranceFactor * job.tol)) break;
      if (iterations == inverse_start) uplink_.form_downlink_model(group, network_.model);
      iterations < inverse_start ? take_accelerated_step(group, history)
                                 : take_inverse_step(group, min_sinr);
    }
    if (user_count > 0 && bracket.lower == 0) {  // full power
      parallel_for(group, user_count, [&](int k) { required_fraction_[k] = 1; });
      bracket.lower = max(evaluate_iterate(group), 0.0);
      store_best(group);
    }
    write_se(group, network_, job, drop, best_sinr_, true, sinr_);
    const Slice power = job.power.at(job.batch, drop);
    parallel_for(group, network_.total_user_count, [&](int k) {
      power.at<double>(network_.order[k]) = k < user_count ? best_[k] * uplink_.budget[k] : 0;
    });
    write_status(group, job, drop, bracket, iterations);
  }

 private:
  // Brings `required_fraction_` close to the solution by steps in float, which are cheap once F is
  // formed. They give no bounds. Returns false if the range of float was insufficient.
  template <class ThreadGroup>
  CFPERF_STEP bool run_float_stage(ThreadGroup& group, const UplinkMaxMinJob& job,
                                   int& iterations) const {
    const int user_count = network_.model.user_count;
    uplink_.form_interference_matrix(group, network_.model, by_ap_, float_matrix_);
    const auto compute_interference = [&] {
      for_each_pack<double>(group, round_up_to_pack<float>(user_count), [&](int k) {
        store_as(float_power_fraction_ + k,
                 k < user_count ? load(power_fraction_ + k) : Pack<double>{});
      });
      multiply_matrix_vector(
          group, float_matrix_, user_count, user_count, float_power_fraction_,
          [&](int k, Pack<float> sums) { store_as(required_fraction_ + k, 1 + sums); });
    };
    Anderson<double>::History history;
    for (const int max_iterations =
             min(job.max_iterations - 1, Settings::kMaxFixedPointSteps + user_count);
         iterations < max_iterations;) {
      const double min_sinr = evaluate_iterate(group, compute_interference);
      const Bracket sinr_range{min_sinr,
                               reduce_max<double>(group, user_count, make_pack_loader(sinr_))};
      if (!(min_sinr > 0 && is_finite(sinr_range.upper))) return false;
      if (sinr_range.is_within_tolerance(
              max(Settings::kFloatToleranceFactor * job.tol, Settings::kMinFloatTolerance))) {
        copy(group, user_count, power_fraction_, required_fraction_);
        break;
      }
      ++iterations;
      take_accelerated_step(group, history);
    }
    return true;
  }

  template <class ThreadGroup>
  CFPERF_STEP double evaluate_iterate(ThreadGroup& group) const {
    return evaluate_iterate(group, [&] {
      uplink_.compute_interference(group, network_.model, power_fraction_, required_fraction_);
    });
  }

  // Sets the power fractions in proportion to `required_fraction_`, and returns their minimum SINR.
  // compute_interference() must store their interference in `required_fraction_`, which then
  // becomes the fractions that would give an SINR of 1.
  template <class ThreadGroup, class ComputeInterference>
  CFPERF_INLINE double evaluate_iterate(ThreadGroup& group,
                                        ComputeInterference compute_interference) const {
    const int user_count = network_.model.user_count;
    group.poll_cancellation(double(user_count) * network_.model.ap_count);
    const double max_fraction =
        reduce_max<double>(group, user_count, make_pack_loader(required_fraction_));
    for_each_pack<double>(group, user_count, [&](int k) {
      store(power_fraction_ + k,
            mask_tail<double>(user_count, k, load(required_fraction_ + k) / max_fraction));
    });
    compute_interference();
    for_each_pack<double>(group, user_count, [&](int k) {
      const Pack<double> signal = load(uplink_.signal + k),
                         interference = load(required_fraction_ + k);
      store(sinr_ + k, load(power_fraction_ + k) * signal / interference);
      store(required_fraction_ + k, interference / signal);
    });
    return reduce_min<double>(group, user_count, make_pack_loader(sinr_));
  }

  template <class ThreadGroup>
  CFPERF_INLINE void store_best(ThreadGroup& group) const {
    for_each_pack<double>(group, network_.model.user_count, [&](int k) {
      store(best_ + k, load(power_fraction_ + k));
      store(best_sinr_ + k, load(sinr_ + k));
    });
  }

  // Replaces the unaccelerated step, from `power_fraction_` to `required_fraction_`, by Anderson's,
  // in the logarithms.
  template <class ThreadGroup>
  CFPERF_STEP void take_accelerated_step(ThreadGroup& group,
                                         Anderson<double>::History& history) const {
    const int user_count = network_.model.user_count;
    const double max_fraction =
        reduce_max<double>(group, user_count, make_pack_loader(required_fraction_));
    for_each_pack<double>(group, user_count, [&](int k) {
      const Pack<double> log_fraction =
          mask_tail<double>(user_count, k, log(load(power_fraction_ + k)));
      store(log_iterate_ + k, log_fraction);
      store(log_steps_ + k,
            mask_tail<double>(user_count, k, log(load(required_fraction_ + k) / max_fraction)) -
                log_fraction);
    });
    const AndersonSettings settings{/*radius=*/Settings::kAndersonRadius,
                                    /*restart_growth=*/Settings::kAndersonRestartGrowth,
                                    /*ridge=*/Settings::kAndersonRidge};
    anderson_.extrapolate(group, history, round_up_to_pack<double>(user_count), log_iterate_,
                          log_steps_, settings);
    for_each_pack<double>(group, user_count, [&](int k) {
      store(required_fraction_ + k, exp(load(log_iterate_ + k)));
    });
  }

  // Noda's inverse iteration on F + u e_j^T, where user j is at full power. The shifted matrix is
  // an M-matrix, so elimination needs no pivoting. Unknowns are relative to the current power
  // fractions.
  template <class ThreadGroup>
  CFPERF_STEP void take_inverse_step(ThreadGroup& group, double min_sinr) const {
    const int user_count = network_.model.user_count;
    int full_power_user = 0;
    while (full_power_user < user_count - 1 && power_fraction_[full_power_user] < 1)
      ++full_power_user;
    parallel_for(group, user_count, [&](int k) {
      const double scale = -1 / (uplink_.signal[k] * power_fraction_[k]);
      for (int i = 0; i < user_count; ++i)
        system_[k][i] = scale * uplink_.model.gain[k][i] * power_fraction_[i];
      system_[k][full_power_user] += scale;
      system_[k][k] += (1 + Settings::kShiftMargin) / min_sinr;
      system_[k][user_count] = 1;
    });
    for (int k = 0; k < user_count; ++k) {
      group.poll_cancellation(double(user_count) * user_count);
      const int first = (k + 1) / kWidth<double> * kWidth<double>;
      for_each_row(group, user_count - k - 1, [&](int offset) {
        const double* pivot_row = system_[k];
        double* row = system_[k + 1 + offset];
        const double factor = row[k] / pivot_row[k];
        for_each_lane_pack<double>(group, user_count + 1 - first, [&](int j) {
          store(row + first + j, load(row + first + j) - factor * load(pivot_row + first + j));
        });
      });
    }
    run_on_first_thread(group, [&] {
      for (int k = user_count - 1; k >= 0; --k) {
        double& unknown = system_[k][user_count];
        for (int i = k + 1; i < user_count; ++i) unknown -= system_[k][i] * system_[i][user_count];
        unknown /= system_[k][k];
        if (!(unknown > 0 && is_finite(unknown))) return;  // keeps the fixed-point step
      }
      for (int k = 0; k < user_count; ++k)
        required_fraction_[k] = power_fraction_[k] * system_[k][user_count];
    });
  }

  Network network_;
  UplinkModel uplink_;
  Anderson<double> anderson_;
  Table<float> by_ap_, float_matrix_;
  float* float_power_fraction_;
  Table<double> system_;
  double *power_fraction_, *sinr_, *best_, *best_sinr_, *required_fraction_, *log_iterate_,
      *log_steps_;
};

SolverChoice<UplinkMaxMin> select_solver(const UplinkMaxMinJob&, SolverTag);

}  // namespace CFPERF_TARGET
}  // namespace cfperf
