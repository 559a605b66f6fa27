// Solves A X = B for Hermitian positive definite A, reading only its upper triangle.
#pragma once

#include <stdexcept>

#include "cfperf/core/solver_choice.hpp"
#include "cfperf/jobs.hpp"
#include "cfperf/linalg/cholesky.hpp"
#include "cfperf/linalg/lane_cholesky.hpp"
#include "cfperf/linalg/transfer.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// The tuning constants of the CPU solvers.
struct HermitianSolveSettings {
  // One system per SIMD lane fills the packs of short rows, but multiplies the working set by the
  // pack width. These sizes bound that working set.
  static constexpr int kMaxLaneOrder = 40;
  static constexpr int kMaxLaneSideElements = 96;
  // Above this order, reading one matrix takes long enough to poll for cancellation.
  static constexpr int kMinPollingOrder = 256;
};

// S is the element type of all three arrays.
template <class S>
class HermitianSolve {
 public:
  using T = typename Matrix<S>::Real;

  CFPERF_INLINE HermitianSolve(const HermitianSolveJob& job, Arena& arena)
      : cholesky_(job.order, job.sides, arena) {}

  static double estimate_cost(const HermitianSolveJob& job) {
    return 50 + job.order * (job.order + job.sides) * (1 + job.order / 100.0);
  }

  template <class ThreadGroup>
  CFPERF_STEP void solve(ThreadGroup& group, const HermitianSolveJob& job, Index problem) const {
    const Slice a = job.a.at(job.batch, problem), b = job.b.at(job.batch, problem);
    const Slice x = job.x.at(job.batch, problem);
    const Matrix<S> system = cholesky_.system;
    const int order = job.order, rhs_count = job.sides,
              rhs_column = cholesky_.get_rhs_column(order);
    prefetch_next(job.a, job.batch, problem, order * Index(order * sizeof(S)));
    prefetch_next(job.b, job.batch, problem, order * Index(rhs_count * sizeof(S)));
    for_each_row(group, order, [&](int i) {
      if (order > HermitianSolveSettings::kMinPollingOrder)
        group.poll_cancellation(order + rhs_count);
      const int first = i / kWidth<T> * kWidth<T>;
      read_row(group, &a.at<char>(i, first), a.stride[1], order - first, system, i, first);
      read_row(group, &b.at<char>(i), b.stride[1], rhs_count, system, i, rhs_column);
    });
    const bool is_positive = cholesky_.factorize(group, order, rhs_count);
    cholesky_.back_substitute(group, order, rhs_count);
    // The first row of the solution depends on all other rows, so it shows any NaN or infinity.
    const T nan_accumulator = reduce_sum<T>(group, order > 0 ? rhs_count : 0, [&](int j) {
      return norm(system.get_pack(0, rhs_column + j) * T(0));
    });
    for_each_row(group, order, [&](int i) {
      write_row(group, system, i, rhs_column, rhs_count, &x.at<char>(i), x.stride[1]);
    });
    run_on_first_thread(group, [&] {
      job.status.at(job.batch, problem).at<std::int32_t>() =
          job.outcome(is_positive, nan_accumulator == 0);
    });
  }

 private:
  Cholesky<S> cholesky_;
};

// The same with one system in each element of a pack, for rows too short to fill one.
template <class S>
class LaneHermitianSolve {
 public:
  using T = typename Matrix<S>::Real;
  static constexpr int kComponentCount = sizeof(S) / sizeof(T), kSystemCount = kWidth<T>;

  LaneHermitianSolve(const HermitianSolveJob& job, Arena& arena)
      : cholesky_(job.order, job.sides, arena) {}

  static bool supports_job(const HermitianSolveJob& job) {
    const auto is_contiguous = [&](const Array& array, int width) {
      return (width == 1 || array.stride[1] == sizeof(S)) &&
             (job.order == 1 || array.stride[0] == Index(width * sizeof(S)));
    };
    const bool is_small = job.order <= HermitianSolveSettings::kMaxLaneOrder &&
                          job.order * job.sides <= HermitianSolveSettings::kMaxLaneSideElements &&
                          job.sides <= kSystemCount / 2;
    return is_small && job.batch.size() >= kSystemCount && is_contiguous(job.a, job.order) &&
           is_contiguous(job.b, job.sides) && is_contiguous(job.x, job.sides);
  }
  static double estimate_cost(const HermitianSolveJob& job) {
    return 2 * HermitianSolve<S>::estimate_cost(job);
  }
  static Index count_problems(const HermitianSolveJob& job) {
    return (job.batch.size() + kSystemCount - 1) / kSystemCount;
  }

