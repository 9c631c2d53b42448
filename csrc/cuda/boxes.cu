// Runs the kernels of oriented boxes on a GPU.
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

#include "../ops/rotated_boxes.h"

namespace equiplug::cuda {
namespace {

constexpr int kThreads = 512;

template <class Kernel>
__global__ void __launch_bounds__(kThreads)
    visit_pairs(const Kernel kernel, const int64_t count, const int64_t columns) {
  const int64_t index = int64_t(blockIdx.x) * kThreads + threadIdx.x;
  if (index < count) kernel.run(index / columns, index % columns);
}

struct BlockBarrier {
  __host__ __device__ void operator()() const {
#ifdef __CUDA_ARCH__
    __syncthreads();
#endif
  }
};

// One block of threads shares each image.
template <class Kernel>
__global__ void __launch_bounds__(kThreads) visit_images(const Kernel kernel) {
  kernel.run(blockIdx.x, threadIdx.x, kThreads, BlockBarrier{});
}

struct BoxLauncher {
  template <class Kernel>
  static void for_each_pair(const Kernel& kernel, int64_t rows, int64_t columns) {
    const unsigned blocks = divide_up(rows * columns, kThreads);
    visit_pairs<<<blocks, kThreads, 0, c10::cuda::getCurrentCUDAStream()>>>(
        kernel, rows * columns, columns);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
  }

  template <class Kernel>
  static void for_each_image(const Kernel& kernel, int64_t images) {
    visit_images<<<unsigned(images), kThreads, 0, c10::cuda::getCurrentCUDAStream()>>>(kernel);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(equiplug, CUDA, m) { register_box_kernels<BoxLauncher>(m); }

}  // namespace equiplug::cuda
