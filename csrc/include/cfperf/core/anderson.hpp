// Anderson acceleration of a fixed-point iteration u <- u + f(u).
#pragma once

#include "cfperf/core/arena.hpp"
#include "cfperf/core/thread_group.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

struct AndersonSettings {
  double radius;          // no element ends further than this from its unaccelerated image
  double restart_growth;  // the history is cleared when the squared residual grows by this factor
  double ridge;           // relative regularization of the minimum-squares problem
  // Pseudo-transient continuation. Where f is constant along a direction, extrapolating to f = 0
  // is ill-posed. With a shift s, the method solves f(u + d) = s d instead, and so moves by f / s
  // along that direction. s = min(shift_factor * max |f|, max_shift) vanishes at the fixed point.
  double shift_factor = 0, max_shift = 0;
};

template <class T>
class Anderson {
 public:
  static constexpr int kHistoryCapacity = 5;
  // Held by every thread of the thread group.
  struct History {
    int step_count = -1;
    T last_norm = 0;
  };

  CFPERF_INLINE Anderson(int size, Arena& arena)
      : image_steps_(arena.allocate_cold_table<T>(kHistoryCapacity, size)),
        residual_steps_(arena.allocate_table<T>(kHistoryCapacity, size)),
        last_image_(arena.allocate_vector<T>(size)),
        last_residual_(arena.allocate_vector<T>(size)),
        gram_(arena.allocate_vector<T>(kHistoryCapacity * (kHistoryCapacity + 1))) {}

  // Replaces `point` by the next accelerated iterate. `point` and `residual` have `size` elements,
  // a multiple of the pack width.
  template <class ThreadGroup>
  CFPERF_STEP void extrapolate(ThreadGroup& group, History& history, int size, T* point,
                               const T* residual, AndersonSettings settings) const {
    const T norm = reduce_sum<T>(group, size, [&](int i) { return square(load(residual + i)); });
    const bool restart =
        history.step_count < 0 || !(norm <= T(settings.restart_growth) * history.last_norm);
    T shift = 0;
    if (settings.max_shift > 0) {
      const T max_residual =
          reduce_max<T>(group, size, [&](int i) { return abs(load(residual + i)); });
      shift = min(T(settings.shift_factor) * max_residual, T(settings.max_shift));
    }
    const int slot = restart ? 0 : history.step_count % kHistoryCapacity;
    history = {restart ? 0 : history.step_count + 1, norm};
    const int history_size = min(history.step_count, kHistoryCapacity);
    for_each_pack<T>(group, size, [&](int i) {
      const Pack<T> f = load(residual + i), image = load(point + i) + f;
      const Pack<T> residual_step = f - load(last_residual_ + i);
      const Pack<T> image_step = image - load(last_image_ + i);
      store(residual_steps_[slot] + i, residual_step - shift * (image_step - residual_step));
      store(image_steps_[slot] + i, image_step);
      store(last_residual_ + i, f);
      store(last_image_ + i, image);
      store(point + i, image);
    });
    if (history_size == 0) return;
    for_each_row(group, history_size, [&](int j) {
      Pack<T> dot_newest{}, dot_residual{};
      for_each_lane_pack<T>(group, size, [&](int i) {
        const Pack<T> step = load(residual_steps_[j] + i);
        dot_newest += step * load(residual_steps_[slot] + i);
        dot_residual += step * load(residual + i);
      });
      const T product = reduce_lanes(group, dot_newest), target = reduce_lanes(group, dot_residual);
      if (!is_first_lane(group)) return;
      gram_[j * kHistoryCapacity + slot] = gram_[slot * kHistoryCapacity + j] = product;
      gram_[kHistoryCapacity * kHistoryCapacity + j] = target;
    });
    T coefficients[kHistoryCapacity];
    solve_least_squares(history_size, T(settings.ridge), coefficients);
    const T radius = T(settings.radius);
    for_each_pack<T>(group, size, [&](int i) {
      Pack<T> correction{};
      CFPERF_UNROLL
      for (int j = 0; j < kHistoryCapacity; ++j) {
        if (j < history_size) correction += coefficients[j] * load(image_steps_[j] + i);
      }
      store(point + i, load(point + i) - min(max(correction, splat(-radius)), splat(radius)));
    });
  }

 private:
  // Regularized normal equations, unrolled so that they stay in registers.
  CFPERF_INLINE void solve_least_squares(int history_size, T ridge,
                                         T (&coefficients)[kHistoryCapacity]) const {
    T upper[kHistoryCapacity][kHistoryCapacity], pivot[kHistoryCapacity];
    CFPERF_UNROLL
    for (int i = 0; i < kHistoryCapacity; ++i) {
      coefficients[i] = i < history_size ? gram_[kHistoryCapacity * kHistoryCapacity + i] : 0;
      CFPERF_UNROLL
      for (int j = i; j < kHistoryCapacity; ++j)
        upper[i][j] = j < history_size ? gram_[i * kHistoryCapacity + j] : 0;
      upper[i][i] = upper[i][i] * (1 + ridge) + T(1e-30);
    }
    CFPERF_UNROLL
    for (int i = 0; i < kHistoryCapacity; ++i) {
      pivot[i] = 1 / upper[i][i];
      CFPERF_UNROLL
      for (int j = i + 1; j < kHistoryCapacity; ++j) {
        const T factor = upper[i][j] * pivot[i];
        CFPERF_UNROLL
        for (int l = j; l < kHistoryCapacity; ++l) upper[j][l] -= factor * upper[i][l];
        coefficients[j] -= factor * coefficients[i];
      }
    }
    CFPERF_UNROLL
    for (int i = kHistoryCapacity - 1; i >= 0; --i) {
      CFPERF_UNROLL
      for (int j = i + 1; j < kHistoryCapacity; ++j)
        coefficients[i] -= upper[i][j] * coefficients[j];
      coefficients[i] *= pivot[i];
    }
  }

  Table<T> image_steps_, residual_steps_;
  T *last_image_, *last_residual_, *gram_;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
