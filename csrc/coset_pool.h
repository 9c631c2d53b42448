// Maximum and mean over the group axis.
#pragma once

#include "field.h"

namespace equiplug {

template <class T>
struct CosetPool {
  Field<T> x, out;
  int64_t size;
  bool maximum;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const auto values = x[at];
    V result = values.template get<V>(0);
    for (int64_t g = 1; g < size; ++g) {
      const V value = values.template get<V>(g);
      if (maximum) {
        result = (value > result) | (value != value) ? value : result;  // NaN wins
      } else {
        result += value;
      }
    }
    out[at].set(0, maximum ? result : result / real_t<T>(size));
  }
};

// Slices that tie for the maximum share its gradient, so the gradient is equivariant too.
template <class T>
struct CosetPoolBackward {
  Field<T> grad, x, grad_x;  // no x for the mean
  int64_t size;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    using Real = real_t<T>;
    const V incoming = grad[at].template get<V>(0);
    const auto result = grad_x[at];
    if (!x.data) {
      for (int64_t g = 0; g < size; ++g) result.set(g, incoming / Real(size));
      return;
    }
    const auto values = x[at];
    const V one = splat<V>(Real(1));
    V best = values.template get<V>(0), ties = one;
    for (int64_t g = 1; g < size; ++g) {
      const V value = values.template get<V>(g);
      ties = value > best ? one : value == best ? ties + one : ties;
      best = value > best ? value : best;
    }
    const V share = incoming / ties;
    for (int64_t g = 0; g < size; ++g) {
      result.set(g, values.template get<V>(g) == best ? share : V{});
    }
  }
};

template <class Backend>
void coset_pool(const Tensor& x, bool maximum, const Tensor& out) {
  check_field(x, "x");
  TORCH_CHECK_VALUE(x.size(2) > 0, "x must have at least one group element");
  check_sites(out, "out", x, 1);
  EQUIPLUG_DISPATCH(x, "coset_pool", [&] {
    Backend::for_each_site(CosetPool<scalar_t>{x, out, x.size(2), maximum}, {out, x});
  });
}

template <class Backend>
void coset_pool_backward(const Tensor& grad, const OptionalTensor& x, const Tensor& grad_x) {
  check_field(grad_x, "grad_x");
  const int64_t size = grad_x.size(2);
  TORCH_CHECK_VALUE(size > 0, "grad_x must have at least one group element");
  check_sites(grad, "grad", grad_x, 1);
  if (x) check_sites(*x, "x", grad_x, size);
  EQUIPLUG_DISPATCH(grad, "coset_pool_backward", [&] {
    Backend::for_each_site(
        CosetPoolBackward<scalar_t>{grad, x, grad_x, size}, {grad_x, grad, x.value_or(grad)});
  });
}

}  // namespace equiplug
