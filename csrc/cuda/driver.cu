// What this machine's driver and GPUs can run.
#include <cuda_runtime.h>

#include "launchers.hpp"

namespace cfperf::cuda {
namespace {

// Compiled for the same architectures as every other kernel.
__global__ void probe_architecture() {}

}  // namespace

std::string get_unavailable_reason() {
  int driver = 0, devices = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
    return "no NVIDIA driver is installed";
  if (driver / 1000 < CUDART_VERSION / 1000) {
    return "the NVIDIA driver supports CUDA " + std::to_string(driver / 1000) +
           ", but this build needs CUDA " + std::to_string(CUDART_VERSION / 1000) +
           "; update the driver, or build cfperf from source";
  }
  const cudaError_t status = cudaGetDeviceCount(&devices);
  return status == cudaSuccess ? "" : cudaGetErrorString(status);
}

std::vector<DeviceReport> list_devices() {
  int count = 0, current = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess || cudaGetDevice(&current) != cudaSuccess)
    return {};
  std::vector<DeviceReport> reports;
  for (int device = 0; device < count; ++device) {
    cudaDeviceProp properties{};
    cudaFuncAttributes attributes;
    cudaError_t status = cudaGetDeviceProperties(&properties, device);
    if (status == cudaSuccess) status = cudaSetDevice(device);
    if (status == cudaSuccess) status = cudaFuncGetAttributes(&attributes, probe_architecture);
    cudaGetLastError();
    reports.emplace_back(properties.name, 10 * properties.major + properties.minor,
                         status == cudaSuccess ? "" : cudaGetErrorString(status));
  }
  cudaSetDevice(current);
  return reports;
}

}  // namespace cfperf::cuda
