// The linear solve that every method shares. Row s of G is x_s^H H_s times the antennas' scales.
// Beam w_s minimizes |e_s - G w|^2 + |w|^2 over the antennas allowed to stream s.
#pragma once

#include "cfperf/beamforming/channel.hpp"
#include "cfperf/beamforming/small_clusters.hpp"
#include "cfperf/linalg/cholesky.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// Allocates a guard row at each end, so that a row may be read shifted by up to its length.
template <class T>
CFPERF_INLINE ComplexMatrix<T> allocate_guarded_matrix(int height, int width, Arena& arena) {
  ComplexMatrix<T> matrix(height + 2, width, arena);
  if (matrix.re.data) matrix.re.data = matrix.re[1], matrix.im.data = matrix.im[1];
  return matrix;
}

template <class T>
class Beams {
 public:
  using ComplexPack = Complex<Pack<T>>;
  ComplexMatrix<T> matched;   // G^H, [antenna][stream]
  ComplexMatrix<T> residual;  // (I - G W)^H, with `mse` on its diagonal
  T* mse;                     // [stream]: the minimum of that objective
  ComplexMatrix<T> beams;     // W, [antenna][stream], after `form_beams`

  CFPERF_INLINE Beams(const Dimensions& dimensions, Arena& arena)
      : matched(dimensions.antenna_count, dimensions.stream_count, arena),
        residual(
            allocate_guarded_matrix<T>(dimensions.stream_count, dimensions.stream_count, arena)),
        mse(arena.allocate_vector<T>(dimensions.stream_count)),
        beams(arena.construct_in_cold_memory([&] {
          return allocate_guarded_matrix<T>(dimensions.antenna_count, dimensions.stream_count,
                                            arena);
        })),
        cholesky_(min(dimensions.stream_count, dimensions.antenna_count), dimensions.stream_count,
                  arena),
        diagonal_(arena.allocate_vector<T>(dimensions.stream_count)),
        transposed_(has_direct_solution(dimensions) ? 0 : dimensions.stream_count,
                    min(dimensions.stream_count, dimensions.antenna_count), arena),
        cluster_(arena.allocate_vector<int>(dimensions.antenna_count + 1)),
        small_clusters_(dimensions, arena) {}

  // Whether W = G^H (I + G G^H)^-1 serves all streams at once, so that it need not be formed.
  CFPERF_INLINE static bool has_direct_solution(const Dimensions& dimensions) {
    return !dimensions.has_mask && dimensions.stream_count <= dimensions.antenna_count;
  }

  // Sets `matched` from the uplink vectors x, [user antenna][stream].
  template <class ThreadGroup>
  CFPERF_STEP void compute_matched_filters(ThreadGroup& group, const Channel<T>& channel,
                                           ComplexMatrix<T> x, const T* antenna_scale) const {
    const ComplexMatrix<T> out = matched;
    for_each_matrix_pack<T>(group, channel.antenna_count, channel.stream_count, [&](int t, int s) {
      ComplexPack sum = channel.at(0, t, s) * x.get_pack(0, s);
      for (int n = 1; n < channel.user_antenna_count; ++n)
        add_product(sum, channel.at(n, t, s), x.get_pack(n, s));
      out.set_pack(t, s, sum * antenna_scale[t]);
    });
  }

  // Sets `residual` and `mse`. Returns a condition estimate, infinite if the solve failed
  // numerically.
  template <class ThreadGroup>
  CFPERF_INLINE T solve(ThreadGroup& group, const Channel<T>& channel) const {
    group.poll_cancellation(double(channel.stream_count) * channel.stream_count *
                            channel.antenna_count);
    if constexpr (!kIsFirstStage<ThreadGroup>) {
      if (!has_direct_solution(channel)) return solve_clusters(group, channel);
    }
    return invert_gram_system(group, channel);
  }

  template <class ThreadGroup>
  CFPERF_STEP void form_beams(ThreadGroup& group, const Dimensions& dimensions) const {
    if (has_direct_solution(dimensions))
      multiply_matrices(group, dimensions.antenna_count, dimensions.stream_count, matched, residual,
                        beams);
  }

