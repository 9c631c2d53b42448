// Clifford orientation pooling. The reference implementation is in equiplug/ops/orientation.py.
// The probes' responses are never saved: the backward pass needs only the winner and its rival.
#pragma once

#include "../common/vector.h"

namespace equiplug {

// A (1 or 2, bins, size) table that maps a site's coefficients to conv0, and optionally conv2.
template <class Real>
struct Probes {
  const Real* table;
  int bins;
  int64_t size;
  bool clifford;

  Probes(const Tensor& t, const Tensor& like, int64_t size) : size(size) {
    check_table(t, "probes", like, 3);
    TORCH_CHECK_VALUE(
        t.size(0) <= 2 && t.size(1) % 4 == 0 && t.size(1) <= kMaxProbes && t.size(2) == size,
        "probes must be (1 or 2, a multiple of 4 up to ", kMaxProbes, ", ", size, "), not ",
        t.sizes());
    table = t.data_ptr<Real>(), bins = t.size(1), clifford = t.size(0) == 2;
  }

  EQUIPLUG_INLINE const Real* conv0() const { return table; }
  EQUIPLUG_INLINE const Real* conv2() const { return table + bins * size; }

  // Eight sums at a time hide the latency of the additions.
  template <class V, class T>
  EQUIPLUG_INLINE void respond(const Real* rows, Fiber<T> coefficients, V* responses) const {
    int b = 0;
    for (; b + 8 <= bins; b += 8) respond<8>(rows + b * size, coefficients, responses + b);
    if (b < bins) respond<4>(rows + b * size, coefficients, responses + b);
  }

  template <int count, class V, class T>
  EQUIPLUG_INLINE void respond(const Real* rows, Fiber<T> coefficients, V* responses) const {
    V sum[count] = {};
    for (int64_t j = 0; j < size; ++j) {
      const V coefficient = coefficients.template get<V>(j);
      for (int i = 0; i < count; ++i) sum[i] += rows[i * size + j] * coefficient;
    }
    for (int i = 0; i < count; ++i) responses[i] = sum[i];
  }

  // Applies the adjoint of `respond`, and returns the gradient of coefficient j.
  template <class V>
  EQUIPLUG_INLINE V collect(const Real* rows, const V* grads, int64_t j) const {
    V sum[4] = {};
    for (int b = 0; b < bins; b += 4) {
      for (int i = 0; i < 4; ++i) sum[i] += rows[(b + i) * size + j] * grads[b + i];
    }
    return (sum[0] + sum[1]) + (sum[2] + sum[3]);
  }
};

// The angle depends on two inputs, a and b: the responses before and after the winner (parabola),
// or the winner's conv0 and conv2 (Clifford step).
template <class T>
struct OrientationPool {
  using Real = real_t<T>;
  // The state holds the winner with the inverse of its refinement's divisor, and the rival with its
  // response.
  static constexpr int kTables = 2, kSettings = 1, kState = 2;
  Probes<Real> probes;
  Directions<Real> directions;
  Real rival_weight, half_step;

  OrientationPool(
      const Tensor& like, int64_t coefficients, TensorList tables, const double* settings)
      : probes(tables[0], like, coefficients),
        directions(tables[1], like, probes.bins),
        rival_weight(settings[0]),
        half_step(M_PI / probes.bins) {}

  template <class V>
  struct Winner {
    V response, a, b;
    Index<V> index;
  };
  template <class V>
  struct Refinement {
    Vector<V> rotation;
    V inverse;
  };
  template <class V>
  struct Rival {
    V strength;
    Tagged<V> response;
  };

  template <class V>
  EQUIPLUG_INLINE void forward(Fiber<T> x, Fiber<T> out, Fiber<Real> state, bool training) const {
    V ring[kMaxProbes + 2], conv2[kMaxProbes];
    V* conv0 = ring + 1;  // conv0[-1] and conv0[bins] wrap around
    probes.respond(probes.conv0(), x, conv0);
    if (probes.clifford) probes.respond(probes.conv2(), x, conv2);
    conv0[-1] = conv0[probes.bins - 1];
    conv0[probes.bins] = conv0[0];

    const auto winner = probes.clifford ? find_winner(conv0, conv0, conv2)
                                        : find_winner(conv0, conv0 - 1, conv0 + 1);
    const auto refinement = refine(winner);
    const auto direction = directions.template at<V>(winner.index).rotated(refinement.rotation);
    const auto rival = find_rival(conv0, direction, training);
    const V lead = winner.response - rival_weight * rival.strength;
    (direction * (lead <= tiny<Real>() ? V{} : lead)).write(out);

    if (!training) return;
    Tagged<V>{refinement.inverse, winner.index}.write(state, 0);
    rival.response.write(state, 1);
  }

