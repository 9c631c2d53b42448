// Analysis, a fixed linear map from each k x k window of a channel's G components to F
// features, and synthesis, its adjoint. Windows are not padded.
//
// The map is a chain of sparse stages, which equiplug/ops/stencil.py lists. The kernels here
// compute one stage at one site. The GPU runs them in turn, as does the CPU for half precision;
// for float and double it runs whole chains (cpu/chain.h).
#pragma once

#include <vector>

#include "field.h"

namespace equiplug {

// What a term reads: a component, and its place in the window.
struct Tap {
  int g, y, x;

  EQUIPLUG_INLINE explicit Tap(int32_t code) : g(code >> 16), y(code >> 8 & 255), x(code & 255) {}
};

// Row i is the sum of weights[i, j] times the value at taps[i, j]. Zero weights pad a row.
template <class Real>
struct Stage {
  const Real* weights;
  const int32_t* taps;
  int rows, width;

  Stage(const Tensor& weights, const Tensor& taps)
      : weights(weights.data_ptr<Real>()),
        taps(taps.data_ptr<int32_t>()),
        rows(weights.size(0)),
        width(weights.size(1)) {}

  template <class Visit>
  EQUIPLUG_INLINE void for_each_term(int row, const Visit& visit) const {
    for (int64_t i = int64_t(row) * width, end = i + width; i < end && weights[i] != 0; ++i) {
      visit(weights[i], Tap(taps[i]));
    }
  }
};

// The stages lead from the pixels to the features in analysis, and back in synthesis. There the
// last one has a row for each (g, y, x).
struct Chain {
  Tensor pixels, features;
  at::TensorList weights, taps;
  int size, stride;

  template <class Real>
  Stage<Real> stage(size_t i) const {
    return {weights[i], taps[i]};
  }

  // For what stage i puts out.
  Tensor new_values(size_t i) const {
    const auto n = features.sizes();
    return features.new_empty({n[0], n[3], n[4], weights[i].size(0), n[1]}).permute({0, 4, 3, 1, 2});
  }
};

template <class T>
struct Analyse {
  Field<T> pixels, features;
  Stage<real_t<T>> stage;
  int stride;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const T* window = pixels[{at.n, at.c, at.h * stride, at.w * stride}].data;
    for (int f = 0; f < stage.rows; ++f) {
      V sum = {};
      stage.for_each_term(f, [&](auto weight, Tap tap) {
        sum += weight * load<V>(window + tap.g * pixels.g + tap.y * pixels.h + tap.x * pixels.w);
      });
      features[at].set(f, sum);
    }
  }
};

// Each pixel gathers from the windows that cover it: no atomics, so the sum is repeatable.
template <class T>
struct Synthesise {
  Field<T> features, pixels;
  Stage<real_t<T>> stage;
  int size, stride;
  int64_t rows, columns;  // of the features

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    for (int g = 0; g < stage.rows / (size * size); ++g) {
      V sum = pixels[at].template get<V>(g);
      for (int y = at.h % stride; y < size && y <= at.h; y += stride) {
        for (int x = at.w % stride; x < size && x <= at.w; x += stride) {
          const Site window{at.n, at.c, (at.h - y) / stride, (at.w - x) / stride};
          if (window.h >= rows || window.w >= columns) continue;
          const auto values = features[window];
          stage.for_each_term((g * size + y) * size + x, [&](auto weight, Tap tap) {
            sum += weight * values.template get<V>(tap.g);
          });
        }
      }
      pixels[at].set(g, sum);
    }
  }
};

// Runs a chain with `Backend::for_each_number`, through a tensor after each stage.
template <class Backend, class T, bool adjoint>
void run_in_turn(const Chain& chain) {
  const size_t last = chain.weights.size() - 1;
  Tensor source = adjoint ? chain.features : chain.pixels;
  for (size_t i = 0; i < last + !adjoint; ++i) {
    const Tensor target = i < last ? chain.new_values(i) : chain.features;
    const int stride = adjoint || i > 0 ? 1 : chain.stride;
    Backend::for_each_number(Analyse<T>{source, target, chain.stage<real_t<T>>(i), stride}, target);
    source = target;
  }
  if (!adjoint) return;
  const Synthesise<T> kernel{
      source, chain.pixels, chain.stage<real_t<T>>(last), chain.size, chain.stride,
      source.size(3), source.size(4)};
  Backend::for_each_number(kernel, chain.pixels);
}

// `basis` is the shape, (F, G, k, k), of the table that the stages multiply out to.
inline void check_chain(const Chain& chain, at::IntArrayRef basis, bool adjoint) {
  const auto& [pixels, features, weights, taps, size, stride] = chain;
  check_field(pixels, "the pixels");
  TORCH_CHECK_VALUE(stride > 0, "stride must be positive, not ", stride);
  TORCH_CHECK_VALUE(
      basis[1] == pixels.size(2) && basis[3] == size && size > 0,
      "basis must be (F, ", pixels.size(2), ", k, k), not ", basis);
  TORCH_CHECK_VALUE(
      pixels.size(3) >= size && pixels.size(4) >= size,
      "the pixels must cover one window of size ", size, ", not ", pixels.sizes());
  const int64_t shape[] = {
      pixels.size(0), pixels.size(1), basis[0],
      (pixels.size(3) - size) / stride + 1, (pixels.size(4) - size) / stride + 1};
  TORCH_CHECK_VALUE(
      features.sizes() == at::IntArrayRef(shape),
      "features must have shape ", at::IntArrayRef(shape), ", not ", features.sizes());
  check_like(features, "features", pixels, pixels.scalar_type());

  TORCH_CHECK_VALUE(
      !weights.empty() && weights.size() == taps.size(), "each stage needs weights and taps");
  for (size_t i = 0; i < weights.size(); ++i) {
    check_table(weights[i], "weights", pixels, 2);
    check_like(taps[i], "taps", pixels, at::kInt);
    TORCH_CHECK_VALUE(
        taps[i].sizes() == weights[i].sizes() && taps[i].is_contiguous(),
        "taps must be contiguous and of the weights' shape, not ", taps[i].sizes());
  }
  const int64_t rows = adjoint ? basis[1] * size * size : basis[0];
  TORCH_CHECK_VALUE(
      weights.back().size(0) == rows,
      "the last stage must have ", rows, " rows, not ", weights.back().size(0));
}

template <class Backend, bool adjoint>
void transform(
    const Tensor& source,
    at::TensorList weights,
    at::TensorList taps,
    at::IntArrayRef basis,
    int64_t stride,
    const Tensor& target) {
  TORCH_CHECK_VALUE(basis.size() == 4, "basis must be (F, G, k, k), not ", basis);
  const Chain chain{
      adjoint ? target : source, adjoint ? source : target, weights, taps, int(basis[2]), int(stride)};
  check_chain(chain, basis, adjoint);
  if (chain.features.numel() == 0) return;
  EQUIPLUG_DISPATCH(source, "transform", [&] { Backend::template run<scalar_t, adjoint>(chain); });
}

}  // namespace equiplug
