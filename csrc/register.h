// Binds the schemas in ops.cpp to a backend. A backend has these members:
//
// - for_each_site(kernel, out, others...) calls the kernel's `run` at each site of `out`. All the
//   fields have the same sites. A site may run twice, so a kernel must not accumulate.
// - for_each_number(kernel, out) does the same on single numbers, never on SIMD packs.
// - transform(chain, pixels, features) prepares a chain for fields with these strides.
// - kBusyThreads is the number of sites from which splitting their work further gains nothing.
//
// Each backend binds its own convolution: fused_conv on the CPU, and expanded_conv on the GPU.
#pragma once

#include <torch/library.h>

#include "fused/epilogue.h"
#include "ops/coset_pool.h"
#include "ops/lengths.h"
#include "ops/max_orientation_pool.h"
#include "ops/transform.h"
#include "ops/upsample.h"
#include "ops/vector_max_pool.h"
#include "ops/vector_norm.h"

namespace equiplug {

template <class Backend>
void register_layer_kernels(torch::Library& m) {
  m.impl("analyse", &transform<Backend, false>);
  m.impl("synthesise", &transform<Backend, true>);
  m.impl("epilogue", &epilogue<Backend>);
  m.impl("epilogue_backward", &epilogue_backward<Backend>);
}

template <class Backend>
void register_site_kernels(torch::Library& m) {
  m.impl("mean_dots", &mean_dots<Backend>);
  m.impl("vector_norm", &vector_norm<Backend>);
  m.impl("vector_norm_backward", &vector_norm_backward<Backend>);
  m.impl("upsample", &upsample<Backend>);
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
