#include "../register.h"
#include "chain.h"
#include "simd.h"

namespace equiplug::cpu {
namespace {

// Visits every site of `out`, with packs of V along its channels or along its rows.
template <class V, template <class> class Kernel, class T>
void visit(const Kernel<T>& kernel, const Tensor& out, bool along_channels) {
  constexpr int64_t lanes = sizeof(V) / sizeof(real_t<T>);
  const int64_t height = out.size(3);
  const int64_t inner = out.size(along_channels ? 1 : 4);
  const int64_t middle = along_channels ? out.size(4) : height;
  const int64_t outer = along_channels ? height : out.size(1);
  parallel(out.size(0) * outer, 4 * middle * inner, [&](int64_t begin, int64_t end) {
    const Kernel<T> local = kernel;  // which no store can alias
    for (int64_t item = begin; item < end; ++item) {
      const int64_t n = item / outer, o = item % outer;
      for (int64_t m = 0; m < middle; ++m) {
        for (int64_t i = 0; i < inner; i += lanes) {
          const int64_t start = pack_start(i, inner, lanes);
          local.template run<V>(along_channels ? Site{n, start, o, m} : Site{n, o, m, start});
        }
      }
    }
  });
}

struct Backend {
  template <template <class> class Kernel, class T>
  static void for_each_site(const Kernel<T>& kernel, std::initializer_list<Tensor> tensors) {
    using Packed = Pack<real_t<T>>;
    const Tensor& out = *tensors.begin();
    const auto fills_packs = [&](int64_t dim) {
      const auto contiguous = [&](const Tensor& t) { return t.stride(dim) == 1; };
      return out.size(dim) >= Packed::lanes &&
          std::all_of(tensors.begin(), tensors.end(), contiguous);
    };
    if (fills_packs(1) || fills_packs(4)) {
      visit<typename Packed::type>(kernel, out, fills_packs(1));
    } else {
      for_each_number(kernel, out);
    }
  }

  template <template <class> class Kernel, class T>
  static void for_each_number(const Kernel<T>& kernel, const Tensor& out) {
    visit<real_t<T>>(kernel, out, true);
  }

  template <class T, bool adjoint>
  static void run(const Chain& chain) {
    if constexpr (std::is_floating_point_v<T>) {
      run_chain<T, adjoint>(chain);
    } else {
      run_in_turn<Backend, T, adjoint>(chain);  // rounds each sum once
    }
  }
};

}  // namespace

TORCH_LIBRARY_IMPL(equiplug, CPU, m) {
  register_kernels<Backend>(m);
}

}  // namespace equiplug::cpu
