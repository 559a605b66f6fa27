// Seeded jobs for every operation that a GPU can run, with the memory of their arrays.
#pragma once

#include <complex>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "cfperf/jobs.hpp"

namespace cfperf::testing {

struct CaseResult {
  std::string name;
  double tolerance;
  std::vector<double> values;
  bool succeeded;
};

// Every array is a separate allocation of exactly its size, so that AddressSanitizer sees overruns.
class Cases {
 public:
  static constexpr int kDropCount = 2;

  // Runs every case through solve(job).
  template <class Solve>
  std::vector<CaseResult> run_general(Solve solve) {
    run_hermitian_case<std::complex<float>>(solve, 11, 3, kDropCount, 1e-5);
    run_hermitian_case<double>(solve, 5, 1, 9, 1e-13);
    run_projection_case(solve, 19);
    for (bool has_all_options : {false, true}) {
      run_power_case<MaxMinJob>(solve, has_all_options, has_all_options ? 1e-6 : 1e-4,
                                [](auto&) {});
      run_power_case<ApgJob>(solve, has_all_options, 1e-3, [](auto&) {});
      run_power_case<ApgJob>(solve, has_all_options, has_all_options ? 1e-5 : 1e-4, [&](auto& job) {
        job.goal = has_all_options ? PowerObjective::kSumSe : PowerObjective::kSoftMin;
      });
      run_power_case<UplinkApgJob>(solve, has_all_options, 1e-4,
                                   [](auto& job) { job.goal = PowerObjective::kProportionalFair; });
      for (auto method : {BeamMethod::kDual, BeamMethod::kWmmse, BeamMethod::kZf}) {
        run_sum_rate_case(solve, method, has_all_options ? 3 : 5, has_all_options);
      }
    }
    run_sum_rate_case(solve, BeamMethod::kDual, 14, false);
    run_sum_rate_case(solve, BeamMethod::kDual, 6, true);  // reaches the search over served users
    for (int length : {0, 3}) run_projection_case(solve, length);
    // Truncated gains, so that the solver skips APs and removes co-pilot users. 70 APs are over
    // four packs.
    run_power_case<MaxMinJob, 70>(solve, false, 1e-4, [&](auto& job) { truncate_gains(job); });
    for (bool has_all_options : {false, true})
      run_power_case<UplinkMaxMinJob>(solve, has_all_options, 1e-9, [](auto&) {});
    run_power_case<UplinkMaxMinJob, 11, 19>(solve, false, 1e-4,
                                            [](auto&) {});  // with its stage in float
    // Sparse gains at a high SNR need the inverse iteration.
    run_power_case<UplinkMaxMinJob, 70, 13>(solve, false, 1e-12,
                                            [&](auto& job) { truncate_gains(job, 1e4); });
    run_draw_and_pilot_cases(solve);
    return results_;
  }

  // The cases that have an inlined kernel, at odd sizes that reach every size class.
  template <class Solve>
  std::vector<CaseResult> run_inlined(Solve solve) {
    for (int order : {1, 3, 7, 13, 29, 37}) {
      run_hermitian_case<std::complex<float>>(solve, order, order > 30 ? 19 : 5, kDropCount, 1e-5);
    }
    run_hermitian_case<double>(solve, 35, 1, kDropCount, 1e-13);
    for (bool has_all_options : {false, true})
      run_power_case<MaxMinJob>(solve, has_all_options, 1e-4, [](auto&) {});
    run_power_case<MaxMinJob, 70>(solve, false, 1e-4, [&](auto& job) { truncate_gains(job); });
    run_power_case<MaxMinJob, 23, 19>(
        solve, false, 1e-4, [&](auto& job) { job.serving = draw_mask(job.aps, job.users); });
    // Light loads finish in the first stage, and full load is deferred.
    run_sum_rate_case<9>(solve, BeamMethod::kDual, 3, false);
    run_sum_rate_case<15>(solve, BeamMethod::kDual, 11, false);
    run_sum_rate_case<25>(solve, BeamMethod::kDual, 17, false);
    run_sum_rate_case<1>(solve, BeamMethod::kDual, 3, false);
    return results_;
  }

