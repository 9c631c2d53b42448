// From a layer's (C', C, taps) weight to the matrices of its blocks, and back for the gradient.
// The matrices are laid out as their mixer reads them, and mean nothing to anyone else.
#pragma once

#include "blocks.h"
#include "memory.h"
#include "stencil.h"

namespace equiplug {

template <class Backend, class T>
struct Filters {
  using Mixer = typename Backend::template Mixer<T>;
  const Tensor& weight;
  const Stencil stencil;  // maps the taps of each pair of channels to that pair's entries
  const Blocks forth, back;

  Filters(const Tensor& weight, TensorList tables, at::IntArrayRef shapes)
      : weight(weight),
        stencil(tables, 1, weight),
        forth(shapes, weight.size(1), weight.size(0), false),
        back(shapes, weight.size(1), weight.size(0), true) {
    check_like(weight, "weight", weight, c10::CppTypeToScalarType<real_t<T>>::value);
    TORCH_CHECK_VALUE(
        weight.dim() == 3 && weight.size(2) == stencil.components(), "weight must be (C', C, ",
        stencil.components(), "), not ", weight.sizes());
    TORCH_CHECK_VALUE(forth.entries == stencil.features(), "the blocks do not fit their entries");
  }

  Tensor new_matrices() const {
    return allocate(forth.memory, weight.options().dtype(c10::CppTypeToScalarType<T>::value));
  }

  Tensor expand(bool adjoint) const { return expand(adjoint, new_matrices()); }

  Tensor expand(bool adjoint, const Tensor& matrices) const {
    Mixer::expand(
        adjoint ? back : forth, adjoint ? weight : weight.transpose(0, 1),
        stencil.chain(1, Way::kAnalyse), matrices);
    return matrices;
  }

  // The weight's gradient, from that of the adjoint matrices.
  Tensor contract(const Tensor& totals) const {
    const Tensor grad = with_huge_pages(at::empty(weight.sizes(), weight.options()));
    Mixer::contract(back, totals, stencil.transposed(), grad);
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
