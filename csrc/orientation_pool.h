// Clifford orientation pooling; equiplug/ops/orientation.py holds the definition.
// The responses of the probes exist only in registers: backward works from the winner.
#pragma once

#include "field.h"
#include "polar.h"

namespace equiplug {

// What backward needs at each site. The angle depends on two inputs, A and B: the responses
// before and after the winner (parabola), or the winner's conv0 and conv2 (Clifford step).
enum State { kWinner, kAngleByA, kAngleByB, kRival, kLengthByRival, kLengthByAngle, kStateSize };

// A (1 or 2, bins, size) table that turns a site's coefficients into conv0, and conv2.
template <class Real>
struct Probes {
  const Real* table;
  int bins;
  int64_t size;
  bool clifford;

  Probes(const Tensor& t)
      : table(t.data_ptr<Real>()),
        bins(t.size(1)),
        size(t.size(2)),
        clifford(t.size(0) == 2) {}

  EQUIPLUG_INLINE const Real* conv0() const { return table; }
  EQUIPLUG_INLINE const Real* conv2() const { return table + bins * size; }

  template <class V, class T>
  EQUIPLUG_INLINE void respond(const Real* rows, Fiber<T> coefficients, V* responses) const {
    for (int b = 0; b < bins; b += 4, rows += 4 * size) {
      V sum[4] = {};
      for (int64_t j = 0; j < size; ++j) {
        const V coefficient = coefficients.template get<V>(j);
        for (int i = 0; i < 4; ++i) sum[i] += rows[i * size + j] * coefficient;
      }
      for (int i = 0; i < 4; ++i) responses[b + i] = sum[i];
    }
  }

  // The adjoint of `respond`, for coefficient j.
  template <class V>
  EQUIPLUG_INLINE V collect(const Real* rows, const V* grads, int64_t j) const {
    V sum[4] = {};
    for (int b = 0; b < bins; b += 4) {
      for (int i = 0; i < 4; ++i) sum[i] += rows[(b + i) * size + j] * grads[b + i];
    }
    return (sum[0] + sum[1]) + (sum[2] + sum[3]);
  }
};

template <class T>
struct OrientationPool {
  using Real = real_t<T>;
  Field<T> x, out;
  Field<Real> state;  // absent in inference
  Probes<Real> probes;
  const Real* directions;  // (bins, 2)
  Real rival_weight;

  template <class V>
  struct Winner {
    V response, index, a, b, x, y;
  };
  template <class V>
  struct Direction {
    V x, y, angle_by_a, angle_by_b;
  };
  template <class V>
  struct Rival {
    V strength, index, response, x, y;
  };

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    V ring[kMaxProbes + 2], conv2[kMaxProbes];
    V* conv0 = ring + 1;  // conv0[-1] and conv0[bins] wrap around
    probes.respond(probes.conv0(), x[at], conv0);
    if (probes.clifford) probes.respond(probes.conv2(), x[at], conv2);
    conv0[-1] = conv0[probes.bins - 1];
    conv0[probes.bins] = conv0[0];

    const auto winner =
        probes.clifford ? find_winner(conv0, conv0, conv2) : find_winner(conv0, conv0 - 1, conv0 + 1);
    const auto direction = refine(winner);
    const auto rival = find_rival(conv0, direction);
    const V lead = winner.response - rival_weight * rival.strength;
    const auto silent = lead <= tiny<Real>();
    const V length = silent ? V{} : lead;
    out[at].set(0, length * direction.x);
    out[at].set(1, length * direction.y);

    if (!state.data) return;
    const auto saved = state[at];
    const V cosine = direction.x * rival.x + direction.y * rival.y;
    const V sine = direction.x * rival.y - direction.y * rival.x;
    saved.set(kWinner, winner.index);
    saved.set(kAngleByA, silent ? V{} : direction.angle_by_a);
    saved.set(kAngleByB, silent ? V{} : direction.angle_by_b);
    saved.set(kRival, rival.index);
    saved.set(kLengthByRival, -rival_weight * discount(cosine));
    saved.set(kLengthByAngle, cosine > V{} ? rival_weight * rival.response * sine : V{});
  }

  template <class V>
  EQUIPLUG_INLINE Winner<V> find_winner(const V* conv0, const V* a, const V* b) const {
    Winner<V> best{conv0[0], {}, a[0], b[0], splat<V>(directions[0]), splat<V>(directions[1])};
    V index = splat<V>(Real(1));
    for (int i = 1; i < probes.bins; ++i, index += Real(1)) {
      const auto wins = conv0[i] > best.response;
      best.response = wins ? conv0[i] : best.response;
      best.index = wins ? index : best.index;
      best.a = wins ? a[i] : best.a;
      best.b = wins ? b[i] : best.b;
      best.x = wins ? splat<V>(directions[2 * i]) : best.x;
      best.y = wins ? splat<V>(directions[2 * i + 1]) : best.y;
    }
    return best;
  }

