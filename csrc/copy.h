// Copies and clears fields that are not tensors.
#pragma once

#include <utility>

#include "field.h"

namespace equiplug {

template <class T>
struct Copy {
  Field<T> source, target;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    const auto from = source[at], to = target[at];
    for (int64_t g = 0; g < target.size.g; ++g) to.set(g, from.template get<V>(g));
  }
};

template <class T>
struct Clear {
  Field<T> target;

  template <class V>
  EQUIPLUG_INLINE void run(Site at) const {
    target[at].set(0, V{});
  }
};

template <class Backend, class T>
void copy(Field<T> source, Field<T> target) {
  // Components, and then pixels, that follow on in both count as more channels.
  for (const auto axis : {&Extent::g, &Extent::w}) {
    const auto follows = [&](const Field<T>& field) { return field.step.*axis == target.size.c; };
    const bool packed = target.size.c == 1 || (source.step.c == 1 && target.step.c == 1);
    if (!packed || !follows(source) || !follows(target)) continue;
    target.size.c *= std::exchange(target.size.*axis, 1);
    source.step.c = target.step.c = 1;
  }
  Backend::for_each_site(Copy<T>{source, target}, target, source);
}

// Of a buffer's field, whose rows are runs of memory.
template <class Backend, class T>
void clear(Field<T> pixels) {
  pixels.size = {pixels.size.n, pixels.size.w * pixels.step.w, 1, pixels.size.h, 1};
  Backend::for_each_site(Clear<T>{pixels}, pixels);
}

}  // namespace equiplug
