// Binds the schemas in ops.cpp to a backend, which supplies three ways to run a kernel:
//   for_each_site(kernel, {out, others...})   `run` at each site of `out`; all share their sites
//   for_each_number(kernel, out)              the same, never on packs
//   run<T, adjoint>(chain)                    an analysis or a synthesis
#pragma once

#include <torch/library.h>

#include "clifford_step.h"
#include "coset_pool.h"
#include "orientation_pool.h"
#include "strongest_turn.h"
#include "transform.h"

namespace equiplug {

template <class Backend>
void register_kernels(torch::Library& m) {
  m.impl("analyse", &transform<Backend, false>);
  m.impl("synthesise", &transform<Backend, true>);
  m.impl("coset_pool", &coset_pool<Backend>);
  m.impl("coset_pool_backward", &coset_pool_backward<Backend>);
  m.impl("orientation_pool", &orientation_pool<Backend>);
  m.impl("orientation_pool_backward", &orientation_pool_backward<Backend>);
  m.impl("strongest_turn", &strongest_turn<Backend>);
  m.impl("strongest_turn_backward", &strongest_turn_backward<Backend>);
  m.impl("clifford_step", &clifford_step<Backend>);
  m.impl("clifford_step_backward", &clifford_step_backward<Backend>);
}

}  // namespace equiplug