  template <class V>
  EQUIPLUG_INLINE Direction<V> refine(const Winner<V>& w) const {
    V cosine, sine, by_a, by_b;
    if (probes.clifford) {
      const V inverse = w.a > tiny<Real>() ? Real(1) / square_root(w.a * w.a + w.b * w.b) : V{};
      cosine = w.a * inverse;
      sine = w.b * inverse;
      by_a = -sine * inverse;
      by_b = cosine * inverse;
    } else {
      const Real half_step = Real(M_PI) / probes.bins;
      const V curvature = (w.response - w.a) + (w.response - w.b);
      const V inverse = curvature > tiny<Real>() ? Real(1) / curvature : V{};
      const V offset = half_step * (w.b - w.a) * inverse;
      small_sincos<Real>(offset, sine, cosine);
      by_a = (offset - half_step) * inverse;
      by_b = (offset + half_step) * inverse;
    }
    return {w.x * cosine - w.y * sine, w.x * sine + w.y * cosine, by_a, by_b};
  }

  // With no response above zero there is no rival, and the index is -1.
  template <class V>
  EQUIPLUG_INLINE Rival<V> find_rival(const V* conv0, const Direction<V>& direction) const {
    Rival<V> best{{}, splat<V>(Real(-1)), {}, {}, {}};
    V index = {};
    for (int i = 0; i < probes.bins; ++i, index += Real(1)) {
      const V x = splat<V>(directions[2 * i]), y = splat<V>(directions[2 * i + 1]);
      const V strength = conv0[i] * discount(direction.x * x + direction.y * y);
      const auto wins = strength > best.strength;
      best.strength = wins ? strength : best.strength;
      if (!state.data) continue;
      best.index = wins ? index : best.index;
      best.response = wins ? conv0[i] : best.response;
      best.x = wins ? x : best.x;
      best.y = wins ? y : best.y;
    }
    return best;
  }

  // How much of a response counts against a direction that makes this cosine with its probe.
  template <class V>
  EQUIPLUG_INLINE static V discount(V cosine) {
    return Real(1) - (cosine > V{} ? cosine : V{});
  }
};

template <class T>
struct OrientationPoolBackward {
  using Real = real_t<T>;
  Field<T> grad, out;
  Field<Real> state;
  Field<T> grad_x;
  Probes<Real> probes;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const int bins = probes.bins;
    const V one = splat<V>(Real(1));
    const auto saved = state[at];
    const V winner = saved.template get<V>(kWinner), rival = saved.template get<V>(kRival);

    const PolarGradient<V> d(grad[at], out[at]);
    const V d_angle = d.angle + d.length * saved.template get<V>(kLengthByAngle);
    const V d_a = d_angle * saved.template get<V>(kAngleByA);
    const V d_b = d_angle * saved.template get<V>(kAngleByB);
    const V d_rival = d.length * saved.template get<V>(kLengthByRival);
    V d_best = d.length;

    V d_conv0[kMaxProbes], d_conv2[kMaxProbes];
    V before = -one, after = -one;
    if (probes.clifford) {
      d_best += d_a;
    } else {
      d_best -= d_a + d_b;  // the parabola's vertex ignores a common offset
      before = winner == V{} ? splat<V>(Real(bins - 1)) : winner - one;
      after = winner == Real(bins - 1) ? V{} : winner + one;
    }
    V index = {};
    for (int i = 0; i < bins; ++i, index += one) {
      d_conv0[i] = (index == winner ? d_best : V{}) + (index == rival ? d_rival : V{}) +
          (index == before ? d_a : V{}) + (index == after ? d_b : V{});
      if (probes.clifford) d_conv2[i] = index == winner ? d_b : V{};
    }

    const auto result = grad_x[at];
    for (int64_t j = 0; j < probes.size; ++j) {
      V sum = probes.collect(probes.conv0(), d_conv0, j);
      if (probes.clifford) sum += probes.collect(probes.conv2(), d_conv2, j);
      result.set(j, sum);
    }
  }
};

inline void check_probes(const Tensor& probes, const Tensor& x) {
  check_table(probes, "probes", x, 3);
  const int64_t bins = probes.size(1);
  TORCH_CHECK_VALUE(
      probes.size(0) <= 2 && bins % 4 == 0 && bins <= kMaxProbes && probes.size(2) == x.size(2),
      "probes must be (1 or 2, a multiple of 4 up to ", kMaxProbes, ", ", x.size(2), "), not ",
      probes.sizes());
}

template <class Backend>
void orientation_pool(
    const Tensor& x,
    const Tensor& probes,
    const Tensor& directions,
    double rival_weight,
    const Tensor& out,
    const OptionalTensor& state) {
  check_field(x, "x");
  check_probes(probes, x);
  check_directions(directions, probes.size(1), x);
  check_vectors(out, state, kStateSize, x);
  EQUIPLUG_DISPATCH(x, "orientation_pool", [&] {
    using Real = real_t<scalar_t>;
    const OrientationPool<scalar_t> kernel{
        x, out, state, probes, directions.data_ptr<Real>(), Real(rival_weight)};
    Backend::for_each_site(kernel, {out, x, state.value_or(out)});
  });
}

template <class Backend>
void orientation_pool_backward(
    const Tensor& grad,
    const Tensor& out,
    const Tensor& state,
    const Tensor& probes,
    const Tensor& grad_x) {
  check_field(grad_x, "grad_x");
  check_probes(probes, grad_x);
  check_sites(grad, "grad", grad_x, 2);
  check_vectors(out, state, kStateSize, grad_x);
  EQUIPLUG_DISPATCH(grad, "orientation_pool_backward", [&] {
    const OrientationPoolBackward<scalar_t> kernel{grad, out, state, grad_x, probes};
    Backend::for_each_site(kernel, {grad_x, grad, out, state});
  });
}

}  // namespace equiplug
