// Steps C1 to C5 of Georgiou's layer, given every turned filter's products.
// equiplug/ops/clifford_step.py holds the definition. The first filter gives conv2.
#pragma once

#include "turned_responses.h"

namespace equiplug {

// What backward needs at each site: the bin and the probe that were used, and five derivatives.
enum CliffordState {
  kBin,
  kProbe,
  kLengthByBin,
  kLengthByNeighbours,  // by the next bin's response less the previous one's
  kLengthByPhi,
  kPhiByConv0,
  kPhiByConv2,
  kCliffordStateSize
};

template <class T>
struct CliffordStep {
  using Real = real_t<T>;
  Field<T> x, out;
  Field<Real> state;       // absent in inference
  const Real* directions;  // (bins, 2)
  int quarter;             // bins / 4
  Real min_cosine, threshold;
  bool taylor, rectify;

  template <class V>
  struct Probe {
    V conv0, conv2, opposite, index, x, y;
  };
  // The bin nearest to phi, with the cosine and sine of the angle from it to phi.
  template <class V>
  struct Bin {
    V cosine, sine, index, response, difference;
  };

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const int bins = 4 * quarter;
    const QuarterTurns<T> turns{x[at], quarter + 1};
    V ring[kMaxProbes + 2], conv2[4];
    V* responses = ring + 1;  // responses[-1] and responses[bins] wrap around
    for (int i = 0; i < quarter; ++i) turns.respond(1 + i, responses + i, quarter);
    turns.respond(0, conv2, 1);
    responses[-1] = responses[bins - 1];
    responses[bins] = responses[0];

    const auto probe = best_probe(responses, conv2);
    const V norm = square_root(probe.conv0 * probe.conv0 + probe.conv2 * probe.conv2);
    const auto silent = ((absolute(probe.conv0) < threshold) & (absolute(probe.conv2) < threshold)) |
        (norm <= tiny<Real>()) | (probe.conv0 < min_cosine * norm) |
        ties<Real>(probe.conv0, probe.opposite);
    const V inverse = silent ? V{} : Real(1) / norm;
    const V cosine = probe.conv0 * inverse, sine = probe.conv2 * inverse;
    const V along_x = probe.x * cosine - probe.y * sine, along_y = probe.x * sine + probe.y * cosine;

    const auto bin = nearest_bin(responses, along_x, along_y);
    const Real per_angle = bins / Real(4 * M_PI);  // Eq. 5.9
    V gain = splat<V>(Real(1)), by_neighbours = {};
    V length = bin.response;
    if (taylor) {
      by_neighbours = per_angle * small_angle<Real>(bin.sine, bin.cosine);
      length += by_neighbours * bin.difference;
    } else {
      gain = silent ? V{} : Real(1) / bin.cosine;
      length *= gain;
    }
    if (rectify) length = length < V{} ? V{} : length;
    out[at].set(0, length * along_x);
    out[at].set(1, length * along_y);

    if (!state.data) return;
    const auto saved = state[at];
    // Backward sees only the vector, whose length is the absolute value.
    const V sign = splat<V>(Real(1)) - (length < V{} ? splat<V>(Real(2)) : V{});
    saved.set(kBin, bin.index);
    saved.set(kProbe, probe.index);
    saved.set(kLengthByBin, sign * gain);
    saved.set(kLengthByNeighbours, sign * by_neighbours);
    saved.set(kLengthByPhi, sign * gain * per_angle * bin.difference);
    saved.set(kPhiByConv0, -sine * inverse);  // Eq. 5.10
    saved.set(kPhiByConv2, cosine * inverse);
  }

  template <class V>
  EQUIPLUG_INLINE Probe<V> best_probe(const V* responses, const V* conv2) const {
    Probe<V> best{responses[0], conv2[0], responses[2 * quarter], {}, splat<V>(Real(1)), {}};
    for (int q = 1; q < 4; ++q) {
      const int bin = q * quarter;
      const auto wins = responses[bin] > best.conv0;
      best.conv0 = wins ? responses[bin] : best.conv0;
      best.conv2 = wins ? conv2[q] : best.conv2;
      best.opposite = wins ? responses[(q ^ 2) * quarter] : best.opposite;
      best.index = wins ? splat<V>(Real(q)) : best.index;
      best.x = wins ? splat<V>(directions[2 * bin]) : best.x;
      best.y = wins ? splat<V>(directions[2 * bin + 1]) : best.y;
    }
    return best;
  }

