// The APs that can serve each user, as index ranges. With serving masks or truncated gains, a pass
// over a user's APs skips the others, so its cost does not grow with the size of the network.
#pragma once

#include "cfperf/core/arena.hpp"
#include "cfperf/core/thread_group.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// Range r is [bounds[2 r], bounds[2 r + 1]). Null bounds stand for the single range [0, ap_count).
struct Support {
  int ap_count, range_count = 1;
  const int* bounds = nullptr;
};

// As `for_each_lane_pack`, over the packs of a support. Each pack goes to the lane that
// `for_each_lane_pack` gives it to.
template <class T, class ThreadGroup, class Body>
CFPERF_INLINE void for_each_lane_pack(ThreadGroup& group, Support support, Body body) {
  int begin = 0, end = support.ap_count, range = 0;
  do {
    if (support.bounds) begin = support.bounds[2 * range], end = support.bounds[2 * range + 1];
    CFPERF_GPU_UNROLL(2)
    for (int m = begin + get_lane_index(group) * kWidth<T>; m < end;
         m += ThreadGroup::kLaneCount * kWidth<T>)
      body(m);
  } while (++range < support.range_count);
}

class SupportTable {
 public:
  SupportTable() = default;
  CFPERF_INLINE SupportTable(int ap_count, int user_count, Arena& arena)
      : max_range_count_(1 + ap_count / kMinApsPerRange),
        rows_(arena.allocate_table<int>(user_count, 1 + 2 * max_range_count_)) {}

  CFPERF_INLINE Support get_support(int user, int ap_count) const {
    return has_ranges_ ? Support{ap_count, rows_[user][0], rows_[user] + 1} : Support{ap_count};
  }
  // Whether most entries of `quality` were zero.
  CFPERF_INLINE bool is_sparse() const { return is_sparse_; }

  // Covers the positive entries of quality[user][ap], in blocks of one float pack for each lane.
  template <class ThreadGroup>
  CFPERF_STEP void find_ranges(ThreadGroup& group, Table<double> quality, int user_count,
                               int ap_count) {
    constexpr int kBlockWidth = ThreadGroup::kLaneCount * kWidth<float>;
    // One sample for each user spares dense networks a scan of the table.
    double zero_count = 0;
    for (int k = get_lane_index(group); k < user_count; k += ThreadGroup::kLaneCount) {
      zero_count += !(quality[k][kSampleStride * k % ap_count] > 0);
    }
    const bool is_sparse = group.combine_lanes(zero_count, Add{}) > 0.5 * user_count;
    const bool has_ranges = is_sparse && ap_count >= kMinBlockCount * kBlockWidth;
    update_solver(group, [&] { is_sparse_ = is_sparse, has_ranges_ = has_ranges; });
    if (!has_ranges) return;
    parallel_for(group, user_count, [&](int k) {
      int *bounds = rows_[k] + 1, count = 0;
      bounds[0] = bounds[1] = 0;
      for (int m = 0; m < ap_count; ++m) {
        if (!(quality[k][m] > 0)) continue;
        const int begin = m / kBlockWidth * kBlockWidth;
        if (count == 0 || (begin > bounds[2 * count - 1] && count < max_range_count_)) {
          bounds[2 * count++] = begin;
        }
        bounds[2 * count - 1] = min(begin + kBlockWidth, ap_count);
      }
      rows_[k][0] = count;
    });
  }

 private:
  // Bounds the table's size. A user's last range extends over all its remaining APs.
  static constexpr int kMinApsPerRange = 16;
  static constexpr int kMinBlockCount = 4;  // in shorter rows, ranges cost more than they save
  static constexpr int kSampleStride = 7;   // not 1, because user k is often placed at AP k

  int max_range_count_ = 0;
  Table<int> rows_{};  // [user]: the range count, then the bounds
  bool is_sparse_ = false, has_ranges_ = false;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
