// Runs a function compiled elsewhere, by numba, on each problem of a batch. It gets threads,
// broadcasting and Ctrl-C from here, and sees only row-major arrays of doubles.
#pragma once

#include <pybind11/stl.h>

#include <memory>

#include "cfperf/core/run.hpp"
#include "signature.hpp"

namespace cfperf::python {

struct LoopJob {
  static constexpr int kMaxFields = Signature::kMaxFields;
  // (name, core axes, kind, role). The last is the one output.
  using Fields = std::vector<std::tuple<std::string, std::string, std::string, std::string>>;
  // `lengths` has those of the axes, and then for each input 1 if it was given. `arrays` has the
  // inputs, the output and the workspace.
  using Function = void (*)(const int* lengths, double* const* arrays);

  std::shared_ptr<const Signature> signature;
  Function function;
  Batch batch;
  Index workspace = 0;  // doubles
  int lengths[2 * kMaxFields];
  Array inputs[kMaxFields], output;

  static Signature create_signature(const std::vector<std::string>& axes, const Fields& fields) {
    Signature result;
    Index workspace = 0;
    for (const std::string& axis : axes) result.add_axis(axis.c_str());
    result.add_option("workspace", workspace);
    for (const auto& [name, core, kind, role] : fields) {
      const Type type = Type(std::find(kTypeNames, std::end(kTypeNames), kind) - kTypeNames);
      if (role == "input") result.add_input(name.c_str(), {}, core.c_str(), type);
      if (role == "shape_input") result.add_shape_input(name.c_str(), {}, core.c_str(), type);
      if (role == "optional") result.add_optional_input(name.c_str(), {}, core.c_str(), type);
      if (role == "output") result.add_output(name.c_str(), {}, core.c_str());
    }
    return result;
  }

  template <class Call>
  void describe(Call& call) {
    int* length = lengths;
    for (const py::str& axis : signature->axes)
      call.add_axis(PyUnicode_AsUTF8(axis.ptr()), *length++);
    call.add_option("", workspace);
    for (std::size_t i = 0; i < signature->inputs.size(); ++i) {
      call.add_input("", inputs[i]);
      *length++ = bool(inputs[i]);
    }
    call.add_output("", output);
  }
};

class Loop {
 public:
  Loop(const LoopJob& job, Arena& arena) : input_count_(int(job.signature->inputs.size())) {
    for (int i = 0; i < input_count_; ++i) {
      const Array& array = job.inputs[i];
      Operand& operand = operands_[i];
      const std::vector<int>& axes = job.signature->inputs[i].axes;
      operand.contiguous_count = array.at(job.batch, 0).is_complex() ? 2 : 1;
      const Index item = kItemSizes[int(array.type)] / operand.contiguous_count;
      // Contiguous trailing axes are copied as one range.
      int outer = int(axes.size());
      for (; outer > 0; --outer) {
        const int length = job.lengths[axes[outer - 1]];
        if (length > 1 && array.stride[outer - 1] != operand.contiguous_count * item) break;
        operand.contiguous_count *= length;
      }
      Index size = operand.contiguous_count;
      for (int axis = 0; axis < outer; ++axis)
        size *= operand.shape[axis] = job.lengths[axes[axis]];
      operand.needs_copy = array && (outer > 0 || item != sizeof(double));
      arrays_[i] = operand.needs_copy ? arena.allocate_vector<double>(size) : nullptr;
    }
    arrays_[input_count_ + 1] = arena.allocate_vector<double>(job.workspace);
  }

  static double estimate_cost(const LoopJob& job) { return 200.0 + job.workspace; }

  void solve(SingleThreadGroup&, const LoopJob& job, Index problem) {
    for (int i = 0; i < input_count_; ++i) {
      const Slice from = job.inputs[i].at(job.batch, problem);
      if (from.data == operands_[i].last_source) continue;
      operands_[i].last_source = from.data;
      if (!operands_[i].needs_copy) {
        arrays_[i] = reinterpret_cast<double*>(from.data);
      } else if (from.type == Type::kBool) {
        copy_operand<bool>(from, operands_[i], arrays_[i]);
      } else {
        from.dispatch_real_type(
            [&](auto type) { copy_operand<decltype(type)>(from, operands_[i], arrays_[i]); });
      }
    }
    arrays_[input_count_] = &job.output.at(job.batch, problem).at<double>();
    job.function(job.lengths, arrays_);
  }

 private:
  struct Operand {
    Index contiguous_count;  // real numbers that are contiguous in memory
    int shape[kMaxCoreAxes] = {1, 1, 1, 1};
    bool needs_copy;
    const char* last_source = nullptr;
  };

  template <class T>
  static void copy_operand(Slice from, const Operand& operand, double* to) {
    for (int i = 0; i < operand.shape[0]; ++i) {
      for (int j = 0; j < operand.shape[1]; ++j) {
        for (int k = 0; k < operand.shape[2]; ++k) {
          for (int l = 0; l < operand.shape[3]; ++l) {
            if constexpr (std::is_same_v<T, bool>) {  // NumPy lets a true byte be any but 0
              const unsigned char* flags = &from.at<unsigned char>(i, j, k, l);
              for (Index n = 0; n < operand.contiguous_count; ++n) to[n] = flags[n] != 0;
            } else {
              std::copy_n(&from.at<T>(i, j, k, l), operand.contiguous_count, to);
            }
            to += operand.contiguous_count;
          }
        }
      }
    }
  }

  int input_count_;
  Operand operands_[LoopJob::kMaxFields];
  double* arrays_[LoopJob::kMaxFields + 2];
};

}  // namespace cfperf::python
