// The normalized model of one network, on which every power solver works.
// Access point (AP) m gives user k the fraction x_km^2 of its budget. With
//     y_km = sqrt(quality_km) x_km  and  load_m = sum_k x_km^2 <= 1,
// stream k reaches each co-pilot user i = copilot_kj with the amplitude
//     A_kj = coupling_kj (gain_i . y_k).
// Co-pilot user 0 is user k itself; the others are the users whose pilots overlap its own. Then
//     SINR_k = A_k0^2 / (1 + gain_k . load + the A^2 of other streams that reach k).
#pragma once

#include "cfperf/core/arena.hpp"
#include "cfperf/core/thread_group.hpp"
#include "cfperf/power/support.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

template <class T>
struct PowerModel {
  int ap_count, user_count;  // user_count includes only users that some AP serves
  Table<T> gain, quality;    // [user][ap], zero in the padding
  Table<T> coupling;         // [user][copilot]
  Table<int> copilot_users;
  int* copilot_user_count;
  SupportTable supports;

  CFPERF_INLINE PowerModel(int ap_count, int user_count, Arena& arena)
      : ap_count(ap_count),
        user_count(user_count),
        gain(arena.allocate_table<T>(user_count, ap_count)),
        quality(arena.allocate_table<T>(user_count, ap_count)),
        coupling(arena.allocate_cold_table<T>(user_count, user_count)),
        copilot_users{},
        copilot_user_count(nullptr) {}

  // Takes the values of a double model, and shares its co-pilot user lists and supports.
  template <class ThreadGroup>
  CFPERF_STEP void convert_from(ThreadGroup& group, const PowerModel<double>& double_model) {
    group.sync();
    update_solver(group, [&] {
      ap_count = double_model.ap_count, user_count = double_model.user_count,
      copilot_users = double_model.copilot_users,
      copilot_user_count = double_model.copilot_user_count;
      supports = double_model.supports;
    });
    for_each_row(group, user_count, [&](int k) {
      for_each_lane_pack<double>(group, round_up_to_pack<T>(ap_count), [&](int m) {
        store_as(gain[k] + m, m < ap_count ? load(double_model.gain[k] + m) : Pack<double>{});
        store_as(quality[k] + m, m < ap_count ? load(double_model.quality[k] + m) : Pack<double>{});
      });
      for (int j = get_lane_index(group); j < copilot_user_count[k]; j += ThreadGroup::kLaneCount) {
        coupling[k][j] = T(double_model.coupling[k][j]);
      }
    });
  }

  // Row k of `quality` is zero outside it.
  CFPERF_INLINE Support get_support(int k) const { return supports.get_support(k, ap_count); }

  // visit(j, gain_{copilot_kj} . y(m)) for every co-pilot user of user k, in the group that has row
  // k. y must be zero outside the user's support.
  template <class ThreadGroup, class Amplitudes, class Visit>
  CFPERF_INLINE void for_each_copilot_amplitude(ThreadGroup& group, int k, Amplitudes y,
                                                Visit visit) const {
    // On a GPU every block has 4 members, so that the rows of one warp take the same path.
    constexpr bool kIsPadded = ThreadGroup::kLaneCount > 1;
    const int count = copilot_user_count[k];
    const auto visit_block = [&](auto block, int first) {
      constexpr int n = decltype(block)::value;
      const T* row[n];
      Pack<T> sums[n] = {};
      CFPERF_UNROLL
      for (int j = 0; j < n; ++j)
        row[j] = gain[copilot_users[k][kIsPadded ? min(first + j, count - 1) : first + j]];
      for_each_lane_pack<T>(group, get_support(k), [&](int m) {
        const Pack<T> amplitude = y(m);
        CFPERF_UNROLL
        for (int j = 0; j < n; ++j) sums[j] += amplitude * load(row[j] + m);
      });
      CFPERF_UNROLL
      for (int j = 0; j < n; ++j) {
        if (!kIsPadded || first + j < count) visit(first + j, reduce_lanes(group, sums[j]));
      }
    };
    if constexpr (kIsPadded) {
      for (int first = 0; first < count; first += 4) visit_block(IntConstant<4>{}, first);
    } else {
      for_each_unrolled_block<4>(0, count, visit_block);
    }
  }

