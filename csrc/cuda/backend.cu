// The CUDA backend. register.h lists what a backend provides.
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

#include <algorithm>

#include "../ops/expanded_conv.h"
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

// Runs one thread for each site. Addresses always have 64 bits, but a site is located in 32 bits
// where it fits, because 64-bit divisions take several times as long.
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
  // An H100 holds about this many threads at once.
  static constexpr int64_t kBusyThreads = 1 << 18;

  static bool on_default_stream() {
    return c10::cuda::getCurrentCUDAStream() == c10::cuda::getDefaultCUDAStream();
  }

  template <class Kernel, class T>
  static void for_each_number(const Kernel& kernel, const Field<T>& out) {
    const Site size{out.size.n, out.size.c, out.size.h, out.size.w};
    const int64_t count = size.n * size.c * size.h * size.w;
    if (count == 0) return;
    const unsigned blocks = std::min(divide_up(count, kThreads), kMaxBlocks);
    visit<real_t<T>><<<blocks, kThreads, 0, c10::cuda::getCurrentCUDAStream()>>>(
        kernel, size, count, out.step.c < out.step.w);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
  }

  template <class Kernel, class T, class... Others>
  static void for_each_site(const Kernel& kernel, const Field<T>& out, const Others&...) {
    for_each_number(kernel, out);
  }

  template <class T>
  static Transform<T> transform(const Chain& chain, const Field<T>&, const Field<T>&) {
    return stage_by_stage<Backend, T>(chain);
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(equiplug, CUDA, m) {
  register_layer_kernels<Backend>(m);
  register_site_kernels<Backend>(m);
  m.impl("expanded_conv", &expanded_conv<Backend>);
  m.impl("expanded_conv_backward", &expanded_conv_backward<Backend>);
}

}  // namespace equiplug::cuda
