// Accelerated projected gradient ascent on the amplitudes x; docs/theory/power.md gives the
// objectives.
#pragma once

#include "cfperf/core/math.hpp"
#include "cfperf/power/jobs.hpp"
#include "cfperf/power/model.hpp"
#include "cfperf/power/settings.hpp"
#include "cfperf/project_amplitudes.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

template <class T>
class ApgIteration {
  using Settings = ApgSettings;

 public:
  // Held by every thread of the thread group.
  struct State {
    PowerObjective objective;
    T prelog;
    T step = T(Settings::kInitialStepSize), value = 0, best = -kInfinity<T>;
    int momentum_count = 0, current = 0;
  };

  CFPERF_INLINE ApgIteration(int ap_count, int user_count, Arena& arena)
      : root_quality(arena.allocate_table<T>(user_count, ap_count)),
        x_{arena.allocate_table<T>(user_count, ap_count),
           arena.allocate_table<T>(user_count, ap_count)},
        extrapolated_(arena.allocate_table<T>(user_count, ap_count)),
        gradient_(arena.allocate_table<T>(user_count, ap_count)),
        load_(arena.allocate_vector<T>(ap_count)),
        base_(arena.allocate_vector<T>(ap_count)),
        metric_(arena.allocate_vector<T>(ap_count)),
        scale_(arena.allocate_vector<T>(ap_count)),
        user_weight_(arena.allocate_vector<T>(user_count)),
        log_multiplier_(arena.allocate_vector<T>(user_count)),
        sensitivity_weight_(arena.allocate_vector<T>(user_count)),
        lambda_(arena.allocate_vector<T>(user_count)),
        interference_curvature_(arena.allocate_vector<T>(user_count)),
        signal_curvature_(arena.allocate_vector<T>(user_count)),
        received_signals_(user_count, arena),
        best(arena.allocate_table<T>(user_count, ap_count)) {}

  // Starts from x = root_quality * shape(k, m), given in double, which must be feasible.
  template <class ThreadGroup, class Shape>
  CFPERF_INLINE void start(ThreadGroup& group, const PowerModel<T>& model,
                           const PowerModel<double>& double_model, const double* user_weight,
                           Shape shape, State& state) const {
    for_each_row(group, model.user_count, [&](int k) {
      for_each_lane_pack<double>(group, round_up_to_pack<T>(model.ap_count), [&](int m) {
        const Pack<double> zero{},
            root = m < model.ap_count ? sqrt(load(double_model.quality[k] + m)) : zero;
        store_as(root_quality[k] + m, root);
        for (T* row : {x_[0][k], extrapolated_[k], best[k]}) {
          store_as(row + m, m < model.ap_count ? (root > 0 ? root * shape(k, m) : zero) : zero);
        }
      });
    });
    const double sum = reduce_sum<double>(group, model.user_count, make_pack_loader(user_weight));
    parallel_for(group, model.user_count, [&](int k) {
      user_weight_[k] = T(user_weight[k] / max(sum, kSmallest<double>));
      log_multiplier_[k] = 0;
    });
    state.value = evaluate_objective(group, model, x_[0], state);
    state.best = compute_merit(group, model, state, state.value);
  }

