// One call from Python. As a visitor for a job's `describe`, it fills the job from a dictionary of
// arguments and checks every shape and type, so that no call can reach outside its arrays.
#pragma once

#include "signature.hpp"

namespace cfperf::python {

class Call {
 public:
  using Field = Signature::Field;

  Call(const Signature& signature, const py::dict& arguments)
      : signature_(signature), arguments_(arguments) {}

  // False if an input must first be converted; see Viewer::create_view.
  bool view_inputs(py::handle torch) {
    for (std::size_t i = 0; i < signature_.inputs.size(); ++i) {
      const Field& field = signature_.inputs[i];
      const py::handle value = get_argument(field.name);
      if (value && !value.is_none()) {
        if (!viewer_.create_view(value, torch, inputs_[i]) ||
            !accepts_type(field.type, inputs_[i].type)) {
          return false;
        }
      } else if (field.required) {
        throw py::type_error(py::str("{} is required").format(field.name));
      }
    }
    return true;
  }

  // Fills every field of `job` except the outputs, which `allocate_outputs` provides.
  template <class Job>
  void read(Job& job) {
    std::fill_n(lengths_, signature_.axes.size(), -1);
    for (std::size_t i = 0; i < signature_.inputs.size(); ++i) {
      if (inputs_[i].data) record_shape(signature_.inputs[i], inputs_[i]);
    }
    for (int axis = 0; axis < batch_axes_; ++axis) {
      if (get_batch_lengths()[axis] == 1) continue;
      if (job.batch.axes == kMaxBatchAxes) {
        throw py::value_error("at most 6 batch axes can be longer than 1");
      }
      job.batch.shape[job.batch.axes++] = get_batch_lengths()[axis];
    }
    job.describe(*this);
  }

  py::tuple get_batch_shape() const { return make_shape_tuple(get_batch_lengths(), batch_axes_); }

  double count_output_bytes() const {
    double problem_count = 1, bytes = 0;
    for (int axis = 0; axis < batch_axes_; ++axis)
      problem_count *= double(get_batch_lengths()[axis]);
    for (const Field& field : signature_.outputs) {
      double size = double(kItemSizes[int(get_element_type(field))]);
      for (int axis : field.axes) size *= double(lengths_[axis]);
      bytes += size;
    }
    return problem_count * bytes;
  }

  // empty(type, shape, axes) makes each output: an array, or a tensor that `torch` describes.
  template <class Empty>
  py::tuple allocate_outputs(py::handle torch, Empty empty) {
    py::tuple outputs(signature_.outputs.size());
    for (std::size_t i = 0; i < signature_.outputs.size(); ++i) {
      const Field& field = signature_.outputs[i];
      Index shape[kMaxAxes + kMaxCoreAxes];
      py::object output = empty(get_element_type(field), shape, get_full_shape(field, shape));
      View view;
      if (!viewer_.create_view(output, torch, view))
        throw py::type_error("an output has no memory");
      bind_array(field, view, *outputs_[i]);
      PyTuple_SET_ITEM(outputs.ptr(), i, output.release().ptr());
    }
    return outputs;
  }

  // The visitor. Fields come in the signature's order, so their names are not needed.
  void add_axis(const char* name, int& length, int min_length = 1) {
    Index& value = lengths_[next_axis_];
    if (value < 0) value = arguments_[signature_.axes[next_axis_]].cast<Index>();
    ++next_axis_;
    if (value < min_length) throw py::value_error(py::str("the {} axis is empty").format(name));
    if (value > kMaxAxisLength) {
      throw py::value_error(py::str("the {} axis has length {}; the limit is {}")
                                .format(name, value, kMaxAxisLength));
    }
    length = int(value);
  }
  void add_derived_axis(const char* name, int& length, Index expected) {
    add_axis(name, length);
    if (length != expected) {
      throw py::value_error(
          py::str("axis '{}' has length {}; expected {}").format(name, length, expected));
    }
  }
  template <class T>
  void add_option(const char*, T& value) {
    const py::handle actual = get_argument(signature_.options[next_option_++]);
    if (actual) value = T(actual.cast<Number<T>>());
  }
  void add_input(const char*, Array& array, const char* = "", Type = {}) {
    const int i = next_input_++;
    if (inputs_[i].data) bind_array(signature_.inputs[i], inputs_[i], array);
  }
  void add_shape_input(const char* name, Array& array, const char*, Type) {
    add_input(name, array);
  }
  void add_optional_input(const char* name, Array& array, const char*, Type = {}) {
    add_input(name, array);
  }
  void add_output(const char*, Array& array, const char* = "", Type = {}) {
    outputs_[next_output_++] = &array;
  }
  void add_status(Array& array) { add_output("status", array); }

