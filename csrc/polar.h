// What the kernels that put out vectors share.
#pragma once

#include "field.h"

namespace equiplug {

constexpr int kMaxProbes = 64;

// Lengths and divisors under this count as zero: their squares would underflow.
template <class Real>
EQUIPLUG_INLINE Real tiny() {
  return sizeof(Real) == 8 ? Real(1e-150) : Real(1e-18);
}

// The gradient of a vector, by its length and by its angle. A zero vector has neither.
template <class V>
struct PolarGradient {
  V length, angle;

  template <class T>
  EQUIPLUG_INLINE PolarGradient(Fiber<T> grad, Fiber<T> vector) {
    const V x = vector.template get<V>(0), y = vector.template get<V>(1);
    const V dx = grad.template get<V>(0), dy = grad.template get<V>(1);
    const V norm = square_root(x * x + y * y);
    length = norm == V{} ? V{} : (dx * x + dy * y) / norm;
    angle = dy * x - dx * y;
  }
};

// The unit vector of each bin.
inline void check_directions(const Tensor& directions, int64_t bins, const Tensor& x) {
  check_table(directions, "directions", x, 2);
  TORCH_CHECK_VALUE(
      directions.size(0) == bins && directions.size(1) == 2,
      "directions must be (", bins, ", 2), not ", directions.sizes());
}

inline void check_vectors(
    const Tensor& out, const OptionalTensor& state, int64_t state_size, const Tensor& x) {
  check_sites(out, "out", x, 2);
  if (state) check_sites(*state, "state", x, state_size, at::toOpMathType(x.scalar_type()));
}

}  // namespace equiplug
