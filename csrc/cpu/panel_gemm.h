// The block-diagonal GEMM in float32, by oneDNN's batch-reduce kernels. Our blocks are narrow, and
// on those BLAS reaches at most three quarters of the machine's peak.
//
// torch exports these kernels from a private header, and defines a macro when it does. Without
// either, the backend falls back to fused/blas_gemm.h, which documents the functions.
#pragma once

#if __has_include(<ATen/native/CPUBlas.h>)
#include <ATen/native/CPUBlas.h>
#endif

#include "../common/stencil.h"
#include "../fused/blocks.h"
#include "simd.h"

namespace equiplug::cpu {

#ifdef CPUBLAS_BRGEMM_F32F32F32
constexpr bool kHasOneDnn = true;
#else
constexpr bool kHasOneDnn = false;
#endif

// A matrix is stored as a sequence of panels. Each holds a few of its columns, in row-major order.
struct Panel {
  int64_t first, width;

  // Returns the panel that holds this column. With AVX-512 the kernels are fastest on up to 64
  // columns. Otherwise they prefer 16, 24 or a multiple of 16, in a panel that fits the first-level
  // cache.
  static Panel of(const Block& block, int64_t column) {
    if (register_bytes() == kLong) {
      const int64_t wide = round_up(even_share(block.width, 64), 16), first = column / wide * wide;
      return {first, std::min(wide, block.width - first)};
    }
    const int64_t rest = block.width % 16;
    const int64_t wide = block.height > 192 ? 16 : block.height > 96 ? 32 : 64;
    const int64_t body = std::max<int64_t>(block.width - rest - (rest && rest <= 8 ? 16 : 0), 0);
    if (column >= body) return {body, block.width - body};
    const int64_t first = column & -wide;
    return {first, std::min(wide, body - first)};
  }
};

struct PanelGemm {
  static constexpr bool kConcurrent = true;
  static int64_t relative_speed() { return register_bytes() == kLong ? 2 : 1; }

  static void expand(const Blocks&, const Tensor& weight, const Chain&, const Tensor& matrices);
  static void contract(const Blocks&, const Tensor& matrices, const Chain&, const Tensor& weight);
  static void multiply(
      const Blocks&, const Tensor& matrices, Field<float> source, Field<float> target);
  static void gradient(
      const Blocks&, const Tensor& totals, Field<float> source, Field<float> target, bool add);
};

}  // namespace equiplug::cpu