  // Takes `step_count` steps. Returns false if the arithmetic failed numerically.
  template <class ThreadGroup>
  CFPERF_STEP bool run_steps(ThreadGroup& group, const PowerModel<T>& model, State& state,
                             int step_count) const {
    for (int step = 0; step < step_count; ++step) {
      group.poll_cancellation(10.0 * model.user_count * model.ap_count);
      const Table<T> x = x_[state.current], next = x_[1 - state.current];
      T base = evaluate_objective(group, model, extrapolated_, state);
      if (state.momentum_count > 0 &&
          !(reduce_min<T>(group, model.user_count, make_pack_loader(received_signals_.signal)) >=
                0 &&
            is_finite(base))) {
        // Momentum carried a signal through zero, where the objective is no longer concave.
        for_each_matrix_pack<T>(group, model.user_count, model.ap_count,
                                [&](int k, int m) { store(extrapolated_[k] + m, load(x[k] + m)); });
        state.momentum_count = 0;
        base = evaluate_objective(group, model, extrapolated_, state);
      }
      if (!is_finite(base)) return false;
      compute_gradient(group, model, state.objective != PowerObjective::kSoftMin);
      state.step = min(state.step * T(Settings::kStepSizeGrowth), T(Settings::kMaxStepSize));
      const T rounding =
          (kIsFloat<T> ? T(Settings::kFloatRounding) : T(Settings::kDoubleRounding)) *
          (1 + abs(base));
      T value;
      for (int halvings = 0;; ++halvings, state.step /= 2) {
        if (halvings == Settings::kMaxHalvings) return false;
        const T predicted_increase = try_step(group, model, state.step, next);
        value = evaluate_objective(group, model, next, state, true);
        if (value >= base + predicted_increase - rounding) break;
      }
      const T achieved = compute_merit(group, model, state, value);
      const bool is_best = achieved > state.best;
      state.best = max(achieved, state.best);
      state.momentum_count = value < state.value ? 0 : state.momentum_count + 1;
      state.value = value;
      state.current = 1 - state.current;
      const T momentum_factor =
          T(state.momentum_count) / T(state.momentum_count + Settings::kMomentumOffset);
      for_each_row(group, model.user_count, [&](int k) {
        for_each_lane_pack<T>(group, model.ap_count, [&](int m) {
          const Pack<T> iterate = load(next[k] + m);
          store(extrapolated_[k] + m, iterate + momentum_factor * (iterate - load(x[k] + m)));
          if (is_best) store(best[k] + m, iterate);
        });
      });
    }
    return true;
  }

  // Max-min: shifts the soft minimum towards the users that bind, which removes its bias.
  template <class ThreadGroup>
  CFPERF_STEP void update_multipliers(ThreadGroup& group, const PowerModel<T>& model,
                                      State& state) const {
    for_each_pack<T>(group, model.user_count, [&](int k) {
      store(log_multiplier_ + k,
            log(max(load(sensitivity_weight_ + k), splat(T(Settings::kMinMultiplier)))));
    });
    state.value = compute_soft_minimum(group, model.user_count);
  }

 private:
  // An SINR that underflows must give minus infinity, where `log` would saturate.
  CFPERF_INLINE static Pack<T> log_or_minus_infinity(Pack<T> x) {
    return x > kSmallest<T> ? log(x) : splat(-kInfinity<T>);
  }

  // Returns the true objective, which for max-min the smoothed `value` only approximates.
  template <class ThreadGroup>
  CFPERF_INLINE T compute_merit(ThreadGroup& group, const PowerModel<T>& model, const State& state,
                                T value) const {
    if (state.objective != PowerObjective::kMaxMin) return value;
    return log(reduce_min<T>(group, model.user_count, make_pack_loader(received_signals_.sinr)));
  }

  // Replaces the exponents in `sensitivity_weight_` by their softmax, and returns their
  // log-sum-exp.
  template <class ThreadGroup>
  CFPERF_INLINE T apply_softmax(ThreadGroup& group, int user_count) const {
    const T max_exponent = reduce_max<T>(group, user_count, make_pack_loader(sensitivity_weight_));
    for_each_pack<T>(group, user_count, [&](int k) {
      store(sensitivity_weight_ + k, exp(load(sensitivity_weight_ + k) - max_exponent));
    });
    const T sum = reduce_sum<T>(group, user_count, make_pack_loader(sensitivity_weight_));
    for_each_pack<T>(group, user_count, [&](int k) {
      store(sensitivity_weight_ + k, load(sensitivity_weight_ + k) / sum);
    });
    return max_exponent + log(sum);
  }

