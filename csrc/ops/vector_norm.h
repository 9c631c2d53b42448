// Batch normalisation of vectors in training. The reference implementation is in
// equiplug/ops/vector_norm.py.
#pragma once

#include <ATen/ops/sum.h>

#include "../common/memory.h"
#include "../common/vector.h"

namespace equiplug {

template <class T>
struct RowDots {
  Field<T> a, b;
  Field<real_t<T>> sums;
  real_t<T> scale;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    V sum = {};
    for (Site pixel = at; pixel.w < a.size.w; pixel.w += sums.size.w) {
      sum += Vector<V>::of(a[pixel]).dot(Vector<V>::of(b[pixel]));
    }
    sums[at].set(0, sum * scale);
  }
};

// The numbers that a norm has for each channel.
template <class Real>
struct ChannelScales {
  const Real *weight, *variance;
  Real eps;

  static const Real* checked(const Tensor& t, const char* name, const Tensor& x) {
    check_table(t, name, x, 1), check_shape(t, name, {x.size(1)});
    return t.data_ptr<Real>();
  }
  ChannelScales(const Tensor& x, const Tensor& weight, const Tensor& variance, double eps)
      : weight(checked(weight, "weight", x)),
        variance(checked(variance, "variance", x)),
        eps(eps) {}

  template <class V>
  EQUIPLUG_INLINE V inverse(Site at) const {
    return Real(1) / square_root(load<V>(variance + at.c) + eps);
  }
};

template <class T>
struct VectorNorm {
  ChannelScales<real_t<T>> scales;
  Field<T> x, out;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const V scale = load<V>(scales.weight + at.c) * scales.template inverse<V>(at);
    (Vector<V>::of(x[at]) * scale).write(out[at]);
  }
};

template <class T>
struct VectorNormBackward {
  ChannelScales<real_t<T>> scales;
  // This is each channel's mean of grad . x.
  const real_t<T>* dots;
  Field<T> grad, x, grad_x;
  real_t<T>* grad_weight;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const V inverse = scales.template inverse<V>(at), along = load<V>(dots + at.c) * inverse;
    const auto d = Vector<V>::of(grad[at]) + Vector<V>::of(x[at]) * (-along * inverse);
    (d * (load<V>(scales.weight + at.c) * inverse)).write(grad_x[at]);
    if (at.n || at.h || at.w) return;
    store(grad_weight + at.c, along * real_t<T>(x.size.n * x.size.h * x.size.w));
  }
};

// Each reads a number for every channel, so its packs must run along the channels.
template <class T>
constexpr bool kHasWindows<RowDots<T>> = true;
template <class T>
constexpr bool kHasWindows<VectorNorm<T>> = true;
template <class T>
constexpr bool kHasWindows<VectorNormBackward<T>> = true;

// Returns each channel's mean of a . b. Rows are summed in a fixed order, with no atomics.
template <class Backend>
Tensor mean_dots(const Tensor& a, const Tensor& b) {
  check_vectors(a, "a"), check_sites(b, "b", a, 2);
  const auto [n, c, g, h, w] = Extent::of(a.sizes());
  TORCH_CHECK_VALUE(a.numel() > 0, "a must not be empty");
  const int64_t parts = std::min(divide_up(Backend::kBusyThreads, n * c * h), w);
  const Tensor sums =
      allocate({n, c, 1, h, parts}, a.options().dtype(at::toOpMathType(a.scalar_type())));
  const double scale = 1.0 / (n * h * w);
  EQUIPLUG_DISPATCH(a, "mean_dots", [&] {
    const RowDots<scalar_t> kernel{a, b, sums, real_t<scalar_t>(scale)};
    Backend::for_each_site(kernel, kernel.sums, kernel.a, kernel.b);
  });
  return at::sum(sums, {0, 2, 3, 4});
}

template <class Backend>
Tensor vector_norm(const Tensor& x, const Tensor& weight, const Tensor& variance, double eps) {
  check_vectors(x, "x");
  const Tensor out = allocate(Extent::of(x.sizes()), x.options());
  EQUIPLUG_DISPATCH(x, "vector_norm", [&] {
    const VectorNorm<scalar_t> kernel{{x, weight, variance, eps}, x, out};
    Backend::for_each_site(kernel, kernel.out, kernel.x);
  });
  return out;
}

// `variance` must be `mean_dots(x, x)`, whose gradient is included.
template <class Backend>
std::tuple<Tensor, Tensor> vector_norm_backward(
    const Tensor& grad, const Tensor& x, const Tensor& weight, const Tensor& variance, double eps) {
  const Tensor dots = mean_dots<Backend>(x, grad), grad_weight = dots.new_empty(dots.sizes());
  const Tensor grad_x = allocate(Extent::of(x.sizes()), x.options());
  EQUIPLUG_DISPATCH(x, "vector_norm_backward", [&] {
    using Real = real_t<scalar_t>;
    const VectorNormBackward<scalar_t> kernel{
        {x, weight, variance, eps},  dots.data_ptr<Real>(), grad, x, grad_x,
        grad_weight.data_ptr<Real>()};
    Backend::for_each_site(kernel, kernel.grad_x, kernel.grad, kernel.x);
  });
  return {grad_x, grad_weight};
}

}  // namespace equiplug
