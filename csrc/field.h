// A kernel's view of an (N, C, G, H, W) tensor, and the checks that make it safe to index.
#pragma once

#include <ATen/Dispatch.h>
#include <ATen/OpMathType.h>
#include <ATen/core/Tensor.h>

#include <initializer_list>

#include "lanes.h"

// Runs the lambda with `scalar_t` set to the tensor's dtype.
#define EQUIPLUG_DISPATCH(tensor, name, ...) \
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, (tensor).scalar_type(), name, __VA_ARGS__)

namespace equiplug {

using at::Tensor;
using OptionalTensor = c10::optional<Tensor>;

// Half-precision values are computed on in float.
template <class T>
using real_t = at::opmath_type<T>;

// One channel of one pixel. A pack covers this site and the next ones in memory.
struct Site {
  int64_t n, c, h, w;
};

// The G values at one site.
template <class T>
struct Fiber {
  T* data;
  int64_t stride;

  template <class V>
  EQUIPLUG_INLINE V get(int64_t g) const {
    return load<V>(data + g * stride);
  }
  template <class V>
  EQUIPLUG_INLINE void set(int64_t g, V value) const {
    store(data + g * stride, value);
  }
};

template <class T>
struct Field {
  T* data = nullptr;
  int64_t n = 0, c = 0, g = 0, h = 0, w = 0;  // strides

  Field(const Tensor& t)
      : data(t.data_ptr<T>()),
        n(t.stride(0)),
        c(t.stride(1)),
        g(t.stride(2)),
        h(t.stride(3)),
        w(t.stride(4)) {}
  Field(const OptionalTensor& t) {
    if (t) *this = Field(*t);
  }

  EQUIPLUG_INLINE Fiber<T> operator[](Site at) const {
    return {data + at.n * n + at.c * c + at.h * h + at.w * w, g};
  }
};

inline void check_like(const Tensor& t, const char* name, const Tensor& x, at::ScalarType dtype) {
  TORCH_CHECK_VALUE(
      t.device() == x.device(), name, " must be on ", x.device(), ", not ", t.device());
  TORCH_CHECK_TYPE(
      t.scalar_type() == dtype, name, " must have dtype ", dtype, ", not ", t.scalar_type());
}

inline void check_field(const Tensor& x, const char* name) {
  TORCH_CHECK_VALUE(x.dim() == 5, name, " must be (N, C, G, H, W), not ", x.sizes());
}

// `t` has the sites of `x`, with `components` values at each.
inline void check_sites(
    const Tensor& t,
    const char* name,
    const Tensor& x,
    int64_t components,
    c10::optional<at::ScalarType> dtype = c10::nullopt) {
  auto shape = x.sizes().vec();
  shape[2] = components;
  TORCH_CHECK_VALUE(
      t.sizes() == shape, name, " must have shape ", at::IntArrayRef(shape), ", not ", t.sizes());
  check_like(t, name, x, dtype.value_or(x.scalar_type()));
}

// A small table of constants, in the dtype that `x` is computed in.
inline void check_table(const Tensor& t, const char* name, const Tensor& x, int64_t dims) {
  TORCH_CHECK_VALUE(
      t.dim() == dims && t.is_contiguous() && t.numel() > 0,
      name, " must be contiguous with ", dims, " non-empty dimensions, not ", t.sizes());
  check_like(t, name, x, at::toOpMathType(x.scalar_type()));
}

}  // namespace equiplug
