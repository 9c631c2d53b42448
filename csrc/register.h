// Binds the schemas in ops.cpp to a backend. A backend has four members:
//
// - for_each_site(kernel, out, others...) calls the kernel's `run` at each site of `out`. All the
//   fields have the same sites. A site may run twice, so a kernel must not accumulate.
// - for_each_number(kernel, out) does the same on single numbers, never on SIMD packs.
// - transform(chain, pixels, features) prepares a chain for fields with these strides.
// - Gemm<T> is the block-diagonal GEMM, with the functions of fused/blas_gemm.h.
#pragma once

#include <torch/library.h>

#include "fused/fused_conv.h"
#include "ops/coset_pool.h"
#include "ops/lengths.h"
#include "ops/max_orientation_pool.h"
#include "ops/vector_max_pool.h"

namespace equiplug {

template <class Backend>
void register_layer_kernels(torch::Library& m) {
  m.impl("analyse", &transform<Backend, false>);
  m.impl("synthesise", &transform<Backend, true>);
  m.impl("expand", &expand<Backend>);
  m.impl("epilogue", &epilogue<Backend>);
  m.impl("epilogue_backward", &epilogue_backward<Backend>);
  m.impl("fused_conv", &fused_conv<Backend>);
  m.impl("fused_conv_backward", &fused_conv_backward<Backend>);
}

template <class Backend>
void register_site_kernels(torch::Library& m) {
  m.impl("coset_pool", &coset_pool<Backend>);
  m.impl("coset_pool_backward", &coset_pool_backward<Backend>);
  m.impl("max_orientation_pool", &max_orientation_pool<Backend>);
  m.impl("max_orientation_pool_backward", &max_orientation_pool_backward<Backend>);
  m.impl("lengths", &lengths<Backend>);
  m.impl("lengths_backward", &lengths_backward<Backend>);
  m.impl("set_lengths", &set_lengths<Backend>);
  m.impl("set_lengths_backward", &set_lengths_backward<Backend>);
  m.impl("vector_max_pool", &vector_max_pool<Backend>);
  m.impl("vector_max_pool_backward", &vector_max_pool_backward<Backend>);
}

}  // namespace equiplug
