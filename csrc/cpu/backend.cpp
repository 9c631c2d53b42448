// Registers the CPU kernels of the fused layers.
#include "backend.h"

#include "../fused/fused_conv.h"
#include "../register.h"

namespace equiplug {

#define DECLARE(T)                                             \
  extern template Epilogue<T> named_epilogue<cpu::Backend, T>( \
      const EpilogueArguments&, const Tensor&, int64_t);
EQUIPLUG_FOR_EACH_DTYPE(DECLARE)

TORCH_LIBRARY_IMPL(equiplug, CPU, m) {
  register_layer_kernels<cpu::Backend>(m);
  m.impl("expand", &expand<cpu::Backend>);
  m.impl("fused_conv", &fused_conv<cpu::Backend>);
  m.impl("fused_conv_backward", &fused_conv_backward<cpu::Backend>);
}

TORCH_LIBRARY_IMPL(equiplug, CompositeExplicitAutograd, m) {
  m.impl("has_onednn_gemm", [] { return cpu::kHasOneDnn; });
}

}  // namespace equiplug
