// The few entries of a matrix product that the Clifford step goes on to read. A GPU computes
// them all instead: there a change of filter from one window to the next costs more than it saves.
#include <torch/library.h>

#include "../field.h"
#include "simd.h"

namespace equiplug::cpu {
namespace {

// As many windows as stay in the first-level cache while the filters pass.
constexpr int64_t kWindows = 8;

template <class T>
inline T dot(const T* a, const T* b, int64_t length) {
  using V = typename Pack<T>::type;
  constexpr int64_t lanes = Pack<T>::lanes;
  V sums[4] = {};
  int64_t i = 0;
  for (; i + 4 * lanes <= length; i += 4 * lanes) {
    for (int j = 0; j < 4; ++j) sums[j] += load<V>(a + i + j * lanes) * load<V>(b + i + j * lanes);
  }
  for (; i + lanes <= length; i += lanes) sums[0] += load<V>(a + i) * load<V>(b + i);
  const V sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  T total = 0;
  for (int64_t lane = 0; lane < lanes; ++lane) total += sum[lane];
  for (; i < length; ++i) total += a[i] * b[i];
  return total;
}

// out[p, f, c] = features[p] . filters[f, c] for f = chosen[p, c], unless that is negative.
void sample_products(
    const Tensor& features, const Tensor& filters, const Tensor& chosen, const Tensor& out) {
  TORCH_CHECK_VALUE(
      features.dim() == 2 && filters.dim() == 3 && features.size(1) == filters.size(2) &&
          features.stride(1) == 1 && filters.stride(2) == 1,
      "features and filters must be (P, K) and (F, C, K) with K contiguous, not ",
      features.sizes(), " and ", filters.sizes());
  const int64_t windows = features.size(0), count = filters.size(0), channels = filters.size(1);
  TORCH_CHECK_VALUE(
      chosen.sizes() == at::IntArrayRef({windows, channels}) &&
          out.sizes() == at::IntArrayRef({windows, count, channels}),
      "chosen and out must be (P, C) and (P, F, C), not ", chosen.sizes(), " and ", out.sizes());
  check_like(filters, "filters", features, features.scalar_type());
  check_like(chosen, "chosen", features, at::kInt);
  check_like(out, "out", features, features.scalar_type());
  const int64_t length = features.size(1), groups = (windows + kWindows - 1) / kWindows;
  AT_DISPATCH_FLOATING_TYPES(features.scalar_type(), "sample_products", [&] {
    const auto rows = features.accessor<scalar_t, 2>();
    const auto bank = filters.accessor<scalar_t, 3>();
    const auto choices = chosen.accessor<int, 2>();
    auto results = out.accessor<scalar_t, 3>();
    parallel(groups, channels * length, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * kWindows; first < end * kWindows; first += kWindows) {
        for (int64_t c = 0; c < channels; ++c) {
          for (int64_t p = first; p < std::min(first + kWindows, windows); ++p) {
            const int f = choices[p][c];
            if (f < 0 || f >= count) continue;
            results[p][f][c] = dot(rows[p].data(), bank[f][c].data(), length);
          }
        }
      }
    });
  });
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(equiplug, m) {
  m.def(
      "sample_products(Tensor features, Tensor filters, Tensor chosen, Tensor(a!) out) -> ()",
      torch::dispatch(c10::DispatchKey::CPU, &sample_products));
}

}  // namespace equiplug::cpu
