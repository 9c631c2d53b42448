#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>

#include <algorithm>

#include "../register.h"

namespace equiplug::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int64_t kMaxBlocks = 1 << 20;

// Neighbouring threads take neighbouring addresses.
template <class Index>
__device__ Site locate(Index index, Site size, bool channels_last) {
  const Index channels = size.c, width = size.w, pixels = size.h * size.w;
  const Index n = index / (channels * pixels), rest = index % (channels * pixels);
  const Index c = channels_last ? rest % channels : rest / pixels;
  const Index pixel = channels_last ? rest / channels : rest % pixels;
  return {int64_t(n), int64_t(c), int64_t(pixel / width), int64_t(pixel % width)};
}

// One thread a site. Addresses always have 64 bits, but such divisions take several times as long.
template <class Real, class Kernel>
__global__ void __launch_bounds__(kThreads)
    visit(const Kernel kernel, const Site size, const int64_t count, const bool channels_last) {
  const int64_t step = int64_t(gridDim.x) * kThreads;
  for (int64_t index = int64_t(blockIdx.x) * kThreads + threadIdx.x; index < count; index += step) {
    kernel.template run<Real>(
        count <= UINT32_MAX ? locate<uint32_t>(index, size, channels_last)
                            : locate<int64_t>(index, size, channels_last));
  }
}

struct Backend {
  template <template <class> class Kernel, class T>
  static void for_each_number(const Kernel<T>& kernel, const Tensor& out) {
    const Site size{out.size(0), out.size(1), out.size(3), out.size(4)};
    const int64_t count = size.n * size.c * size.h * size.w;
    if (count == 0) return;
    const c10::cuda::CUDAGuard guard(out.device());
    const unsigned blocks = std::min((count + kThreads - 1) / kThreads, kMaxBlocks);
    visit<real_t<T>><<<blocks, kThreads, 0, c10::cuda::getCurrentCUDAStream()>>>(
        kernel, size, count, out.stride(1) < out.stride(4));
    C10_CUDA_KERNEL_LAUNCH_CHECK();
  }

  template <class Kernel>
  static void for_each_site(const Kernel& kernel, std::initializer_list<Tensor> tensors) {
    for_each_number(kernel, *tensors.begin());
  }

  template <class T, bool adjoint>
  static void run(const Chain& chain) {
    run_in_turn<Backend, T, adjoint>(chain);
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(equiplug, CUDA, m) {
  register_kernels<Backend>(m);
}

}  // namespace equiplug::cuda
