// Pools each window to its longest vector, blended with those within 1% of that length. The
// reference implementation is in equiplug/ops/vectors.py.
#pragma once

#include "../common/memory.h"
#include "../common/vector.h"

namespace equiplug {

// The backward pass keeps four values for each window: the largest squared length, the inverse of
// the weights' sum, the part of the weights' gradient that they all share, and the gradient of the
// largest squared length.
enum BlendState { kLargest, kInverse, kByWeights, kByLargest, kBlendStateSize };

template <class T>
struct Blend {
  using Real = real_t<T>;
  static constexpr Real kFloor = 0.98;
  // Squared lengths this close count as equal, however the compiler has rounded them.
  static constexpr Real kTie = sizeof(Real) == 8 ? 1 - 1e-15 : 1 - 5e-7;
  int height, width, stride;

  Blend(
      const Tensor& x,
      at::IntArrayRef window,
      int64_t stride,
      const Tensor& pooled,
      const char* name)
      : height(window.at(0)), width(window.at(1)), stride(stride) {
    check_vectors(x, "x");
    TORCH_CHECK_VALUE(
        stride > 0 && height > 0 && width > 0 && height <= x.size(3) && width <= x.size(4),
        "the window and the stride must be positive, and x must fill a window");
    check_shape(
        pooled, name,
        {x.size(0), x.size(1), 2, (x.size(3) - height) / stride + 1,
         (x.size(4) - width) / stride + 1});
    check_like(pooled, name, x, x.scalar_type());
  }

  // Calls visit(vector, squared length) for each vector of the window.
  template <class V, class Visit>
  EQUIPLUG_INLINE void for_each(const Field<T>& x, Site at, const Visit& visit) const {
    for (int i = 0; i < height; ++i) {
      for (int j = 0; j < width; ++j) {
        const auto vector = Vector<V>::of(x[{at.n, at.c, at.h * stride + i, at.w * stride + j}]);
        visit(vector, vector.dot(vector));
      }
    }
  }

  template <class V>
  EQUIPLUG_INLINE static V weight(V squared, V largest) {
    const V above = squared - kFloor * largest;
    return above <= V{} ? V{} : above;
  }

  template <class V>
  EQUIPLUG_INLINE Vector<V> of(const Field<T>& x, Site at, V& largest, V& inverse) const {
    Vector<V> sum{};
    V weights = largest = V{};
    for_each<V>(
        x, at, [&](Vector<V>, V squared) { largest = squared > largest ? squared : largest; });
    for_each<V>(x, at, [&](Vector<V> vector, V squared) {
      sum = sum + vector * weight(squared, largest), weights += weight(squared, largest);
    });
    inverse = inverse_above(weights, Real(1e-18));
    return sum * inverse;
  }
};

template <class T>
struct VectorMaxPool {
  Blend<T> blend;
  Field<T> x, out;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    V largest, inverse;
    blend.of(x, at, largest, inverse).write(out[at]);
  }
};

// The backward pass first computes the state of each window.
template <class T>
struct VectorMaxPoolState {
  using Real = real_t<T>;
  Blend<T> blend;
  Field<T> grad, x;
  Field<Real> state;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    V largest, inverse, by_floor = {}, ties = {};
    const auto d = Vector<V>::of(grad[at]);
    const V common = d.dot(blend.of(x, at, largest, inverse));
    blend.template for_each<V>(x, at, [&](Vector<V> vector, V squared) {
      by_floor -= blend.weight(squared, largest) > V{} ? d.dot(vector) - common : V{};
      ties += squared >= Blend<T>::kTie * largest ? splat<V>(Real(1)) : V{};
    });
    state[at].set(kLargest, largest);
    state[at].set(kInverse, inverse);
    state[at].set(kByWeights, -common);
    state[at].set(kByLargest, Blend<T>::kFloor * by_floor / ties);
  }
};

// Then each pixel gathers from the windows that cover it.
template <class T>
struct VectorMaxPoolBackward {
  Blend<T> blend;
  Field<T> grad, x;
  Field<real_t<T>> state;
  Field<T> grad_x;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const auto vector = Vector<V>::of(x[at]);
    const V squared = vector.dot(vector);
    Vector<V> sum{};
    for_each_cover(
        at, blend.height, blend.width, blend.stride, grad.size, [&](Site window, int, int) {
          const auto saved = [fiber = state[window]](int i) { return fiber.template get<V>(i); };
          const auto d = Vector<V>::of(grad[window]);
          const V weight = blend.weight(squared, saved(kLargest));
          const V by_squared = (weight > V{} ? d.dot(vector) + saved(kByWeights) : V{}) +
              (squared >= Blend<T>::kTie * saved(kLargest) ? saved(kByLargest) : V{});
          sum = sum + (d * weight + vector * (by_squared + by_squared)) * saved(kInverse);
        });
    sum.write(grad_x[at]);
  }
};

template <class T>
constexpr bool kHasWindows<VectorMaxPool<T>> = true;
template <class T>
constexpr bool kHasWindows<VectorMaxPoolState<T>> = true;
template <class T>
constexpr bool kHasWindows<VectorMaxPoolBackward<T>> = true;

template <class Backend>
void vector_max_pool(const Tensor& x, at::IntArrayRef window, int64_t stride, const Tensor& out) {
  EQUIPLUG_DISPATCH(x, "vector_max_pool", [&] {
    const VectorMaxPool<scalar_t> kernel{{x, window, stride, out, "out"}, x, out};
    Backend::for_each_site(kernel, kernel.out, kernel.x);
  });
}

template <class Backend>
void vector_max_pool_backward(
    const Tensor& grad,
    const Tensor& x,
    at::IntArrayRef window,
    int64_t stride,
    const Tensor& grad_x) {
  EQUIPLUG_DISPATCH(x, "vector_max_pool_backward", [&] {
    const Blend<scalar_t> blend(x, window, stride, grad, "grad");
    check_sites(grad_x, "grad_x", x, 2);
    const Extent size{grad.size(0), grad.size(1), kBlendStateSize, grad.size(3), grad.size(4)};
    const Tensor state = allocate(size, x.options().dtype(at::toOpMathType(x.scalar_type())));
    const VectorMaxPoolState<scalar_t> first{blend, grad, x, state};
    Backend::for_each_site(first, first.grad, first.x, first.state);
    const VectorMaxPoolBackward<scalar_t> second{blend, grad, x, state, grad_x};
    Backend::for_each_site(second, second.grad_x, second.grad, second.x, second.state);
  });
}

}  // namespace equiplug