 private:
  double uniform(double low, double high) { return low + (high - low) * (random_() / 0x1p32); }

  template <class T, class Value>
  T* allocate_filled(std::size_t count, Value value) {
    std::shared_ptr<T[]> block(new T[count]);
    for (std::size_t i = 0; i < count; ++i) block[i] = value(i);
    memory_.push_back(block);
    return block.get();
  }
  template <class T>
  T* allocate_zeros(std::size_t count) {
    return allocate_filled<T>(count, [](auto) { return T{}; });
  }
  Array draw_positive_array(int length) {
    return row_major(
        allocate_filled<double>(kDropCount * length, [&](auto) { return uniform(0.5, 2); }),
        {length});
  }
  Array draw_mask(int aps, int users) {
    return row_major(
        allocate_filled<bool>(kDropCount * aps * users, [&](auto) { return uniform(0, 1) < 0.6; }),
        {aps, users});
  }
  void truncate_gains(NetworkJob& job, double scale = 1) {
    auto* gain = reinterpret_cast<double*>(job.gain.data);
    for (int i = 0; i < kDropCount * job.aps * job.users; ++i)
      gain[i] *= scale * (uniform(0, 1) < 0.08);
  }
  template <class S>
  S draw_number() {
    if constexpr (std::is_floating_point_v<S>)
      return uniform(-1, 1);
    else
      return {float(uniform(-1, 1)), float(uniform(-1, 1))};
  }

  template <class S, class Solve>
  void run_hermitian_case(Solve solve, int n, int sides, int count, double tolerance) {
    HermitianSolveJob job;
    job.batch = count, job.order = n, job.sides = sides;
    const auto entry = [&](std::size_t i) {
      return i % (n * n) % (n + 1) ? draw_number<S>() : S(2 * n);
    };
    const S* a = allocate_filled<S>(count * n * n, entry);
    const S* b = allocate_filled<S>(count * n * sides, [&](auto) { return draw_number<S>(); });
    const S* x = allocate_zeros<S>(count * n * sides);
    const std::int32_t* status = allocate_zeros<std::int32_t>(count);
    job.a = row_major(a, {n, n}), job.b = row_major(b, {n, sides}),
    job.x = row_major(x, {n, sides});
    job.status = row_major(status);
    solve(job);
    CaseResult result{job.kName, tolerance, {}, true};
    for (int row = 0; row < count * n; ++row) {
      const int i = row % n, top = row - i;
      for (int k = 0; k < sides; ++k) {
        std::complex<double> residual = b[row * sides + k];
        for (int j = 0; j < n; ++j) {
          const std::complex<double> upper = j < i ? a[(top + j) * n + i] : a[row * n + j];
          residual -=
              (j < i ? std::conj(upper) : upper) * std::complex<double>(x[(top + j) * sides + k]);
        }
        result.succeeded &= status[row / n] == job.kSolved && std::abs(residual) < tolerance;
        result.values.push_back(1 + std::real(x[row * sides + k]));
      }
    }
    results_.push_back(result);
  }

  template <class Solve>
  void run_projection_case(Solve solve, int length) {
    ProjectAmplitudesJob job;
    job.batch = 70, job.length = length;
    const float* projected = allocate_zeros<float>(70 * length);
    job.x = row_major(
        allocate_filled<float>(70 * length, [&](auto) { return draw_number<float>(); }), {length});
    job.projected = row_major(projected, {length});
    solve(job);
    results_.push_back({job.kName, 1e-6, {projected, projected + 70 * length}, true});
  }

