// Runs the filter transform between a weight and its panels, one chunk at a time.
#pragma once

#include <memory>

#include "backend.h"
#include "matrix.h"

namespace equiplug::cpu {

// A few input channels by a few output channels, so that their taps and entries stay in cache.
class FilterChunk {
  // Fewer pairs than this are padded to a whole pack.
  static constexpr int64_t kFewest = Pack<float, kLong>::lanes;
  const Blocks& blocks;
  const int64_t pitch;
  const std::unique_ptr<float[]> memory;

 public:
  int64_t input = 0, output = 0, inputs = 0, outputs = 0;
  // In these fields, each pair of channels counts as one channel.
  Field<float> taps, entries;

  FilterChunk(const Blocks& blocks, int64_t count, int64_t pairs)
      : blocks(blocks),
        pitch(pairs + 16),
        memory(new float[(count + blocks.entries) * pitch]),
        taps(memory.get(), {1, pairs, count, 1, 1}, {0, 1, pitch, 0, 0}),
        entries(taps.data + count * pitch, {1, pairs, blocks.entries, 1, 1}, taps.step) {
    for (int64_t i = 0; i < count + blocks.entries; ++i) {
      std::fill_n(taps.data + i * pitch, kFewest, 0.0f);
    }
  }

  // Calls visit(chunk, map) for each chunk of the weight. `map` runs the chain on that chunk.
  template <class Visit>
  static void for_each(
      const Blocks& blocks, int64_t taps, const Chain& chain, bool to_entries, const Visit& visit) {
    // CPUs with AVX-512 have wider panels, and a second-level cache of a megabyte or more.
    const bool large_cache = register_bytes() == kLong;
    const int64_t pairs = large_cache && blocks.entries <= 512 ? 512 : 128,
                  usual = large_cache ? 64 : 32;
    const int64_t width = 2 * blocks.outputs < 3 * usual ? blocks.outputs : usual;
    const int64_t height = pairs / width;
    const int64_t across = divide_up(blocks.outputs, width);
    const int64_t down = divide_up(blocks.inputs, height);
    parallel(across * down, pairs * blocks.entries, [&](int64_t begin, int64_t end) {
      FilterChunk chunk(blocks, taps, pairs);
      const Field<float>& from = to_entries ? chunk.taps : chunk.entries;
      const Field<float>& to = to_entries ? chunk.entries : chunk.taps;
      const auto map = Backend::transform(chain, from, to);
      for (int64_t item = begin; item < end; ++item) {
        chunk.input = item % down * height, chunk.output = item / down * width;
        chunk.inputs = std::min(height, blocks.inputs - chunk.input);
        chunk.outputs = std::min(width, blocks.outputs - chunk.output);
        chunk.taps.size.c = chunk.entries.size.c = std::max(chunk.inputs * chunk.outputs, kFewest);
        visit(chunk, [&] { map(from, to); });
      }
    });
  }

  // Returns the (taps, outputs) matrix of one input channel.
  Matrix taps_of(int64_t i) const {
    return {taps.data + i * outputs, taps.size.g, outputs, pitch, 1};
  }

  // Calls visit(here, there) for each part of an entry that lies in a single panel. `here` is its
  // (inputs, outputs) matrix in the chunk, and `there` is its place in the panel.
  template <class Visit>
  void for_each_run(float* matrices, const Visit& visit) const {
    for (const Block& b : blocks) {
      for (int64_t i = 0; i < b.count; ++i) {
        float* const matrix = matrices + b.offset + i * b.size;
        float* const first_entry = entries.data + (b.entry + i * b.rows * b.columns) * pitch;
        for (int64_t j = 0; j < b.columns; ++j) {
          for (int64_t o = 0, count; o < outputs; o += count) {
            const int64_t column = j * blocks.outputs + output + o;
            const auto [first, width] = Panel::of(b, column);
            count = std::min(outputs - o, first + width - column);
            for (int64_t f = 0; f < b.rows; ++f) {
              float* const here = first_entry + (f * b.row_step + j * b.column_step) * pitch + o;
              float* const there =
                  matrix + first * b.height + (f * blocks.inputs + input) * width + column - first;
              visit(
                  Matrix{here, inputs, count, outputs, 1}, Matrix{there, inputs, count, width, 1});
            }
          }
        }
      }
    }
  }
};

}  // namespace equiplug::cpu
