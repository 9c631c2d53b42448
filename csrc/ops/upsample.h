// Bilinear interpolation between grids with one centre, and its adjoint. The reference
// implementation is in equiplug/ops/upsample.py.
#pragma once

#include "../common/memory.h"

namespace equiplug {

// The ratio is a power of two, so every place and weight is exact in float.
struct Interpolation {
  int fine, coarse;
  float ratio;
  bool adjoint;

  EQUIPLUG_INLINE float place(int i) const {
    return fminf(fmaxf((i - 0.5f * (fine - 1)) / ratio + 0.5f * (coarse - 1), 0), coarse - 1);
  }

  // Calls visit(source, weight) for each pixel that `target` reads.
  template <class Visit>
  EQUIPLUG_INLINE void for_each(int target, const Visit& visit) const {
    int first = place(target), last = first + 1;
    if (adjoint) {
      const float centre = (target - 0.5f * (coarse - 1)) * ratio + 0.5f * (fine - 1);
      first = target == 0 ? 0 : fmaxf(centre - ratio, 0);
      last = target == coarse - 1 ? fine - 1 : fminf(centre + ratio, fine - 1);
    }
    for (int i = first; i <= last; ++i) {
      const float weight = 1 - fabsf(adjoint ? place(i) - target : place(target) - i);
      if (weight > 0) visit(i, weight);
    }
  }
};

template <class T>
struct Upsample {
  Interpolation down, across;
  Field<T> source, target;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    // Two components at a time share the work of finding the pixels.
    for (int64_t g = 0; g < target.size.g; g += 2) {
      const int64_t next = g + 1 < target.size.g ? g + 1 : g;
      V first = {}, second = {};
      down.for_each(at.h, [&](int h, real_t<T> by_row) {
        across.for_each(at.w, [&](int w, real_t<T> by_column) {
          const auto values = source[{at.n, at.c, h, w}];
          first += by_row * by_column * values.template get<V>(g);
          second += by_row * by_column * values.template get<V>(next);
        });
      });
      target[at].set(g, first), target[at].set(next, second);
    }
  }
};

template <class T>
constexpr bool kHasWindows<Upsample<T>> = true;

// Returns x on a grid of this size, which is the coarse one for the adjoint.
template <class Backend>
Tensor upsample(const Tensor& x, at::IntArrayRef size, at::ArrayRef<double> ratios, bool adjoint) {
  check_field(x, "x");
  const auto along = [&](int axis) {
    const int64_t from = x.size(3 + axis), to = size.at(axis);
    TORCH_CHECK_VALUE(
        std::min(from, to) > 0 && std::max(from, to) < 1 << 22 && ratios.at(axis) > 0,
        "sides must be from 1 to 2^22 pixels, and ratios positive");
    return Interpolation{
        int(adjoint ? from : to), int(adjoint ? to : from), float(ratios[axis]), adjoint};
  };
  const Interpolation down = along(0), across = along(1);
  const Tensor out = allocate({x.size(0), x.size(1), x.size(2), size[0], size[1]}, x.options());
  EQUIPLUG_DISPATCH(x, "upsample", [&] {
    const Upsample<scalar_t> kernel{down, across, x, out};
    Backend::for_each_site(kernel, kernel.target, kernel.source);
  });
  return out;
}

}  // namespace equiplug