  // `has_all_options` adds a mask, weights, non-orthogonal pilots and a user that nobody reaches.
  template <class Job, int kApCount = 11, int kUserCount = 6, class Solve, class Adjust>
  void run_power_case(Solve solve, bool has_all_options, double tol, Adjust adjust) {
    constexpr bool kUplink =
        std::is_same_v<Job, UplinkApgJob> || std::is_same_v<Job, UplinkMaxMinJob>;
    Job job;
    job.batch = kDropCount, job.aps = kApCount, job.users = kUserCount, job.antennas = 2,
    job.tol = tol;
    const auto gain = [&](std::size_t i) {
      return has_all_options && i % kUserCount == 2 ? 0 : std::exp(uniform(-4, 2));
    };
    job.gain = row_major(allocate_filled<double>(kDropCount * kApCount * kUserCount, gain),
                         {kApCount, kUserCount});
    job.budget = draw_positive_array(kUplink ? kUserCount : kApCount),
    job.ap_noise = draw_positive_array(kApCount);
    job.noise = draw_positive_array(kUserCount), job.pilot_energy = draw_positive_array(kUserCount);
    if (has_all_options) {
      job.serving = draw_mask(kApCount, kUserCount), job.weights = draw_positive_array(kUserCount);
      const auto overlap = [&](auto) { return uniform(0, 0.1); };
      job.overlap = row_major(allocate_filled<float>(kDropCount * kUserCount * kUserCount, overlap),
                              {kUserCount, kUserCount});
    } else {
      job.pilots =
          row_major(allocate_filled<double>(kDropCount * kUserCount, [](auto i) { return i % 4; }),
                    {kUserCount});
    }
    job.power = kUplink ? row_major(allocate_zeros<double>(kDropCount * kUserCount), {kUserCount})
                        : row_major(allocate_zeros<double>(kDropCount * kApCount * kUserCount),
                                    {kApCount, kUserCount});
    job.se = row_major(allocate_zeros<double>(kDropCount * kUserCount), {kUserCount});
    job.unserved = row_major(allocate_zeros<bool>(kDropCount * kUserCount), {kUserCount});
    job.upper_bound = row_major(allocate_zeros<double>(kDropCount));
    const std::int32_t* status = allocate_zeros<std::int32_t>(kDropCount);
    job.status = row_major(status);
    adjust(job);
    solve_and_record(solve, job);
    for (int drop = 0; drop < kDropCount; ++drop) {
      const Status actual = Status(status[drop]);
      results_.back().succeeded &= actual == Status::kCertified || actual == Status::kConverged;
    }
  }

  // `has_all_options` adds a mask, two streams per user and every family of power constraints.
  template <int kApCount = 4, class Solve>
  void run_sum_rate_case(Solve solve, BeamMethod method, int users, bool has_all_options) {
    constexpr int kAntennasPerAp = 3;
    SumRateJob job;
    job.batch = kDropCount, job.users = users, job.user_antennas = 2, job.aps = kApCount,
    job.ap_antennas = kAntennasPerAp;
    job.method = method, job.streams_per_user = has_all_options ? 2 : 1, job.tol = 1e-3;
    using Number = std::complex<float>;
    const int streams = users * job.streams_per_user;
    job.h = row_major(allocate_filled<Number>(kDropCount * users * 2 * kApCount * kAntennasPerAp,
                                              [&](auto) { return draw_number<Number>(); }),
                      {users, 2, kApCount, kAntennasPerAp});
    job.noise = draw_positive_array(users), job.ap_power = draw_positive_array(kApCount),
    job.weights = draw_positive_array(users);
    if (has_all_options) {
      job.serving = draw_mask(kApCount, users);
      job.antenna_power = cfperf::uniform(allocate_filled<double>(1, [](auto) { return 0.6; }));
      job.total_power = cfperf::uniform(allocate_filled<double>(1, [](auto) { return 3.0; }));
    }
    job.precoder =
        row_major(allocate_zeros<Number>(kDropCount * kApCount * kAntennasPerAp * streams),
                  {kApCount, kAntennasPerAp, streams});
    job.rate = row_major(allocate_zeros<double>(kDropCount * users), {users});
    if (kApCount == 4)
      job.trace = row_major(allocate_zeros<double>(kDropCount * 7), {job.trace_length = 7});
    solve_and_record(solve, job);
  }

