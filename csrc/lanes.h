// Arithmetic that reads the same for one number (a CUDA thread) and for a SIMD pack of
// them (a CPU core). Per-element maths is written once, over a type V that is either.
// It selects with `?:` and never branches on a V.
#pragma once

#include <cmath>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#define EQUIPLUG_INLINE __host__ __device__ __forceinline__
#else
#define EQUIPLUG_INLINE inline __attribute__((always_inline))
#endif

namespace equiplug {

template <class V>
constexpr bool is_pack = !std::is_arithmetic_v<V>;

template <class V, class Real>
EQUIPLUG_INLINE V splat(Real value) {
  return V{} + value;
}

template <class V, class T>
EQUIPLUG_INLINE V load(const T* from) {
  V value;
  if constexpr (!is_pack<V>) {
    value = static_cast<V>(*from);
  } else if constexpr (std::is_arithmetic_v<T>) {
    std::memcpy(&value, from, sizeof(V));
  } else {
    for (size_t i = 0; i < sizeof(V) / sizeof(float); ++i) value[i] = from[i];
  }
  return value;
}

template <class V, class T>
EQUIPLUG_INLINE void store(T* to, V value) {
  if constexpr (!is_pack<V>) {
    *to = static_cast<T>(value);
  } else if constexpr (std::is_arithmetic_v<T>) {
    // Through a typed pointer: after a memcpy the compiler would reload every stride.
    typedef V Unaligned __attribute__((aligned(alignof(T))));
    *reinterpret_cast<Unaligned*>(to) = value;
  } else {
    for (size_t i = 0; i < sizeof(V) / sizeof(float); ++i) to[i] = value[i];
  }
}

template <class V>
EQUIPLUG_INLINE V square_root(V x) {
  if constexpr (is_pack<V>) {
    for (size_t i = 0; i < sizeof(V) / sizeof(x[0]); ++i) x[i] = std::sqrt(x[i]);
    return x;
  } else {
    return std::sqrt(x);
  }
}

template <class V>
EQUIPLUG_INLINE V absolute(V x) {
  return x < V{} ? -x : x;
}

// Taylor series, good to rounding for |angle| <= pi / 4.
template <class Real, class V>
EQUIPLUG_INLINE void small_sincos(V angle, V& sine, V& cosine) {
  constexpr int terms = sizeof(Real) == 8 ? 8 : 4;
  const V square = angle * angle;
  sine = cosine = splat<V>(Real(1));
  for (int n = 2 * terms; n > 0; n -= 2) {
    sine = Real(1) - sine * square * (Real(1) / Real(n * (n + 1)));
    cosine = Real(1) - cosine * square * (Real(1) / Real(n * (n - 1)));
  }
  sine *= angle;
}

// The inverse of `small_sincos`. Each step cubes the error.
template <class Real, class V>
EQUIPLUG_INLINE V small_angle(V sine, V cosine) {
  V angle = sine, s, c;
  for (int step = 0; step < (sizeof(Real) == 8 ? 3 : 2); ++step) {
    small_sincos<Real>(angle, s, c);
    angle += sine * c - cosine * s;
  }
  return angle;
}

}  // namespace equiplug
