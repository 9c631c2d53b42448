// The block-diagonal GEMM by torch's BLAS, which takes any dtype. Matrices are row-major.
#pragma once

#include <ATen/ops/baddbmm.h>
#include <ATen/ops/from_blob.h>

#include "../ops/transform.h"
#include "blocks.h"

namespace equiplug {

template <class Backend, class T>
struct BlasGemm {
  using Real = real_t<T>;
  // Says whether several workers may multiply at once.
  static constexpr bool kConcurrent = false;
  // The GEMM's speed as a multiple of its speed with AVX2. Tile sizes depend on it.
  static int64_t relative_speed() { return 1; }

  // Fills the matrices from an (inputs, outputs, taps) weight.
  static void expand(
      const Blocks& blocks, const Tensor& weight, const Chain& chain, const Tensor& matrices) {
    const Tensor entries = map(chain, weight.permute({2, 0, 1}).contiguous(), blocks.entries);
    for (const Block& block : blocks) {
      by_channel(blocks, block, matrices).copy_(entries_of(blocks, block, entries));
    }
  }

  // Applies the adjoint of `expand`, which takes the matrices' gradient to the weight's.
  static void contract(
      const Blocks& blocks, const Tensor& matrices, const Chain& chain, const Tensor& weight) {
    const Tensor entries = weight.new_empty({blocks.entries, blocks.inputs, blocks.outputs});
    for (const Block& block : blocks) {
      entries_of(blocks, block, entries).copy_(by_channel(blocks, block, matrices));
    }
    weight.copy_(map(chain, entries, weight.size(2)).permute({1, 2, 0}));
  }

  static void multiply(
      const Blocks& blocks, const Tensor& matrices, Field<T> source, Field<T> target) {
    for (const Block& block : blocks) {
      Tensor result = columns(target, block, block.target, block.width, matrices);
      const Tensor left = columns(source, block, block.source, block.height, matrices);
      at::baddbmm_out(result, result, left, stack(block, matrices), /*beta=*/0);
    }
  }

  // Writes the gradient of `multiply` with respect to its matrices to `totals`, or adds it there.
  static void gradient(
      const Blocks& blocks, const Tensor& totals, Field<T> source, Field<T> target, bool add) {
    for (const Block& block : blocks) {
      const Tensor left = columns(source, block, block.source, block.height, totals);
      stack(block, totals)
          .baddbmm_(
              left.mT(), columns(target, block, block.target, block.width, totals),
              /*beta=*/int(add));
    }
  }

 private:
  // Applies the chain along the first axis of `values`.
  static Tensor map(const Chain& chain, const Tensor& values, int64_t count) {
    const Tensor result = values.new_empty({count, values.size(1), values.size(2)});
    const auto field = [](const Tensor& t) {
      return Field<Real>(
          t.data_ptr<Real>(), {1, t.size(2), t.size(0), t.size(1), 1},
          {0, 1, t.size(1) * t.size(2), t.size(2), 0});
    };
    Backend::transform(chain, field(values), field(result))(field(values), field(result));
    return result;
  }

  // These two functions return views of shape (count, rows, inputs, columns, outputs).
  static Tensor by_channel(const Blocks& blocks, const Block& b, const Tensor& matrices) {
    return stack(b, matrices).view({b.count, b.rows, blocks.inputs, b.columns, blocks.outputs});
  }
  static Tensor entries_of(const Blocks& blocks, const Block& b, const Tensor& entries) {
    const int64_t pairs = blocks.inputs * blocks.outputs;
    return entries.as_strided(
        {b.count, b.rows, blocks.inputs, b.columns, blocks.outputs},
        {b.rows * b.columns * pairs, b.row_step * pairs, blocks.outputs, b.column_step * pairs, 1},
        b.entry * pairs);
  }

  static Tensor stack(const Block& b, const Tensor& matrices) {
    const int64_t start = matrices.storage_offset() + b.offset;
    return matrices.as_strided({b.count, b.height, b.width}, {b.size, b.width, 1}, start);
  }

  static Tensor columns(
      Field<T> field, const Block& b, int64_t first, int64_t width, const Tensor& like) {
    return at::from_blob(
        field.data + first, {b.count, count_rows(field), width}, {width, field.step.w, 1},
        like.options());
  }
};

}  // namespace equiplug
