// Analysis in two steps: a (T, 1, k, k) basis projects each slice of a channel alone, and a
// (F, T x G, 1, 1) one maps all the projections of a window to its features.
#pragma once

#include "transform.h"

namespace equiplug {

struct SliceAnalysis {
  Tensor channels;  // the input as (N, G x C, 1, H, W)
  Tensor basis;
  int64_t stride;
  Tensor across, features;

  // (N, G x C, T, H, W), pixel-major.
  Tensor new_projections(int64_t images, int64_t rows, int64_t columns) const {
    return channels.new_empty({images, rows, columns, basis.size(0), channels.size(1)})
        .permute({0, 4, 3, 1, 2});
  }

  // The same memory as (N, C, T x G, H, W).
  Tensor as_slices(const Tensor& projections) const {
    return projections.unflatten(1, {-1, features.size(1)}).permute({0, 2, 3, 1, 4, 5}).flatten(2, 3);
  }

  template <class Backend>
  void run_in_turn() const {
    const Tensor projections = new_projections(features.size(0), features.size(3), features.size(4));
    analyse<Backend>(channels, basis, stride, projections);
    analyse<Backend>(as_slices(projections), across, 1, features);
  }
};

template <class Backend>
void analyse_slices(
    const Tensor& x, const Tensor& basis, int64_t stride, const Tensor& across, const Tensor& features) {
  check_field(x, "x");
  check_table(basis, "basis", x, 4);
  check_table(across, "across", x, 4);
  const int64_t shape[] = {across.size(0), basis.size(0) * x.size(2), 1, 1};
  TORCH_CHECK_VALUE(
      across.sizes() == at::IntArrayRef(shape),
      "across must be (F, ", shape[1], ", 1, 1), not ", across.sizes());
  check_windows(x, features, basis, 1, across.size(0), stride);
  if (features.numel() == 0) return;
  const SliceAnalysis job{x.transpose(1, 2).flatten(1, 2).unsqueeze(2), basis, stride, across, features};
  EQUIPLUG_DISPATCH(x, "analyse_slices", [&] { Backend::template chain<scalar_t>(job); });
}

}  // namespace equiplug
