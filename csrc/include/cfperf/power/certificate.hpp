// Evaluates allocations and dual points in double precision, and writes the job's outputs. Its
// bounds are valid for any input, so a fault in a solver can lose a certificate but cannot produce
// a false one.
#pragma once

#include "cfperf/power/dual.hpp"
#include "cfperf/power/network.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// Writes each user's SE, and whether it is unserved. Leaves the SE of served users in `get_se`.
template <class ThreadGroup>
CFPERF_INLINE void write_se(ThreadGroup& group, const Network& network, const PowerJob& job,
                            Index drop, const double* sinr, bool uses_sinr_targets, double* se) {
  const Slice out = job.se.at(job.batch, drop), unserved = job.unserved.at(job.batch, drop);
  const int user_count = network.model.user_count;
  for_each_pack<double>(group, user_count, [&](int k) {
    const Pack<double> weight = uses_sinr_targets ? load(network.user_weight + k) : splat(1.0);
    store(se + k, job.prelog / kLn2 * log1p(load(sinr + k) * weight));
  });
  parallel_for(group, network.total_user_count, [&](int k) {
    out.at<double>(network.order[k]) = k < user_count ? se[k] : 0;
    unserved.at<bool>(network.order[k]) = k >= user_count;
  });
}

class Certificate {
 public:
  CFPERF_INLINE Certificate(int ap_count, int user_count, Arena& arena)
      : shape_(arena.allocate_table<double>(user_count, ap_count)),
        load_(arena.allocate_vector<double>(ap_count)),
        shrink_(arena.allocate_vector<double>(ap_count)),
        inverse_ap_cost_(arena.allocate_vector<double>(ap_count)),
        per_user_(arena.allocate_vector<double>(user_count)),
        received_signals_(user_count, arena) {}

  // Evaluates the allocation x = sqrt(quality) * shape(k, m), scaled down at any AP that exceeds
  // its budget, and returns its minimum SINR. `scales_to_budget` first scales all APs so that the
  // maximum load is 1.
  template <class ThreadGroup, class Shape>
  CFPERF_INLINE double evaluate_allocation(ThreadGroup& group, const PowerModel<double>& model,
                                           Shape shape, bool scales_to_budget = false) const {
    for_each_row(group, model.user_count, [&](int k) {
      for_each_lane_pack<double>(group, model.ap_count, [&](int m) {
        store(shape_[k] + m, load(model.quality[k] + m) > 0 ? shape(k, m) : Pack<double>{});
      });
    });
    return scale_and_evaluate(group, model, scales_to_budget);
  }

  template <class ThreadGroup>
  CFPERF_STEP double compute_lower_bound(ThreadGroup& group, const PowerModel<double>& model,
                                         const DualPoint<double>& point,
                                         bool scales_to_budget = false) const {
    compute_ap_costs(group, model, point, 1.0, inverse_ap_cost_);
    const auto shape = [&](int k, int m) {
      const auto z = [&](int j) { return point.z[k][j]; };
      return point.weight[k] * positive_part(model.compute_net_gain(k, m, 1, z)) *
             load(inverse_ap_cost_ + m);
    };
    return evaluate_allocation(group, model, shape, scales_to_budget);
  }

  // Returns an upper bound on the minimum SINR of every feasible allocation.
  template <class ThreadGroup>
  CFPERF_STEP double compute_upper_bound(ThreadGroup& group, const PowerModel<double>& model,
                                         const DualPoint<double>& point) const {
    const double min_multiplier =
        min(reduce_min<double>(group, model.user_count, make_pack_loader(point.lambda)),
            reduce_min<double>(group, model.ap_count, make_pack_loader(point.nu)));
    if (!(min_multiplier > 0)) return kInfinity<double>;
    const double nu_scale =
        reduce_sum<double>(group, model.user_count, make_pack_loader(point.lambda)) /
        reduce_sum<double>(group, model.ap_count, make_pack_loader(point.nu));
    compute_ap_costs(group, model, point, nu_scale, inverse_ap_cost_);
    for_each_row(group, model.user_count, [&](int k) {
      const auto residual = [&](int m) {
        return model.compute_net_gain(k, m, 1, [&](int j) { return point.z[k][j]; });
      };
      const double cost = compute_stream_cost(group, model, point, k, inverse_ap_cost_, residual);
      if (is_first_lane(group)) per_user_[k] = point.lambda[k] * cost;
    });
    return (1 + kBoundMargin) *
           reduce_max<double>(group, model.user_count, make_pack_loader(per_user_));
  }

  // Writes the allocation last evaluated. On the uplink, "AP" k of the model is user k.
  template <class ThreadGroup>
  CFPERF_STEP void write_allocation(ThreadGroup& group, const Network& network,
                                    const PowerModel<double>& model, const double* budget,
                                    const PowerJob& job, Index drop, bool uses_sinr_targets,
                                    bool uplink) const {
    const Slice power = job.power.at(job.batch, drop);
    const int user_count = model.user_count;
    const auto get_power = [&](int user, int m) {
      const int k = network.inverse_order[user];
      if (k >= user_count) return Pack<double>{};
      const Pack<double> shape = load(shape_[k] + m) * load(shrink_ + m);
      return load(model.quality[k] + m) * shape * shape * load(budget + m);
    };
    write_se(group, network, job, drop, received_signals_.sinr, uses_sinr_targets, per_user_);
    if (uplink) {
      return parallel_for(group, network.total_user_count, [&](int k) {
        power.at<double>(network.order[k]) =
            k < user_count ? square(shape_[k][k] * shrink_[k]) * budget[k] : 0;
      });
    }
    transpose<double>(group, network.total_user_count, model.ap_count, get_power,
                      [&](int m, int user, Pack<double> row) {
                        scatter(&power.at<double>(m, user), power.stride[1],
                                network.total_user_count - user, row);
                      });
  }

