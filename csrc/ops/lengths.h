// Measures and sets the lengths of vectors. The reference implementations are in
// equiplug/ops/vectors.py.
#pragma once

#include "../common/vector.h"

namespace equiplug {

// Builds a kernel from these tensors, which have the same sites, and runs it.
template <class Backend, template <class> class Kernel, class... Others>
void on_each_site(const Tensor& first, const Others&... others) {
  EQUIPLUG_DISPATCH(first, "on_each_site", [&] {
    using F = Field<scalar_t>;
    Backend::for_each_site(Kernel<scalar_t>{first, others...}, F(first), F(others)...);
  });
}

template <class T>
struct Lengths {
  Field<T> x, out;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    out[at].set(0, Vector<V>::of(x[at]).length());
  }
};

template <class T>
struct LengthsBackward {
  Field<T> grad, x, grad_x;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const auto vector = Vector<V>::of(x[at]);
    const auto direction = vector * inverse_above(vector.length(), real_t<T>(0));
    (direction * grad[at].template get<V>(0)).write(grad_x[at]);
  }
};

// A vector this short counts as zero, since it has no direction to grow in.
constexpr double kShortest = 1e-12;

template <class T>
struct SetLengths {
  Field<T> x, lengths, out;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const auto vector = Vector<V>::of(x[at]);
    const V length = lengths[at].template get<V>(0);
    const V inverse = inverse_above(vector.length(), real_t<T>(kShortest));
    (vector * (length <= V{} ? V{} : length * inverse)).write(out[at]);
  }
};

template <class T>
struct SetLengthsBackward {
  Field<T> grad, x, lengths, grad_x, grad_lengths;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const auto vector = Vector<V>::of(x[at]);
    const V length = lengths[at].template get<V>(0);
    const V inverse = length <= V{} ? V{} : inverse_above(vector.length(), real_t<T>(kShortest));
    const auto direction = vector * inverse, d = Vector<V>::of(grad[at]).relative_to(direction);
    grad_lengths[at].set(0, d.x);
    (Vector<V>{-direction.y, direction.x} * (d.y * length * inverse)).write(grad_x[at]);
  }
};

template <class Backend>
void lengths(const Tensor& x, const Tensor& out) {
  check_vectors(x, "x");
  check_sites(out, "out", x, 1);
  on_each_site<Backend, Lengths>(x, out);
}

template <class Backend>
void lengths_backward(const Tensor& grad, const Tensor& x, const Tensor& grad_x) {
  check_vectors(x, "x");
  check_sites(grad, "grad", x, 1), check_sites(grad_x, "grad_x", x, 2);
  on_each_site<Backend, LengthsBackward>(grad, x, grad_x);
}

template <class Backend>
void set_lengths(const Tensor& x, const Tensor& lengths, const Tensor& out) {
  check_vectors(x, "x");
  check_sites(lengths, "lengths", x, 1), check_sites(out, "out", x, 2);
  on_each_site<Backend, SetLengths>(x, lengths, out);
}

template <class Backend>
void set_lengths_backward(
    const Tensor& grad,
    const Tensor& x,
    const Tensor& lengths,
    const Tensor& grad_x,
    const Tensor& grad_lengths) {
  check_vectors(x, "x");
  check_sites(grad, "grad", x, 2), check_sites(grad_x, "grad_x", x, 2);
  check_sites(lengths, "lengths", x, 1), check_sites(grad_lengths, "grad_lengths", x, 1);
  on_each_site<Backend, SetLengthsBackward>(grad, x, lengths, grad_x, grad_lengths);
}

}  // namespace equiplug
