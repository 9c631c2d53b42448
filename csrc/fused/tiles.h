// Covers a grid of windows with tiles, and distributes them over threads.
//
// Features are many times larger than the image they come from, so only one tile of them exists at
// a time. With several workers, each processes its own tiles on one thread. With one worker, each
// step of a tile is parallelised instead.
#pragma once

#include <ATen/Parallel.h>

#include "../common/memory.h"

namespace equiplug {

// Describes one pass of a layer, for choosing its tile sizes.
struct Workload {
  // The number of windows, and the size of one window's features and coefficients.
  int64_t windows, window_bytes;
  // The number of matrices, and their total size.
  int64_t matrices, matrix_bytes;
  // Says whether each worker accumulates its own gradient of the matrices.
  bool sums;
  // Says whether memory matters more than the last few percent of speed.
  bool saves_memory;
  // This is the GEMM's `relative_speed`.
  int64_t relative_speed;
};

// The limits on the windows in a tile and on the workers. Zero workers means that the GEMM cannot
// run concurrently, so only the steps are parallelised.
struct TileSizes {
  int64_t windows, workers;

  // Each tile reads all the matrices, so it should be larger than they are.
  static TileSizes for_steps(const Workload& load) {
    const int64_t bytes = std::max(int64_t(8) << 20, 2 * load.matrix_bytes);
    return {divide_up(bytes, load.window_bytes), 0};
  }

  // Cores may share no cache, so separate workers are usually faster. The exceptions are large
  // matrices with few windows, and gradients that would take too much memory for each worker.
  static TileSizes for_workers(const Workload& load) {
    constexpr int64_t KB = 1 << 10, MB = 1 << 20;
    const int64_t threads = at::get_num_threads(), bytes = load.matrix_bytes;
    // A tile should fit the cache. It grows beyond that to amortise reading large matrices, or the
    // overhead of calls on tiny ones.
    const int64_t most = std::max({
        std::min<int64_t>((load.saves_memory ? 256 : 320) * KB / load.window_bytes, 384),
        std::min<int64_t>(bytes / (load.saves_memory ? 3 : 1) / load.window_bytes, 128),
        std::clamp<int64_t>(
            64 * KB * load.matrices / bytes, load.saves_memory ? 48 * load.relative_speed : 24, 96),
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
  // Says whether each tile is processed by a single thread.
  bool serial;
  Tile largest{};

  // Two workers never work at once on rows that are `overlap` or fewer apart. To ensure that, even
  // runs of rows go first, and then odd ones.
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

  // Calls visit(tile, worker) for each tile.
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
  // Covers a range of rows, which are numbered consecutively across all images.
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

// Scratch memory that holds the largest tile once for each worker, in channels-last order.
template <class T>
class Buffer {
  static constexpr int64_t kLine = 64 / sizeof(T);
  int64_t channels, components, pitch, span;
  Tensor memory;
  T* data;

 public:
  // A buffer has room for this many extra pixels, so that a GEMM can round its rows up.
  static constexpr int64_t kSpare = 3;

  Buffer(const Tensor& like, int64_t workers, int64_t pixels, int64_t channels, int64_t components)
      : channels(channels), components(components), pitch(channels * components) {
    // An odd number of cache lines spreads the pixels over all cache sets.
    if (pitch > 4 * kLine) pitch = (divide_up(pitch, kLine) | 1) * kLine;
    span = round_up((pixels + kSpare) * pitch, kLine);
    memory = allocate(workers * span, like.options());
    data = memory.data_ptr<T>();
  }

  // Returns a worker's view of a tile. Its pixels are evenly spaced, like the rows of a matrix.
  Field<T> of(const Tile& tile, int64_t worker) const {
    const int64_t row = tile.columns * pitch;
    return {
        data + worker * span,
        {tile.images, channels, components, tile.rows, tile.columns},
        {tile.rows * row, 1, channels, row, pitch}};
  }
};

}  // namespace equiplug
