// What the bindings need from CUDA, without its headers.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <tuple>
#include <vector>

namespace cfperf::cuda {

// Why no kernel can run on this machine; empty if one can.
std::string get_unavailable_reason();

// A GPU's name, its architecture (90 for sm_90), and the error that a launch would give, if any.
using DeviceReport = std::tuple<std::string, int, std::string>;
std::vector<DeviceReport> list_devices();

template <class Job>
void launch_on(const Job& job, int device, void* stream,
               const std::function<void*(std::size_t)>& allocate);

}  // namespace cfperf::cuda
