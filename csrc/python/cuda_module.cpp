// cfperf_kernels._cuda
#include "../cuda/launchers.hpp"
#include "call.hpp"
#include "cfperf/jobs.hpp"

namespace cfperf::python {
namespace {

// Every input is a tensor on the device. empty(shape, type name) makes another there, and
// allocate(bytes) gives the address of a workspace. Returns all outputs, with any status.
template <class Job>
void bind_operation(py::module_& module) {
  module.def(Job::kName, [signature = Signature::from_job<Job>()](
                             const py::dict& arguments, py::handle torch, py::function empty,
                             int device, std::uintptr_t stream, py::function allocate) {
    Call call(signature, arguments);
    if (!call.view_inputs(torch)) throw py::type_error("an input has the wrong type");
    Job job;
    call.read(job);
    const py::tuple outputs =
        call.allocate_outputs(torch, [&](Type type, const Index* shape, int axes) {
          return empty(make_shape_tuple(shape, axes), kTypeNames[int(type)]);
        });
    cuda::launch_on(job, device, reinterpret_cast<void*>(stream), [&](std::size_t bytes) {
      return reinterpret_cast<void*>(allocate(bytes).cast<std::uintptr_t>());
    });
    return outputs;
  });
}

}  // namespace

PYBIND11_MODULE(_cuda, module) {
  Viewer::get();  // initialized at import, so that threads cannot deadlock on it
  module.def("get_unavailable_reason", cuda::get_unavailable_reason);
  module.def("list_devices", cuda::list_devices);
#define CFPERF_OPERATION(Job, ...) bind_operation<Job>(module);
#include "cfperf/operations.def"
#undef CFPERF_OPERATION
}

}  // namespace cfperf::python
