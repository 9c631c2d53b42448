// RotEqNet's epilogue: the largest response of a filter's rotated copies, as a vector at that
// copy's angle. The reference implementation is in equiplug/ops/rotated_responses.py.
#pragma once

#include "rotated_responses.h"

namespace equiplug {

template <class T>
struct MaxResponse {
  using Real = real_t<T>;
  static constexpr int kTables = 1, kSettings = 1, kState = 1;
  Products products;
  Directions<Real> directions;

  MaxResponse(const Tensor& like, int64_t coefficients, TensorList tables, const double* settings)
      : products(coefficients, settings[0], 0), directions(tables[0], like, 4 * products.filters) {}

  template <class V>
  EQUIPLUG_INLINE void forward(Fiber<T> x, Fiber<T> out, Fiber<Real> state, bool training) const {
    const int filters = products.filters;
    V best = {}, opposite = {};
    Index<V> winner = {};
    for (int filter = 0; filter < filters; ++filter) {
      V responses[4];
      products.respond(x, filter, responses, 1);
      for (int q = 0; q < 4; ++q) {
        const auto wins = replaces_maximum(responses[q], best);
        best = wins ? responses[q] : best;
        opposite = wins ? responses[q ^ 2] : opposite;
        winner = wins ? Index<V>{} + (q * filters + filter) : winner;
      }
    }
    const V length = any(ties<Real>(best, opposite), best <= tiny<Real>()) ? V{} : best;
    (directions.template at<V>(winner) * length).write(out);
    if (training) Tagged<V>{V{}, winner}.write(state, 0);
  }

  template <class V>
  EQUIPLUG_INLINE void backward(
      const PolarGradient<V>& d, Fiber<Real> state, Fiber<T> grad_x) const {
    const auto winner = Tagged<V>::of(state, 0).tag;
    const int filters = products.filters;
    for (int filter = 0; filter < filters; ++filter) {
      V grads[4];
      for (int q = 0; q < 4; ++q) grads[q] = winner == q * filters + filter ? d.length : V{};
      products.collect(grad_x, filter, grads);
    }
  }
};

}  // namespace equiplug