  // By how much the certified relative gap can exceed the one that a solver computed in double.
  CFPERF_INLINE static double get_rounding_margin(int user_count) {
    return 2 * kBoundMargin + get_load_margin(user_count);
  }

  CFPERF_INLINE const ReceivedSignals<double>& get_received_signals() const {
    return received_signals_;
  }
  // The spectral efficiencies of served users, after `write_allocation`.
  CFPERF_INLINE const double* get_se() const { return per_user_; }

 private:
  static constexpr double kBoundMargin = 1e-13;  // covers the rounding of the bound's own sums
  // Keeps a sum of the written powers within budget, in any order.
  CFPERF_INLINE static double get_load_margin(int user_count) { return 2e-16 * (user_count + 8); }

  template <class ThreadGroup>
  CFPERF_STEP double scale_and_evaluate(ThreadGroup& group, const PowerModel<double>& model,
                                        bool scales_to_budget) const {
    reduce_columns<double>(
        group, model.user_count, model.ap_count,
        [&](int k, int m) {
          return load(model.quality[k] + m) * load(shape_[k] + m) * load(shape_[k] + m);
        },
        [&](int m, Pack<double> sum) { store(load_ + m, sum); });
    const double max_load = reduce_max<double>(group, model.ap_count, make_pack_loader(load_));
    const double margin = 1 + get_load_margin(model.user_count),
                 scale = scales_to_budget ? max_load : 1;
    for_each_pack<double>(group, model.ap_count, [&](int m) {
      const Pack<double> factor = 1 / max(margin * load(load_ + m), splat(scale));
      store(shrink_ + m, sqrt(factor));
      store(load_ + m, load(load_ + m) * factor);
    });
    received_signals_.compute_sinr(
        group, model, load_, [](int) { return 1.0; },
        [&](int k, int m) {
          return load(model.quality[k] + m) * load(shape_[k] + m) * load(shrink_ + m);
        });
    return reduce_min<double>(group, model.user_count, make_pack_loader(received_signals_.sinr));
  }

  Table<double> shape_;
  double *load_, *shrink_, *inverse_ap_cost_, *per_user_;
  ReceivedSignals<double> received_signals_;
};

CFPERF_INLINE double convert_to_se(const PowerJob& job, double sinr) {
  return is_finite(sinr) ? job.prelog / kLn2 * log1p(sinr) : sinr;
}

// The status of a solve that did not meet its stopping rule.
CFPERF_INLINE Status get_unconverged_status(const PowerJob& job, int iterations) {
  return iterations >= job.max_iterations ? Status::kIterationLimit : Status::kStalled;
}

// kUnchecked has no stopping rule to miss, so it counts as converged.
template <class ThreadGroup>
CFPERF_INLINE void write_status(ThreadGroup& group, const PowerJob& job, Index drop,
                                double objective, double upper_bound, Status status,
                                int iterations) {
  const bool converged = status != Status::kIterationLimit && status != Status::kStalled;
  run_on_first_thread(group, [&] {
    job.objective.at(job.batch, drop).at<double>() = objective;
    job.upper_bound.at(job.batch, drop).at<double>() = upper_bound;
    job.converged.at(job.batch, drop).at<bool>() = converged;
    job.iterations.at(job.batch, drop).at<std::int32_t>() = iterations;
    if (job.status) job.status.at(job.batch, drop).at<Status>() = status;
  });
}

template <class ThreadGroup>
CFPERF_INLINE void write_status(ThreadGroup& group, const PowerJob& job, Index drop,
                                Bracket bracket, int iterations) {
  write_status(group, job, drop, convert_to_se(job, bracket.lower),
               convert_to_se(job, bracket.upper),
               bracket.is_within_tolerance(job.tol) ? Status::kCertified
                                                    : get_unconverged_status(job, iterations),
               iterations);
}

// Equal power: every AP splits its budget in proportion to the variances of its channel estimates.
// Returns the shape for Certificate::evaluate_allocation. `scratch` has one element per AP.
template <class ThreadGroup>
CFPERF_INLINE auto make_equal_power_shape(ThreadGroup& group, const Network& network,
                                          const PowerModel<double>& model, double* scratch) {
  const double unit = network.noise[0];
  const auto strength = [&network, &model, unit](int k, int m) {
    return network.pilot_amplitude[k] * sqrt(network.noise[k] / unit) * load(model.gain[k] + m);
  };
  reduce_columns<double>(
      group, model.user_count, model.ap_count,
      [&](int k, int m) { return load(model.quality[k] + m) * square(strength(k, m)); },
      [&](int m, Pack<double> sum) {
        store(scratch + m, sum > kSmallest<double> ? 1 / sqrt(sum) : Pack<double>{});
      });
  return [strength, scratch](int k, int m) { return strength(k, m) * load(scratch + m); };
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
