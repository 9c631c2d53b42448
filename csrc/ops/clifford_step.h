// Steps C1 to C5 of Georgiou's layer, computed from the products of every rotated filter. The first
// filter gives conv2. The reference implementation is in equiplug/ops/clifford_step.py.
#pragma once

#include "rotated_responses.h"

namespace equiplug {

template <class T>
struct CliffordStep {
  using Real = real_t<T>;
  // The state holds the nearest bin with the difference of its neighbours' responses, and the
  // winning probe with 1 / |(conv0, conv2)|.
  static constexpr int kTables = 1, kSettings = 5, kState = 2;
  // This is added to the probe's index where the length is negative.
  static constexpr int kBackwards = 4;
  Products products;
  // The number of bins in a right angle.
  int quarter;
  Directions<Real> directions;
  Real min_cosine, threshold, per_angle;
  bool taylor, rectify;

  // The settings are max_angle, threshold, taylor, rectify and the count of products.
  CliffordStep(const Tensor& like, int64_t coefficients, TensorList tables, const double* settings)
      : products(coefficients, settings[4], 1),
        quarter(products.filters - 1),
        directions(tables[0], like, 4 * quarter),
        // No cosine is under -2, whereas rounding can take one under -1.
        min_cosine(settings[0] < M_PI ? std::cos(settings[0]) : -2),
        threshold(settings[1]),
        per_angle(quarter / M_PI),  // Eq. 5.9
        taylor(settings[2]),
        rectify(settings[3]) {}

  template <class V>
  struct Probe {
    Vector<V> conv;  // conv0 and conv2
    V opposite;
    Index<V> index;
  };
  template <class V>
  struct Bin {
    // `difference` is the next bin's response minus the previous bin's.
    V response, difference;
    Index<V> index;
  };
  // The length at phi is this combination of a bin's response and difference (Eq. 5.5 and 5.6).
  template <class V>
  struct Correction {
    V by_response, by_difference;
  };

  template <class V>
  EQUIPLUG_INLINE void forward(Fiber<T> x, Fiber<T> out, Fiber<Real> state, bool training) const {
    const int bins = directions.bins;
    V ring[kMaxProbes + 2], conv2[4];
    V* responses = ring + 1;  // responses[-1] and responses[bins] wrap around
    for (int i = 0; i < quarter; ++i) products.respond(x, 1 + i, responses + i, quarter);
    products.respond(x, 0, conv2, 1);
    responses[-1] = responses[bins - 1];
    responses[bins] = responses[0];

    const auto probe = best_probe(responses, conv2);
    const auto conv = probe.conv;
    const V norm = conv.length();
    const V larger = absolute(conv.x) > absolute(conv.y) ? absolute(conv.x) : absolute(conv.y);
    const auto silent =
        any(larger < threshold, norm <= tiny<Real>(), conv.x < min_cosine * norm,
            ties<Real>(conv.x, probe.opposite));
    const V inverse = silent ? V{} : Real(1) / norm;
    const auto towards = conv.rotated(axis<V>(probe.index)), along = towards * inverse;

    const auto bin = nearest_bin(responses, towards);
    const auto correction = correct(along, bin.index);
    V length = correction.by_response * bin.response + correction.by_difference * bin.difference;
    if (rectify) length = length < V{} ? V{} : length;
    (along * length).write(out);

    if (!training) return;
    Tagged<V>{bin.difference, bin.index}.write(state, 0);
    Tagged<V>{inverse, length < V{} ? probe.index + kBackwards : probe.index}.write(state, 1);
  }

  template <class V>
  EQUIPLUG_INLINE void backward(
      const PolarGradient<V>& d, Fiber<Real> state, Fiber<T> grad_x) const {
    const auto [difference, bin] = Tagged<V>::of(state, 0);
    const auto [inverse, flagged] = Tagged<V>::of(state, 1);
    const Index<V> probe = flagged & (kBackwards - 1);
    const V sign = flagged == probe ? splat<V>(Real(1)) : splat<V>(Real(-1));
    const auto along = d.direction * sign;
    const auto correction = correct(along, bin);
    const V d_bin = sign * d.length * correction.by_response;
    const V d_after = sign * d.length * correction.by_difference;
    const V d_phi = d.angle + d_bin * per_angle * difference;
    const auto conv = along.relative_to(axis<V>(probe));
    const V d_conv0 = -d_phi * inverse * conv.y, d_conv2 = d_phi * inverse * conv.x;  // Eq. 5.10

    const Index<V> before = directions.before(bin), after = directions.after(bin);
    V grads[4];
    for (int filter = 0; filter < quarter; ++filter) {
      for (int q = 0; q < 4; ++q) {
        const int index = q * quarter + filter;
        grads[q] = bin == index ? d_bin
            : after == index    ? d_after
            : before == index   ? -d_after
                                : V{};
        if (filter == 0) grads[q] += probe == q ? d_conv0 : V{};
      }
      products.collect(grad_x, 1 + filter, grads);
    }
    for (int q = 0; q < 4; ++q) grads[q] = probe == q ? d_conv2 : V{};
    products.collect(grad_x, 0, grads);
  }

  template <class V>
  EQUIPLUG_INLINE Vector<V> axis(Index<V> probe) const {
    return directions.template at<V>(probe * quarter);
  }

  template <class V>
  EQUIPLUG_INLINE Probe<V> best_probe(const V* responses, const V* conv2) const {
    Probe<V> best{{responses[0], conv2[0]}, responses[2 * quarter], Index<V>{}};
    for (int q = 1; q < 4; ++q) {
      const auto wins = responses[q * quarter] > best.conv.x;
      best.conv.x = wins ? responses[q * quarter] : best.conv.x;
      best.conv.y = wins ? conv2[q] : best.conv.y;
      best.opposite = wins ? responses[(q ^ 2) * quarter] : best.opposite;
      best.index = wins ? Index<V>{} + q : best.index;
    }
    return best;
  }

  template <class V>
  EQUIPLUG_INLINE Bin<V> nearest_bin(const V* responses, Vector<V> towards) const {
    Bin<V> best{};
    V nearest = {};
    Index<V> index = {};
    for (int i = 0; i < directions.bins; ++i, index += 1) {
      const V cosine = directions.cosine(towards, i);
      const auto wins = cosine > nearest;
      nearest = wins ? cosine : nearest;
      best.index = wins ? index : best.index;
      best.response = wins ? responses[i] : best.response;
      best.difference = wins ? responses[i + 1] - responses[i - 1] : best.difference;
    }
    return best;
  }

  // `along` is the unit vector at phi, or zero where the output is zero.
  template <class V>
  EQUIPLUG_INLINE Correction<V> correct(Vector<V> along, Index<V> bin) const {
    const auto epsilon = along.relative_to(directions.template at<V>(bin));
    if (taylor) return {splat<V>(Real(1)), per_angle * small_angle<Real>(epsilon.y, epsilon.x)};
    return {epsilon.x == V{} ? V{} : Real(1) / epsilon.x, V{}};
  }
};

}  // namespace equiplug
