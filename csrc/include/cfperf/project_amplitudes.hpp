// Euclidean projection of rows onto {x >= 0, |x| <= 1}: clip at zero, then shrink.
#pragma once

#include "cfperf/core/arena.hpp"
#include "cfperf/core/solver_choice.hpp"
#include "cfperf/core/thread_group.hpp"
#include "cfperf/jobs.hpp"
#include "cfperf/linalg/transfer.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// The factor that brings a clipped row of this squared length into the unit ball.
template <class T, class P>
CFPERF_INLINE P compute_shrink_factor(P squared_length) {
  return T(1) / sqrt(max(P{} + T(1), squared_length));
}

// One problem is a block of rows. They go a pack at a time, so that the sums and roots vectorize.
class ProjectAmplitudes {
 public:
  static constexpr int kRowsPerProblem = kWidth<float> > 1 ? 256 : 64;

  CFPERF_INLINE ProjectAmplitudes(const ProjectAmplitudesJob&, Arena&) {}
  static double estimate_cost(const ProjectAmplitudesJob& job) {
    return kRowsPerProblem * (1 + 0.1 * job.length);
  }
  CFPERF_INLINE static Index count_problems(const ProjectAmplitudesJob& job) {
    return (job.batch.size() + kRowsPerProblem - 1) / kRowsPerProblem;
  }

  template <class ThreadGroup>
  CFPERF_STEP void solve(ThreadGroup& group, const ProjectAmplitudesJob& job, Index block) const {
    const Index first = block * kRowsPerProblem;
    const int count = int(min(Index(kRowsPerProblem), job.batch.size() - first));
    const ProblemRange x(job.x, job.batch, first, count),
        out(job.projected, job.batch, first, count);
    const Index step = job.x.stride[0], out_step = job.projected.stride[0];
    job.x.at(job.batch, 0).dispatch_real_type([&](auto type) {
      using T = decltype(type);
      constexpr std::integral_constant<Index, sizeof(T)> kElementBytes;
      if (!(x.is_evenly_spaced && out.is_evenly_spaced && step == kElementBytes &&
            out_step == kElementBytes)) {
        project_rows<T, false>(group, count, job.length, x, step, out, out_step);
      } else if (job.length > 0 && job.length < kWidth<T>) {
        project_rows<T, true>(group, count, job.length, x.get_strided_accessor(), kElementBytes,
                              out.get_strided_accessor(), kElementBytes);
      } else {
        project_rows<T, false>(group, count, job.length, x.get_strided_accessor(), kElementBytes,
                               out.get_strided_accessor(), kElementBytes);
      }
    });
  }

 private:
  // A `IsShort` row is less than one pack.
  template <class T, bool IsShort, class ThreadGroup, class From, class To, class Step>
  CFPERF_STEP static void project_rows(ThreadGroup& group, int count, int length, From from,
                                       Step step, To to, Step out_step) {
    constexpr int n = kWidth<T>;
    const int tail_length = length & (n - 1), body_length = IsShort ? 0 : length - tail_length;
    const auto load_clipped = [=](const char* row, int i, int element_count) {
      return positive_part(
          gather<T>(reinterpret_cast<const T*>(row + i * step), step, element_count));
    };
    const auto sum_squares = [=, &group](const char* row, T prescale) {
      Pack<T> sum = IsShort || tail_length
                        ? square(prescale * load_clipped(row, body_length, tail_length))
                        : Pack<T>{};
      for_each_lane_pack<T>(group, body_length,
                            [&](int i) { sum += square(prescale * load_clipped(row, i, n)); });
      return sum;
    };
    const auto write_scaled_row = [=, &group](const char* row, char* out, T prescale, T factor) {
      const auto store_pack = [=](int i, int element_count) {
        const Pack<T> value = factor * (prescale * load_clipped(row, i, element_count));
        scatter(reinterpret_cast<T*>(out + i * out_step), out_step, element_count, value);
      };
      for_each_lane_pack<T>(group, body_length, [&](int i) {
        prefetch(row, (Index(n) * length + i) * step);  // the next group, if rows are adjacent
        store_pack(i, n);
      });
      if (IsShort || tail_length) store_pack(body_length, tail_length);
    };
    for_each_row(group, round_up_to_pack<T>(count) / n, [=, &group](int row_block) {
      const int first = row_block * n, row_count = min(n, count - first);
      Pack<T> sums[n];
      CFPERF_UNROLL
      for (int j = 0; j < n; ++j) sums[j] = sum_squares(from(first + min(j, row_count - 1)), 1);
      const Pack<T> shrink =
          compute_shrink_factor<T>(group.combine_lanes(reduce_each_pack(sums), Add{}));
      T factors[n];
      store(factors, shrink);
      for (int j = 0; j < row_count; ++j)
        write_scaled_row(from(first + j), to(first + j), 1, factors[j]);
      if (reduce_pack(shrink == 0 ? splat(T(1)) : Pack<T>{}, Add{}) == 0) return;
      for (int j = 0; j < row_count; ++j) {
        if (factors[j] != 0) continue;
        const T prescale = kIsFloat<T> ? T(0x1p-80) : T(0x1p-600);  // the squares overflowed
        const T length = sqrt(reduce_lanes(group, sum_squares(from(first + j), prescale)));
        write_scaled_row(from(first + j), to(first + j), prescale, 1 / length);
      }
    });
  }
};

template <class Body>
void with_solver(const ProjectAmplitudesJob& job, Body body) {
  body(SolverChoice<ProjectAmplitudes>{}, ProjectAmplitudes::count_problems(job));
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