 private:
  static constexpr Index kMaxAxisLength = 1 << 24;

  py::handle get_argument(const py::str& name) const {
    return PyDict_GetItem(arguments_.ptr(), name.ptr());
  }
  Type get_element_type(const Field& field) const {
    return field.type == Type::kLikeFirst ? inputs_[0].type : field.type;
  }
  bool accepts_type(Type expected, Type type) const {
    const bool real = type == Type::kFloat32 || type == Type::kFloat64;
    const bool complex = type == Type::kComplex64 || type == Type::kComplex128;
    if (expected == Type::kAnyNumber) return real || complex;
    if (expected == Type::kAnyReal) return real;
    if (expected == Type::kAnyComplex) return complex;
    return type == (expected == Type::kLikeFirst ? inputs_[0].type : expected);
  }

  // The batch grows to the left, as shapes broadcast.
  const Index* get_batch_lengths() const { return batch_ + kMaxAxes - batch_axes_; }

  // Records the axis lengths that an input defines, and broadcasts its batch shape with the others.
  void record_shape(const Field& field, const View& view) {
    const int core = int(field.axes.size()), batch_axis_count = view.axes - core;
    for (int i = 0; field.defines_shape && i < core; ++i) {
      Index& length = lengths_[field.axes[i]];
      if (batch_axis_count < 0 || (length >= 0 && length != view.shape[batch_axis_count + i]))
        throw_core_shape_error(field, view, i);
      length = view.shape[batch_axis_count + i];
    }
    for (int i = 1; i <= std::min(batch_axis_count, batch_axes_); ++i) {
      const Index expected_length = batch_[kMaxAxes - i], actual = view.shape[batch_axis_count - i];
      if (expected_length == actual || expected_length == 1 || actual == 1) continue;
      throw py::value_error(py::str("{} has batch shape {}, which does not match {}")
                                .format(field.name, make_shape_tuple(view.shape, batch_axis_count),
                                        get_batch_shape()));
    }
    for (int i = 1; i <= batch_axis_count; ++i) {
      if (i > batch_axes_ || view.shape[batch_axis_count - i] != 1)
        batch_[kMaxAxes - i] = view.shape[batch_axis_count - i];
    }
    batch_axes_ = std::max(batch_axis_count, batch_axes_);
  }

  [[noreturn]] void throw_core_shape_error(const Field& field, const View& view,
                                           int position) const {
    const int axis = field.axes[position];
    const py::str expected_length = py::str(lengths_[axis] < 0 ? "" : " with {}={}")
                                        .format(signature_.axes[axis], lengths_[axis]);
    const py::object names = py::str(", ").attr("join")(signature_.get_axis_names(field));
    throw py::value_error(py::str("{} needs the axes [..., {}]{}, not shape {}")
                              .format(field.name, names, expected_length, view.get_python_shape()));
  }

  int get_full_shape(const Field& field, Index* shape) const {
    int axes = int(std::copy_n(get_batch_lengths(), batch_axes_, shape) - shape);
    for (int axis : field.axes) shape[axes++] = lengths_[axis];
    return axes;
  }

  void bind_array(const Field& field, const View& view, Array& array) const {
    Index expected[kMaxAxes + kMaxCoreAxes];
    const int axes = get_full_shape(field, expected), missing = axes - view.axes;
    array.data = view.data, array.type = view.type;
    for (int axis = 0, stored_axis = 0; axis < axes; ++axis) {
      const Index length = axis < missing ? 1 : view.shape[axis - missing];
      if (length != expected[axis] && length != 1) {
        throw py::value_error(
            py::str("{} has shape {}, which does not broadcast to {}")
                .format(field.name, view.get_python_shape(), make_shape_tuple(expected, axes)));
      }
      const Index stride = length == 1 ? 0 : view.strides[axis - missing];
      if (axis >= batch_axes_) {
        array.stride[axis - batch_axes_] = stride;
      } else if (expected[axis] != 1) {
        array.batch_stride[stored_axis++] = stride;
      }
    }
  }

  const Signature& signature_;
  const py::dict& arguments_;
  const Viewer& viewer_ = Viewer::get();
  View inputs_[Signature::kMaxFields];
  Array* outputs_[Signature::kMaxFields];
  Index lengths_[Signature::kMaxFields], batch_[kMaxAxes];
  int batch_axes_ = 0, next_axis_ = 0, next_option_ = 0, next_input_ = 0, next_output_ = 0;
};

}  // namespace cfperf::python
