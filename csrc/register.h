// Binds the schemas in ops.cpp to a backend, which supplies:
//   for_each_site(kernel, out, others...)   `run` at each site of `out`; all share their sites
//                                           A site may run twice, so a kernel must not add.
//   for_each_number(kernel, out)            the same, never on packs
//   transform(chain, pixels, features)      a chain, made ready for fields with these strides
//   Mixer<T>                                block-diagonal products, as in blas_mixer.h
#pragma once

#include <torch/library.h>

#include "coset_pool.h"
#include "fused_conv.h"
#include "lengths.h"
#include "longest.h"
#include "strongest_slice.h"

namespace equiplug {

template <class Backend>
void register_layer_kernels(torch::Library& m) {
  m.impl("analyse", &transform<Backend, false>);
  m.impl("synthesise", &transform<Backend, true>);
  m.impl("expand", &expand<Backend>);
  m.impl("finish", &finish<Backend>);
  m.impl("finish_backward", &finish_backward<Backend>);
  m.impl("fused_conv", &fused_conv<Backend>);
  m.impl("fused_conv_backward", &fused_conv_backward<Backend>);
}

template <class Backend>
void register_site_kernels(torch::Library& m) {
  m.impl("coset_pool", &coset_pool<Backend>);
  m.impl("coset_pool_backward", &coset_pool_backward<Backend>);
  m.impl("strongest_slice", &strongest_slice<Backend>);
  m.impl("strongest_slice_backward", &strongest_slice_backward<Backend>);
  m.impl("lengths", &lengths<Backend>);
  m.impl("lengths_backward", &lengths_backward<Backend>);
  m.impl("stretch", &stretch<Backend>);
  m.impl("stretch_backward", &stretch_backward<Backend>);
  m.impl("longest", &longest<Backend>);
  m.impl("longest_backward", &longest_backward<Backend>);
}

}  // namespace equiplug