  template <class ThreadGroup>
  CFPERF_INLINE T compute_soft_minimum(ThreadGroup& group, int user_count) const {
    for_each_pack<T>(group, user_count, [&](int k) {
      store(
          sensitivity_weight_ + k,
          load(log_multiplier_ + k) - T(Settings::kMaxMinSharpness) *
                                          log_or_minus_infinity(load(received_signals_.sinr + k)));
    });
    return -apply_softmax(group, user_count) / T(Settings::kMaxMinSharpness);
  }

  // Returns the objective, and sets `sensitivity_weight_` to its derivatives in ln SINR.
  template <class ThreadGroup>
  CFPERF_STEP T evaluate_objective(ThreadGroup& group, const PowerModel<T>& model, Table<T> x,
                                   const State& state, bool is_load_known = false) const {
    const int user_count = model.user_count;
    if (!is_load_known) {
      reduce_columns<T>(
          group, user_count, model.ap_count, [&](int k, int m) { return square(load(x[k] + m)); },
          [&](int m, Pack<T> sum) { store(load_ + m, sum); });
    }
    received_signals_.compute_sinr(
        group, model, load_, [](int) { return T(1); },
        [&](int k, int m) { return load(root_quality[k] + m) * load(x[k] + m); });
    if (state.objective == PowerObjective::kMaxMin) return compute_soft_minimum(group, user_count);

    const auto rate = [&](int k) { return log1p(load(received_signals_.sinr + k)); };
    const auto slope = [&](int k) {
      return load(received_signals_.sinr + k) / (1 + load(received_signals_.sinr + k));
    };
    if (state.objective == PowerObjective::kSoftMin) {
      const T sharpness = Settings::kSoftMinSharpness * state.prelog;
      for_each_pack<T>(group, user_count,
                       [&](int k) { store(sensitivity_weight_ + k, -sharpness * rate(k)); });
      const T value = (log(T(user_count)) - apply_softmax(group, user_count)) / sharpness;
      for_each_pack<T>(group, user_count, [&](int k) {
        store(sensitivity_weight_ + k, load(sensitivity_weight_ + k) * slope(k));
      });
      return convert_to_logarithm(group, user_count, value);
    }
    if (state.objective == PowerObjective::kSumSe) {
      for_each_pack<T>(group, user_count, [&](int k) {
        store(sensitivity_weight_ + k, load(user_weight_ + k) * slope(k));
      });
      return convert_to_logarithm(group, user_count, reduce_sum<T>(group, user_count, [&](int k) {
                                    return load(user_weight_ + k) * rate(k);
                                  }));
    }
    for_each_pack<T>(group, user_count, [&](int k) {
      store(sensitivity_weight_ + k, load(user_weight_ + k) * slope(k) / (rate(k) + kSmallest<T>));
    });
    return reduce_sum<T>(group, user_count, [&](int k) {
      return load(user_weight_ + k) > T(0) ? load(user_weight_ + k) * log_or_minus_infinity(rate(k))
                                           : Pack<T>{};
    });
  }

  // Every objective is maximized as a logarithm, so that steps and tolerances are relative.
  template <class ThreadGroup>
  CFPERF_INLINE T convert_to_logarithm(ThreadGroup& group, int user_count, T value) const {
    for_each_pack<T>(group, user_count, [&](int k) {
      store(sensitivity_weight_ + k, load(sensitivity_weight_ + k) / value);
    });
    return log(value);
  }

