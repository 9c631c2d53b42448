// A fixed linear map from each k x k window of a channel's G components to F features, as a chain
// of sparse stages. equiplug/ops/stencil.py lists them.
#pragma once

#include "field.h"

namespace equiplug {

// What a term reads: a component, and its place in the window.
struct Tap {
  int g, y, x;

  EQUIPLUG_INLINE explicit Tap(uint32_t code) : g(code >> 16), y(code >> 8 & 255), x(code & 255) {}
};

// Row i is the sum of weights[i, j] times the value at taps[i, j]. Zero weights pad a row.
template <class Real>
struct Stage {
  const Real* weights;
  const int32_t* taps;
  int rows, width;

  template <class Visit>
  EQUIPLUG_INLINE void for_each_term(int row, const Visit& visit) const {
    for (int64_t i = int64_t(row) * width, end = i + width; i < end && weights[i] != 0; ++i) {
      visit(weights[i], Tap(taps[i]));
    }
  }
};

// Analysis leads from pixels to features. Its adjoint, synthesis, leads back: it adds to the
// pixels or, if the windows lie side by side, may set them. Windows are not padded.
enum class Way { kAnalyse, kAdd, kSet };

// In synthesis the last stage has a row for each (g, y, x).
struct Chain {
  TensorList tables;  // the weights and taps of each stage
  int size, stride;
  Way way;
  const void* bias = nullptr;  // of each channel, for Way::kSet

  bool adjoint() const { return way != Way::kAnalyse; }
  size_t length() const { return tables.size() / 2; }

  template <class Real>
  Stage<Real> stage(size_t i) const {
    const Tensor &weights = tables[2 * i], &taps = tables[2 * i + 1];
    return {
        weights.data_ptr<Real>(), taps.data_ptr<int32_t>(), int(taps.size(0)), int(taps.size(1))};
  }
};

class Stencil {
  TensorList forth, back;

 public:
  int size;

  // The tables are the chain of analysis, and then that of synthesis.
  Stencil(TensorList tables, int64_t size, const Tensor& like)
      : forth(tables.slice(0, tables.size() / 2)),
        back(tables.slice(tables.size() / 2)),
        size(size) {
    TORCH_CHECK_VALUE(
        !tables.empty() && tables.size() % 4 == 0, "a stencil needs weights and taps both ways");
    for (size_t i = 0; i < tables.size(); i += 2) {
      const Tensor &weights = tables[i], &taps = tables[i + 1];
      check_table(weights, "weights", like, 2);
      check_like(taps, "taps", like, at::kInt);
      TORCH_CHECK_VALUE(
          taps.sizes() == weights.sizes() && taps.is_contiguous(),
          "taps must be contiguous and of the weights' shape, not ", taps.sizes());
    }
    TORCH_CHECK_VALUE(
        size > 0 && back.back().size(0) % (size * size) == 0, "no window of size ", size, " fits");
  }

  int64_t features() const { return forth.back().size(0); }
  int64_t components() const { return back.back().size(0) / (size * size); }

  Chain chain(int stride, Way way, const void* bias = nullptr) const {
    return {way == Way::kAnalyse ? forth : back, size, stride, way, bias};
  }
  // The analysis by a 1x1 stencil's transpose.
  Chain transposed() const { return {back, 1, 1, Way::kAnalyse}; }
};

}  // namespace equiplug
