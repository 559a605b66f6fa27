// Compiled once for each job, so that the builds run in parallel.
#include "cfperf/solve.cuh"
#include "launchers.hpp"

namespace cfperf::cuda {

template <class Job>
void launch_on(const Job& job, int device, void* stream,
               const std::function<void*(std::size_t)>& allocate) {
  check_cuda_status(cudaSetDevice(device));
  launch(job, static_cast<cudaStream_t>(stream), allocate);
}

template void launch_on(const CFPERF_JOB&, int, void*, const std::function<void*(std::size_t)>&);

}  // namespace cfperf::cuda
