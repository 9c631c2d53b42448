// A stencil is a fixed linear map from each k x k window of a channel's G components to F features.
// It is stored as a chain of sparse stages, whose tables come from equiplug/ops/fused/stencil.py.
#pragma once

#include "rows.h"

namespace equiplug {

// A tap names the value that a term reads: its component, and its position in the window.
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

  // Adds a row to `sum`. `find` returns the address of a tap's value, or null for a zero.
  template <int lanes, class Find>
  EQUIPLUG_INLINE void add_row(int row, Lanes<Real, lanes>& sum, const Find& find) const {
    const int64_t start = int64_t(row) * width;
    int i = 0;
    for (; i + 4 <= width; i += 4) {
      if (!add_terms<4>(start + i, sum, find)) return;
    }
    if (width & 2) add_terms<2>(start + i, sum, find);
    if (width & 1) add_terms<1>(start + width - 1, sum, find);
  }

  // Starts all the loads before it uses one, to overlap them. Says whether the row goes on.
  template <int count, int lanes, class Find>
  EQUIPLUG_INLINE bool add_terms(int64_t first, Lanes<Real, lanes>& sum, const Find& find) const {
    using Values = Lanes<std::decay_t<decltype(*find(Tap(0)))>, lanes>;
    Real weight[count];
    Values values[count];
    for (int i = 0; i < count; ++i) {
      weight[i] = weights[first + i];
      const auto* from = find(Tap(taps[first + i]));
      values[i] = from && weight[i] != 0 ? Values::at(from) : Values{};
    }
    for (int i = 0; i < count; ++i) sum.add(weight[i], values[i]);
    return weight[count - 1] != 0;
  }
};

// Analysis maps pixels to features. Its adjoint, synthesis, either adds to the pixels or, if the
// windows do not overlap, sets them. Windows are not padded.
enum class Mode { kAnalyse, kAdd, kSet };

// In synthesis the last stage has a row for each (g, y, x).
struct Chain {
  // Each stage has two tables: its weights, and its taps.
  TensorList tables;
  int size, stride;
  Mode mode;
  // With Mode::kSet, this holds one bias for each channel.
  const void* bias = nullptr;

  bool adjoint() const { return mode != Mode::kAnalyse; }
  size_t length() const { return tables.size() / 2; }

  template <class Real>
  Stage<Real> stage(size_t i) const {
    const Tensor &weights = tables[2 * i], &taps = tables[2 * i + 1];
    return {
        weights.data_ptr<Real>(), taps.data_ptr<int32_t>(), int(taps.size(0)), int(taps.size(1))};
  }
};

class Stencil {
  TensorList analysis, synthesis;

 public:
  int size;

  // The first half of the tables is the chain for analysis, and the second the chain for synthesis.
  Stencil(TensorList tables, int64_t size, const Tensor& like)
      : analysis(tables.slice(0, tables.size() / 2)),
        synthesis(tables.slice(tables.size() / 2)),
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
        size > 0 && synthesis.back().size(0) % (size * size) == 0, "no window of size ", size,
        " fits");
  }

  int64_t features() const { return analysis.back().size(0); }
  int64_t components() const { return synthesis.back().size(0) / (size * size); }

  Chain chain(int stride, Mode mode, const void* bias = nullptr) const {
    return {mode == Mode::kAnalyse ? analysis : synthesis, size, stride, mode, bias};
  }
  // Returns the transpose of a 1x1 stencil as an analysis.
  Chain transposed() const { return {synthesis, 1, 1, Mode::kAnalyse}; }
};

}  // namespace equiplug
