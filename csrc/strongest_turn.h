// The largest response of a filter's turned copies, as a vector along that copy's angle.
// equiplug/ops/turned.py holds the definition.
#pragma once

#include "turned_responses.h"

namespace equiplug {

template <class T>
struct StrongestTurn {
  using Real = real_t<T>;
  Field<T> x, out;
  Field<Real> winner;      // absent in inference
  const Real* directions;  // (bins, 2)
  int filters;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const QuarterTurns<T> turns{x[at], filters};
    V best = {}, opposite = {}, index = {}, along_x = {}, along_y = {};
    for (int filter = 0; filter < filters; ++filter) {
      V responses[4];
      turns.respond(filter, responses, 1);
      for (int q = 0; q < 4; ++q) {
        const int bin = q * filters + filter;
        const auto wins = (responses[q] > best) | (responses[q] != responses[q]);  // NaN wins
        best = wins ? responses[q] : best;
        opposite = wins ? responses[q ^ 2] : opposite;
        index = wins ? splat<V>(Real(bin)) : index;
        along_x = wins ? splat<V>(directions[2 * bin]) : along_x;
        along_y = wins ? splat<V>(directions[2 * bin + 1]) : along_y;
      }
    }
    const V length = ties<Real>(best, opposite) | (best <= tiny<Real>()) ? V{} : best;
    out[at].set(0, length * along_x);
    out[at].set(1, length * along_y);
    if (winner.data) winner[at].set(0, index);
  }
};

template <class T>
struct StrongestTurnBackward {
  using Real = real_t<T>;
  Field<T> grad, out;
  Field<Real> winner;
  Field<T> grad_x;
  int filters;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const V d_length = PolarGradient<V>(grad[at], out[at]).length;
    const V index = winner[at].template get<V>(0);
    const QuarterTurns<T> turns{grad_x[at], filters};
    for (int filter = 0; filter < filters; ++filter) {
      V grads[4];
      for (int q = 0; q < 4; ++q) grads[q] = index == Real(q * filters + filter) ? d_length : V{};
      turns.collect(filter, grads);
    }
  }
};

template <class Backend>
void strongest_turn(
    const Tensor& x, const Tensor& directions, const Tensor& out, const OptionalTensor& state) {
  const int filters = count_filters(x, "x", 0);
  check_directions(directions, 4 * filters, x);
  check_vectors(out, state, 1, x);
  EQUIPLUG_DISPATCH(x, "strongest_turn", [&] {
    const StrongestTurn<scalar_t> kernel{
        x, out, state, directions.data_ptr<real_t<scalar_t>>(), filters};
    Backend::for_each_site(kernel, {out, x, state.value_or(out)});
  });
}

template <class Backend>
void strongest_turn_backward(
    const Tensor& grad, const Tensor& out, const Tensor& state, const Tensor& grad_x) {
  const int filters = count_filters(grad_x, "grad_x", 0);
  check_sites(grad, "grad", grad_x, 2);
  check_vectors(out, state, 1, grad_x);
  EQUIPLUG_DISPATCH(grad, "strongest_turn_backward", [&] {
    const StrongestTurnBackward<scalar_t> kernel{grad, out, state, grad_x, filters};
    Backend::for_each_site(kernel, {grad_x, grad, out, state});
  });
}

}  // namespace equiplug