  template <class ThreadGroup>
  CFPERF_STEP void compute_gradient(ThreadGroup& group, const PowerModel<T>& model,
                                    bool precondition) const {
    const int user_count = model.user_count;
    const T mean_weight =
        reduce_sum<T>(group, user_count, make_pack_loader(sensitivity_weight_)) / user_count;
    for_each_pack<T>(group, user_count, [&](int k) {
      const Pack<T> sensitivity_weight = load(sensitivity_weight_ + k),
                    signal = load(received_signals_.signal + k);
      const Pack<T> inverse = 1 / load(received_signals_.interference + k);
      store(lambda_ + k, sensitivity_weight * inverse);
      store(interference_curvature_ + k, (sensitivity_weight + mean_weight) * inverse);
      store(signal_curvature_ + k,
            signal > kTiny<T> ? sensitivity_weight / square(signal) : Pack<T>{});
    });
    reduce_columns<T>(
        group, user_count, model.ap_count,
        [&](int k, int m) { return lambda_[k] * load(model.gain[k] + m); },
        [&](int m, Pack<T> sum) { store(base_ + m, sum); });
    // Each AP's step is divided by the curvature that its interference and its signals cause.
    reduce_columns<T>(
        group, precondition ? user_count : 0, model.ap_count,
        [&](int k, int m) {
          const Pack<T> gain = load(model.gain[k] + m);
          const Pack<T> signal = model.coupling[k][0] * load(root_quality[k] + m) * gain;
          return interference_curvature_[k] * gain + signal_curvature_[k] * signal * signal;
        },
        [&](int m, Pack<T> sum) {
          store(metric_ + m, max(sum, splat(precondition ? kTiny<T> : 1)));
        });
    for_each_row(group, user_count, [&](int k) {
      const T signal = received_signals_.signal[k],
              own_factor = signal != 0 ? sensitivity_weight_[k] / signal : 0;
      const auto get_interference_weight = [&](int j) {
        return lambda_[model.copilot_users[k][j]] *
               received_signals_.pilot_interference[model.copilot_users[k][j]][k];
      };
      for_each_lane_pack<T>(group, model.ap_count, [&](int m) {
        const Pack<T> signal_gradient =
            load(root_quality[k] + m) *
            model.compute_net_gain(k, m, own_factor, get_interference_weight);
        store(gradient_[k] + m,
              2 * (signal_gradient - load(base_ + m) * load(extrapolated_[k] + m)));
      });
    });
  }

  // Sets `next` and its loads. Returns the increase that the quadratic model predicts.
  template <class ThreadGroup>
  CFPERF_STEP T try_step(ThreadGroup& group, const PowerModel<T>& model, T step,
                         Table<T> next) const {
    for_each_pack<T>(group, model.ap_count,
                     [&](int m) { store(scale_ + m, step / load(metric_ + m)); });
    reduce_columns<T>(
        group, model.user_count, model.ap_count,
        [&](int k, int m) {
          const Pack<T> moved =
              load(extrapolated_[k] + m) + load(scale_ + m) * load(gradient_[k] + m);
          store(next[k] + m, positive_part(moved));
          return square(positive_part(moved));
        },
        [&](int m, Pack<T> sum) {
          store(scale_ + m, compute_shrink_factor<T>(sum));
          store(load_ + m, min(splat(T(1)), sum));
        });
    const T half_curvature = 1 / (2 * step);
    reduce_columns<T>(
        group, model.user_count, model.ap_count,
        [&](int k, int m) {
          const Pack<T> x = load(next[k] + m) * load(scale_ + m),
                        move = x - load(extrapolated_[k] + m);
          store(next[k] + m, x);
          return move * (load(gradient_[k] + m) - half_curvature * load(metric_ + m) * move);
        },
        [&](int m, Pack<T> sum) { store(scale_ + m, sum); });
    return reduce_sum<T>(group, model.ap_count, make_pack_loader(scale_));
  }

 public:
  Table<T> root_quality;

 private:
  Table<T> x_[2], extrapolated_, gradient_;
  T *load_, *base_, *metric_, *scale_, *user_weight_, *log_multiplier_, *sensitivity_weight_,
      *lambda_, *interference_curvature_, *signal_curvature_;
  ReceivedSignals<T> received_signals_;

 public:
  Table<T> best;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
