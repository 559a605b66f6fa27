// Beams for users with few serving antennas, one user in each element of a pack, on one thread.
#pragma once

#include "cfperf/beamforming/channel.hpp"
#include "cfperf/beamforming/settings.hpp"
#include "cfperf/linalg/lane_cholesky.hpp"
#include "cfperf/linalg/transfer.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

template <class T>
class SmallClusters {
  using Settings = SumRateSettings;

 public:
  using ComplexPack = Complex<Pack<T>>;

  CFPERF_INLINE SmallClusters(const Dimensions& dimensions, Arena& arena)
      : max_cluster_size_(dimensions.has_mask && kWidth<T> > 1
                              ? min(min(Settings::kMaxSmallClusterSize, dimensions.antenna_count),
                                    2 * dimensions.stream_count)
                              : 0),
        cholesky_(max_cluster_size_, dimensions.streams_per_user, arena),
        cluster_rows_(
            arena.allocate_vector<ComplexPack>(max_cluster_size_ * dimensions.stream_count)),
        cluster_antennas_(arena.allocate_table<int>(dimensions.user_count, max_cluster_size_)),
        cluster_sizes_(arena.allocate_vector<int>(dimensions.user_count)),
        queue_(arena.allocate_vector<int>(dimensions.user_count)) {}

  CFPERF_INLINE bool has_solved(int user) const {
    return cluster_sizes_[user] <= max_cluster_size_;
  }

  // Writes the beams of all users with small clusters, and returns the maximum condition estimate.
  template <class ThreadGroup>
  CFPERF_STEP T solve(ThreadGroup& group, const Channel<T>& channel, ComplexMatrix<T> matched,
                      ComplexMatrix<T> beams) const {
    int queued_count = 0;
    for (int user = 0; user < channel.user_count; ++user) {
      int cluster_size = 0;
      for (int ap = 0; ap < channel.ap_count; ++ap) {
        if (channel.allowed[ap][user * channel.streams_per_user] == 0) continue;
        for (int m = 0; m < channel.antennas_per_ap; ++m, ++cluster_size) {
          if (cluster_size < max_cluster_size_)
            cluster_antennas_[user][cluster_size] = ap * channel.antennas_per_ap + m;
        }
      }
      cluster_sizes_[user] = cluster_size;
      if (cluster_size == 0 || cluster_size > max_cluster_size_) continue;
      // In order of size, since a pack costs as much as its largest cluster.
      int index = queued_count++;
      for (; index > 0 && cluster_sizes_[queue_[index - 1]] < cluster_size; --index)
        queue_[index] = queue_[index - 1];
      queue_[index] = user;
    }
    T condition = 1;
    for (int first = 0; first < queued_count; first += kWidth<T>) {
      const int count = min(kWidth<T>, queued_count - first);
      condition = max(solve_pack(group, channel, matched, beams, queue_ + first, count), condition);
    }
    return condition;
  }

 private:
  template <class ThreadGroup>
  T solve_pack(ThreadGroup& group, const Channel<T>& channel, ComplexMatrix<T> matched,
               ComplexMatrix<T> beams, const int* user_count, int count) const {
    const int order = cluster_sizes_[user_count[0]], stream_count = channel.stream_count,
              rhs_count = channel.streams_per_user;
    group.poll_cancellation(double(order) * order * stream_count);
    for (int l = 0; l < order; ++l) {
      const auto gather_component = [&](Table<T> component, Pack<T> ComplexPack::* member) {
        transpose<T>(
            group, count, stream_count,
            [&](int i, int s) {
              return l < cluster_sizes_[user_count[i]]
                         ? load(component[cluster_antennas_[user_count[i]][l]] + s)
                         : Pack<T>{};
            },
            [&](int s, int, Pack<T> values) {
              cluster_rows_[l * stream_count + s].*member = values;
            });
      };
      gather_component(matched.re, &ComplexPack::re);
      gather_component(matched.im, &ComplexPack::im);
      for (int a = 0; a < rhs_count; ++a) {
        ComplexPack rhs{};
        for (int i = 0; i < count; ++i) {
          rhs = select(get_pack_indices<T>(0) == T(i),
                       cluster_rows_[l * stream_count + user_count[i] * rhs_count + a], rhs);
        }
        cholesky_.get_rhs()[l * rhs_count + a] = rhs;
      }
    }
    for (int l = 0; l < order; ++l) {
      for_each_unrolled_block<4>(0, l + 1, [&](auto unroll_count, int first) {
        constexpr int n = decltype(unroll_count)::value;
        ComplexPack sums[n] = {};
        for (int s = 0; s < stream_count; ++s) {
          CFPERF_UNROLL
          for (int j = 0; j < n; ++j) {
            add_conj_product(sums[j], cluster_rows_[l * stream_count + s],
                             cluster_rows_[(first + j) * stream_count + s]);
          }
        }
        CFPERF_UNROLL
        for (int j = 0; j < n; ++j) cholesky_.get_matrix()[(first + j) * order + l] = sums[j];
      });
      cholesky_.get_matrix()[l * order + l].re += 1;
    }
    const auto pivots = cholesky_.solve(order, rhs_count);
    for (int i = 0; i < count; ++i) {
      for (int l = 0; l < cluster_sizes_[user_count[i]]; ++l) {
        for (int a = 0; a < rhs_count; ++a) {
          const T* components = cholesky_.rhs_values + 2 * (l * rhs_count + a) * kWidth<T> + i;
          beams.set(cluster_antennas_[user_count[i]][l], user_count[i] * rhs_count + a,
                    {components[0], components[kWidth<T>]});
        }
      }
    }
    return reduce_pack(pivots.is_positive > T(0) ? pivots.condition : splat(kInfinity<T>),
                       Maximum{});
  }

  int max_cluster_size_;
  LaneCholesky<Complex<T>> cholesky_;
  ComplexPack* cluster_rows_;  // [index in the cluster][stream]: rows of G^H
  Table<int> cluster_antennas_;
  int *cluster_sizes_, *queue_;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
