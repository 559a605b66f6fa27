// The CPU build of the solvers.
#include <cstdio>

#include "cases.hpp"
#include "cfperf/solve.hpp"

namespace cfperf::testing {

std::vector<CaseResult> run_on_one_thread() {
  return Cases().run_general([](const auto& job) { solve(job); });
}

std::vector<CaseResult> run_inlined_cases_on_one_thread() {
  return Cases().run_inlined([](const auto& job) { solve(job); });
}

// Enters the interior-point stage after a few dual iterations, and reports only its bounds.
struct EarlyInteriorPoint : MaxMin {
  using MaxMin::MaxMin;

  template <class ThreadGroup>
  void solve(ThreadGroup& group, const MaxMinJob& job, Index drop) {
    const auto ignore_allocation = [] {};
    Progress progress;
    network.read_drop(group, job, drop, true);
    run_first_stage(group, job.tol, 10, false, progress, ignore_allocation);
    run_interior_point(group, job.tol, job.max_iterations, progress, ignore_allocation);
    write_status(group, job, drop, progress.bracket, progress.iterations);
  }
};

// Sparse drawn gains, on three threads, through the pilot search, every max-min stage and the
// uplink.
template <int kUserCount>
static int check_sparse_gains() {
  constexpr int kDropCount = 24, kApCount = 37, kPilotCount = 6;
  const Execution threads{3, std::size_t(-1), {}};
  std::vector<double> index(kDropCount), gain(kDropCount * kApCount * kUserCount);
  for (int i = 0; i < kDropCount; ++i) index[i] = i;
  DrawGainsJob draw;
  draw.batch = kDropCount, draw.aps = kApCount, draw.users = kUserCount, draw.near = 0.01,
  draw.far = 0.05;
  draw.side = 0.3, draw.shadowing_db = 8, draw.unit_gain_db = -15;
  draw.index = row_major(index.data()), draw.gain = row_major(gain.data(), {kApCount, kUserCount});
  solve(draw, threads);
  std::mt19937 random(2);
  for (double& value : gain) value *= random() % 12 == 0;

  const double one = 1;
  NetworkJob network;
  network.batch = kDropCount, network.aps = kApCount, network.users = kUserCount,
  network.antennas = 4;
  network.gain = draw.gain;
  network.budget = network.noise = network.ap_noise = network.pilot_energy = uniform(&one);
  std::vector<std::int32_t> assigned(kDropCount * kUserCount), iterations(kDropCount);
  AssignPilotsJob search;
  static_cast<NetworkJob&>(search) = network;
  search.pilot_count = kPilotCount, search.assigned = row_major(assigned.data(), {kUserCount});
  solve(search, threads);
  const std::vector<double> labels(assigned.begin(), assigned.end());
  network.pilots = row_major(labels.data(), {kUserCount});

  int failure_count = 0;
  const auto check_certificate = [&](auto job, bool uplink) {
    std::vector<double> power(kDropCount * kUserCount * (uplink ? 1 : kApCount)),
        se(kDropCount * kUserCount);
    double objective[kDropCount], bound[kDropCount];
    bool converged[kDropCount], unserved[kDropCount * kUserCount];
    static_cast<NetworkJob&>(job) = network;
    job.power = uplink ? row_major(power.data(), {kUserCount})
                       : row_major(power.data(), {kApCount, kUserCount});
    job.se = row_major(se.data(), {kUserCount}), job.unserved = row_major(unserved, {kUserCount});
    job.objective = row_major(objective), job.upper_bound = row_major(bound);
    job.converged = row_major(converged), job.iterations = row_major(iterations.data());
    solve(job, threads);
    bool passed = std::count(converged, converged + kDropCount, true) == kDropCount;
    if constexpr (std::is_same_v<decltype(job), MaxMinJob>) {
      const std::vector<double> expected(objective, objective + kDropCount);
      run_batch<EarlyInteriorPoint>(job, kDropCount, threads);
      passed &= *std::max_element(iterations.begin(), iterations.end()) > 10;
      for (int i = 0; i < kDropCount; ++i) {
        passed &= converged[i] && std::abs(objective[i] / expected[i] - 1) < job.tol;
      }
    }
    std::printf("%-20s on sparse gains: %s\n", job.kName, passed ? "ok" : "FAILED");
    failure_count += !passed;
  };
  check_certificate(MaxMinJob(), false);
  check_certificate(UplinkMaxMinJob(), true);
  return failure_count;
}

// The uplink has a stage in float for the larger one.
int check_cpu_only_solvers() { return check_sparse_gains<13>() + check_sparse_gains<19>(); }

}  // namespace cfperf::testing
