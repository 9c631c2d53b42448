// Allocates the outputs and the scratch memory of a call.
#pragma once

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "field.h"

namespace equiplug {

// The allocator takes large blocks fresh from the system, and faulting their pages in can take
// longer than the arithmetic. Huge pages, which NumPy asks for too, take a fifth of that time.
inline const Tensor& with_huge_pages(const Tensor& t) {
#ifdef MADV_HUGEPAGE
  constexpr int64_t page = 2 << 20;
  if (t.is_cpu() && t.nbytes() >= 2 * page && t.is_non_overlapping_and_dense()) {
    const auto start = reinterpret_cast<int64_t>(t.data_ptr()), first = round_up(start, page);
    madvise(
        reinterpret_cast<void*>(first), (start + t.nbytes() - first) / page * page, MADV_HUGEPAGE);
  }
#endif
  return t;
}

inline Tensor allocate(int64_t count, const at::TensorOptions& options) {
  return with_huge_pages(at::empty({count}, options));
}

// Allocates a channels-last field. A pixel's components lie together, unless `batched` folds G into
// the batch dimension.
inline Tensor allocate(Extent n, const at::TensorOptions& options, bool batched = false) {
  const int64_t image = n.h * n.w * n.c, pixel = batched ? n.c : n.g * n.c;
  return with_huge_pages(
      at::empty_strided(
          {n.n, n.c, n.g, n.h, n.w}, {n.g * image, 1, batched ? image : n.c, n.w * pixel, pixel},
          options));
}

}  // namespace equiplug