  template <class ThreadGroup>
  CFPERF_STEP static void multiply_matrices(ThreadGroup& group, int height, int stream_count,
                                            ComplexMatrix<T> left, ComplexMatrix<T> right,
                                            ComplexMatrix<T> out) {
    multiply_matrices_fused<Complex<T>, false, true>(
        group, {0, height}, {0, stream_count}, DenseRange{stream_count},
        [&](int i, int d) { return left(i, d); },
        [&](int d, int j) { return right.get_pack(d, j); },
        [&](int i, int j, ComplexPack sum) { out.set_pack(i, j, sum); });
  }

 private:
  // Sets the system matrix to I + Z^H Z, where row d of Z is row select_row(d) of `from`.
  template <class ThreadGroup, class SelectRow>
  CFPERF_INLINE void build_gram_system(ThreadGroup& group, int order, int depth,
                                       ComplexMatrix<T> from, SelectRow select_row) const {
    const ComplexMatrix<T> system = cholesky_.system;
    multiply_matrices_fused<Complex<T>, true, true>(
        group, {0, order}, {0, order}, UpperTriangleRange{depth},
        [&](int i, int d) { return from(select_row(d), i); },
        [&](int d, int j) { return from.get_pack(select_row(d), j); },
        [&](int i, int j, ComplexPack sum) {
          sum.re = get_pack_indices<T>(j) == T(i) ? sum.re + 1 : sum.re;
          system.set_pack(i, j, sum);
        });
    parallel_for(group, order, [&](int i) { diagonal_[i] = system.re[i][i]; });
  }

  template <class ThreadGroup>
  CFPERF_STEP T invert_gram_system(ThreadGroup& group, const Channel<T>& channel) const {
    const int stream_count = channel.stream_count;
    const ComplexMatrix<T> out = residual;
    build_gram_system(group, stream_count, channel.antenna_count, matched, [](int t) { return t; });
    if (!cholesky_.invert(group, stream_count,
                          [&](int i, int j, ComplexPack sum) { out.set_pack(i, j, sum); })) {
      return kInfinity<T>;
    }
    parallel_for(group, stream_count, [&](int s) { mse[s] = out.re[s][s]; });
    return reduce_max<T>(group, stream_count,
                         [&](int s) { return load(diagonal_ + s) * load(mse + s); });
  }

  // Beams for `count` streams from `first` on, over the `cluster_size` antennas in `cluster_`,
  // through whichever of the two equivalent systems is smaller.
  template <class ThreadGroup>
  CFPERF_STEP T solve_cluster(ThreadGroup& group, int stream_count, int cluster_size, int first,
                              int count) const {
    const ComplexMatrix<T> system = cholesky_.system;
    const bool by_antenna = cluster_size <= stream_count;
    const int order = by_antenna ? cluster_size : stream_count,
              rhs_column = cholesky_.get_rhs_column(order);
    if (by_antenna) {
      transpose<T>(
          group, cluster_size, stream_count,
          [&](int l, int s) { return matched.get_pack(cluster_[l], s).re; },
          [&](int s, int l, Pack<T> row) { store(transposed_.re[s] + l, row); });
      transpose<T>(
          group, cluster_size, stream_count,
          [&](int l, int s) { return matched.get_pack(cluster_[l], s).im; },
          [&](int s, int l, Pack<T> row) { store(transposed_.im[s] + l, -row); });
      build_gram_system(group, cluster_size, stream_count, transposed_, [](int s) { return s; });
    } else {
      build_gram_system(group, stream_count, cluster_size, matched,
                        [&](int l) { return cluster_[l]; });
    }
    for_each_matrix_pack<T>(group, order, count, [&](int i, int a) {
      const ComplexPack unit{get_pack_indices<T>(first + a) == T(i) ? splat(T(1)) : Pack<T>{},
                             Pack<T>{}};
      system.set_pack(i, rhs_column + a,
                      by_antenna ? matched.get_pack(cluster_[i], first + a) : unit);
    });
    if (!cholesky_.factorize(group, order, count)) return kInfinity<T>;
    cholesky_.back_substitute(group, order, count);
    const auto store_beam = [&](int l, int a, ComplexPack value) {
      T components[2][kWidth<T>];
      store(components[0], value.re), store(components[1], value.im);
      for (int i = 0; i < min(kWidth<T>, count - a); ++i) {
        beams.set(cluster_[l], first + a + i, {components[0][i], components[1][i]});
      }
    };
    if (by_antenna) {
      for_each_matrix_pack<T>(group, cluster_size, count, [&](int l, int a) {
        store_beam(l, a, system.get_pack(l, rhs_column + a));
      });
    } else {
      multiply_matrices_fused<Complex<T>>(
          group, {0, cluster_size}, {0, count}, DenseRange{stream_count},
          [&](int l, int s) { return matched(cluster_[l], s); },
          [&](int s, int a) { return system.get_pack(s, rhs_column + a); }, store_beam);
    }
    return reduce_max<T>(group, order, [&](int i) {
      return load(diagonal_ + i) * square(load(cholesky_.inverse_diagonal + i));
    });
  }

