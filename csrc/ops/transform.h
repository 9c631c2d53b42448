// Analysis and synthesis by a stencil. The reference implementations are in
// equiplug/ops/transform.py.
//
// The kernels here compute one row of one stage at one site. The GPU runs the stages one after
// another, as does the CPU in half precision. Otherwise the CPU runs whole chains (cpu/chain.h).
#pragma once

#include <functional>

#include "../common/memory.h"
#include "../common/stencil.h"

namespace equiplug {

// A chain that is ready to run on fields with the strides that it was made for.
template <class T>
using Transform = std::function<void(const Field<T>& pixels, const Field<T>& features)>;

// Windows start `padding` pixels above and left of the image, which is zero beyond its edges.
struct Window {
  int height = 1, width = 1, stride = 1, padding = 0;
};

template <class Source, class Target = Source>
struct Analyse {
  using Real = real_t<Source>;
  Field<Source> pixels;
  Field<Target> features;
  Stage<Real> stage;
  Window window = {};
  const Real* bias = nullptr;

  template <int lanes>
  EQUIPLUG_INLINE void run(Site at, int row) const {
    const int64_t top = at.h * window.stride - window.padding;
    const int64_t left = at.w * window.stride - window.padding;
    const Source* corner = pixels[{at.n, at.c, top, left}].data;
    const Extent &size = pixels.size, &step = pixels.step;
    Lanes<Real, lanes> sum{};
    if (bias) sum.add(bias + at.c, 1);
    stage.add_row(row, sum, [&](Tap tap) {
      const bool inside =
          uint32_t(top + tap.y) < uint32_t(size.h) && uint32_t(left + tap.x) < uint32_t(size.w);
      return inside ? corner + tap.g * step.g + tap.y * step.h + tap.x * step.w : nullptr;
    });
    sum.write(features[at].data + row * features.step.g, features.step.c);
  }
};

// Each pixel gathers from the windows that cover it. That needs no atomics, so it is deterministic.
template <class Source, class Target = Source>
struct Synthesise {
  using Real = real_t<Source>;
  Field<Source> features;
  Field<Target> pixels;
  Stage<Real> stage;
  Window window;
  bool adds = false;
  const Target* bias = nullptr;

  template <int lanes>
  EQUIPLUG_INLINE void run(Site at, int g) const {
    Target* const to = pixels[at].data + g * pixels.step.g;
    Lanes<Real, lanes> sum{};
    if (adds) sum.add(to, pixels.step.c);
    if (bias) sum.add(bias + at.c, 1);
    const Site padded{at.n, at.c, at.h + window.padding, at.w + window.padding};
    const auto gather = [&](Site cover, int y, int x) {
      const Source* values = features[cover].data;
      stage.add_row((g * window.height + y) * window.width + x, sum, [&](Tap tap) {
        return values + tap.g * features.step.g;
      });
    };
    for_each_cover(padded, window.height, window.width, window.stride, features.size, gather);
    sum.write(to, pixels.step.c);
  }
};

// Runs a chain with `for_each_row`, storing each stage's result in a tensor.
template <class Backend, class T>
Transform<T> stage_by_stage(const Chain& chain, int padding = 0) {
  return [chain, padding](const Field<T>& pixels, const Field<T>& features) {
    const auto options = chain.tables[0].options().dtype(c10::CppTypeToScalarType<T>::value);
    const Window window{chain.size, chain.size, chain.stride, padding};
    const Extent n = features.size;
    const size_t last = chain.length() - 1;
    Field<T> source = chain.adjoint() ? features : pixels;
    Tensor values[2];
    for (size_t i = 0; i < last + !chain.adjoint(); ++i) {
      const auto stage = chain.stage<real_t<T>>(i);
      Field<T> target = features;
      if (i < last) target = values[i % 2] = allocate({n.n, n.c, stage.rows, n.h, n.w}, options);
      const Analyse<T> kernel{source, target, stage, chain.adjoint() || i > 0 ? Window{} : window};
      for_each_row<Backend>(kernel, target, source);
      source = target;
    }
    if (!chain.adjoint()) return;
    const Synthesise<T> kernel{
        source,
        pixels,
        chain.stage<real_t<T>>(last),
        window,
        chain.mode == Mode::kAdd,
        static_cast<const T*>(chain.bias)};
    for_each_row<Backend>(kernel, pixels, source);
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