  template <class V>
  EQUIPLUG_INLINE void backward(
      const PolarGradient<V>& d, Fiber<Real> state, Fiber<T> grad_x) const {
    const auto [inverse, winner] = Tagged<V>::of(state, 0);
    const auto [response, rival] = Tagged<V>::of(state, 1);
    const auto to_rival = directions.template at<V>(rival).relative_to(d.direction);
    const V d_strength = response > V{} ? -rival_weight * d.length : V{};
    const V d_rival = d_strength * discount(to_rival.x);
    const V d_angle = d.angle - (to_rival.x > V{} ? d_strength * response * to_rival.y : V{});

    const auto rotation = d.direction.relative_to(directions.template at<V>(winner));
    V d_a = d_angle * inverse, d_b = d_a, d_best = d.length;
    Index<V> before = Index<V>{} - 1, after = before;
    if (probes.clifford) {
      d_a *= -rotation.y, d_b *= rotation.x, d_best += d_a;
    } else {
      const V offset = small_angle<Real>(rotation.y, rotation.x);
      d_a *= offset - half_step, d_b *= offset + half_step;
      // The parabola's vertex does not move if all three responses rise together.
      d_best -= d_a + d_b;
      before = directions.before(winner), after = directions.after(winner);
    }

    V d_conv0[kMaxProbes], d_conv2[kMaxProbes];
    Index<V> index = {};
    for (int i = 0; i < probes.bins; ++i, index += 1) {
      d_conv0[i] = (index == winner ? d_best : V{}) + (index == rival ? d_rival : V{}) +
          (index == before ? d_a : V{}) + (index == after ? d_b : V{});
      if (probes.clifford) d_conv2[i] = index == winner ? d_b : V{};
    }
    for (int64_t j = 0; j < probes.size; ++j) {
      V sum = probes.collect(probes.conv0(), d_conv0, j);
      if (probes.clifford) sum += probes.collect(probes.conv2(), d_conv2, j);
      grad_x.set(j, sum);
    }
  }

  template <class V>
  EQUIPLUG_INLINE Winner<V> find_winner(const V* conv0, const V* a, const V* b) const {
    Winner<V> best{conv0[0], a[0], b[0], Index<V>{}};
    Index<V> index = Index<V>{} + 1;
    for (int i = 1; i < probes.bins; ++i, index += 1) {
      const auto wins = conv0[i] > best.response;
      best.response = wins ? conv0[i] : best.response;
      best.index = wins ? index : best.index;
      best.a = wins ? a[i] : best.a;
      best.b = wins ? b[i] : best.b;
    }
    return best;
  }

  template <class V>
  EQUIPLUG_INLINE Refinement<V> refine(const Winner<V>& w) const {
    Vector<V> rotation{w.a, w.b};
    if (probes.clifford) {
      const V inverse = w.a > tiny<Real>() ? Real(1) / rotation.length() : V{};
      return {rotation * inverse, inverse};
    }
    const V curvature = (w.response - w.a) + (w.response - w.b);
    const V inverse = curvature > tiny<Real>() ? Real(1) / curvature : V{};
    small_sincos<Real>(half_step * (w.b - w.a) * inverse, rotation.y, rotation.x);
    return {rotation, inverse};
  }

  // If no response is above zero, there is no rival, and its response is returned as zero.
  template <class V>
  EQUIPLUG_INLINE Rival<V> find_rival(const V* conv0, Vector<V> direction, bool training) const {
    Rival<V> best{};
    Index<V> index = {};
    for (int i = 0; i < probes.bins; ++i, index += 1) {
      const V strength = conv0[i] * discount(directions.cosine(direction, i));
      const auto wins = strength > best.strength;
      best.strength = wins ? strength : best.strength;
      if (!training) continue;
      best.response.value = wins ? conv0[i] : best.response.value;
      best.response.tag = wins ? index : best.response.tag;
    }
    return best;
  }

  // Returns the share of a response that counts against a direction, given the cosine between that
  // direction and the response's probe.
  template <class V>
  EQUIPLUG_INLINE static V discount(V cosine) {
    const V one = splat<V>(Real(1)), rest = one - cosine;
    return rest < one ? rest : one;
  }
};

}  // namespace equiplug
