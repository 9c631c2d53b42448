// The largest slice, as a vector along its own angle. equiplug/ops/strongest_slice.py holds the
// definition.
#pragma once

#include "coset_pool.h"
#include "polar.h"

namespace equiplug {

// The largest value, or zero, and the mean direction of the slices that tie with it.
template <class T>
struct SliceWinner {
  using Real = real_t<T>;
  const Real* directions;  // (slices, 2)
  int64_t slices;
  Real share;  // of the largest value that still ties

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
      best = beats(value, best) ? value : best;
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
struct StrongestSlice {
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
struct StrongestSliceBackward {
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
void strongest_slice(
    const Tensor& x, const Tensor& directions, double tolerance, const Tensor& out) {
  check_field(x, "x");
  check_sites(out, "out", x, 2);
  EQUIPLUG_DISPATCH(x, "strongest_slice", [&] {
    const StrongestSlice<scalar_t> kernel{{x, directions, tolerance}, x, out};
    Backend::for_each_site(kernel, kernel.out, kernel.x);
  });
}

template <class Backend>
void strongest_slice_backward(
    const Tensor& grad,
    const Tensor& x,
    const Tensor& directions,
    double tolerance,
    const Tensor& grad_x) {
  check_field(x, "x");
  check_sites(grad, "grad", x, 2), check_sites(grad_x, "grad_x", x, x.size(2));
  EQUIPLUG_DISPATCH(x, "strongest_slice_backward", [&] {
    const StrongestSliceBackward<scalar_t> kernel{{x, directions, tolerance}, grad, x, grad_x};
    Backend::for_each_site(kernel, kernel.grad_x, kernel.grad, kernel.x);
  });
}

}  // namespace equiplug
