// The CPU backend. Its templates are instantiated in several files, which compile in parallel.
#pragma once

#include "../fused/blas_gemm.h"
#include "../fused/epilogue.h"
#include "panel_gemm.h"
#include "simd.h"

#define EQUIPLUG_FOR_EACH_DTYPE(declare) \
  declare(float) declare(double) declare(at::Half) declare(at::BFloat16)

namespace equiplug::cpu {

// Visits every site, with packs of type V along the channels or along the rows. If `run` is set, a
// pack holds that many channels of each of several pixels in a row.
template <class V, class Real, int run = 0, class Kernel>
void visit(const Kernel& kernel, Extent size, bool along_channels = true) {
  constexpr int64_t lanes = sizeof(V) / sizeof(Real);
  constexpr int64_t step = run ? run : lanes, pixels = lanes / step;
  const int64_t inner = along_channels ? size.c : size.w;
  const int64_t middle = along_channels ? size.w : size.h;
  const int64_t outer = along_channels ? size.h : size.c;
  parallel<sizeof(V)>(size.n * outer, 4 * middle * inner, [&](int64_t begin, int64_t end) {
    // No store can alias a local copy, so its members stay in registers.
    const Kernel local = kernel;
    for (int64_t item = begin; item < end; ++item) {
      const int64_t n = item / outer, o = item % outer;
      for (int64_t j = 0; j < middle; j += pixels) {
        for (int64_t i = 0; i < inner; i += step) {
          const int64_t m = pack_start(j, middle, pixels), start = pack_start(i, inner, step);
          local.template run<V>(
              along_channels ? Site{n, start, o, m, run} : Site{n, o, m, start, run});
        }
      }
    }
  });
}

struct Backend {
  static constexpr int64_t kBusyThreads = 1;

  // This is the block-diagonal GEMM, with the functions of fused/blas_gemm.h.
  template <class T>
  using Gemm =
      std::conditional_t<kHasOneDnn && std::is_same_v<T, float>, PanelGemm, BlasGemm<Backend, T>>;

  template <class Kernel, class T, class... Others>
  static void for_each_site(const Kernel& kernel, const Field<T>& out, const Others&... others) {
    using Real = real_t<T>;
    using Short = typename Pack<Real>::type;
    constexpr int64_t lanes = Pack<Real>::lanes;
    const auto run_along = [&](int64_t Extent::* axis) {
      return ((out.step.*axis == 1) && ... && (others.step.*axis == 1)) ? out.size.*axis : 1;
    };
    const int64_t channels = run_along(&Extent::c), width = kHasWindows<Kernel> ? 1 : out.size.w;
    if constexpr (std::is_same_v<T, float> && kComputeBound<Kernel>) {
      using Long = Pack<float, kLong>::type;
      if (register_bytes() == kLong) {
        if (channels >= 16) return visit<Long, T>(kernel, out.size);
        if (channels >= 8 && width >= 2) return visit<Long, T, 8>(kernel, out.size);
        if (channels >= 4 && width >= 4) return visit<Long, T, 4>(kernel, out.size);
      }
      if (channels / 4 == 1 && width >= 2) return visit<Short, T, 4>(kernel, out.size);
    }
    if (channels >= lanes || std::min(width, run_along(&Extent::w)) >= lanes) {
      return visit<Short, Real>(kernel, out.size, channels >= lanes);
    }
    if constexpr (std::is_same_v<T, float> && !kHasWindows<Kernel>) {
      if (width >= lanes) return visit<Short, T, 1>(kernel, out.size);
    }
    for_each_number(kernel, out);
  }

  template <class Kernel, class T>
  static void for_each_number(const Kernel& kernel, const Field<T>& out) {
    visit<real_t<T>, real_t<T>>(kernel, out.size);
  }

  template <class T>
  static Transform<T> transform(
      const Chain& chain, const Field<T>& pixels, const Field<T>& features);
};

}  // namespace equiplug::cpu