  // Drawn values agree to rounding, since this build may contract products and sums.
  template <class Solve>
  void run_draw_and_pilot_cases(Solve solve) {
    constexpr int kApCount = 7, kUserCount = 9, kPilotCount = 4;
    const Array index =
        row_major(allocate_filled<double>(kDropCount, [](auto i) { return 5 + i; }));
    const auto record = [&](const char* name, double tolerance, const auto* values, int count) {
      results_.push_back({name, tolerance, {values, values + kDropCount * count}, true});
    };
    DrawGainsJob gains;
    gains.batch = kDropCount, gains.index = index, gains.aps = kApCount, gains.users = kUserCount;
    gains.near = 0.01, gains.far = 0.05, gains.shadowing_db = 8;
    const double* gain = allocate_zeros<double>(kDropCount * kApCount * kUserCount);
    gains.gain = row_major(gain, {kApCount, kUserCount});
    solve(gains);
    record(gains.kName, 1e-11, gain, kApCount * kUserCount);

    DrawChannelsJob channels;
    static_cast<LayoutJob&>(channels) = gains;
    channels.user_antennas = 2, channels.ap_antennas = 3;
    const auto* h = allocate_zeros<std::complex<float>>(kDropCount * kUserCount * 2 * kApCount * 3);
    channels.h = row_major(h, {kUserCount, 2, kApCount, 3});
    solve(channels);
    record(channels.kName, 1e-6, reinterpret_cast<const float*>(h),
           2 * kUserCount * 2 * kApCount * 3);

    DrawLabelsJob labels;
    labels.batch = kDropCount, labels.index = index, labels.length = kUserCount,
    labels.count = kPilotCount;
    const std::int32_t* label = allocate_zeros<std::int32_t>(kDropCount * kUserCount);
    labels.labels = row_major(label, {kUserCount});
    solve(labels);
    record(labels.kName, 0, label, kUserCount);

    for (auto method : {PilotMethod::kGreedy, PilotMethod::kLeastContaminated}) {
      AssignPilotsJob job;
      job.batch = kDropCount, job.aps = kApCount, job.users = kUserCount, job.method = method,
      job.pilot_count = kPilotCount;
      job.gain = gains.gain, job.budget = draw_positive_array(kApCount),
      job.ap_noise = draw_positive_array(kApCount);
      job.noise = draw_positive_array(kUserCount),
      job.pilot_energy = draw_positive_array(kUserCount);
      job.pilots = row_major(
          allocate_filled<double>(kDropCount * kUserCount, [&](auto i) { return label[i]; }),
          {kUserCount});
      const std::int32_t* assigned = allocate_zeros<std::int32_t>(kDropCount * kUserCount);
      job.assigned = row_major(assigned, {kUserCount});
      solve(job);
      record(job.kName, 0, assigned, kUserCount);
    }
  }

  template <class Solve, class Job>
  void solve_and_record(Solve solve, Job& job) {
    const double* objective = allocate_zeros<double>(kDropCount);
    const bool* converged = allocate_zeros<bool>(kDropCount);
    job.objective = row_major(objective), job.converged = row_major(converged);
    job.iterations = row_major(allocate_zeros<std::int32_t>(kDropCount));
    solve(job);
    const bool succeeded = converged[0] && converged[1] && objective[0] > 0 && objective[1] > 0;
    results_.push_back({job.kName, 3 * job.tol, {objective, objective + kDropCount}, succeeded});
  }

  std::mt19937 random_{1};
  std::vector<std::shared_ptr<void>> memory_;
  std::vector<CaseResult> results_;
};

std::vector<CaseResult> run_on_one_thread();
std::vector<CaseResult> run_inlined_cases_on_one_thread();
// Problems that a first stage finished, and that it left to the general kernel.
struct StageCounts {
  int finished = 0, deferred = 0;
};
std::vector<CaseResult> run_on_general_groups();
std::vector<CaseResult> run_on_inlined_groups(int warp_count, StageCounts& counts);
// Each returns its number of failures.
int check_cpu_only_solvers();
int check_cascade();
int check_launch_policy();

}  // namespace cfperf::testing
