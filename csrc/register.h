// Binds every schema in ops.cpp to a backend, which supplies two ways to run a kernel:
//   for_each_site(kernel, {out, others...})   `run` at each site of `out`; all share their sites
//   transform(kernel, out)                    an Analyse or a Synthesise
#pragma once

#include <torch/library.h>

#include "coset_pool.h"
#include "orientation_pool.h"
#include "transform.h"

namespace equiplug {

template <class Backend>
void register_kernels(torch::Library& m) {
  m.impl("analyse", &analyse<Backend>);
  m.impl("synthesise", &synthesise<Backend>);
  m.impl("coset_pool", &coset_pool<Backend>);
  m.impl("coset_pool_backward", &coset_pool_backward<Backend>);
  m.impl("orientation_pool", &orientation_pool<Backend>);
  m.impl("orientation_pool_backward", &orientation_pool_backward<Backend>);
}

}  // namespace equiplug
