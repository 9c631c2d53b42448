// A stencil that slides over an image. equiplug/ops/fused/windows.py describes it.
#pragma once

#include <optional>

#include "../common/stencil.h"

namespace equiplug {

struct Windows {
  std::optional<Stencil> spectrum;
  Stencil stencil;
  int64_t stride, padding;
  // The size of the convolution's filter, which determines the size of its output.
  int64_t kernel;

  // `sizes` lists the stencil's size, the stride, the padding, whether the last four tables are a
  // spectrum's, and the filter's size.
  template <class Number>
  Windows(TensorList tables, at::ArrayRef<Number> sizes, const Tensor& like)
      : stencil(
            sizes.at(3) && tables.size() > 4 ? tables.slice(0, tables.size() - 4) : tables,
            sizes[0],
            like),
        stride(sizes[1]),
        padding(sizes[2]),
        kernel(sizes.at(4)) {
    TORCH_CHECK_VALUE(
        stride > 0 && kernel > 0 && padding >= 0,
        "stride and kernel must be positive, and padding at least 0");
    if (sizes[3]) spectrum.emplace(tables.slice(tables.size() - 4), 1, like);
    TORCH_CHECK_VALUE(
        is_per_slice() || slices() == stencil.components(),
        "the stencil does not fit the spectrum");
  }

  int64_t components() const { return spectrum ? spectrum->components() : stencil.components(); }
  // The number of slices that the stencil sees. A stencil of one component takes each separately.
  int64_t slices() const { return spectrum ? spectrum->features() : stencil.components(); }
  bool is_per_slice() const { return stencil.components() == 1; }
  int64_t features() const { return stencil.features() * (is_per_slice() ? slices() : 1); }
  int64_t overlap() const { return (stencil.size - 1) / stride; }

  // Returns the pixels under a tile of windows, including the padding.
  Tile under(const Tile& tile) const {
    const auto reach = [&](int64_t count) { return (count - 1) * stride + stencil.size; };
    const int64_t top = tile.h * stride - padding, left = tile.w * stride - padding;
    return {tile.n, top, left, tile.images, reach(tile.rows), reach(tile.columns)};
  }
};

}  // namespace equiplug
