#include "backend.h"

namespace equiplug {

#define HERE(T) \
  template Finish<T> named_finish<cpu::Backend, T>(const FinishArguments&, const Tensor&, int64_t);
EQUIPLUG_FOR_EACH_DTYPE(HERE)

}  // namespace equiplug