  template <class ThreadGroup>
  CFPERF_STEP void solve(ThreadGroup& group, const HermitianSolveJob& job, Index block) const {
    const Index first = block * kSystemCount;
    const int count = int(min(Index(kSystemCount), job.batch.size() - first)), order = job.order;
    const auto read_lanes = [&](const Array& array, int length, T* lanes) {
      const ProblemRange from(array, job.batch, first, count);
      transpose<T>(
          group, count, length,
          [&](int i, int j) {
            return load_partial(reinterpret_cast<const T*>(from(i)) + j, length - j);
          },
          [&](int j, int, Pack<T> values) { store(lanes + j * kSystemCount, values); });
    };
    const int length = kComponentCount * order * job.sides;
    read_lanes(job.a, kComponentCount * order * order, cholesky_.matrix);
    read_lanes(job.b, length, cholesky_.rhs_values);
    Pack<T> is_positive = cholesky_.solve(order, job.sides).is_positive, nan_accumulator{};
    const ProblemRange x(job.x, job.batch, first, count),
        status(job.status, job.batch, first, count);
    transpose<T>(
        group, length, count,
        [&](int j, int) {
          nan_accumulator += load(cholesky_.rhs_values + j * kSystemCount) * T(0);
          return load(cholesky_.rhs_values + j * kSystemCount);
        },
        [&](int i, int j, Pack<T> values) {
          store_partial(reinterpret_cast<T*>(x(i)) + j, values, length - j);
        });
    T flags[2][kSystemCount];
    store(flags[0], is_positive), store(flags[1], nan_accumulator);
    for (int i = 0; i < count; ++i) {
      *reinterpret_cast<std::int32_t*>(status(i)) = job.outcome(flags[0][i] > 0, flags[1][i] == 0);
    }
  }

 private:
  LaneCholesky<S> cholesky_;
};

// The same on a GPU, for at most `MaxOrder` unknowns, with one column in each thread's registers.
template <class S, int MaxOrder>
class ColumnHermitianSolve {
 public:
  using T = typename Matrix<S>::Real;
  static constexpr int kGroupSize = MaxOrder;
  static constexpr int kMaxRegisters =
      MaxOrder <= 16 && sizeof(S) <= 8 ? 80 : 168;  // 24 or 12 warps

  CFPERF_INLINE ColumnHermitianSolve(const HermitianSolveJob&, Arena& arena)
      // The padding puts the thread groups of one warp on different banks of shared memory.
      : cholesky_(arena.allocate_vector<char>(ColumnCholesky<S, MaxOrder>::kBytes + 16)) {}

  static bool supports_job(const HermitianSolveJob& job) {
    constexpr Index kMaxStride = INT32_MAX / MaxOrder;  // for 32-bit offsets within a column
    Index address_bits = 0;
    for (const Array* array : {&job.a, &job.b, &job.x}) {
      if (abs(array->stride[0]) > kMaxStride) return false;
      address_bits |= reinterpret_cast<Index>(array->data) | array->stride[0] | array->stride[1];
      for (Index stride : array->batch_stride) address_bits |= stride;
    }
    return job.order <= MaxOrder && address_bits % sizeof(S) == 0;
  }

  template <class ThreadGroup>
  CFPERF_INLINE void solve(ThreadGroup& group, const HermitianSolveJob& job, Index problem) const {
    const auto make_accessor = [&](const Array& array) {
      return [&array, data = array.at(job.batch, problem).data](int i, int j) {
        return reinterpret_cast<Element*>(data + j * array.stride[1] + i * int(array.stride[0]));
      };
    };
    const auto a = make_accessor(job.a);
    const bool is_positive = cholesky_.factorize(
        group, job.order, [&](int i, int j) { return Element(*a(i, j)).value; });
    const auto b = make_accessor(job.b), x = make_accessor(job.x);
    T nan_accumulator = 0;
    cholesky_.solve(
        group, job.order, job.sides, [&](int i, int j) { return Element(*b(i, j)).value; },
        [&](int i, int j, S value) {
          *x(i, j) = {value};
          if (i == 0)
            nan_accumulator += norm(value * T(0));  // every entry of a column affects its first
        });
    nan_accumulator = group.get_warp().combine_lanes(nan_accumulator, Add{});
    if (group.get_rank() == 0) {
      job.status.at(job.batch, problem).at<std::int32_t>() =
          job.outcome(is_positive, nan_accumulator == 0);
    }
  }

 private:
  struct alignas(sizeof(S)) Element {  // one load or store moves both parts
    S value;
  };
  ColumnCholesky<S, MaxOrder> cholesky_;
};

// body(S{}) with the job's element type.
template <class Body>
void dispatch_element_type(const HermitianSolveJob& job, Body body) {
  if (job.a.type != job.b.type || job.a.type != job.x.type) {
    throw std::invalid_argument("a, b and x must have one type");
  }
  job.a.at(job.batch, 0).dispatch_real_type([&](auto real) {
    job.a.at(job.batch, 0).is_complex() ? body(Complex<decltype(real)>{}) : body(real);
  });
}

template <class Body>
void with_solver(const HermitianSolveJob& job, Body body) {
  dispatch_element_type(job, [&](auto element) {
#ifdef CFPERF_GPU_BUILD
    const auto try_columns = [&](auto order) {
      using ColumnSolver = ColumnHermitianSolve<decltype(element), decltype(order)::value>;
      if (!ColumnSolver::supports_job(job)) return false;
      body(SolverChoice<ColumnSolver, GpuKernels::kFixedGroup>{}, job.batch.size());
      return true;
    };
    if (try_columns(IntConstant<4>{}) || try_columns(IntConstant<8>{}) ||
        try_columns(IntConstant<16>{}))
      return;
    if constexpr (sizeof(element) <= 8) {  // a column takes at most 64 registers
      if (try_columns(IntConstant<32>{})) return;
    }
#else
    using LaneSolver = LaneHermitianSolve<decltype(element)>;
    if (LaneSolver::supports_job(job)) return body(SolverChoice<LaneSolver>{}, LaneSolver::count_problems(job));
#endif
    body(SolverChoice<HermitianSolve<decltype(element)>, GpuKernels::kInlined>{}, job.batch.size());
  });
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
