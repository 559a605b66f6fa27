// The minimum and maximum of a contiguous array, in one pass on one thread, for input validation.
#pragma once

#include "cfperf/core/execution.hpp"
#include "cfperf/core/thread_group.hpp"
#include "cfperf/jobs.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

inline void solve(const FiniteRangeJob& job, const Execution& = {}) {
  const Slice block{nullptr, job.type, nullptr};
  block.dispatch_real_type([&](auto type) {
    using T = decltype(type);
    constexpr int kAccumulatorCount = 4;
    const T* values = static_cast<const T*>(job.values);
    const Index count = job.count * (block.is_complex() ? 2 : 1);
    T low = kInfinity<T>, high = -kInfinity<T>, nan_accumulator = 0;
    Index i = 0;
    if (count >= kAccumulatorCount * kWidth<T>) {
      Pack<T> lows[kAccumulatorCount], highs[kAccumulatorCount],
          nan_accumulators[kAccumulatorCount] = {};
      for (int j = 0; j < kAccumulatorCount; ++j) lows[j] = splat(low), highs[j] = splat(high);
      for (; i + kAccumulatorCount * kWidth<T> <= count; i += kAccumulatorCount * kWidth<T>) {
        CFPERF_UNROLL
        for (int j = 0; j < kAccumulatorCount; ++j) {
          const Pack<T> x = load(values + i + j * kWidth<T>);
          lows[j] = min(x, lows[j]), highs[j] = max(x, highs[j]), nan_accumulators[j] += x * T(0);
        }
      }
      for (int j = 0; j < kAccumulatorCount; ++j) {
        low = min(-reduce_pack(-lows[j], Maximum{}), low),
        high = max(reduce_pack(highs[j], Maximum{}), high);
        nan_accumulator += reduce_pack(nan_accumulators[j], Add{});
      }
    }
    for (; i < count; ++i) {
      low = min(values[i], low), high = max(values[i], high), nan_accumulator += values[i] * T(0);
    }
    job.range[0] = low + nan_accumulator, job.range[1] = high + nan_accumulator;
  });
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
