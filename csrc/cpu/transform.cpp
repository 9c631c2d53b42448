// Instantiates analysis and synthesis for the CPU.
#include "backend.h"
#include "chain.h"

namespace equiplug::cpu {

template <class T>
Transform<T> Backend::transform(
    const Chain& chain, const Field<T>& pixels, const Field<T>& features) {
  if constexpr (std::is_floating_point_v<T>) {
    const int64_t run = features.step.c == 1 && pixels.step.c == 1 ? features.size.c : 1;
    if constexpr (std::is_same_v<T, float>) {
      if (run >= 16 && register_bytes() == kLong) return in_batches<T, 16>(chain, pixels, features);
    }
    if (run >= Pack<T>::lanes) return in_batches<T, Pack<T>::lanes>(chain, pixels, features);
    return run >= 4 ? in_batches<T, 4>(chain, pixels, features)
                    : in_batches<T, 1>(chain, pixels, features);
  } else {
    // In half precision, this rounds each sum only once.
    return stage_by_stage<Backend, T>(chain);
  }
}

#define INSTANTIATE(T) \
  template Transform<T> Backend::transform(const Chain&, const Field<T>&, const Field<T>&);
EQUIPLUG_FOR_EACH_DTYPE(INSTANTIATE)

}  // namespace equiplug::cpu
