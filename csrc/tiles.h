// Covers a grid of windows with tiles, and shares them out.
//
// Features are many times larger than the image they come from, so they exist a tile at a time.
// Several workers each take tiles of their own. One worker leaves the threads to each step.
#pragma once

#include <ATen/Parallel.h>

#include "memory.h"

namespace equiplug {

// What a pass goes through.
struct Load {
  int64_t windows, window_bytes;   // the latter of one window's features and coefficients
  int64_t matrices, matrix_bytes;  // the latter of all together
  bool sums;                       // whether each worker adds up a gradient of the matrices
  bool frugal;   // whether memory counts for more than the last few percent of speed
  int64_t pace;  // of the mixer
};

// The most windows in a tile, and the most workers: none if only whole steps can run side by side.
struct TileSizes {
  int64_t windows, workers;

  // Each tile reads all matrices, which should not take longer than its own values. On a GPU tiles
  // only bound the memory; small ones would waste it on launches.
  static TileSizes for_steps(const Load& load, bool cpu) {
    const int64_t bytes = std::max(int64_t(cpu ? 8 : 512) << 20, 2 * load.matrix_bytes);
    return {divide_up(bytes, load.window_bytes), 0};
  }

  // Cores may share no cache, so workers are faster, unless large matrices have few windows to
  // serve, or their sums would take much memory.
  static TileSizes for_workers(const Load& load) {
    constexpr int64_t KB = 1 << 10, MB = 1 << 20;
    const int64_t threads = at::get_num_threads(), bytes = load.matrix_bytes;
    // A tile fits the cache, unless it needs more rows to repay reading the matrices, or to repay
    // the calls on tiny ones.
    const int64_t most = std::max({
        std::min<int64_t>((load.frugal ? 256 : 320) * KB / load.window_bytes, 384),
        std::min<int64_t>(bytes / (load.frugal ? 3 : 1) / load.window_bytes, 128),
        std::clamp<int64_t>(64 * KB * load.matrices / bytes, load.frugal ? 48 * load.pace : 24, 96),
    });
    const bool costly_sums = load.sums && threads * bytes > 16 * MB;
    if (bytes > MB && (load.windows < threads * most || costly_sums)) {
      return {std::min<int64_t>(threads, 8) * most, 1};
    }
    return {most, std::clamp<int64_t>(load.windows * load.window_bytes / (32 * KB), 1, threads)};
  }
};

class Tiling {
  Tile grid;
  int64_t phases;

 public:
  int64_t workers;
  bool serial;  // whether each tile has one thread
  Tile largest{};

  // No two workers will at once be on rows that are `overlap` or fewer apart: even runs of rows go
  // first, and then odd ones.
  Tiling(const Tile& grid, TileSizes sizes, int64_t overlap) : grid(grid) {
    const int64_t rows = grid.images * grid.rows, most = sizes.windows;
    workers =
        std::max<int64_t>(std::min(sizes.workers, rows / std::max<int64_t>(2 * overlap, 1)), 1);
    serial = sizes.workers && (workers > 1 || at::get_num_threads() == 1);
    phases = overlap && workers > 1 && grid.images % workers ? 2 : 1;
    const int64_t run = divide_up(rows, workers * phases), height = std::min(grid.rows, run);
    // Nearly square tiles share the fewest pixels.
    const int64_t widest = std::max<int64_t>(most / height, std::sqrt(2 * most));
    largest.columns = even_share(grid.columns, widest);
    largest.rows = even_share(height, most / largest.columns);
    const int64_t images = std::min(most / (grid.rows * grid.columns), run / grid.rows);
    largest.images = images ? even_share(run / grid.rows, images) : 1;
  }

  // Calls visit(tile, worker).
  template <class Visit>
  void for_each(const Visit& visit) const {
    const int64_t rows = grid.images * grid.rows, runs = workers * phases;
    if (workers == 1) return cover(0, rows, 0, visit);
    for (int64_t phase = 0; phase < phases; ++phase) {
      at::parallel_for(0, workers, 1, [&](int64_t begin, int64_t end) {
        for (int64_t worker = begin; worker < end; ++worker) {
          const int64_t run = worker * phases + phase;
          cover(rows * run / runs, rows * (run + 1) / runs, worker, visit);
        }
      });
    }
  }

 private:
  // Rows are counted through all images.
  template <class Visit>
  void cover(int64_t row, int64_t end, int64_t worker, const Visit& visit) const {
    while (row < end) {
      Tile tile{row / grid.rows, row % grid.rows, 0, 1, 0, 0};
      tile.rows = even_share(std::min(grid.rows - tile.h, end - row), largest.rows);
      if (tile.rows == grid.rows) tile.images = even_share((end - row) / grid.rows, largest.images);
      for (; tile.w < grid.columns; tile.w += tile.columns) {
        tile.columns = even_share(grid.columns - tile.w, largest.columns);
        visit(tile, worker);
      }
      row += tile.images * tile.rows;
    }
  }
};

// Pixel-major memory for the largest tile, once for each worker.
template <class T>
class Buffer {
  static constexpr int64_t kLine = 64 / sizeof(T);
  int64_t channels, components, pitch, span;
  Tensor memory;
  T* data;

 public:
  // A buffer has room for this many more pixels.
  static constexpr int64_t kSpare = 3;

  Buffer(const Tensor& like, int64_t workers, int64_t pixels, int64_t channels, int64_t components)
      : channels(channels), components(components), pitch(channels * components) {
    if (pitch > 4 * kLine) pitch = (divide_up(pitch, kLine) | 1) * kLine;  // over all cache sets
    span = round_up((pixels + kSpare) * pitch, kLine);
    memory = allocate(workers * span, like.options());
    data = memory.data_ptr<T>();
  }

  // With one pixel after another, so that they are the rows of a matrix.
  Field<T> of(const Tile& tile, int64_t worker) const {
    const int64_t row = tile.columns * pitch;
    return {
        data + worker * span,
        {tile.images, channels, components, tile.rows, tile.columns},
        {tile.rows * row, 1, channels, row, pitch}};
  }
};

}  // namespace equiplug
