// Schemas of the kernels. Every feature tensor is (N, C, G, H, W) with any strides.
#include <torch/library.h>

#define FINISH "str finish, Tensor[] tables, float[] settings, "
#define PLAN \
  "Tensor[] entries, int[] blocks, Tensor[] analysis, int[] window, " FINISH "int[] tile_sizes"

TORCH_LIBRARY(equiplug, m) {
  m.def("analyse(Tensor x, Tensor[] stencil, int size, int stride, Tensor(a!) features) -> ()");
  m.def(
      "synthesise(Tensor features, Tensor[] stencil, int size, int stride, Tensor(a!) sum) -> ()");
  m.def("finish(Tensor x, " FINISH "Tensor(a!) out, Tensor(b!)? state) -> ()");
  m.def(
      "finish_backward(Tensor grad, Tensor out, Tensor state, " FINISH "Tensor(a!) grad_x) -> ()");
  m.def("expand(Tensor weight, Tensor[] entries, int[] blocks, ScalarType dtype) -> Tensor");
  m.def(
      "fused_conv(Tensor x, Tensor weight, Tensor? matrices, Tensor? bias, bool training, " PLAN
      ") -> (Tensor? out, Tensor? state)");
  m.def(
      "fused_conv_backward(Tensor grad, Tensor x, Tensor weight, Tensor[] saved, bool by_x, "
      "bool by_weight, " PLAN ") -> (Tensor? grad_x, Tensor? grad_weight)");

  m.def("coset_pool(Tensor x, bool maximum, Tensor(a!) out) -> ()");
  m.def("coset_pool_backward(Tensor grad, Tensor? x, Tensor(a!) grad_x) -> ()");
  // As equiplug/ops/sitewise.py calls them.
  m.def("strongest_slice(Tensor x, Tensor directions, float tolerance, Tensor(a!) out) -> ()");
  m.def(
      "strongest_slice_backward(Tensor grad, Tensor x, Tensor directions, float tolerance, "
      "Tensor(a!) grad_x) -> ()");
  m.def("lengths(Tensor x, Tensor(a!) out) -> ()");
  m.def("lengths_backward(Tensor grad, Tensor x, Tensor(a!) grad_x) -> ()");
  m.def("stretch(Tensor x, Tensor lengths, Tensor(a!) out) -> ()");
  m.def(
      "stretch_backward(Tensor grad, Tensor x, Tensor lengths, Tensor(a!) grad_x, "
      "Tensor(b!) grad_lengths) -> ()");
  m.def("longest(Tensor x, int[] window, int stride, Tensor(a!) out) -> ()");
  m.def(
      "longest_backward(Tensor grad, Tensor x, int[] window, int stride, Tensor(a!) grad_x) -> ()");

  m.def("same_bytes(Tensor?[] first, Tensor?[] second) -> bool");
}
