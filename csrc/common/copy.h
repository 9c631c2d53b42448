// Copies and clears fields, which need not be backed by tensors.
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
  // Merge the component axis, and then the width, into the channels where both fields are
  // contiguous across them. Longer rows fill SIMD packs better.
  for (const auto axis : {&Extent::g, &Extent::w}) {
    const auto follows = [&](const Field<T>& field) { return field.step.*axis == target.size.c; };
    const bool packed = target.size.c == 1 || (source.step.c == 1 && target.step.c == 1);
    if (!packed || !follows(source) || !follows(target)) continue;
    target.size.c *= std::exchange(target.size.*axis, 1);
    source.step.c = target.step.c = 1;
  }
  Backend::for_each_site(Copy<T>{source, target}, target, source);
}

// Zeroes every image outside the rectangle `kept`. The field's rows must be contiguous, as a
// buffer's are.
template <class Backend, class T>
void clear_around(const Field<T>& pixels, Tile kept) {
  if (!kept.count()) kept = {};
  const auto [n, c, g, h, w] = pixels.size;
  const int64_t bottom = kept.h + kept.rows, right = kept.w + kept.columns;
  for (const Tile& strip :
       {Tile{0, 0, 0, n, kept.h, w}, Tile{0, bottom, 0, n, h - bottom, w},
        Tile{0, kept.h, 0, n, kept.rows, kept.w},
        Tile{0, kept.h, right, n, kept.rows, w - right}}) {
    if (!strip.count()) continue;
    Field<T> rows = pixels.part(strip);
    rows.size = {n, strip.columns * pixels.step.w, 1, strip.rows, 1};
    Backend::for_each_site(Clear<T>{rows}, rows);
  }
}

}  // namespace equiplug
