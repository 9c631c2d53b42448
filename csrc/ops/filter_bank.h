// Expands a (C', C, taps) weight to the filters of an ordinary convolution, and contracts their
// gradient. For each pair of channels, the filters are the same linear function of the taps.
//
// The bank is an image for each output channel, with one row for each coefficient, so these maps
// are the synthesis and the analysis of a single window.
#pragma once

#include <ATen/ops/empty_like.h>

#include <mutex>

#include "transform.h"

namespace equiplug {

// Updates the copy of a weight, and stamps any change with the number of this call.
template <class Real>
struct NoteChanges {
  const Real* weight;
  Real* copy;
  int64_t *stamp, call;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    if (copy[at.c] != weight[at.c]) copy[at.c] = weight[at.c], *stamp = call;
  }
};

template <class T>
struct Expand {
  Synthesise<real_t<T>, T> synthesis;
  // If there is a stamp, the bank holds the filters already, unless this call has set it.
  const int64_t* stamp = nullptr;
  int64_t call = 0;

  template <int lanes>
  EQUIPLUG_INLINE void run(Site at, int row) const {
    if (!stamp || *stamp == call) synthesis.template run<lanes>(at, row);
  }
};

template <class Backend, class T>
struct FilterBank {
  using Real = real_t<T>;
  // From this many terms, it pays to launch a copy that puts the weight's channels innermost.
  static constexpr int64_t kManyTerms = 1 << 20;
  const Tensor& weight;
  const Stencil stencil;
  // Each group takes `depth` features of every channel to `count` coefficients of every channel.
  const int64_t groups, count, height, width, depth;

  FilterBank(const Tensor& weight, TensorList tables, at::IntArrayRef sizes)
      : weight(weight),
        stencil(tables, 1, weight),
        groups(sizes[0]),
        count(sizes[1]),
        height(sizes[2]),
        width(sizes[3]),
        depth(sizes[4]) {
    check_like(weight, "weight", weight, c10::CppTypeToScalarType<Real>::value);
    TORCH_CHECK_VALUE(
        weight.dim() == 3 && weight.size(2) == stencil.features(), "weight must be (C', C, ",
        stencil.features(), "), not ", weight.sizes());
    TORCH_CHECK_VALUE(
        tables.size() == 4 && *std::min_element(sizes.begin(), sizes.end()) > 0 &&
            stencil.components() == coefficients() * height * width * depth,
        "the tables do not fit filters of sizes ", sizes);
  }

  int64_t coefficients() const { return groups * count; }
  int64_t features() const { return groups * depth; }

  // Returns channels-last filters. `kept` may hold those of an earlier call, a copy of their weight
  // and a stamp. The device then compares the weights, so that the host need not wait for it.
  Tensor expand(TensorList kept) const {
    const int64_t pixel = depth * weight.size(1), filter = height * width * pixel;
    const int64_t shape[] = {coefficients() * weight.size(0), pixel, height, width};
    const int64_t steps[] = {filter, 1, width * pixel, pixel};
    const auto options = weight.options().dtype(c10::CppTypeToScalarType<T>::value);
    const auto stage = stencil.transposed().template stage<Real>(0);
    const auto fill = [&](const Tensor& filters, const Tensor& taps, int64_t* stamp, int64_t call) {
      const Expand<T> kernel{{taps_of(taps), image_of(filters), stage, window()}, stamp, call};
      for_each_row<Backend>(kernel, kernel.synthesis.pixels, kernel.synthesis.features);
      return filters;
    };
    // Other streams could overtake a refresh, and a captured graph could outlive the memory.
    if (kept.empty() || !weight.is_non_overlapping_and_dense() || !Backend::on_default_stream()) {
      const bool transposes = shape[0] * filter * stage.width >= kManyTerms;
      const Tensor taps = transposes ? weight.transpose(1, 2).contiguous().transpose(1, 2) : weight;
      return fill(at::empty_strided(shape, steps, options), taps, nullptr, 0);
    }
    TORCH_CHECK_VALUE(kept.size() == 3, "kept must be the filters, their weight and a stamp");
    check_kept(kept[0], shape[0] * filter, options.dtype().toScalarType());
    check_kept(kept[1], weight.numel(), weight.scalar_type()), check_kept(kept[2], 1, at::kLong);
    static std::mutex mutex;
    static int64_t calls = 0;
    const std::lock_guard<std::mutex> lock(mutex);
    const NoteChanges<Real> kernel{
        weight.data_ptr<Real>(), kept[1].data_ptr<Real>(), kept[2].data_ptr<int64_t>(), ++calls};
    Backend::for_each_number(kernel, Field<Real>(kernel.copy, {1, weight.numel(), 1, 1, 1}, {}));
    return fill(kept[0].as_strided(shape, steps), weight, kernel.stamp, calls);
  }

  // Returns the weight's gradient, given that of the filters.
  Tensor contract(const Tensor& grad_filters) const {
    const Tensor packed = grad_filters.contiguous(at::MemoryFormat::ChannelsLast);
    const Tensor grad = at::empty_like(weight);
    const auto stage = stencil.chain(1, Mode::kAnalyse).template stage<Real>(0);
    const Analyse<T, Real> kernel{image_of(packed), taps_of(grad), stage, window()};
    for_each_row<Backend>(kernel, kernel.features, kernel.pixels);
    return grad;
  }

 private:
  Window window() const { return {int(coefficients()), 1, int(coefficients())}; }

  static Field<Real> taps_of(const Tensor& t) {
    return {
        t.data_ptr<Real>(),
        {t.size(0), t.size(1), t.size(2), 1, 1},
        {t.stride(0), t.stride(1), t.stride(2), 0, 0}};
  }

  Field<T> image_of(const Tensor& filters) const {
    const int64_t outputs = weight.size(0), inputs = weight.size(1), rows = height * width * depth;
    return {
        filters.data_ptr<T>(),
        {outputs, inputs, rows, coefficients(), 1},
        {rows * inputs, 1, inputs, outputs * rows * inputs, kLanes}};
  }

  void check_kept(const Tensor& t, int64_t length, at::ScalarType dtype) const {
    check_shape(t, "kept", {length}), check_like(t, "kept", weight, dtype);
    TORCH_CHECK_VALUE(t.is_contiguous(), "kept must be contiguous");
  }
};

}  // namespace equiplug
