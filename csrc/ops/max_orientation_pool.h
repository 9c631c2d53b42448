// Pools the group axis to a vector whose length is the largest slice and whose angle is that
// slice's. The reference implementation is in equiplug/ops/orientation.py.
#pragma once

#include "../common/vector.h"
#include "coset_pool.h"

namespace equiplug {

// Finds the largest value, clamped at zero, and the mean direction of the slices that tie with it.
template <class T>
struct SliceWinner {
  using Real = real_t<T>;
  // This table has the shape (slices, 2).
  const Real* directions;
  int64_t slices;
  // A slice ties if it reaches this share of the largest value.
  Real share;

  SliceWinner(const Tensor& x, const Tensor& table, double tolerance)
      : slices(x.size(2)), share(1 - tolerance) {
    check_table(table, "directions", x, 2);
    check_shape(table, "directions", {slices, 2});
    directions = table.data_ptr<Real>();
  }

  template <class V>
  EQUIPLUG_INLINE Vector<V> find(Fiber<T> values, V& best) const {
    best = V{};
    for (int64_t g = 0; g < slices; ++g) {
      const V value = values.template get<V>(g);
      best = replaces_maximum(value, best) ? value : best;
    }
    Vector<V> sum{};
    V count = {};
    for (int64_t g = 0; g < slices; ++g) {
      const V ties = values.template get<V>(g) >= best * share ? splat<V>(Real(1)) : V{};
      sum = sum + Vector<V>{ties * directions[2 * g], ties * directions[2 * g + 1]};
      count += ties;
    }
    return sum * inverse_above(count, Real(0));
  }
};

template <class T>
struct MaxOrientationPool {
  SliceWinner<T> winner;
  Field<T> x, out;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    V best;
    const auto along = winner.find(x[at], best);
    (along * best).write(out[at]);
  }
};

template <class T>
struct MaxOrientationPoolBackward {
  SliceWinner<T> winner;
  Field<T> grad, x, grad_x;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    V best;
    const V d_best = Vector<V>::of(grad[at]).dot(winner.find(x[at], best));
    share_among_largest(x[at], winner.slices, best > V{} ? d_best : V{}, grad_x[at]);
  }
};

template <class Backend>
void max_orientation_pool(
    const Tensor& x, const Tensor& directions, double tolerance, const Tensor& out) {
  check_field(x, "x");
  check_sites(out, "out", x, 2);
  EQUIPLUG_DISPATCH(x, "max_orientation_pool", [&] {
    const MaxOrientationPool<scalar_t> kernel{{x, directions, tolerance}, x, out};
    Backend::for_each_site(kernel, kernel.out, kernel.x);
  });
}

template <class Backend>
void max_orientation_pool_backward(
    const Tensor& grad,
    const Tensor& x,
    const Tensor& directions,
    double tolerance,
    const Tensor& grad_x) {
  check_field(x, "x");
  check_sites(grad, "grad", x, 2), check_sites(grad_x, "grad_x", x, x.size(2));
  EQUIPLUG_DISPATCH(x, "max_orientation_pool_backward", [&] {
    const MaxOrientationPoolBackward<scalar_t> kernel{{x, directions, tolerance}, grad, x, grad_x};
    Backend::for_each_site(kernel, kernel.grad_x, kernel.grad, kernel.x);
  });
}

}  // namespace equiplug
