// Real and complex matrices behind one interface. Complex parts are stored apart, so that complex
// arithmetic on packs needs no shuffles. The padding at the end of a row may hold anything.
#pragma once

#include "cfperf/core/arena.hpp"
#include "cfperf/core/thread_group.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// P is a number or a pack.
template <class P>
struct Complex {
  P re, im;
};

template <class A, class B>
CFPERF_INLINE auto operator*(Complex<A> a, Complex<B> b) -> Complex<decltype(a.re * b.re)> {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
template <class A, class B>
CFPERF_INLINE auto operator*(Complex<A> a, B b) -> Complex<decltype(a.re * b)> {
  return {a.re * b, a.im * b};
}
template <class P>
CFPERF_INLINE Complex<P> operator+(Complex<P> a, Complex<P> b) {
  return {a.re + b.re, a.im + b.im};
}
template <class P>
CFPERF_INLINE Complex<P> operator-(Complex<P> a, Complex<P> b) {
  return {a.re - b.re, a.im - b.im};
}
template <class P>
CFPERF_INLINE Complex<P> operator-(Complex<P> a) {
  return {-a.re, -a.im};
}
template <class P>
CFPERF_INLINE Complex<P> conj(Complex<P> a) {
  return {a.re, -a.im};
}
template <class P>
CFPERF_INLINE P conj(P a) {
  return a;
}
template <class P>
CFPERF_INLINE P real(Complex<P> a) {
  return a.re;
}
template <class P>
CFPERF_INLINE P real(P a) {
  return a;
}
template <class P>
CFPERF_INLINE P norm(Complex<P> a) {
  return a.re * a.re + a.im * a.im;
}
template <class P>
CFPERF_INLINE P norm(P a) {
  return a * a;
}
template <class Mask, class P>
CFPERF_INLINE Complex<P> select(Mask mask, Complex<P> a, Complex<P> b) {
  return {mask ? a.re : b.re, mask ? a.im : b.im};
}

template <class Warp, class T>
CFPERF_INLINE Complex<T> sum_strided_lanes(Warp warp, Complex<T> value, int lane_stride) {
  return {sum_strided_lanes(warp, value.re, lane_stride),
          sum_strided_lanes(warp, value.im, lane_stride)};
}

// sum += a b and sum += conj(a) b, ordered so that each term is one fused multiply-add.
template <class P, class A, class B>
CFPERF_INLINE void add_product(Complex<P>& sum, Complex<A> a, Complex<B> b) {
  sum = {sum.re + a.re * b.re - a.im * b.im, sum.im + a.re * b.im + a.im * b.re};
}
template <class P, class A, class B>
CFPERF_INLINE void add_conj_product(Complex<P>& sum, Complex<A> a, Complex<B> b) {
  sum = {sum.re + a.re * b.re + a.im * b.im, sum.im + a.re * b.im - a.im * b.re};
}
template <class P, class A, class B>
CFPERF_INLINE void add_product(P& sum, A a, B b) {
  sum += a * b;
}
template <class P, class A, class B>
CFPERF_INLINE void add_conj_product(P& sum, A a, B b) {
  sum += a * b;
}

template <class T>
struct Matrix {
  using Real = T;
  using ValuePack = Pack<T>;
  Table<T> values;

  CFPERF_INLINE Matrix(int height, int width, Arena& arena)
      : values(arena.allocate_table<T>(height, width, true)) {}
  CFPERF_INLINE T operator()(int i, int j) const { return values[i][j]; }
  CFPERF_INLINE ValuePack get_pack(int i, int j) const { return load(values[i] + j); }
  CFPERF_INLINE void set(int i, int j, T value) const { values[i][j] = value; }
  CFPERF_INLINE void set_pack(int i, int j, ValuePack value) const { store(values[i] + j, value); }
};

template <class T>
struct Matrix<Complex<T>> {
  using Real = T;
  using ValuePack = Complex<Pack<T>>;
  Table<T> re, im;
  Offset plane;  // im.data - re.data

  CFPERF_INLINE Matrix(int height, int width, Arena& arena)
      : re(arena.allocate_table<T>(2 * height, width, true)),
        im(re),
        plane(Offset(height) * re.stride) {
    im.data = re.data ? re.data + plane : nullptr;
  }
  CFPERF_INLINE T* get_real(int i, int j) const { return re.data + (Offset(i) * re.stride + j); }
  // A GPU has too few registers to keep a second pointer for every matrix.
  CFPERF_INLINE T* get_imaginary(int i, int j) const {
    const Offset offset = Offset(i) * re.stride + j;
    return kWidth<T> > 1 ? im.data + offset : re.data + (offset + plane);
  }
  CFPERF_INLINE Complex<T> operator()(int i, int j) const {
    return {*get_real(i, j), *get_imaginary(i, j)};
  }
  CFPERF_INLINE ValuePack get_pack(int i, int j) const {
    return {load(get_real(i, j)), load(get_imaginary(i, j))};
  }
  CFPERF_INLINE void set(int i, int j, Complex<T> value) const {
    *get_real(i, j) = value.re;
    *get_imaginary(i, j) = value.im;
  }
  CFPERF_INLINE void set_pack(int i, int j, ValuePack value) const {
    store(get_real(i, j), value.re);
    store(get_imaginary(i, j), value.im);
  }
};

template <class T>
using ComplexMatrix = Matrix<Complex<T>>;

}  // namespace CFPERF_TARGET
}  // namespace cfperf