  template <class V>
  EQUIPLUG_INLINE Bin<V> nearest_bin(const V* responses, V along_x, V along_y) const {
    Bin<V> best{};
    V index = {};
    for (int i = 0; i < 4 * quarter; ++i, index += Real(1)) {
      const Real x = directions[2 * i], y = directions[2 * i + 1];
      const V cosine = along_x * x + along_y * y;
      const auto wins = cosine > best.cosine;
      best.cosine = wins ? cosine : best.cosine;
      best.sine = wins ? along_y * x - along_x * y : best.sine;
      best.index = wins ? index : best.index;
      best.response = wins ? responses[i] : best.response;
      best.difference = wins ? responses[i + 1] - responses[i - 1] : best.difference;
    }
    return best;
  }
};

template <class T>
struct CliffordStepBackward {
  using Real = real_t<T>;
  Field<T> grad, out;
  Field<Real> state;
  Field<T> grad_x;
  int quarter;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const auto saved = [fiber = state[at]](int i) { return fiber.template get<V>(i); };
    const PolarGradient<V> d(grad[at], out[at]);
    const V d_phi = d.angle + d.length * saved(kLengthByPhi);
    const V d_bin = d.length * saved(kLengthByBin);
    const V d_after = d.length * saved(kLengthByNeighbours);
    const V d_conv0 = d_phi * saved(kPhiByConv0), d_conv2 = d_phi * saved(kPhiByConv2);

    const Real last = 4 * quarter - 1;
    const V bin = saved(kBin), probe = saved(kProbe);
    const V before = bin == V{} ? splat<V>(last) : bin - Real(1);
    const V after = bin == last ? V{} : bin + Real(1);
    const QuarterTurns<T> turns{grad_x[at], quarter + 1};
    V grads[4];
    for (int filter = 0; filter < quarter; ++filter) {
      for (int q = 0; q < 4; ++q) {
        const Real index = q * quarter + filter;
        grads[q] = bin == index ? d_bin : after == index ? d_after : before == index ? -d_after : V{};
        if (filter == 0) grads[q] += probe == Real(q) ? d_conv0 : V{};
      }
      turns.collect(1 + filter, grads);
    }
    for (int q = 0; q < 4; ++q) grads[q] = probe == Real(q) ? d_conv2 : V{};
    turns.collect(0, grads);
  }
};

template <class Backend>
void clifford_step(
    const Tensor& x,
    const Tensor& directions,
    double max_angle,
    double threshold,
    bool taylor,
    bool rectify,
    const Tensor& out,
    const OptionalTensor& state) {
  const int quarter = count_filters(x, "x", 1) - 1;
  check_directions(directions, 4 * quarter, x);
  check_vectors(out, state, kCliffordStateSize, x);
  // No cosine is under -2, whereas rounding can take one under -1.
  const double min_cosine = max_angle < M_PI ? std::cos(max_angle) : -2;
  EQUIPLUG_DISPATCH(x, "clifford_step", [&] {
    using Real = real_t<scalar_t>;
    const CliffordStep<scalar_t> kernel{
        x, out, state, directions.data_ptr<Real>(), quarter, Real(min_cosine), Real(threshold),
        taylor, rectify};
    Backend::for_each_site(kernel, {out, x, state.value_or(out)});
  });
}

template <class Backend>
void clifford_step_backward(
    const Tensor& grad, const Tensor& out, const Tensor& state, const Tensor& grad_x) {
  const int quarter = count_filters(grad_x, "grad_x", 1) - 1;
  check_sites(grad, "grad", grad_x, 2);
  check_vectors(out, state, kCliffordStateSize, grad_x);
  EQUIPLUG_DISPATCH(grad, "clifford_step_backward", [&] {
    const CliffordStepBackward<scalar_t> kernel{grad, out, state, grad_x, quarter};
    Backend::for_each_site(kernel, {grad_x, grad, out, state});
  });
}

}  // namespace equiplug
