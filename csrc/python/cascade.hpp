// cfperf_kernels._cpu.Cascade. Its methods take raw memory: None, a contiguous NumPy array or an
// address. The Python caller validates the sizes.
#pragma once

#include <pybind11/complex.h>

#include "../cpu/targets.hpp"
#include "cfperf/cascade/jobs.hpp"
#include "view.hpp"

namespace cfperf::python {

inline void* get_address(py::handle value) {
  if (value.is_none()) return nullptr;
  if (PyLong_Check(value.ptr())) return reinterpret_cast<void*>(value.cast<std::uintptr_t>());
  if (!py::isinstance<py::array>(value)) throw py::type_error("expected an array or an address");
  return const_cast<void*>(py::reinterpret_borrow<py::array>(value).data());
}

template <auto Direction, void (*Poll)()>
auto call_cascade(const Cascade& cascade, Index groups, Index fields, int layers, int threads,
                  std::size_t memory, py::handle phases, py::handle input, py::handle output,
                  py::handle saved, py::handle for_phases) {
  const CascadeJob job{groups,
                       fields,
                       layers,
                       get_address(phases),
                       get_address(input),
                       get_address(output),
                       get_address(saved),
                       get_address(for_phases)};
  if (groups && (!job.phases || (fields && !job.input))) {
    throw py::value_error("an array has no memory");
  }
  const py::gil_scoped_release unlocked;
  return (cascade.*Direction)(job, {threads, memory, Poll});
}

template <void (*Poll)()>
void bind_cascade(py::module_& module) {
  using Taps = py::array_t<std::complex<double>, py::array::c_style>;
  const auto plan = [](Taps taps, double amplitude, bool single, int method) {
    std::unique_ptr<Cascade> result;
    const PlanCascadeJob job{int(taps.shape(0)),
                             int(taps.shape(1)),
                             taps.data(),
                             amplitude,
                             single,
                             CascadeMethod(method),
                             &result};
    cpu::solve(cpu::select_target(), job, {});
    return result;
  };
  py::class_<Cascade> type(module, "Cascade", py::module_local());
  type.def(py::init(plan))
      .def_property_readonly("method", [](const Cascade& cascade) { return int(cascade.method()); })
      .def_property_readonly("saved_length", &Cascade::saved_length)
      .def("forward", call_cascade<&Cascade::forward, Poll>)
      .def("backward", call_cascade<&Cascade::backward, Poll>);
  type.attr("MAX_SIDE_LENGTH") = PlanCascadeJob::kLongestSide;
  type.attr("MAX_ELEMENT_COUNT") = PlanCascadeJob::kMostElements;
}

}  // namespace cfperf::python
