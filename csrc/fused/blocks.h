// The shape of a block-diagonal GEMM. equiplug/ops/fused/gemm.py describes it.
#pragma once

#include <vector>

#include "../common/field.h"

namespace equiplug {

// A stack of `count` matrices. Each takes the next `rows` features of all input channels to the
// next `columns` coefficients of all output channels.
struct Block {
  int64_t count, rows, columns;
  // These locate the block in the list of matrix entries that each pair of channels has.
  int64_t entry, row_step, column_step;
  // The shape of one matrix, and the number of values allocated for it.
  int64_t height, width, size;
  // Where the stack starts in a pixel's features, in its coefficients, and in the matrices' memory.
  int64_t source, target, offset;
};

struct Blocks : std::vector<Block> {
  // The numbers of input and output channels.
  int64_t inputs, outputs;
  // Features and coefficients are counted for one channel, and entries for one pair of channels.
  int64_t features = 0, coefficients = 0, entries = 0;
  int64_t matrices = 0, memory = 0;

  // `shapes` lists the count, rows and columns of each block. The adjoint GEMM maps coefficients
  // back to features, so there inputs swap roles with outputs, and rows with columns.
  Blocks(at::IntArrayRef shapes, int64_t in_channels, int64_t out_channels, bool adjoint)
      : inputs(adjoint ? out_channels : in_channels),
        outputs(adjoint ? in_channels : out_channels) {
    const auto valid = [](int64_t n) { return n >= 0; };
    TORCH_CHECK_VALUE(
        !shapes.empty() && shapes.size() % 3 == 0 &&
            std::all_of(shapes.begin(), shapes.end(), valid),
        "each block needs a count, rows and columns, not ", shapes);
    for (size_t i = 0; i < shapes.size(); i += 3) {
      Block b{shapes[i], shapes[i + 1 + adjoint], shapes[i + 2 - adjoint]};
      b.entry = entries, b.row_step = adjoint ? 1 : b.columns, b.column_step = adjoint ? b.rows : 1;
      b.height = b.rows * inputs, b.width = b.columns * outputs;
      b.size = round_up(b.height * b.width, 16);
      b.source = features * inputs, b.target = coefficients * outputs, b.offset = memory;
      push_back(b);
      features += b.count * b.rows, coefficients += b.count * b.columns;
      entries += b.count * b.rows * b.columns, matrices += b.count, memory += b.count * b.size;
    }
    TORCH_CHECK_VALUE(memory > 0, "the blocks are empty");
  }
};

// The GEMM reads a buffer's field as a matrix with one row for each pixel.
template <class T>
int64_t count_rows(const Field<T>& field) {
  return field.size.n * field.size.h * field.size.w;
}

}  // namespace equiplug
