// Strided views of the caller's memory, from which jobs are made. Nothing here owns data.
#pragma once

#include <complex>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include "cfperf/core/config.hpp"

namespace cfperf {

using Index = std::int64_t;
constexpr int kMaxBatchAxes = 6, kMaxCoreAxes = 4;

enum class Type {
  kBool,
  kInt32,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  // The rest only declare what a job's field accepts.
  kAnyReal,
  kAnyComplex,
  kAnyNumber,
  kLikeFirst,  // the type of the job's first input
};

// The shape of the batch axes. Problems are numbered in row-major order.
struct Batch {
  int axes = 0;
  Index shape[kMaxBatchAxes] = {};

  Batch() = default;
  CFPERF_INLINE Batch(Index count) : axes(1), shape{count} {}
  CFPERF_INLINE Index size() const {
    Index count = 1;
    for (int axis = 0; axis < axes; ++axis) count *= shape[axis];
    return count;
  }
};

// The view of one problem of an Array. Strides are in bytes.
struct Slice {
  char* data;
  Type type;
  const Index* stride;

  CFPERF_INLINE explicit operator bool() const { return data != nullptr; }
  CFPERF_INLINE bool is_single_precision() const {
    return type == Type::kFloat32 || type == Type::kComplex64;
  }
  CFPERF_INLINE bool is_complex() const {
    return type == Type::kComplex64 || type == Type::kComplex128;
  }
  // An element of known type. For a complex array, its real part, which the imaginary one follows.
  template <class T>
  CFPERF_INLINE T& at(Index i = 0, Index j = 0, Index k = 0, Index l = 0) const {
    return *reinterpret_cast<T*>(data + i * stride[0] + j * stride[1] + k * stride[2] +
                                 l * stride[3]);
  }
  // An element of an array of either real type.
  CFPERF_INLINE double operator()(Index i = 0, Index j = 0) const {
    return is_single_precision() ? double(at<float>(i, j)) : at<double>(i, j);
  }
  // Calls body(float{}) or body(double{}), so that a loop need not test the type of each element.
  template <class Body>
  CFPERF_INLINE void dispatch_real_type(Body body) const {
    is_single_precision() ? body(float{}) : body(double{});
  }
};

// [batch axes..., core axes...]. A stride of 0 broadcasts; null data leaves an optional array out.
struct Array {
  char* data = nullptr;
  Type type = Type::kFloat64;
  Index batch_stride[kMaxBatchAxes] = {}, stride[kMaxCoreAxes] = {};

  CFPERF_INLINE explicit operator bool() const { return data != nullptr; }
  CFPERF_INLINE Slice at(const Batch& batch, Index problem) const {
    if (!data) return {nullptr, type, stride};
    Index offset = 0;
    for (int axis = batch.axes - 1; axis > 0; --axis) {
      offset += problem % batch.shape[axis] * batch_stride[axis];
      problem /= batch.shape[axis];
    }
    return {data + offset + problem * batch_stride[0], type, stride};
  }
};

// The start addresses of `count` consecutive problems. They are usually evenly spaced, which avoids
// an integer division per problem.
struct ProblemRange {
  const Array& array;
  const Batch& batch;
  Index first, step;
  char* start;
  bool is_evenly_spaced;

  CFPERF_INLINE ProblemRange(const Array& source, const Batch& shape, Index begin, int count)
      : array(source),
        batch(shape),
        first(begin),
        start(source.at(shape, begin).data),
        is_evenly_spaced(true) {
    step = array.batch_stride[batch.axes > 0 ? batch.axes - 1 : 0];
    Index inner = 1;
    for (int axis = batch.axes - 1; axis > 0; --axis) {
      inner *= batch.shape[axis];
      is_evenly_spaced &=
          array.batch_stride[axis - 1] == inner * step || first % inner + count <= inner;
    }
  }
  CFPERF_INLINE auto get_strided_accessor() const {
    return [start = start, step = step](int i) { return start + i * step; };
  }
  CFPERF_INLINE char* operator()(int i) const {
    return is_evenly_spaced ? start + i * step : array.at(batch, first + i).data;
  }
};

template <class T>
constexpr Type get_element_type() {
  if constexpr (std::is_same_v<T, bool>)
    return Type::kBool;
  else if constexpr (std::is_same_v<T, std::int32_t>)
    return Type::kInt32;
  else if constexpr (std::is_same_v<T, float>)
    return Type::kFloat32;
  else if constexpr (std::is_same_v<T, double>)
    return Type::kFloat64;
  else if constexpr (std::is_same_v<T, std::complex<float>>)
    return Type::kComplex64;
  else {
    static_assert(std::is_same_v<T, std::complex<double>>, "unsupported element type");
    return Type::kComplex128;
  }
}

// One value for every element of every problem.
template <class T>
Array uniform(const T* value) {
  return {reinterpret_cast<char*>(const_cast<T*>(value)), get_element_type<T>()};
}

// Row-major problems of the given shape, one after another.
template <class T>
Array row_major(const T* data, std::initializer_list<Index> shape = {}) {
  Array array = uniform(data);
  Index bytes = sizeof(T);
  for (int axis = int(shape.size()) - 1; axis >= 0; --axis) {
    array.stride[axis] = bytes;
    bytes *= shape.begin()[axis];
  }
  array.batch_stride[0] = bytes;
  return array;
}

}  // namespace cfperf
