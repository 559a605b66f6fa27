// Solves one power-control drop and one beamforming drop, without Python.
#include <cfperf/solve.hpp>
#include <complex>
#include <cstdint>
#include <cstdio>

using cfperf::row_major;
using cfperf::uniform;

bool solve_power_control() {
  constexpr int kAps = 3, kUsers = 2;
  const double gain[kAps][kUsers] = {{2e-10, 3e-12}, {5e-12, 8e-11}, {1e-11, 2e-11}};
  const double pilots[kUsers] = {0, 0};  // the users share one pilot
  const double watts = 0.2, noise = 6.4e-13, pilot_energy = 20 * 0.1;
  double power[kAps][kUsers], se[kUsers], min_se, bound;
  bool converged, unserved[kUsers];
  std::int32_t iterations;

  cfperf::MaxMinJob job;
  job.aps = kAps, job.users = kUsers, job.antennas = 4, job.prelog = 1 - 20.0 / 200;
  job.gain = row_major(gain[0], {kAps, kUsers});
  job.pilots = row_major(pilots, {kUsers});
  job.budget = uniform(&watts);
  job.noise = job.ap_noise = uniform(&noise);
  job.pilot_energy = uniform(&pilot_energy);
  job.power = row_major(power[0], {kAps, kUsers});
  job.se = row_major(se, {kUsers});
  job.unserved = row_major(unserved, {kUsers});
  job.objective = row_major(&min_se);
  job.upper_bound = row_major(&bound);
  job.converged = row_major(&converged);
  job.iterations = row_major(&iterations);
  cfperf::solve(job);

  std::printf("max-min SE %.4f bit/s/Hz, at most %.4f, in %d iterations\n", min_se, bound,
              iterations);
  return converged;
}

bool solve_beamforming() {
  constexpr int kUsers = 2, kAps = 2, kPerAp = 2;
  const std::complex<double> h[kUsers][kAps * kPerAp] = {
      {{1, 0.5}, {-0.3, 1}, {0.2, 0}, {0.1, -0.4}}, {{0.3, 0}, {0.2, 0.2}, {-1, 0.8}, {0.6, 0.9}}};
  const double watts = 1, noise = 0.01;
  std::complex<double> precoder[kAps * kPerAp][kUsers];
  double rate[kUsers], sum_rate;
  bool converged;
  std::int32_t iterations;

  cfperf::SumRateJob job;
  job.users = kUsers, job.user_antennas = 1, job.aps = kAps, job.ap_antennas = kPerAp;
  job.h = row_major(h[0], {kUsers, 1, kAps, kPerAp});
  job.noise = uniform(&noise);
  job.ap_power = uniform(&watts);
  job.precoder = row_major(precoder[0], {kAps, kPerAp, kUsers});
  job.rate = row_major(rate, {kUsers});
  job.objective = row_major(&sum_rate);
  job.converged = row_major(&converged);
  job.iterations = row_major(&iterations);
  cfperf::solve(job);

  std::printf("sum rate %.4f bit/s/Hz in %d iterations\n", sum_rate, iterations);
  return converged;
}

int main() { return solve_power_control() && solve_beamforming() ? 0 : 1; }
