// Block-diagonal products in float32 by oneDNN's small-matrix kernels, where torch exports them.
// Our blocks are narrow, and on those BLAS reaches three quarters of the machine's rate or less.
// The functions are those of blas_mixer.h.
#pragma once

#include <ATen/native/CPUBlas.h>

#include "../blocks.h"
#include "../stencil.h"
#include "simd.h"

namespace equiplug::cpu {

#ifdef CPUBLAS_BRGEMM_F32F32F32
constexpr bool kHasPanels = true;
#else
constexpr bool kHasPanels = false;
#endif

// A matrix is stored as panels: a few of its columns, row by row, and then the next few.
struct Panel {
  int64_t first, width;

  // The one with this column. With AVX-512 the kernels are at their best on up to 64 columns.
  // Otherwise on 16 or 24 or a multiple of 16, and on a panel that fits the first-level cache.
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

struct Panels {
  static constexpr bool kConcurrent = true;
  static int64_t pace() { return register_bytes() == kLong ? 2 : 1; }

  static void expand(const Blocks&, const Tensor& weight, const Chain&, const Tensor& matrices);
  static void contract(const Blocks&, const Tensor& matrices, const Chain&, const Tensor& weight);
  static void multiply(
      const Blocks&, const Tensor& matrices, Field<float> source, Field<float> target);
  static void gradient(
      const Blocks&, const Tensor& totals, Field<float> source, Field<float> target, bool add);
};

}  // namespace equiplug::cpu