  // Removes the pairs of co-pilot users of which neither reaches the other, as most do under
  // truncated gains. `overlap` is workspace, [user][user].
  template <class ThreadGroup>
  CFPERF_STEP void remove_disjoint_copilots(ThreadGroup& group, Table<T> overlap) const {
    if (!supports.is_sparse()) return;
    for_each_row(group, user_count, [&](int k) {
      for (int j = 1; j < copilot_user_count[k]; ++j) {
        Pack<T> partial{};
        for_each_lane_pack<T>(group, get_support(k), [&](int m) {
          partial += load(quality[k] + m) * load(gain[copilot_users[k][j]] + m);
        });
        const T sum = reduce_lanes(group, partial);
        if (is_first_lane(group)) overlap[k][copilot_users[k][j]] = sum;
      }
    });
    parallel_for(group, user_count, [&](int k) {
      int count = 1;
      for (int j = 1; j < copilot_user_count[k]; ++j) {
        const int i = copilot_users[k][j];
        if (overlap[k][i] == 0 && overlap[i][k] == 0) continue;
        copilot_users[k][count] = i;
        coupling[k][count++] = coupling[k][j];
      }
      copilot_user_count[k] = count;
    });
  }

  // Returns one pack of the net gain: own_factor * gain_k minus the sum over j > 0 of factor(j) *
  // coupling_kj * gain_{copilot_kj}.
  template <class Factor>
  CFPERF_INLINE Pack<T> compute_net_gain(int k, int m, T own_factor, Factor factor) const {
    Pack<T> sum = own_factor * coupling[k][0] * load(gain[k] + m);
    for (int j = 1; j < copilot_user_count[k]; ++j) {
      sum -= factor(j) * coupling[k][j] * load(gain[copilot_users[k][j]] + m);
    }
    return sum;
  }
};

// The signal, interference and SINR of every user under one allocation.
template <class T>
struct ReceivedSignals {
  T *signal, *interference, *sinr;  // signal is an amplitude; interference includes the noise
  Table<T> pilot_interference;      // [user][stream]: amplitudes, only for co-pilot users

  CFPERF_INLINE ReceivedSignals(int user_count, Arena& arena)
      : signal(
            arena.construct_in_cold_memory([&] { return arena.allocate_vector<T>(user_count); })),
        interference(arena.allocate_vector<T>(user_count)),
        sinr(arena.allocate_vector<T>(user_count)),
        pilot_interference(arena.allocate_cold_table<T>(user_count, user_count)) {}

  // Stream k has the amplitudes y = scale(k) * shape(k, m).
  template <class ThreadGroup, class Scale, class Shape>
  CFPERF_INLINE void compute_sinr(ThreadGroup& group, const PowerModel<T>& model, const T* ap_load,
                                  Scale scale, Shape shape) const {
    for_each_row(group, model.user_count, [&](int k) {
      Pack<T> noncoherent_interference{};
      for_each_lane_pack<T>(group, model.ap_count, [&](int m) {
        noncoherent_interference += load(model.gain[k] + m) * load(ap_load + m);
      });
      const T received = 1 + reduce_lanes(group, noncoherent_interference), factor = scale(k);
      if (is_first_lane(group)) interference[k] = received;
      model.for_each_copilot_amplitude(
          group, k, [&](int m) { return shape(k, m); },
          [&](int j, T sum) {
            if (is_first_lane(group))
              pilot_interference[model.copilot_users[k][j]][k] =
                  factor * model.coupling[k][j] * sum;
          });
    });
    parallel_for(group, model.user_count, [&](int k) {
      T sum = interference[k];
      for (int j = 1; j < model.copilot_user_count[k]; ++j)
        sum += square(pilot_interference[k][model.copilot_users[k][j]]);
      interference[k] = sum;
      signal[k] = pilot_interference[k][k];
      sinr[k] = square(pilot_interference[k][k]) / sum;
    });
  }
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