  template <class ThreadGroup>
  CFPERF_STEP T solve_clusters(ThreadGroup& group, const Channel<T>& channel) const {
    const int stream_count = channel.stream_count, antenna_count = channel.antenna_count;
    const int streams_per_cluster = channel.has_mask ? channel.streams_per_user : stream_count;
    for_each_matrix_pack<T>(group, antenna_count, stream_count,
                            [&](int t, int s) { beams.set_pack(t, s, ComplexPack{}); });
    T condition = 1;
    bool uses_lanes = false;
    if constexpr (kWidth<T> > 1) {
      uses_lanes = channel.has_mask;
      if (uses_lanes) condition = small_clusters_.solve(group, channel, matched, beams);
    }
    for (int first = 0; first < stream_count && is_finite(condition);
         first += streams_per_cluster) {
      if (uses_lanes && small_clusters_.has_solved(first / streams_per_cluster)) continue;
      run_on_first_thread(group, [&] {
        int cluster_size = 0;
        for (int ap = 0; ap < channel.ap_count; ++ap) {
          if (channel.has_mask && channel.allowed[ap][first] == 0) continue;
          for (int m = 0; m < channel.antennas_per_ap; ++m)
            cluster_[cluster_size++] = ap * channel.antennas_per_ap + m;
        }
        cluster_[antenna_count] = cluster_size;
      });
      const int cluster_size = cluster_[antenna_count];
      group.sync();
      if (cluster_size > 0)
        condition =
            max(solve_cluster(group, stream_count, cluster_size, first, streams_per_cluster),
                condition);
    }
    if (!is_finite(condition)) return condition;
    multiply_matrices_fused<Complex<T>, true, true>(
        group, {0, stream_count}, {0, stream_count}, DenseRange{antenna_count},
        [&](int j, int t) { return beams(t, j); },
        [&](int t, int s) { return matched.get_pack(t, s); },
        [&](int j, int s, ComplexPack sum) {
          sum.re = get_pack_indices<T>(s) == T(j) ? sum.re - 1 : sum.re;
          residual.set_pack(j, s, -sum);
        });
    // The diagonal itself, 1 - (G W)_ss, would cancel at a high SINR.
    reduce_columns<T>(
        group, antenna_count, stream_count,
        [&](int t, int s) { return norm(beams.get_pack(t, s)); },
        [&](int s, Pack<T> sum) { store(mse + s, sum); });
    for_each_row(group, stream_count, [&](int s) {
      Pack<T> sum{};
      for_each_lane_pack<T>(group, stream_count, [&](int j) {
        sum += mask_tail<T>(stream_count, j, norm(residual.get_pack(s, j)));
      });
      const T residual_power = reduce_lanes(group, sum);
      if (is_first_lane(group)) residual.set(s, s, {mse[s] += residual_power, 0});
    });
    return condition;
  }

  Cholesky<Complex<T>> cholesky_;
  T* diagonal_;
  ComplexMatrix<T> transposed_;
  int* cluster_;  // antenna indices, and their count in the last element
  SmallClusters<T> small_clusters_;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
