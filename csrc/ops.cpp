// The schemas of the kernels. Every feature tensor is (N, C, G, H, W), with any strides.
#include <torch/library.h>

#define EPILOGUE "str epilogue, Tensor[] tables, float[] settings, "
#define PLAN                                                                          \
  "Tensor[] entries, int[] blocks, Tensor[] input_transform, int[] window, " EPILOGUE \
  "int[] tile_sizes"
#define FORM                                                                              \
  "Tensor[] filters, int[] sizes, Tensor[] input_transform, int[] window, str epilogue, " \
  "Tensor[] tables, float[] settings"

TORCH_LIBRARY(equiplug, m) {
  m.def("analyse(Tensor x, Tensor[] stencil, int size, int stride, Tensor(a!) features) -> ()");
  m.def(
      "synthesise(Tensor features, Tensor[] stencil, int size, int stride, Tensor(a!) sum) -> ()");
  m.def("epilogue(Tensor x, " EPILOGUE "Tensor(a!) out, Tensor(b!)? state) -> ()");
  m.def(
      "epilogue_backward(Tensor grad, Tensor out, Tensor state, " EPILOGUE
      "Tensor(a!) grad_x) -> ()");
  m.def("expand(Tensor weight, Tensor[] entries, int[] blocks, ScalarType dtype) -> Tensor");
  m.def(
      "fused_conv(Tensor x, Tensor weight, Tensor? matrices, Tensor? bias, bool training, " PLAN
      ") -> (Tensor? out, Tensor? state)");
  m.def(
      "fused_conv_backward(Tensor grad, Tensor x, Tensor weight, Tensor[] saved, bool needs_x, "
      "bool needs_weight, " PLAN ") -> (Tensor? grad_x, Tensor? grad_weight)");
  m.def(
      "expanded_conv(Tensor x, Tensor weight, Tensor? bias, Tensor[] kept, bool training, " FORM
      ") -> (Tensor? out, Tensor? filters, Tensor? state)");
  m.def(
      "expanded_conv_backward(Tensor grad, Tensor x, Tensor weight, Tensor[] saved, "
      "bool[3] needs, " FORM ") -> (Tensor? grad_x, Tensor? grad_weight, Tensor? grad_bias)");

  m.def("mean_dots(Tensor a, Tensor b) -> Tensor");
  m.def("vector_norm(Tensor x, Tensor weight, Tensor variance, float eps) -> Tensor");
  m.def(
      "vector_norm_backward(Tensor grad, Tensor x, Tensor weight, Tensor variance, float eps) "
      "-> (Tensor grad_x, Tensor grad_weight)");
  m.def("upsample(Tensor x, int[] size, float[] ratios, bool adjoint) -> Tensor");

  m.def("coset_pool(Tensor x, bool maximum, Tensor(a!) out) -> ()");
  m.def("coset_pool_backward(Tensor grad, Tensor? x, Tensor(a!) grad_x) -> ()");
  // The following pairs have the signatures that `KernelPair` in equiplug/ops/autograd.py expects.
  m.def("max_orientation_pool(Tensor x, Tensor directions, float tolerance, Tensor(a!) out) -> ()");
  m.def(
      "max_orientation_pool_backward(Tensor grad, Tensor x, Tensor directions, float tolerance, "
      "Tensor(a!) grad_x) -> ()");
  m.def("lengths(Tensor x, Tensor(a!) out) -> ()");
  m.def("lengths_backward(Tensor grad, Tensor x, Tensor(a!) grad_x) -> ()");
  m.def("set_lengths(Tensor x, Tensor lengths, Tensor(a!) out) -> ()");
  m.def(
      "set_lengths_backward(Tensor grad, Tensor x, Tensor lengths, Tensor(a!) grad_x, "
      "Tensor(b!) grad_lengths) -> ()");
  m.def("vector_max_pool(Tensor x, int[] window, int stride, Tensor(a!) out) -> ()");
  m.def(
      "vector_max_pool_backward(Tensor grad, Tensor x, int[] window, int stride, "
      "Tensor(a!) grad_x) -> ()");

  m.def("box_iou_rotated(Tensor first, Tensor second) -> Tensor");
  m.def("nms_rotated(Tensor boxes, Tensor groups, float threshold, int limit) -> Tensor");

  m.def("has_onednn_gemm() -> bool");
  m.def("same_bytes(Tensor?[] first, Tensor?[] second) -> bool");
}
