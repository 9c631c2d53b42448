// The filter transform: it maps a layer's (C', C, taps) weight to the matrices of its blocks, and
// their gradient back. Only the GEMM that the matrices are made for knows their layout.
#pragma once

#include "../common/memory.h"
#include "../common/stencil.h"
#include "blocks.h"

namespace equiplug {

template <class Backend, class T>
struct Filters {
  using Gemm = typename Backend::template Gemm<T>;
  const Tensor& weight;
  // This maps the taps of each pair of channels to that pair's matrix entries.
  const Stencil stencil;
  const Blocks forward_blocks, adjoint_blocks;

  Filters(const Tensor& weight, TensorList tables, at::IntArrayRef shapes)
      : weight(weight),
        stencil(tables, 1, weight),
        forward_blocks(shapes, weight.size(1), weight.size(0), false),
        adjoint_blocks(shapes, weight.size(1), weight.size(0), true) {
    check_like(weight, "weight", weight, c10::CppTypeToScalarType<real_t<T>>::value);
    TORCH_CHECK_VALUE(
        weight.dim() == 3 && weight.size(2) == stencil.components(), "weight must be (C', C, ",
        stencil.components(), "), not ", weight.sizes());
    TORCH_CHECK_VALUE(
        forward_blocks.entries == stencil.features(), "the blocks do not fit their entries");
  }

  Tensor new_matrices() const {
    return allocate(
        forward_blocks.memory, weight.options().dtype(c10::CppTypeToScalarType<T>::value));
  }

  Tensor expand(bool adjoint) const { return expand(adjoint, new_matrices()); }

  Tensor expand(bool adjoint, const Tensor& matrices) const {
    Gemm::expand(
        adjoint ? adjoint_blocks : forward_blocks, adjoint ? weight : weight.transpose(0, 1),
        stencil.chain(1, Mode::kAnalyse), matrices);
    return matrices;
  }

  // Returns the weight's gradient, given that of the adjoint matrices.
  Tensor contract(const Tensor& totals) const {
    const Tensor grad = with_huge_pages(at::empty(weight.sizes(), weight.options()));
    Gemm::contract(adjoint_blocks, totals, stencil.transposed(), grad);
    return grad;
  }
};

template <class Backend>
Tensor expand(
    const Tensor& weight, TensorList entries, at::IntArrayRef blocks, at::ScalarType dtype) {
  Tensor matrices;
  EQUIPLUG_DISPATCH_AS(dtype, weight, "expand", [&] {
    matrices = Filters<Backend, scalar_t>(weight, entries, blocks).expand(false);
  });
  return matrices;
}

}  // namespace equiplug
