// Analysis and synthesis by a stencil. The reference implementations are in
// equiplug/ops/transform.py.
//
// The kernels here compute one stage at one site. The GPU runs the stages one after another, as
// does the CPU in half precision. For float and double the CPU runs whole chains (cpu/chain.h).
#pragma once

#include <ATen/ops/empty.h>

#include <functional>

#include "../common/stencil.h"

namespace equiplug {

// A chain that is ready to run on fields with the strides that it was made for.
template <class T>
using Transform = std::function<void(const Field<T>& pixels, const Field<T>& features)>;

template <class T>
struct Analyse {
  Field<T> pixels, features;
  Stage<real_t<T>> stage;
  int stride;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const T* window = pixels[{at.n, at.c, at.h * stride, at.w * stride}].data;
    const Extent& step = pixels.step;
    for (int f = 0; f < stage.rows; ++f) {
      V sum = {};
      stage.for_each_term(f, [&](auto weight, Tap tap) {
        sum += weight * load<V>(window + tap.g * step.g + tap.y * step.h + tap.x * step.w);
      });
      features[at].set(f, sum);
    }
  }
};

// Each pixel gathers from the windows that cover it. That needs no atomics, so it is deterministic.
template <class T>
struct Synthesise {
  Field<T> features, pixels;
  Stage<real_t<T>> stage;
  int size, stride;
  bool adds;
  const T* bias;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    for (int g = 0; g < pixels.size.g; ++g) {
      V sum = adds ? pixels[at].template get<V>(g) : bias ? load<V>(bias + at.c) : V{};
      for_each_cover(at, size, size, stride, features.size, [&](Site window, int y, int x) {
        const auto values = features[window];
        stage.for_each_term((g * size + y) * size + x, [&](auto weight, Tap tap) {
          sum += weight * values.template get<V>(tap.g);
        });
      });
      pixels[at].set(g, sum);
    }
  }
};

// Runs a chain with `Backend::for_each_number`, storing each stage's result in a tensor.
template <class Backend, class T>
Transform<T> stage_by_stage(const Chain& chain) {
  return [chain](const Field<T>& pixels, const Field<T>& features) {
    const auto options = chain.tables[0].options().dtype(c10::CppTypeToScalarType<T>::value);
    const Extent n = features.size;
    const size_t last = chain.length() - 1;
    Field<T> source = chain.adjoint() ? features : pixels;
    Tensor values[2];
    for (size_t i = 0; i < last + !chain.adjoint(); ++i) {
      const auto stage = chain.stage<real_t<T>>(i);
      Field<T> target = features;
      if (i < last) {
        values[i % 2] = at::empty({n.n, n.h, n.w, stage.rows, n.c}, options);
        target = values[i % 2].permute({0, 4, 3, 1, 2});
      }
      const int stride = chain.adjoint() || i > 0 ? 1 : chain.stride;
      Backend::for_each_number(Analyse<T>{source, target, stage, stride}, target);
      source = target;
    }
    if (!chain.adjoint()) return;
    const Synthesise<T> kernel{
        source,
        pixels,
        chain.stage<real_t<T>>(last),
        chain.size,
        chain.stride,
        chain.mode == Mode::kAdd,
        static_cast<const T*>(chain.bias)};
    Backend::for_each_number(kernel, pixels);
  };
}

template <class Backend, bool adjoint>
void transform(
    const Tensor& source, TensorList tables, int64_t size, int64_t stride, const Tensor& target) {
  const Tensor &pixels = adjoint ? target : source, &features = adjoint ? source : target;
  check_field(pixels, "the pixels");
  const Stencil stencil(tables, size, pixels);
  TORCH_CHECK_VALUE(stride > 0, "stride must be positive, not ", stride);
  TORCH_CHECK_VALUE(
      pixels.size(2) == stencil.components() && pixels.size(3) >= size && pixels.size(4) >= size,
      "the pixels must have ", stencil.components(), " components and cover one window of size ",
      size, ", not ", pixels.sizes());
  const auto windows = [&](int axis) { return (pixels.size(axis) - size) / stride + 1; };
  check_shape(
      features, "features",
      {pixels.size(0), pixels.size(1), stencil.features(), windows(3), windows(4)});
  check_like(features, "features", pixels, pixels.scalar_type());
  if (features.numel() == 0) return;
  EQUIPLUG_DISPATCH(source, "transform", [&] {
    const Chain chain = stencil.chain(stride, adjoint ? Mode::kAdd : Mode::kAnalyse);
    Backend::template transform<scalar_t>(chain, pixels, features)(pixels, features);
  });
}

}  // namespace equiplug
