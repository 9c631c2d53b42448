// Products in float32 by oneDNN's small-matrix kernels, where torch exports them. Our blocks are
// narrow, and on those BLAS reaches three quarters of the machine's rate or less.
#include "../mix.h"

#include <ATen/native/CPUBlas.h>

#include <memory>

#include "matrix.h"

#ifdef CPUBLAS_BRGEMM_F32F32F32
namespace equiplug::cpu {
namespace {

// Pieces of the right factors are copied into panels, as many as stay in the second-level cache.
constexpr int64_t kDepth = 192, kColumns = 256;
// oneDNN compiles and keeps a kernel for each shape, so shapes that follow the image are few.
constexpr int64_t kRowCounts[] = {24, 6, 4, 1}, kDepthStep = 16;

struct Piece {
  Matrix left, right, result;
  bool add;

  // A left factor that must be copied anyway is padded with zeros.
  int64_t depth() const {
    return left.column_step == 1 ? right.rows : round_up(right.rows, kDepthStep);
  }
  int64_t size() const { return round_up(depth() * right.columns, 16); }

  // The kernels are at their best on 16 columns or a multiple, so the rest get a panel of their
  // own. A panel fits the first-level cache.
  int64_t panel_columns(int64_t left) const {
    return left < 16 ? left : std::min<int64_t>(left / 16 * 16, right.rows > 96 ? 32 : 64);
  }

  void fill(float* panels) const {
    for (int64_t j = 0, width; j < right.columns; j += width, panels += depth() * width) {
      width = panel_columns(right.columns - j);
      right.part(0, j, right.rows, width).copy_to(panels, width);
      std::fill(panels + right.rows * width, panels + depth() * width, 0.0f);
    }
  }

  void multiply(const float* panels, int64_t top, int64_t count) const {
    alignas(64) float copy[kRowCounts[0] * kDepth];
    Matrix rows = left.part(top, 0, count, left.columns);
    if (rows.column_step != 1) {
      if (rows.columns < depth()) std::fill_n(copy, count * depth(), 0.0f);
      rows.copy_to(copy, depth());
      rows.data = copy, rows.row_step = depth();
    }
    for (int64_t j = 0, width; j < right.columns; j += width, panels += depth() * width) {
      width = panel_columns(right.columns - j);
      at::native::cpublas::brgemm(
          count, width, depth(), rows.row_step, width, result.row_step, add, rows.data, panels,
          result.data + top * result.row_step + j, /*is_vnni=*/false);
    }
  }
};

// Holds pieces until their panels fill the buffer, and then takes each few rows through them all.
class Run {
  using V = Pack<float>::type;
  const std::unique_ptr<V[]> memory{new V[kDepth * kColumns / Pack<float>::lanes]};
  float* const panels = reinterpret_cast<float*>(memory.get());
  std::vector<Piece> pieces;
  int64_t used = 0;

 public:
  void add(const Piece& piece) {
    if (used + piece.size() > kDepth * kColumns || (used && piece.left.rows != pieces[0].left.rows)) {
      flush();
    }
    piece.fill(panels + used);
    used += piece.size();
    pieces.push_back(piece);
  }

  void flush() {
    int64_t top = 0;
    for (const int64_t count : kRowCounts) {
      for (; used && top + count <= pieces[0].left.rows; top += count) {
        const float* next = panels;
        for (const Piece& piece : pieces) piece.multiply(next, top, count), next += piece.size();
      }
    }
    pieces.clear(), used = 0;
  }
};

void multiply_with_onednn(const std::vector<Product>& products, bool add) {
  std::vector<Piece> wholes;
  int64_t cost = 0;
  for (const auto& [left, right, result] : products) {
    const bool row_major = result.stride(2) == 1 || result.size(2) == 1;
    if (result.scalar_type() != at::kFloat || !row_major || !left.numel() || !right.numel()) {
      multiply_with_blas({{left, right, result}}, add);
      continue;
    }
    for (int64_t i = 0; i < result.size(0); ++i) {
      wholes.push_back({Matrix::of(left, i), Matrix::of(right, i), Matrix::of(result, i), add});
    }
    cost += left.numel() * right.size(2) / 16;
  }
  if (wholes.empty()) return;
  // Threads share out the products if there are many, so that each is copied once. Else the rows.
  const int64_t count = wholes.size(), threads = at::get_num_threads();
  const int64_t groups = count >= 16 * threads ? 1 : threads;

  parallel(groups * count, cost / (groups * count), [&](int64_t begin, int64_t end) {
    Run run;
    for (int64_t item = begin; item < end; ++item) {
      const auto& [left, right, result, _] = wholes[item % count];
      const int64_t rows = round_up(left.rows, 6 * groups) / groups, top = item / count * rows;
      const int64_t pieces = (right.rows - 1) / kDepth + 1;
      const int64_t depth = round_up((right.rows - 1) / pieces + 1, kDepthStep);
      for (int64_t j = 0; j < right.columns && top < left.rows; j += kColumns) {
        for (int64_t k = 0; k < right.rows; k += depth) {
          run.add({left.part(top, k, rows, depth), right.part(k, j, depth, kColumns),
                   result.part(top, j, rows, kColumns), add || k > 0});
        }
      }
    }
    run.flush();
  });
}

}  // namespace

TORCH_LIBRARY_IMPL(equiplug, CPU, m) {
  register_mix<multiply_with_onednn>(m);
}

}  // namespace equiplug::cpu
#endif
