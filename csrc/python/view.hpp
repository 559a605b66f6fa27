// The memory of a NumPy array, a torch tensor or a Python number, without linking to either
// library.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <algorithm>

#include "cfperf/core/array.hpp"

namespace cfperf::python {

namespace py = pybind11;

constexpr int kElementTypes = 6, kMaxAxes = 64;  // NumPy and torch allow no more axes
// In the order of Type.
constexpr const char* kTypeNames[] = {"bool",       "int32", "float32", "float64", "complex64",
                                      "complex128", "real",  "complex", "number",  "first"};
constexpr Index kItemSizes[kElementTypes] = {1, 4, 4, 8, 8, 16};

inline py::str intern_string(const char* text) {
  return py::reinterpret_steal<py::str>(PyUnicode_InternFromString(text));
}

inline py::tuple make_shape_tuple(const Index* lengths, int count) {
  py::tuple result(count);
  for (int i = 0; i < count; ++i) result[i] = lengths[i];
  return result;
}

// The items of the tuple in which cfperf_kernels describes torch.
enum TorchAccessItem {
  kTensorClasses,  // the directly readable classes; None skips the checks
  kTensorTypes,    // the element types, in the order of Type
  kFromNumpy,
};

struct View {
  char* data = nullptr;  // null for an argument that was left out
  Type type;
  int axes;
  Index shape[kMaxAxes], strides[kMaxAxes];  // strides in bytes
  double number;                             // holds a Python number

  py::tuple get_python_shape() const { return make_shape_tuple(shape, axes); }
};

class Viewer {
 public:
  // Never freed, since Python may be gone by then.
  static const Viewer& get() {
    static const Viewer* viewer = new Viewer;
    return *viewer;
  }

  // Returns false if `value` must first be converted, or must pass through torch's dispatcher.
  // `torch` is a tuple of TorchAccessItem, or None to reject tensors.
  bool create_view(py::handle value, py::handle torch, View& view) const {
    if (py::type::handle_of(value).is(ndarray_)) return view_array(value, view);
    if (PyFloat_Check(value.ptr()) || PyLong_CheckExact(value.ptr())) {
      view.number = PyFloat_AsDouble(value.ptr());
      if (view.number == -1 && PyErr_Occurred()) throw py::error_already_set();
      view.data = reinterpret_cast<char*>(&view.number), view.type = Type::kFloat64, view.axes = 0;
      return true;
    }
    return !torch.is_none() && view_tensor(value, torch, view);
  }

  py::array allocate_array(Type type, const Index* shape, int axes) const {
    return py::array(dtypes_[int(type)], py::array::ShapeContainer(shape, shape + axes));
  }

 private:
  Viewer() {
    for (int i = 0; i < kElementTypes; ++i) dtypes_[i] = py::dtype(kTypeNames[i]);
  }

  bool view_array(py::handle value, View& view) const {
    const auto array = py::reinterpret_borrow<py::array>(value);
    const py::dtype dtype = array.dtype();
    int type = 0;
    while (type < kElementTypes && dtypes_[type].num() != dtype.num()) ++type;
    constexpr int kAligned = 0x100;  // NPY_ARRAY_ALIGNED
    constexpr char kSwapped = PY_LITTLE_ENDIAN ? '>' : '<';
    if (type == kElementTypes || dtype.byteorder() == kSwapped || !(array.flags() & kAligned)) {
      return false;
    }
    view.data = static_cast<char*>(const_cast<void*>(array.data()));
    view.type = Type(type), view.axes = int(array.ndim());
    std::copy_n(array.shape(), view.axes, view.shape);
    std::copy_n(array.strides(), view.axes, view.strides);
    return true;
  }

  bool view_tensor(py::handle value, py::handle torch, View& view) const {
    const auto take_ownership = [](PyObject* result) {
      if (!result) throw py::error_already_set();
      return py::reinterpret_steal<py::object>(result);
    };
    const auto get_attribute = [&](const py::str& name) {
      return take_ownership(PyObject_GetAttr(value.ptr(), name.ptr()));
    };
    const auto call_method = [&](const py::str& name) {
      return take_ownership(PyObject_CallMethodNoArgs(value.ptr(), name.ptr()));
    };
    const auto find_index = [&](TorchAccessItem item, py::handle expected) {
      const py::handle items = PyTuple_GET_ITEM(torch.ptr(), item);
      for (int i = 0; i < PyTuple_GET_SIZE(items.ptr()); ++i) {
        if (PyTuple_GET_ITEM(items.ptr(), i) == expected.ptr()) return i;
      }
      return -1;
    };
    const bool checks_tensor = PyTuple_GET_ITEM(torch.ptr(), kTensorClasses) != Py_None;
    if (checks_tensor && (find_index(kTensorClasses, py::type::handle_of(value)) < 0 ||
                          get_attribute(is_cpu_).ptr() != Py_True ||
                          get_attribute(requires_grad_).ptr() == Py_True)) {
      return false;
    }
    const int type = find_index(kTensorTypes, get_attribute(dtype_));
    if (type < 0 || call_method(is_neg_).ptr() == Py_True) return false;
    if (type >= int(Type::kComplex64) && call_method(is_conj_).ptr() == Py_True) return false;
    const auto address =
        py::reinterpret_steal<py::object>(PyObject_CallMethodNoArgs(value.ptr(), data_ptr_.ptr()));
    if (!address) return PyErr_Clear(), false;  // a sparse or batched tensor
    const py::tuple shape = get_attribute(shape_);
    view.type = Type(type), view.axes = int(shape.size());
    if (view.axes > kMaxAxes) throw py::value_error("a tensor has too many axes");
    bool empty = false;
    if (view.axes > 0) {
      const py::tuple strides = call_method(stride_);
      for (int i = 0; i < view.axes; ++i) {
        view.shape[i] = PyLong_AsLongLong(PyTuple_GET_ITEM(shape.ptr(), i));
        view.strides[i] = PyLong_AsLongLong(PyTuple_GET_ITEM(strides.ptr(), i)) * kItemSizes[type];
        empty |= view.shape[i] == 0;
      }
    }
    view.data = static_cast<char*>(empty ? &view.number : PyLong_AsVoidPtr(address.ptr()));
    return view.data != nullptr;
  }

  const py::object ndarray_ = py::module_::import("numpy").attr("ndarray");
  py::dtype dtypes_[kElementTypes];
  const py::str is_cpu_ = intern_string("is_cpu"), requires_grad_ = intern_string("requires_grad"),
                dtype_ = intern_string("dtype"), is_neg_ = intern_string("is_neg"),
                is_conj_ = intern_string("is_conj"), data_ptr_ = intern_string("data_ptr"),
                shape_ = intern_string("shape"), stride_ = intern_string("stride");
};

}  // namespace cfperf::python
