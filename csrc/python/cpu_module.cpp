// cfperf_kernels._cpu
#include <optional>

#include "../cpu/targets.hpp"
#include "call.hpp"
#include "cascade.hpp"
#include "cfperf/jobs.hpp"
#include "loop.hpp"

namespace cfperf::python {
namespace {

void raise_pending_signal() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

// The memory limits and the error handling of an operation, set from Python.
struct CallPolicy {
  double memory_check_threshold;             // output bytes up to which memory is not checked
  std::size_t workspace_bytes;               // the workspace limit below that threshold
  py::object get_available_workspace_bytes;  // (output bytes, batch shape) -> limit; may raise
  py::object status_callback;                // (arguments, outputs); raises for a nonzero status
};

// Erases the job's type, so that the code around a call, and pybind11's, is compiled only once.
struct AbstractJob {
  virtual void read_arguments(Call& call) = 0;
  virtual void solve(cpu::Target target, const Execution& execution) const = 0;

 protected:
  ~AbstractJob() = default;
};

template <class Job>
struct TypedJob final : AbstractJob {
  Job job;

  void read_arguments(Call& call) override { call.read(job); }
  void solve(cpu::Target target, const Execution& execution) const override {
    if constexpr (std::is_same_v<Job, LoopJob>) {
      run_batch<Loop>(job, job.batch.size(), execution);
    } else {
      cpu::solve(target, job, execution);
    }
  }
};

// The outputs; or None if an argument must first be converted. `threads` is None for all.
py::object call_on_cpu(const Signature& signature, const CallPolicy& policy, AbstractJob& job,
                       const py::dict& arguments, py::handle threads, py::handle torch) {
  Execution execution{Execution::kAllThreads, policy.workspace_bytes, raise_pending_signal};
  if (!threads.is_none()) {
    int overflow;
    const long count =
        PyLong_CheckExact(threads.ptr()) ? PyLong_AsLongAndOverflow(threads.ptr(), &overflow) : 0;
    if (count < 1 || count > Execution::kMaxThreads) return py::none();
    execution.threads = int(count);
  }
  Call call(signature, arguments);
  if (!call.view_inputs(torch)) return py::none();
  job.read_arguments(call);
  if (const double bytes = call.count_output_bytes(); bytes > policy.memory_check_threshold) {
    execution.memory =
        py::cast<std::size_t>(policy.get_available_workspace_bytes(bytes, call.get_batch_shape()));
  }
  const py::tuple outputs =
      call.allocate_outputs(py::none(), [](Type type, const Index* shape, int axes) {
        return Viewer::get().allocate_array(type, shape, axes);
      });
  const cpu::Target target = cpu::select_target();
  {
    const py::gil_scoped_release unlocked;
    job.solve(target, execution);
  }
  // Without a status callback, the caller gets the status as the last output.
  const bool has_callback = signature.has_status && !policy.status_callback.is_none();
  const std::size_t count = outputs.size() - has_callback;
  if (has_callback) {
    const auto status = py::reinterpret_borrow<py::array>(PyTuple_GET_ITEM(outputs.ptr(), count));
    const auto* codes = static_cast<const std::int32_t*>(status.data());
    if (std::any_of(codes, codes + status.size(), [](auto code) { return code != 0; })) {
      policy.status_callback(arguments, outputs);
    }
  }
  py::tuple results(count);
  for (std::size_t i = 0; i < count; ++i) {
    PyObject* const array = PyTuple_GET_ITEM(outputs.ptr(), i);
    PyObject* const result =
        torch.is_none() ? Py_NewRef(array)
                        : PyObject_CallOneArg(PyTuple_GET_ITEM(torch.ptr(), kFromNumpy), array);
    if (!result) throw py::error_already_set();
    PyTuple_SET_ITEM(results.ptr(), i, result);
  }
  return std::move(results);
}

// Runs call_on_cpu with a new job.
using Invoker = std::function<py::object(const Signature&, const CallPolicy&, const py::dict&,
                                         py::handle, py::handle)>;

template <class Job>
py::object invoke_job(const Signature& signature, const CallPolicy& policy,
                      const py::dict& arguments, py::handle threads, py::handle torch) {
  TypedJob<Job> job;
  return call_on_cpu(signature, policy, job, arguments, threads, torch);
}

// Returns (the signature for Python, function(arguments, threads, torch)).
py::tuple create_operation(const Signature& signature, const CallPolicy& policy,
                           const Invoker& invoker) {
  const auto function = [=](const py::dict& arguments, py::handle threads, py::handle torch) {
    return invoker(signature, policy, arguments, threads, torch);
  };
  return py::make_tuple(signature.to_python(), py::cpp_function(function));
}

void bind_operation(py::module_& module, const char* name, const Signature& signature,
                    const Invoker& invoker) {
  module.def(
      name, [=](const CallPolicy& policy) { return create_operation(signature, policy, invoker); });
}

// The operation for the compiled function at `address`; see loop.hpp.
py::tuple create_loop_operation(const std::vector<std::string>& axes, const LoopJob::Fields& fields,
                                std::uintptr_t address, const CallPolicy& policy) {
  TypedJob<LoopJob> prototype{};
  prototype.job.signature =
      std::make_shared<const Signature>(LoopJob::create_signature(axes, fields));
  prototype.job.function = reinterpret_cast<LoopJob::Function>(address);
  return create_operation(
      *prototype.job.signature, policy,
      [prototype](const Signature& signature, const CallPolicy& call_policy,
                  const py::dict& arguments, py::handle threads, py::handle torch) {
        TypedJob<LoopJob> job = prototype;
        return call_on_cpu(signature, call_policy, job, arguments, threads, torch);
      });
}

// None unless the values are real or complex, and fill one block of memory.
py::object compute_finite_range(py::handle array, py::handle torch) {
  View view;
  if (!Viewer::get().create_view(array, torch, view) || view.type < Type::kFloat32)
    return py::none();
  Index count = 1, span = kItemSizes[int(view.type)];
  bool is_visited[kMaxAxes] = {};
  for (int round = 0; round < view.axes; ++round) {  // the axes may come in any order
    int axis = view.axes - 1;
    while (axis >= 0 &&
           (is_visited[axis] || (view.shape[axis] > 1 && view.strides[axis] != span))) {
      --axis;
    }
    if (axis < 0) return py::none();
    is_visited[axis] = true, count *= view.shape[axis], span *= view.shape[axis];
  }
  constexpr Index kMaxCountUnderGil = 1 << 16;  // a short scan does not justify releasing the GIL
  double range[2];
  const cpu::Target target = cpu::select_target();
  {
    std::optional<py::gil_scoped_release> unlocked;
    if (count > kMaxCountUnderGil) unlocked.emplace();
    cpu::solve(target, FiniteRangeJob{view.data, view.type, count, range}, {});
  }
  return py::make_tuple(range[0], range[1]);
}

}  // namespace

PYBIND11_MODULE(_cpu, module) {
  Viewer::get();  // initialized at import, so that threads cannot deadlock on it
  py::register_local_exception<WorkspaceTooLarge>(module, "WorkspaceTooLargeError",
                                                  PyExc_MemoryError);
  py::class_<CallPolicy>(module, "CallPolicy", py::module_local())
      .def(py::init<double, std::size_t, py::object, py::object>());
  module.attr("TARGETS") = py::tuple(py::cast(cpu::list_usable_targets()));
  module.attr("TYPE_NAMES") = std::vector<std::string>(kTypeNames, kTypeNames + kElementTypes);
  module.attr("ALL_THREADS") = Execution::kAllThreads;
  module.attr("MAX_THREADS") = Execution::kMaxThreads;
  module.def("get_instruction_set", [] { return cpu::kTargetNames[int(cpu::select_target())]; });
  module.def("count_usable_cpus", count_usable_cpus);
  module.def("compute_finite_range", compute_finite_range);
  module.def("create_loop_operation", create_loop_operation);

#define CFPERF_OPERATION(Job, ...) \
  bind_operation(module, Job::kName, Signature::from_job<Job>(), invoke_job<Job>);
#include "cfperf/operations.def"
#undef CFPERF_OPERATION
  bind_cascade<raise_pending_signal>(module);
}

}  // namespace cfperf::python
