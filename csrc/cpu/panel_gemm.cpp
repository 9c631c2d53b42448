#include "panel_gemm.h"

#include "../fused/tiles.h"
#include "filter_chunk.h"

#ifdef CPUBLAS_BRGEMM_F32F32F32
namespace equiplug::cpu {
namespace {

using at::native::cpublas::brgemm;

// oneDNN compiles and caches a kernel for each shape, so we allow only a few values for the
// dimensions that depend on the image.
constexpr int64_t kDepthStep = Buffer<float>::kSpare + 1;
int64_t rows_at_once(int64_t left) {
  return left >= 96 ? 96 : left >= 48 ? 48 : left >= 6 ? left / 6 * 6 : left;
}

// This many rows of a panel, and of a tile, fit the first-level cache.
constexpr int64_t kPanelRows = 320, kTileRows = 128;

// One matrix of a stack, and the range of its columns that this thread handles.
struct Share {
  const Block& block;
  int64_t source, target, offset, begin, end;

  template <class Visit>
  void for_each_panel(const Visit& visit) const {
    for (int64_t column = 0; column < std::min(end, block.width);) {
      const Panel panel = Panel::of(block, column);
      if (column >= begin) visit(panel, offset + column * block.height);
      column += panel.width;
    }
  }
};

// Threads split the matrices' memory evenly, so each panel is read by one.
template <class Visit>
void distribute(const Blocks& blocks, int64_t rows, const Visit& visit) {
  parallel(blocks.memory / 16, std::max<int64_t>(rows, 4), [&](int64_t begin, int64_t end) {
    for (const Block& block : blocks) {
      for (int64_t i = 0; i < block.count && block.size; ++i) {
        const int64_t offset = block.offset + i * block.size;
        const auto column = [&](int64_t at) {
          return divide_up(std::max<int64_t>(16 * at - offset, 0), block.height);
        };
        if (16 * end <= offset || offset + block.size <= 16 * begin) continue;
        const int64_t source = block.source + i * block.height;
        const int64_t target = block.target + i * block.width;
        visit(Share{block, source, target, offset, column(begin), column(end)});
      }
    }
  });
}

}  // namespace

void PanelGemm::expand(
    const Blocks& blocks, const Tensor& weight, const Chain& chain, const Tensor& matrices) {
  float *const from = weight.data_ptr<float>(), *const to = matrices.data_ptr<float>();
  const auto step = weight.strides();
  FilterChunk::for_each(
      blocks, weight.size(2), chain, true, [&](const FilterChunk& chunk, const auto& map) {
        for (int64_t i = 0; i < chunk.inputs; ++i) {
          float* const start = from + (chunk.input + i) * step[0] + chunk.output * step[1];
          Matrix{start, chunk.taps.size.g, chunk.outputs, step[2], step[1]}.copy_to(
              chunk.taps_of(i));
        }
        map();
        chunk.for_each_run(
            to, [](const Matrix& here, const Matrix& there) { here.copy_rows_to(there); });
      });
}

void PanelGemm::contract(
    const Blocks& blocks, const Tensor& matrices, const Chain& chain, const Tensor& weight) {
  float *const from = matrices.data_ptr<float>(), *const to = weight.data_ptr<float>();
  const int64_t taps = weight.size(2);
  FilterChunk::for_each(blocks, taps, chain, false, [&](const FilterChunk& chunk, const auto& map) {
    chunk.for_each_run(
        from, [](const Matrix& here, const Matrix& there) { there.copy_rows_to(here); });
    map();
    for (int64_t i = 0; i < chunk.inputs; ++i) {
      float* const start = to + ((chunk.input + i) * blocks.outputs + chunk.output) * taps;
      chunk.taps_of(i).transposed().copy_to({start, chunk.outputs, taps, taps, 1});
    }
  });
}

void PanelGemm::multiply(
    const Blocks& blocks, const Tensor& matrices, Field<float> source, Field<float> target) {
  const float* const memory = matrices.data_ptr<float>();
  const int64_t rows = count_rows(source), from = source.step.w, to = target.step.w;
  for (const Block& block : blocks) {
    // A block without features contributes zeros.
    for (int64_t row = 0; row < rows && !block.height; ++row) {
      std::fill_n(target.data + row * to + block.target, block.count * block.width, 0.0f);
    }
  }
  distribute(blocks, rows, [&](const Share& share) {
    const int64_t height = share.block.height, most = even_share(height, kPanelRows);
    for (int64_t k = 0; k < height; k += most) {
      share.for_each_panel([&](Panel panel, int64_t offset) {
        for (int64_t top = 0, count; top < rows; top += count) {
          count = rows_at_once(rows - top);
          brgemm(
              count, panel.width, std::min(most, height - k), from, panel.width, to, k > 0,
              source.data + top * from + share.source + k, memory + offset + k * panel.width,
              target.data + top * to + share.target + panel.first, /*is_vnni=*/false);
        }
      });
    }
  });
}

void PanelGemm::gradient(
    const Blocks& blocks,
    const Tensor& totals,
    Field<float> source,
    Field<float> target,
    bool add) {
  constexpr int64_t kHeight = 96;
  float* const memory = totals.data_ptr<float>();
  const int64_t from = source.step.w, to = target.step.w;
  const int64_t given = count_rows(source), rows = round_up(given, kDepthStep);
  std::fill(source.data + given * from, source.data + rows * from, 0.0f);
  std::fill(target.data + given * to, target.data + rows * to, 0.0f);
  const int64_t most = round_up(even_share(rows, kTileRows), kDepthStep);
  distribute(blocks, rows, [&](const Share& share) {
    alignas(64) float left[kHeight * kTileRows];
    for (int64_t top = 0; top < rows; top += most) {
      const int64_t depth = std::min(most, rows - top);
      for (int64_t k = 0; k < share.block.height; k += kHeight) {
        const int64_t height = std::min(kHeight, share.block.height - k);
        const Matrix transposed{
            source.data + top * from + share.source + k, height, depth, 1, from};
        transposed.copy_to({left, height, depth, depth, 1});
        share.for_each_panel([&](Panel panel, int64_t offset) {
          brgemm(
              height, panel.width, depth, depth, to, panel.width, add || top > 0, left,
              target.data + top * to + share.target + panel.first,
              memory + offset + k * panel.width, /*is_vnni=*/false);
        });
      }
    }
  });
}

}  // namespace equiplug::cpu
#endif
