// Clifford orientation pooling; equiplug/ops/orientation.py holds the definition.
// The responses of the probes exist only in registers: backward works from the winner.
#pragma once

#include "field.h"

namespace equiplug {

constexpr int kMaxProbes = 64;

// What backward needs at each site. The angle depends on two inputs, A and B: the responses
// before and after the winner (parabola), or the winner's conv0 and conv2 (Clifford step).
enum State { kWinner, kRival, kAngleByA, kAngleByB, kStateSize };

// A (1 or 2, bins, size) table that turns a site's coefficients into conv0, and conv2.
template <class Real>
struct Probes {
  const Real* table;
  int bins;
  int64_t size;
  bool clifford;
  Real tie_margin, tie_slope;

  Probes(const Tensor& t, double margin, double slope)
      : table(t.data_ptr<Real>()),
        bins(t.size(1)),
        size(t.size(2)),
        clifford(t.size(0) == 2),
        tie_margin(margin),
        tie_slope(slope) {}

  EQUIPLUG_INLINE const Real* conv0() const { return table; }
  EQUIPLUG_INLINE const Real* conv2() const { return table + bins * size; }

  // Lengths and divisors under this count as zero: their squares would underflow.
  EQUIPLUG_INLINE static Real tiny() { return sizeof(Real) == 8 ? Real(1e-150) : Real(1e-18); }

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

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const int bins = probes.bins;
    const V one = splat<V>(Real(1));
    const Real tiny = probes.tiny();

    // conv0[-1] and conv0[bins] wrap around.
    V ring[kMaxProbes + 2], conv2[kMaxProbes];
    V* conv0 = ring + 1;
    probes.respond(probes.conv0(), x[at], conv0);
    if (probes.clifford) probes.respond(probes.conv2(), x[at], conv2);
    conv0[-1] = conv0[bins - 1];
    conv0[bins] = conv0[0];
    const V* inputs_a = probes.clifford ? conv0 : conv0 - 1;
    const V* inputs_b = probes.clifford ? conv2 : conv0 + 1;

    V best = conv0[0], winner = {}, a = inputs_a[0], b = inputs_b[0];
    V probe_x = splat<V>(directions[0]), probe_y = splat<V>(directions[1]);
    V index = one;
    for (int i = 1; i < bins; ++i, index += one) {
      const auto wins = conv0[i] > best;
      best = wins ? conv0[i] : best;
      winner = wins ? index : winner;
      a = wins ? inputs_a[i] : a;
      b = wins ? inputs_b[i] : b;
      probe_x = wins ? splat<V>(directions[2 * i]) : probe_x;
      probe_y = wins ? splat<V>(directions[2 * i + 1]) : probe_y;
    }

    // The rival is the best probe at least a quarter turn from the winner.
    V rival_response = splat<V>(Real(-INFINITY)), rival = {};
    const Real near = bins / 4, far = bins - bins / 4;
    V offset = -winner;
    for (int i = 0; i < bins; ++i, offset += one) {
      const V square = offset * offset;
      const auto wins = (square >= near * near) & (square <= far * far) & (conv0[i] > rival_response);
      rival_response = wins ? conv0[i] : rival_response;
      rival = wins ? offset : rival;
    }
    const V lead = probes.tie_slope * ((1 - probes.tie_margin) * best - rival_response);
    const auto contested = lead < best;
    V length = contested ? lead : best;
    const auto silent = length <= tiny;
    length = silent ? V{} : length;

    V cosine, sine, by_a, by_b;
    if (probes.clifford) {
      const V inverse = one / (silent ? one : square_root(a * a + b * b));
      cosine = a * inverse;
      sine = b * inverse;
      by_a = -sine * inverse;
      by_b = cosine * inverse;
    } else {
      const Real half_step = Real(M_PI) / bins;
      const V curvature = (best - a) + (best - b);
      const V inverse = curvature > tiny ? one / curvature : V{};
      const V angle = half_step * (b - a) * inverse;
      small_sincos<Real>(angle, sine, cosine);
      by_a = (angle - half_step) * inverse;
      by_b = (angle + half_step) * inverse;
    }
    const auto vector = out[at];
    vector.set(0, length * (probe_x * cosine - probe_y * sine));
    vector.set(1, length * (probe_x * sine + probe_y * cosine));

    if (!state.data) return;
    const auto saved = state[at];
    saved.set(kWinner, winner);
    saved.set(kRival, contested ? winner + rival : -one);
    saved.set(kAngleByA, silent ? V{} : by_a);
    saved.set(kAngleByB, silent ? V{} : by_b);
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
    const V x = out[at].template get<V>(0), y = out[at].template get<V>(1);
    const V dx = grad[at].template get<V>(0), dy = grad[at].template get<V>(1);
    const V winner = saved.template get<V>(kWinner), rival = saved.template get<V>(kRival);

    const V length = square_root(x * x + y * y);
    const V d_length = length == V{} ? V{} : (dx * x + dy * y) / length;
    const V d_angle = dy * x - dx * y;
    const V d_a = d_angle * saved.template get<V>(kAngleByA);
    const V d_b = d_angle * saved.template get<V>(kAngleByB);
    const V d_rival = -probes.tie_slope * d_length;
    V d_best = rival < V{} ? d_length : (probes.tie_margin - 1) * d_rival;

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
    double tie_margin,
    double tie_slope,
    const Tensor& out,
    const OptionalTensor& state) {
  check_field(x, "x");
  check_probes(probes, x);
  check_table(directions, "directions", x, 2);
  TORCH_CHECK_VALUE(
      directions.size(0) == probes.size(1) && directions.size(1) == 2,
      "directions must be (", probes.size(1), ", 2), not ", directions.sizes());
  check_sites(out, "out", x, 2);
  if (state) check_sites(*state, "state", x, kStateSize, probes.scalar_type());
  EQUIPLUG_DISPATCH(x, "orientation_pool", [&] {
    using Real = real_t<scalar_t>;
    const OrientationPool<scalar_t> kernel{
        x, out, state, {probes, tie_margin, tie_slope}, directions.data_ptr<Real>()};
    Backend::for_each_site(kernel, {out, x, state.value_or(out)});
  });
}

template <class Backend>
void orientation_pool_backward(
    const Tensor& grad,
    const Tensor& out,
    const Tensor& state,
    const Tensor& probes,
    double tie_margin,
    double tie_slope,
    const Tensor& grad_x) {
  check_field(grad_x, "grad_x");
  check_probes(probes, grad_x);
  check_sites(grad, "grad", grad_x, 2);
  check_sites(out, "out", grad_x, 2);
  check_sites(state, "state", grad_x, kStateSize, probes.scalar_type());
  EQUIPLUG_DISPATCH(grad, "orientation_pool_backward", [&] {
    const OrientationPoolBackward<scalar_t> kernel{
        grad, out, state, grad_x, {probes, tie_margin, tie_slope}};
    Backend::for_each_site(kernel, {grad_x, grad, out, state});
  });
}

}  // namespace equiplug
