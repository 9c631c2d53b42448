// Runs kernels that compute many rows at each site, each row on its own.
//
// Such a kernel has `run<lanes>(site, row)`, which covers `lanes` neighbouring channels. They share
// the work of reading a table and of finding an address, and one instruction loads them all.
#pragma once

#include "field.h"

namespace equiplug {

constexpr int kLanes = 4;

template <class T, int lanes>
struct alignas(sizeof(T) * lanes) Lanes {
  T values[lanes];

  EQUIPLUG_INLINE static Lanes at(const T* from) { return *reinterpret_cast<const Lanes*>(from); }

  template <class Source>
  EQUIPLUG_INLINE void add(T weight, const Lanes<Source, lanes>& other) {
    for (int i = 0; i < lanes; ++i) values[i] += weight * T(other.values[i]);
  }
  template <class Source>
  EQUIPLUG_INLINE void add(const Source* from, int64_t step) {
    for (int i = 0; i < lanes; ++i) values[i] += T(from[i * step]);
  }

  template <class Target>
  EQUIPLUG_INLINE void write(Target* to, int64_t step) const {
    Lanes<Target, lanes> cast;
    for (int i = 0; i < lanes; ++i) cast.values[i] = Target(values[i]);
    if (step == 1) {
      *reinterpret_cast<Lanes<Target, lanes>*>(to) = cast;
    } else {
      for (int i = 0; i < lanes; ++i) to[i * step] = cast.values[i];
    }
  }
};

// Says whether the field's channels come in aligned runs of kLanes.
template <class T>
bool has_lanes(const Field<T>& field) {
  const auto& [n, c, g, h, w] = field.step;
  const int64_t start = reinterpret_cast<uintptr_t>(field.data) / sizeof(T);
  return c == 1 && (start | field.size.c | n | g | h | w) % kLanes == 0;
}

// Divides the rows into shares, and runs each share as if it were another batch of images.
template <class Kernel, int lanes>
struct Shares {
  Kernel kernel;
  uint32_t images;
  int rows, share;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const int first = uint32_t(at.n) / images * share;
    const int end = first + share < rows ? first + share : rows;
    const Site site{uint32_t(at.n) % images, at.c * lanes, at.h, at.w};
    for (int row = first; row < end; ++row) kernel.template run<lanes>(site, row);
  }
};

// The target has one component for each row. With few sites, rows get threads of their own.
template <class Backend, class Kernel, class Target, class Source>
void for_each_row(const Kernel& kernel, Field<Target> target, const Field<Source>& source) {
  const bool wide = has_lanes(source) && (target.step.c != 1 || has_lanes(target));
  auto& [n, c, rows, h, w] = target.size;
  if (wide) c /= kLanes, target.step.c = 0;
  if (n * c * rows * h * w == 0) return;
  TORCH_CHECK_VALUE(n <= INT32_MAX, "a batch must have fewer than 2^31 images, not ", n);
  const int share = divide_up(rows, divide_up(Backend::kBusyThreads, n * c * h * w));
  const uint32_t images = std::exchange(n, n * divide_up(rows, share));
  if (wide) {
    Backend::for_each_number(Shares<Kernel, kLanes>{kernel, images, int(rows), share}, target);
  } else {
    Backend::for_each_number(Shares<Kernel, 1>{kernel, images, int(rows), share}, target);
  }
}

}  // namespace equiplug
