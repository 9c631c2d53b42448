// Computes the responses of a filter's four right-angle rotations from its products, and the
// adjoint of that. equiplug/ops/rotated_responses.py explains the products.
#pragma once

#include "../common/field.h"
#include "../common/vector.h"

namespace equiplug {

// A site's coefficients are (count, filters), flattened. With a count of four, the last two
// products are the real and the imaginary part, which Gauss's trick otherwise spreads over three.
struct Products {
  int count, filters;

  // `extra` of the filters are not rotated copies.
  Products(int64_t coefficients, int count, int extra) : count(count) {
    TORCH_CHECK_VALUE(count == 4 || count == 5, "a filter has 4 or 5 products, not ", count);
    filters = coefficients / count;
    const int bins = 4 * (filters - extra);
    TORCH_CHECK_VALUE(
        coefficients % count == 0 && bins > 0 && bins <= kMaxProbes, "a site must hold ", count,
        " products for each of ", 1 + extra, " to ", kMaxProbes / 4 + extra, " filters, not ",
        coefficients);
  }

  // Writes the response of the filter rotated by q right angles to responses[q * step].
  template <class V, class T>
  EQUIPLUG_INLINE void respond(Fiber<T> x, int filter, V* responses, int step) const {
    V p[4];
    for (int i = 0; i < 4; ++i) p[i] = x.template get<V>(i * filters + filter);
    V real = p[2], imaginary = p[3];
    if (count == 5) {
      real = p[2] + p[3], imaginary = x.template get<V>(4 * filters + filter) - p[2] + p[3];
    }
    responses[0] = (p[0] + p[1]) + real;
    responses[step] = (p[0] - p[1]) - imaginary;
    responses[2 * step] = (p[0] + p[1]) - real;
    responses[3 * step] = (p[0] - p[1]) + imaginary;
  }

  // Applies the adjoint of `respond`.
  template <class V, class T>
  EQUIPLUG_INLINE void collect(Fiber<T> grad_x, int filter, const V (&grads)[4]) const {
    const V real = grads[0] - grads[2], imaginary = grads[3] - grads[1];
    const V even = grads[0] + grads[2], odd = grads[1] + grads[3];
    V p[4] = {even + odd, even - odd, real, imaginary};
    if (count == 5) {
      p[2] = real - imaginary, p[3] = real + imaginary;
      grad_x.set(4 * filters + filter, imaginary);
    }
    for (int i = 0; i < 4; ++i) grad_x.set(i * filters + filter, p[i]);
  }
};

// Opposite filters respond equally to a patch with 180-degree symmetry, which has no direction.
template <class Real, class V>
EQUIPLUG_INLINE auto ties(V best, V opposite) {
  const Real tolerance = sizeof(Real) == 8 ? Real(1e-10) : Real(1e-4);
  return best - opposite <= tolerance * absolute(best);
}

}  // namespace equiplug
