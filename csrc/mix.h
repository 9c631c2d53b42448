// A block-diagonal matrix product. Each block is a (K, N) matrix or a (B, K, N) stack of them,
// and takes the next columns of the source to the next columns of the target.
#pragma once

#include <ATen/ops/baddbmm.h>
#include <torch/library.h>

#include <vector>

#include "field.h"

namespace equiplug {

// Stacks of matrices. Whoever multiplies them sets result to left x right, or adds that to it.
struct Product {
  Tensor left, right, result;
};
using Multiply = void (&)(const std::vector<Product>&, bool add);

// By torch's BLAS, on any device.
inline void multiply_with_blas(const std::vector<Product>& products, bool add) {
  for (auto [left, right, result] : products) at::baddbmm_out(result, result, left, right, int(add));
}

// For each block: its columns of the source, itself, and its columns of the target.
inline std::vector<Product> split(const Tensor& source, at::TensorList blocks, const Tensor& target) {
  int64_t reads = 0, writes = 0;
  for (const Tensor& block : blocks) {
    TORCH_CHECK_VALUE(
        block.dim() == 2 || block.dim() == 3, "a block must be (K, N) or (B, K, N), not ", block.sizes());
    check_like(block, "a block", source, source.scalar_type());
    const int64_t count = block.dim() == 2 ? 1 : block.size(0);
    reads += count * block.size(-2), writes += count * block.size(-1);
  }
  check_like(target, "target", source, source.scalar_type());
  TORCH_CHECK_VALUE(
      source.dim() == 2 && source.size(1) == reads &&
          target.sizes() == at::IntArrayRef({source.size(0), writes}),
      "source and target must be (rows, ", reads, ") and (rows, ", writes, "), not ",
      source.sizes(), " and ", target.sizes());

  std::vector<Product> products;
  reads = writes = 0;
  for (const Tensor& block : blocks) {
    const Tensor stack = block.dim() == 2 ? block.unsqueeze(0) : block;
    const auto next = [count = stack.size(0)](const Tensor& t, int64_t& start, int64_t width) {
      const int64_t step = t.stride(1), offset = t.storage_offset() + start * step;
      start += count * width;
      return t.as_strided({count, t.size(0), width}, {width * step, t.stride(0), step}, offset);
    };
    products.push_back({next(source, reads, stack.size(1)), stack, next(target, writes, stack.size(2))});
  }
  return products;
}

template <Multiply multiply>
void mix(const Tensor& source, at::TensorList blocks, const Tensor& target) {
  multiply(split(source, blocks, target), false);
}

// Adds the gradient of each block to its entry in `totals`.
template <Multiply multiply>
void mix_backward(const Tensor& source, const Tensor& grad_target, at::TensorList totals) {
  std::vector<Product> products;
  for (const auto& [read, total, written] : split(source, totals, grad_target)) {
    products.push_back({written.mT(), read, total.mT()});
  }
  multiply(products, true);
}

template <Multiply multiply>
void register_mix(torch::Library& m) {
  m.impl("mix", &mix<multiply>);
  m.impl("mix_backward", &mix_backward<multiply>);
}

}  // namespace equiplug
