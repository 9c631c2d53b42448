// A kernel's view of an (N, C, G, H, W) tensor, and the checks that make it safe to index.
#pragma once

#include <ATen/Dispatch.h>
#include <ATen/OpMathType.h>
#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>

#include <algorithm>

#include "pack.h"

// Runs the lambda on the tensor's device, with `scalar_t` set to a dtype: by default the tensor's.
#define EQUIPLUG_DISPATCH_AS(dtype, tensor, name, ...) \
  const c10::DeviceGuard guard((tensor).device());     \
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, dtype, name, __VA_ARGS__)
#define EQUIPLUG_DISPATCH(tensor, ...) \
  EQUIPLUG_DISPATCH_AS((tensor).scalar_type(), tensor, __VA_ARGS__)

namespace equiplug {

using at::Tensor;
using at::TensorList;
using OptionalTensor = c10::optional<Tensor>;

// Half-precision values are converted to float for arithmetic.
template <class T>
using real_t = at::opmath_type<T>;

// A site is one channel of one pixel. A SIMD pack normally covers this site and the next ones in
// memory. If `run` is set, it covers that many channels of each of several pixels in a row.
struct Site {
  int64_t n, c, h, w;
  int run = 0;
};

// The G values at one site.
template <class T>
struct Fiber {
  T* data;
  int64_t stride, run_step;
  int run;

  template <class V>
  EQUIPLUG_INLINE V get(int64_t g) const {
    return run ? load_runs<V>(data + g * stride, run, run_step) : load<V>(data + g * stride);
  }
  template <class V>
  EQUIPLUG_INLINE void set(int64_t g, V value) const {
    run ? store_runs(data + g * stride, run, run_step, value) : store(data + g * stride, value);
  }
};

// One size or stride for each of the five axes.
struct Extent {
  int64_t n, c, g, h, w;

  static Extent of(at::IntArrayRef axes) { return {axes[0], axes[1], axes[2], axes[3], axes[4]}; }
};

// The same rectangle in several consecutive images, given by its start and its size.
struct Tile {
  int64_t n, h, w, images, rows, columns;

  int64_t count() const { return images * rows * columns; }

  // Returns the intersection with the other tile.
  Tile within(const Tile& other) const {
    Tile part = *this;
    const auto clip = [](int64_t& start, int64_t& length, int64_t first, int64_t most) {
      const int64_t end = std::clamp(start + length, first, first + most);
      start = std::clamp(start, first, first + most), length = end - start;
    };
    clip(part.n, part.images, other.n, other.images);
    clip(part.h, part.rows, other.h, other.rows);
    clip(part.w, part.columns, other.w, other.columns);
    return part;
  }

  // Returns this tile in coordinates that start at the other's corner.
  Tile relative_to(const Tile& other) const {
    return {n - other.n, h - other.h, w - other.w, images, rows, columns};
  }
};

// A strided view of (N, C, G, H, W) memory. An absent field has no data, and its unit strides do
// not restrict how a kernel walks the other fields.
template <class T>
struct Field {
  T* data = nullptr;
  Extent size{}, step{1, 1, 1, 1, 1};

  Field() = default;
  Field(T* data, Extent size, Extent step) : data(data), size(size), step(step) {}
  Field(const Tensor& t) : Field(t.data_ptr<T>(), Extent::of(t.sizes()), Extent::of(t.strides())) {}
  Field(const OptionalTensor& t) : Field(t ? Field(*t) : Field()) {}

  EQUIPLUG_INLINE Fiber<T> operator[](Site at) const {
    return {
        data + at.n * step.n + at.c * step.c + at.h * step.h + at.w * step.w, step.g, step.w,
        at.run};
  }

  Tile whole() const { return {0, 0, 0, size.n, size.h, size.w}; }

  Field part(const Tile& tile) const {
    if (!data) return {};
    const Extent extent{tile.images, size.c, size.g, tile.rows, tile.columns};
    return {(*this)[{tile.n, 0, tile.h, tile.w}].data, extent, step};
  }
};

// Marks a kernel whose fields have different sites, so that its packs can only run along channels.
template <class Kernel>
constexpr bool kHasWindows = false;

// Marks a compute-bound kernel, which is worth compiling for more kinds of SIMD pack.
template <class Kernel>
constexpr bool kComputeBound = false;

// Calls visit(window, y, x) for each window of the grid that covers the pixel, where (y, x) is the
// pixel's position in that window.
template <class Visit>
EQUIPLUG_INLINE void for_each_cover(
    Site pixel, int height, int width, int stride, Extent grid, const Visit& visit) {
  // Divisions take several times as long in 64 bits.
  const int row = pixel.h, column = pixel.w;
  for (int y = row % stride, h = row / stride; y < height && h >= 0; y += stride, --h) {
    for (int x = column % stride, w = column / stride; x < width && w >= 0; x += stride, --w) {
      if (h < grid.h && w < grid.w) visit(Site{pixel.n, pixel.c, h, w}, y, x);
    }
  }
}

inline int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }

inline int64_t round_up(int64_t value, int64_t step) { return divide_up(value, step) * step; }

// Splits `count` evenly into parts of at most `most`, and returns the size of the largest.
inline int64_t even_share(int64_t count, int64_t most) {
  return divide_up(count, divide_up(count, most));
}

inline void check_like(const Tensor& t, const char* name, const Tensor& x, at::ScalarType dtype) {
  TORCH_CHECK_VALUE(
      t.device() == x.device(), name, " must be on ", x.device(), ", not ", t.device());
  TORCH_CHECK_TYPE(
      t.scalar_type() == dtype, name, " must have dtype ", dtype, ", not ", t.scalar_type());
}

inline void check_field(const Tensor& x, const char* name) {
  TORCH_CHECK_VALUE(x.dim() == 5, name, " must be (N, C, G, H, W), not ", x.sizes());
}

inline void check_shape(const Tensor& t, const char* name, at::IntArrayRef shape) {
  TORCH_CHECK_VALUE(t.sizes() == shape, name, " must have shape ", shape, ", not ", t.sizes());
}

// Checks that `t` has the sites of `x`, with `components` values at each.
inline void check_sites(
    const Tensor& t,
    const char* name,
    const Tensor& x,
    int64_t components,
    c10::optional<at::ScalarType> dtype = c10::nullopt) {
  check_shape(t, name, {x.size(0), x.size(1), components, x.size(3), x.size(4)});
  check_like(t, name, x, dtype.value_or(x.scalar_type()));
}

// Checks a small table of constants, which must have the dtype that `x` is computed in.
inline void check_table(const Tensor& t, const char* name, const Tensor& x, int64_t dims) {
  TORCH_CHECK_VALUE(
      t.dim() == dims && t.is_contiguous() && t.numel() > 0, name, " must be contiguous with ",
      dims, " non-empty dimensions, not ", t.sizes());
  check_like(t, name, x, at::toOpMathType(x.scalar_type()));
}

}  // namespace equiplug
