// How a CPU runs the kernels. Its parts compile apart, and so side by side.
#pragma once

#include "../blas_mixer.h"
#include "../finish.h"
#include "panels.h"
#include "simd.h"

#define EQUIPLUG_FOR_EACH_DTYPE(declare) \
  declare(float) declare(double) declare(at::Half) declare(at::BFloat16)

namespace equiplug::cpu {

// Visits every site, with packs of V along the channels or along the rows.
template <class V, class Real, bool spread = false, class Kernel>
void visit(const Kernel& kernel, Extent size, bool along_channels) {
  constexpr int64_t lanes = sizeof(V) / sizeof(Real);
  const int64_t inner = along_channels ? size.c : size.w;
  const int64_t middle = along_channels ? size.w : size.h;
  const int64_t outer = along_channels ? size.h : size.c;
  parallel<sizeof(V)>(size.n * outer, 4 * middle * inner, [&](int64_t begin, int64_t end) {
    const Kernel local = kernel;  // which no store can alias
    for (int64_t item = begin; item < end; ++item) {
      const int64_t n = item / outer, o = item % outer;
      for (int64_t m = 0; m < middle; ++m) {
        for (int64_t i = 0; i < inner; i += lanes) {
          const int64_t start = pack_start(i, inner, lanes);
          local.template run<V>(
              !spread && along_channels ? Site{n, start, o, m} : Site{n, o, m, start, spread});
        }
      }
    }
  });
}

struct Backend {
  template <class T>
  using Mixer =
      std::conditional_t<kHasPanels && std::is_same_v<T, float>, Panels, BlasMixer<Backend, T>>;

  template <class Kernel, class T, class... Others>
  static void for_each_site(const Kernel& kernel, const Field<T>& out, const Others&... others) {
    using Packed = Pack<real_t<T>>;
    const auto runs_along = [&](int64_t Extent::* axis, int64_t lanes) {
      return out.size.*axis >= lanes && ((out.step.*axis == 1) && ... && (others.step.*axis == 1));
    };
    if constexpr (std::is_same_v<T, float>) {
      using Long = Pack<T, kLong>;
      if (register_bytes() == kLong && runs_along(&Extent::c, Long::lanes)) {
        return visit<typename Long::type, T>(kernel, out.size, true);
      }
    }
    const bool along_channels = runs_along(&Extent::c, Packed::lanes);
    const bool in_rows = !kHasWindows<Kernel> && out.size.w >= Packed::lanes;
    if (along_channels || (in_rows && runs_along(&Extent::w, Packed::lanes))) {
      return visit<typename Packed::type, real_t<T>>(kernel, out.size, along_channels);
    }
    if constexpr (std::is_same_v<T, float> && !kHasWindows<Kernel>) {
      if (in_rows) return visit<typename Packed::type, T, true>(kernel, out.size, false);
    }
    for_each_number(kernel, out);
  }

  template <class Kernel, class T>
  static void for_each_number(const Kernel& kernel, const Field<T>& out) {
    visit<real_t<T>, real_t<T>>(kernel, out.size, true);
  }

  template <class T>
  static Transform<T> transform(
      const Chain& chain, const Field<T>& pixels, const Field<T>& features);
};

}  // namespace equiplug::cpu
