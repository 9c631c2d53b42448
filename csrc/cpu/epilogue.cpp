// Instantiates the epilogues for the CPU.
#include "backend.h"

namespace equiplug {

#define INSTANTIATE(T)                                  \
  template Epilogue<T> named_epilogue<cpu::Backend, T>( \
      const EpilogueArguments&, const Tensor&, int64_t);
EQUIPLUG_FOR_EACH_DTYPE(INSTANTIATE)

}  // namespace equiplug
