// Analysis, a fixed linear map from each k x k window of a channel's G components to F
// features, and synthesis, its adjoint. The basis is (F, G, k, k); windows are not padded.
//
// The kernels here compute one site at a time. The GPU runs them as they are; the CPU runs
// them for half precision, and has a sparse form (cpu/stencil.h) for float and double.
#pragma once

#include "field.h"

namespace equiplug {

template <class T>
struct Transform {
  Field<T> pixels, features;
  const real_t<T>* basis;
  int64_t count, components, size, stride;  // F, G, k
  int64_t rows, columns;                    // of the features

  Transform(const Tensor& pixels, const Tensor& features, const Tensor& basis, int64_t stride)
      : pixels(pixels),
        features(features),
        basis(basis.data_ptr<real_t<T>>()),
        count(basis.size(0)),
        components(basis.size(1)),
        size(basis.size(2)),
        stride(stride),
        rows(features.size(3)),
        columns(features.size(4)) {}

  EQUIPLUG_INLINE real_t<T> weight(int64_t f, int64_t g, int64_t y, int64_t x) const {
    return basis[((f * components + g) * size + y) * size + x];
  }
};

template <class T>
struct Analyse : Transform<T> {
  using Transform<T>::Transform;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const auto& t = *this;
    for (int64_t f = 0; f < t.count; ++f) {
      V sum = {};
      for (int64_t y = 0; y < t.size; ++y) {
        for (int64_t x = 0; x < t.size; ++x) {
          const auto tap = t.pixels[{at.n, at.c, at.h * t.stride + y, at.w * t.stride + x}];
          for (int64_t g = 0; g < t.components; ++g) {
            const auto weight = t.weight(f, g, y, x);
            if (weight != 0) sum += weight * tap.template get<V>(g);
          }
        }
      }
      t.features[at].set(f, sum);
    }
  }
};

// Each pixel gathers from the windows that cover it: no atomics, so the sum is repeatable.
template <class T>
struct Synthesise : Transform<T> {
  using Transform<T>::Transform;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const auto& t = *this;
    for (int64_t g = 0; g < t.components; ++g) {
      V sum = t.pixels[at].template get<V>(g);
      for (int64_t y = at.h % t.stride; y < t.size && y <= at.h; y += t.stride) {
        for (int64_t x = at.w % t.stride; x < t.size && x <= at.w; x += t.stride) {
          const Site window{at.n, at.c, (at.h - y) / t.stride, (at.w - x) / t.stride};
          if (window.h >= t.rows || window.w >= t.columns) continue;
          for (int64_t f = 0; f < t.count; ++f) {
            const auto weight = t.weight(f, g, y, x);
            if (weight != 0) sum += weight * t.features[window].template get<V>(f);
          }
        }
      }
      t.pixels[at].set(g, sum);
    }
  }
};

// The basis reads `components` values at each tap, and each window gets `count` features.
inline void check_windows(
    const Tensor& pixels,
    const Tensor& features,
    const Tensor& basis,
    int64_t components,
    int64_t count,
    int64_t stride) {
  const int64_t size = basis.size(2);
  TORCH_CHECK_VALUE(stride > 0, "stride must be positive, not ", stride);
  TORCH_CHECK_VALUE(
      basis.size(1) == components && basis.size(3) == size,
      "basis must be (F, ", components, ", k, k), not ", basis.sizes());
  TORCH_CHECK_VALUE(
      pixels.size(3) >= size && pixels.size(4) >= size,
      "the pixels must cover one window of size ", size, ", not ", pixels.sizes());
  const int64_t shape[] = {
      pixels.size(0), pixels.size(1), count,
      (pixels.size(3) - size) / stride + 1, (pixels.size(4) - size) / stride + 1};
  TORCH_CHECK_VALUE(
      features.sizes() == at::IntArrayRef(shape),
      "features must have shape ", at::IntArrayRef(shape), ", not ", features.sizes());
  check_like(features, "features", pixels, pixels.scalar_type());
}

inline void check_transform(
    const Tensor& pixels, const Tensor& features, const Tensor& basis, int64_t stride) {
  check_field(pixels, "the pixels");
  check_table(basis, "basis", pixels, 4);
  check_windows(pixels, features, basis, pixels.size(2), basis.size(0), stride);
}

template <class Backend>
void analyse(const Tensor& x, const Tensor& basis, int64_t stride, const Tensor& features) {
  check_transform(x, features, basis, stride);
  EQUIPLUG_DISPATCH(x, "analyse", [&] {
    Backend::transform(Analyse<scalar_t>(x, features, basis, stride), features);
  });
}

template <class Backend>
void synthesise(const Tensor& features, const Tensor& basis, int64_t stride, const Tensor& sum) {
  check_transform(sum, features, basis, stride);
  EQUIPLUG_DISPATCH(sum, "synthesise", [&] {
    Backend::transform(Synthesise<scalar_t>(sum, features, basis, stride), sum);
  });
}

}  // namespace equiplug
