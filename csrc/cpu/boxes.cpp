// Runs the kernels of oriented boxes on a CPU.
#include <ATen/Parallel.h>

#include "../ops/rotated_boxes.h"

namespace equiplug::cpu {
namespace {

struct BoxLauncher {
  template <class Kernel>
  static void for_each_pair(const Kernel& kernel, int64_t rows, int64_t columns) {
    at::parallel_for(0, rows, divide_up(4096, columns), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        for (int64_t column = 0; column < columns; ++column) kernel.run(row, column);
      }
    });
  }

  template <class Kernel>
  static void for_each_image(const Kernel& kernel, int64_t images) {
    for (int64_t image = 0; image < images; ++image) kernel.run(image, 0, 1, [] {});
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(equiplug, CPU, m) { register_box_kernels<BoxLauncher>(m); }

}  // namespace equiplug::cpu
