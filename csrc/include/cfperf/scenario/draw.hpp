// Draws networks, channels and pilot labels. Published benchmark sets depend on
// every operation here: a change needs a new scenario version.
#pragma once

#include "cfperf/core/arena.hpp"
#include "cfperf/core/solver_choice.hpp"
#include "cfperf/core/thread_group.hpp"
#include "cfperf/scenario/jobs.hpp"
#include "cfperf/scenario/random.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

enum StreamPurpose : std::uint32_t { kApPositions, kUserPositions, kShadowing, kFading, kLabels };
constexpr double kNepersPerDecibel = 0.230258509299404568402;  // of power

CFPERF_INLINE RandomStream create_stream(const DrawJob& job, Index drop, StreamPurpose purpose) {
  return {job.seed, std::uint64_t(job.index.at(job.batch, drop)()), purpose};
}
CFPERF_INLINE double* allocate_random_vector(Arena& arena, std::size_t count) {
  return arena.allocate_vector<double>(RandomStream::get_capacity(count) + kWidth<double>);
}

class Layout {
 public:
  CFPERF_INLINE Layout(const LayoutJob& job, Arena& arena)
      : ap_positions_(allocate_random_vector(arena, 2 * job.aps)),
        user_positions_(allocate_random_vector(arena, 2 * job.users)),
        distances_(allocate_random_vector(arena, std::size_t(job.aps) * job.users)),
        links(allocate_random_vector(arena, std::size_t(job.aps) * job.users)) {}

  // Sets links[ap * users + user] = gain_model(squared distance, shadowing in nepers).
  template <class ThreadGroup, class GainModel>
  CFPERF_INLINE void draw_links(ThreadGroup& group, const LayoutJob& job, Index drop,
                                bool fixed_aps, bool wrap, GainModel gain_model) const {
    const std::size_t count = std::size_t(job.aps) * job.users;
    (fixed_aps ? RandomStream(job.seed, 0, kApPositions) : create_stream(job, drop, kApPositions))
        .draw_uniform(group, 2 * job.aps, ap_positions_);
    create_stream(job, drop, kUserPositions).draw_uniform(group, 2 * job.users, user_positions_);
    create_stream(job, drop, kShadowing).draw_normal(group, count, links);
    for_each_matrix_pack<double>(group, job.aps, job.users, [&](int m, int k) {
      const auto offset = [&](int axis) {
        const Pack<double> separation =
            abs(load(user_positions_ + axis * job.users + k) - ap_positions_[axis * job.aps + m]);
        return job.side * (wrap ? min(separation, 1 - separation) : separation);
      };
      store(distances_ + std::size_t(m) * job.users + k, square(offset(0)) + square(offset(1)));
    });
    const double deviation = job.shadowing_db * kNepersPerDecibel;
    for (std::size_t i = group.get_rank() * kWidth<double>; i < count;
         i += group.size() * kWidth<double>) {
      store(links + i, gain_model(load(distances_ + i), deviation * load(links + i)));
    }
    group.sync();
  }

 private:
  double *ap_positions_, *user_positions_, *distances_;

 public:
  double* links;
};

class DrawGains {
 public:
  CFPERF_INLINE DrawGains(const DrawGainsJob& job, Arena& arena) : layout_(job, arena) {}
  static double estimate_cost(const DrawGainsJob& job) { return 200 + 3.0 * job.aps * job.users; }

  template <class ThreadGroup>
  CFPERF_STEP void solve(ThreadGroup& group, const DrawGainsJob& job, Index drop) const {
    const double level = job.unit_gain_db * kNepersPerDecibel,
                 squared_shadowing_distance = square(job.shadowed_beyond);
    const Pack<double> near = splat(square(job.near)), far = splat(square(job.far));
    layout_.draw_links(
        group, job, drop, job.fixed_aps, true, [&](Pack<double> squared, Pack<double> shadow) {
          const Pack<double> distance = sqrt(max(squared, far));
          return compute_reproducible_exp<double>(
                     level + (squared >= squared_shadowing_distance ? shadow : Pack<double>{})) /
                 (max(squared, near) * distance * sqrt(distance));
        });
    const Slice gain = job.gain.at(job.batch, drop);
    for_each_row(group, job.aps, [&](int m) {
      const double* row = layout_.links + std::size_t(m) * job.users;
      for (int k = get_lane_index(group); k < job.users; k += ThreadGroup::kLaneCount)
        gain.at<double>(m, k) = row[k];
    });
  }

 private:
  Layout layout_;
};

class DrawChannels {
 public:
  CFPERF_INLINE DrawChannels(const DrawChannelsJob& job, Arena& arena)
      : layout_(job, arena), fading_(allocate_random_vector(arena, count_components(job))) {}
  static double estimate_cost(const DrawChannelsJob& job) {
    return 200 + 2.0 * count_components(job);
  }

  template <class ThreadGroup>
  CFPERF_STEP void solve(ThreadGroup& group, const DrawChannelsJob& job, Index drop) const {
    layout_.draw_links(
        group, job, drop, false, false, [&](Pack<double> squared, Pack<double> shadow) {
          const Pack<double> ratio = square(job.reference) / max(squared, splat(square(job.near)));
          return compute_reproducible_exp<double>(
              job.exponent / 4 * compute_reproducible_log<double>(ratio) + shadow / 2);
        });
    create_stream(job, drop, kFading).draw_normal(group, count_components(job), fading_);
    const Slice h = job.h.at(job.batch, drop);
    for_each_row(group, job.users, [&](int user) {
      for (int n = 0; n < job.user_antennas; ++n) {
        const std::size_t row = std::size_t(user) * job.user_antennas + n;
        for (int ap = get_lane_index(group); ap < job.aps; ap += ThreadGroup::kLaneCount) {
          const double amplitude = layout_.links[std::size_t(ap) * job.users + user];
          const double* fading = fading_ + 2 * (row * job.aps + ap) * job.ap_antennas;
          for (int m = 0; m < job.ap_antennas; ++m, fading += 2) {
            float* to = &h.at<float>(user, n, ap, m);
            to[0] = amplitude * fading[0], to[1] = amplitude * fading[1];
          }
        }
      }
    });
  }

 private:
  CFPERF_INLINE static std::size_t count_components(const DrawChannelsJob& job) {
    return std::size_t(2) * job.users * job.user_antennas * job.aps * job.ap_antennas;
  }
  Layout layout_;
  double* fading_;
};

class DrawLabels {
 public:
  CFPERF_INLINE DrawLabels(const DrawLabelsJob& job, Arena& arena)
      : uniform_(allocate_random_vector(arena, job.length)) {}
  static double estimate_cost(const DrawLabelsJob& job) { return 50 + job.length; }

  template <class ThreadGroup>
  CFPERF_INLINE void solve(ThreadGroup& group, const DrawLabelsJob& job, Index drop) const {
    create_stream(job, drop, kLabels).draw_uniform(group, job.length, uniform_);
    const Slice labels = job.labels.at(job.batch, drop);
    parallel_for(group, job.length,
                 [&](int i) { labels.at<std::int32_t>(i) = uniform_[i] * job.count; });
  }

 private:
  double* uniform_;
};

SolverChoice<DrawGains> select_solver(const DrawGainsJob&, SolverTag);
SolverChoice<DrawChannels> select_solver(const DrawChannelsJob&, SolverTag);
SolverChoice<DrawLabels> select_solver(const DrawLabelsJob&, SolverTag);

}  // namespace CFPERF_TARGET
}  // namespace cfperf
