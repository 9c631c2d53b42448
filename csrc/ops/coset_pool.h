// The maximum and the mean over the group axis. The reference implementation is in
// equiplug/ops/coset_pool.py.
#pragma once

#include "../common/field.h"

namespace equiplug {

template <class T>
struct CosetPool {
  Field<T> x, out;
  bool maximum;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const int64_t size = x.size.g;
    const auto values = x[at];
    V result = values.template get<V>(0);
    for (int64_t g = 1; g < size; ++g) {
      const V value = values.template get<V>(g);
      if (maximum) {
        result = replaces_maximum(value, result) ? value : result;
      } else {
        result += value;
      }
    }
    out[at].set(0, maximum ? result : result / real_t<T>(size));
  }
};

// Slices that tie for the maximum share its gradient, so the gradient is equivariant too.
template <class V, class T>
EQUIPLUG_INLINE void share_among_largest(Fiber<T> values, int64_t size, V grad, Fiber<T> result) {
  const V one = splat<V>(real_t<T>(1));
  V best = values.template get<V>(0), ties = one;
  for (int64_t g = 1; g < size; ++g) {
    const V value = values.template get<V>(g);
    ties = value > best ? one : value == best ? ties + one : ties;
    best = value > best ? value : best;
  }
  const V share = grad / ties;
  for (int64_t g = 0; g < size; ++g) result.set(g, values.template get<V>(g) == best ? share : V{});
}

template <class T>
struct CosetPoolBackward {
  // The mean's gradient does not depend on x, which is then absent.
  Field<T> grad, x, grad_x;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const int64_t size = grad_x.size.g;
    const V incoming = grad[at].template get<V>(0);
    if (x.data) return share_among_largest(x[at], size, incoming, grad_x[at]);
    for (int64_t g = 0; g < size; ++g) grad_x[at].set(g, incoming / real_t<T>(size));
  }
};

template <class Backend>
void coset_pool(const Tensor& x, bool maximum, const Tensor& out) {
  check_field(x, "x");
  TORCH_CHECK_VALUE(x.size(2) > 0, "x must have at least one group element");
  check_sites(out, "out", x, 1);
  EQUIPLUG_DISPATCH(x, "coset_pool", [&] {
    const CosetPool<scalar_t> kernel{x, out, maximum};
    Backend::for_each_site(kernel, kernel.out, kernel.x);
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
    const CosetPoolBackward<scalar_t> kernel{grad, x, grad_x};
    Backend::for_each_site(kernel, kernel.grad_x, kernel.grad, kernel.x);
  });
}

}  // namespace equiplug
