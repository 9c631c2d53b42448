// Compares tensors byte by byte, for the filter cache. torch.equal compares one element at a time,
// which can take a tenth of a layer's call.
#include <torch/library.h>

#include <atomic>

#include "../common/field.h"
#include "simd.h"

namespace equiplug::cpu {
namespace {

bool same(const OptionalTensor& a, const OptionalTensor& b) {
  if (!a || !b) return !a && !b;
  if (!a->is_cpu() || !b->is_cpu() || a->dtype() != b->dtype() || a->sizes() != b->sizes()) {
    return false;
  }
  const Tensor first = a->contiguous(), second = b->contiguous();
  const char *left = static_cast<char*>(first.data_ptr()),
             *right = static_cast<char*>(second.data_ptr());
  std::atomic<bool> equal{true};
  at::parallel_for(0, first.nbytes(), 1 << 17, [&](int64_t begin, int64_t end) {
    if (std::memcmp(left + begin, right + begin, end - begin)) equal = false;
  });
  return equal;
}

bool same_bytes(const c10::List<OptionalTensor>& first, const c10::List<OptionalTensor>& second) {
  bool equal = first.size() == second.size();
  for (size_t i = 0; equal && i < first.size(); ++i) equal = same(first[i], second[i]);
  return equal;
}

}  // namespace

TORCH_LIBRARY_IMPL(equiplug, CompositeExplicitAutograd, m) { m.impl("same_bytes", &same_bytes); }

}  // namespace equiplug::cpu
