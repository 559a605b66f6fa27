// An operation's axes, options and arrays, as its job's `describe` lists them.
#pragma once

#include <sstream>
#include <string>
#include <vector>

#include "view.hpp"

namespace cfperf::python {

template <class T>
using Number = std::conditional_t<std::is_enum_v<T>, int, T>;

class Signature {
 public:
  static constexpr int kMaxFields = 12;  // of each kind

  struct Field {
    py::str name;
    std::vector<int> axes;
    Type type;
    bool required;
    bool defines_shape;  // its core axes do not broadcast, and define their lengths
  };
  std::vector<py::str> axes, options;
  std::vector<Field> inputs, outputs;
  bool has_status = false;  // the last output is zero unless a problem failed

  template <class Job>
  static Signature from_job() {
    Signature signature;
    Job().describe(signature);
    return signature;
  }

  void add_axis(const char* name, const int& = 0, int = 1) { add(axes, intern_string(name)); }
  void add_derived_axis(const char* name, int&, Index) { add_axis(name); }
  template <class T>
  void add_option(const char* name, T& value) {
    options.push_back(intern_string(name));
    defaults_[name] = Number<T>(value);
  }
  // The first input always defines the shape.
  void add_input(const char* name, const Array&, const char* core, Type type = Type::kAnyReal) {
    add(inputs, create_field(name, core, type, true, inputs.empty()));
  }
  void add_shape_input(const char* name, const Array&, const char* core, Type type) {
    add(inputs, create_field(name, core, type, true, true));
  }
  void add_optional_input(const char* name, const Array&, const char* core,
                          Type type = Type::kAnyReal) {
    add(inputs, create_field(name, core, type, false, false));
  }
  void add_output(const char* name, const Array&, const char* core, Type type = Type::kFloat64) {
    add(outputs, create_field(name, core, type, true, true));
  }
  void add_status(const Array& array) {
    add_output("status", array, "", Type::kInt32);
    has_status = true;
  }

  py::list get_axis_names(const Field& field) const {
    py::list names;
    for (int axis : field.axes) names.append(axes[axis]);
    return names;
  }

  // (inputs, outputs but for the status, the options' defaults, whether there is a status)
  py::tuple to_python() const {
    const auto list_fields = [&](const std::vector<Field>& fields, std::size_t count) {
      py::list result;
      for (std::size_t i = 0; i < count; ++i) {
        result.append(py::make_tuple(fields[i].name, py::tuple(get_axis_names(fields[i])),
                                     kTypeNames[int(fields[i].type)], fields[i].defines_shape));
      }
      return result;
    };
    return py::make_tuple(list_fields(inputs, inputs.size()),
                          list_fields(outputs, outputs.size() - has_status), defaults_, has_status);
  }

 private:
  template <class T>
  static void add(std::vector<T>& list, T item) {
    if (list.size() == kMaxFields) throw std::length_error("an operation has too many fields");
    list.push_back(std::move(item));
  }

  Field create_field(const char* name, const char* core, Type type, bool required,
                     bool defines_shape) const {
    Field result{intern_string(name), {}, type, required, defines_shape};
    std::istringstream words(core);
    for (std::string word; words >> word;) {
      int axis = 0;
      while (std::string(axes.at(axis)) != word) ++axis;
      result.axes.push_back(axis);
    }
    return result;
  }

  py::dict defaults_;
};

}  // namespace cfperf::python
