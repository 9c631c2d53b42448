#include "backend.h"

#include "../register.h"

namespace equiplug {

#define ELSEWHERE(T)                                       \
  extern template Finish<T> named_finish<cpu::Backend, T>( \
      const FinishArguments&, const Tensor&, int64_t);
EQUIPLUG_FOR_EACH_DTYPE(ELSEWHERE)

TORCH_LIBRARY_IMPL(equiplug, CPU, m) { register_layer_kernels<cpu::Backend>(m); }

}  // namespace equiplug
