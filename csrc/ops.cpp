// Schemas of the kernels. Every feature tensor is (N, C, G, H, W) with any strides, and
// the caller allocates the results, so it chooses their layout and can fill them by tiles.
#include <torch/library.h>

#include "mix.h"

TORCH_LIBRARY(equiplug, m) {
  m.def(
      "analyse(Tensor x, Tensor[] weights, Tensor[] taps, int[] basis, int stride, "
      "Tensor(a!) features) -> ()");
  m.def(
      "synthesise(Tensor features, Tensor[] weights, Tensor[] taps, int[] basis, int stride, "
      "Tensor(a!) sum) -> ()");
  m.def("mix(Tensor source, Tensor[] blocks, Tensor(a!) target) -> ()");
  m.def("mix_backward(Tensor source, Tensor grad_target, Tensor(a!)[] totals) -> ()");
  m.def("coset_pool(Tensor x, bool maximum, Tensor(a!) out) -> ()");
  m.def("coset_pool_backward(Tensor grad, Tensor? x, Tensor(a!) grad_x) -> ()");
  m.def(
      "orientation_pool(Tensor x, Tensor probes, Tensor directions, float rival_weight, "
      "Tensor(a!) out, Tensor(b!)? state) -> ()");
  m.def(
      "orientation_pool_backward(Tensor grad, Tensor out, Tensor state, Tensor probes, "
      "Tensor(a!) grad_x) -> ()");
  m.def("strongest_turn(Tensor x, Tensor directions, Tensor(a!) out, Tensor(b!)? state) -> ()");
  m.def("strongest_turn_backward(Tensor grad, Tensor out, Tensor state, Tensor(a!) grad_x) -> ()");
  m.def(
      "clifford_step(Tensor x, Tensor directions, float max_angle, float threshold, bool taylor, "
      "bool rectify, Tensor(a!) out, Tensor(b!)? state) -> ()");
  m.def("clifford_step_backward(Tensor grad, Tensor out, Tensor state, Tensor(a!) grad_x) -> ()");
}

TORCH_LIBRARY_IMPL(equiplug, CompositeExplicitAutograd, m) {
  equiplug::register_mix<equiplug::multiply_with_blas>(m);
}
