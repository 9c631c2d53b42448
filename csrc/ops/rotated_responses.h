// Computes the responses of a filter's four right-angle rotations from five products, and the
// adjoint of that. equiplug/ops/rotated_responses.py explains the products.
#pragma once

#include "../common/field.h"
#include "../common/vector.h"

namespace equiplug {

constexpr int kProducts = 5;

// A site's coefficients are (kProducts, filters), flattened.
template <class T>
struct QuarterRotations {
  Fiber<T> products;
  int filters;

  // Writes the response of the filter rotated by q right angles to responses[q * step].
  template <class V>
  EQUIPLUG_INLINE void respond(int filter, V* responses, int step) const {
    V p[kProducts];
    for (int i = 0; i < kProducts; ++i) p[i] = products.template get<V>(i * filters + filter);
    const V real = p[2] + p[3], imaginary = p[4] - p[2] + p[3];
    responses[0] = (p[0] + p[1]) + real;
    responses[step] = (p[0] - p[1]) - imaginary;
    responses[2 * step] = (p[0] + p[1]) - real;
    responses[3 * step] = (p[0] - p[1]) + imaginary;
  }

  // Applies the adjoint of `respond`.
  template <class V>
  EQUIPLUG_INLINE void collect(int filter, const V (&grads)[4]) const {
    const V real = grads[0] - grads[2], imaginary = grads[3] - grads[1];
    const V even = grads[0] + grads[2], odd = grads[1] + grads[3];
    const V p[kProducts] = {even + odd, even - odd, real - imaginary, real + imaginary, imaginary};
    for (int i = 0; i < kProducts; ++i) products.set(i * filters + filter, p[i]);
  }
};

// Opposite filters respond equally to a patch with 180-degree symmetry, which has no direction.
template <class Real, class V>
EQUIPLUG_INLINE auto ties(V best, V opposite) {
  const Real tolerance = sizeof(Real) == 8 ? Real(1e-10) : Real(1e-4);
  return best - opposite <= tolerance * absolute(best);
}

// Returns the number of filters that the coefficients belong to. `extra` of them are not rotated
// copies.
inline int count_filters(int64_t coefficients, int extra) {
  const int64_t filters = coefficients / kProducts, bins = 4 * (filters - extra);
  TORCH_CHECK_VALUE(
      coefficients % kProducts == 0 && bins > 0 && bins <= kMaxProbes, "a site must hold ",
      kProducts, " products for each of ", 1 + extra, " to ", kMaxProbes / 4 + extra,
      " filters, not ", coefficients);
  return filters;
}

}  // namespace equiplug
