// Arithmetic that reads the same for one number (a CUDA thread) and for a SIMD pack of numbers (a
// CPU core). Per-element maths is written once, over a type V that is either. Such code selects
// with `?:` and never branches on a V.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#ifdef __CUDACC__
#define EQUIPLUG_INLINE __host__ __device__ __forceinline__
#else
#define EQUIPLUG_INLINE inline __attribute__((always_inline))
#endif

namespace equiplug {

// The sizes of a pack in bytes. Long packs need AVX-512, and are used only for float.
constexpr int kShort = 32, kLong = 64;

template <class Real, int bytes = kShort>
struct Pack {
  typedef Real type __attribute__((vector_size(bytes), aligned(bytes)));
  static constexpr int64_t lanes = bytes / sizeof(Real);
};

template <class V>
constexpr bool is_pack = !std::is_arithmetic_v<V>;

template <class V, class Real>
EQUIPLUG_INLINE V splat(Real value) {
  return V{} + value;
}

// Loads a pack whose lanes lie `step` apart in memory.
template <class V, class T>
EQUIPLUG_INLINE V gather(const T* from, int64_t step) {
  V value = {};
  if constexpr (is_pack<V>) {
    for (size_t i = 0; i < sizeof(V) / sizeof(value[0]); ++i) value[i] = from[i * step];
  } else {
    value = static_cast<V>(*from);
  }
  return value;
}

template <class V, class T>
EQUIPLUG_INLINE void scatter(T* to, int64_t step, V value) {
  if constexpr (is_pack<V>) {
    for (size_t i = 0; i < sizeof(V) / sizeof(value[0]); ++i) to[i * step] = value[i];
  } else {
    *to = static_cast<T>(value);
  }
}

template <class V, class T>
EQUIPLUG_INLINE V load(const T* from) {
  if constexpr (is_pack<V> && std::is_arithmetic_v<T>) {
    V value;
    std::memcpy(&value, from, sizeof(V));
    return value;
  } else {
    return gather<V>(from, 1);
  }
}

template <class V, class T>
EQUIPLUG_INLINE void store(T* to, V value) {
  if constexpr (is_pack<V> && std::is_arithmetic_v<T>) {
    // Store through a typed pointer, because after a memcpy the compiler would reload every stride.
    typedef V Unaligned __attribute__((aligned(alignof(T))));
    *reinterpret_cast<Unaligned*>(to) = value;
  } else {
    scatter(to, 1, value);
  }
}

template <class V, class Half, size_t... i>
EQUIPLUG_INLINE V join(Half low, Half high, std::index_sequence<i...>) {
#if __GNUC__ >= 12 && !defined(__CUDACC__)
  return __builtin_shufflevector(low, high, i..., (sizeof...(i) + i)...);
#else
  // Other compilers copy one lane at a time.
  return V{low[i]..., high[i]...};
#endif
}

// Loads a pack from contiguous runs whose starts lie `step` apart. A run is one number, or a
// multiple of four floats.
template <class V, class T>
EQUIPLUG_INLINE V load_runs(const T* from, int run, int64_t step) {
  constexpr int lanes = sizeof(V) / sizeof(T);
  if constexpr (std::is_same_v<T, float> && lanes > 4) {
    using Half = typename Pack<T, sizeof(V) / 2>::type;
    if (run < lanes) {
      const T* const rest = from + lanes / 2 / run * step;
      return join<V>(
          load_runs<Half>(from, run, step), load_runs<Half>(rest, run, step),
          std::make_index_sequence<lanes / 2>());
    }
  }
  return run == 1 ? gather<V>(from, step) : load<V>(from);
}

template <class V, class T>
EQUIPLUG_INLINE void store_runs(T* to, int run, int64_t step, V value) {
  if constexpr (is_pack<V>) {
    for (size_t i = 0; run > 1 && i < sizeof(V) / 16; ++i) {
      memcpy(to + 4 * i / run * step + 4 * i % run, reinterpret_cast<char*>(&value) + 16 * i, 16);
    }
  }
  if (run == 1) scatter(to, step, value);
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

// The logical or of comparisons. With `|`, GCC would process AVX-512 packs one lane at a time.
template <class... Masks>
EQUIPLUG_INLINE auto any(Masks... masks) {
  return (masks + ...) != 0;
}

// Says whether a value replaces a running maximum. A NaN does, and is never replaced.
template <class V>
EQUIPLUG_INLINE auto replaces_maximum(V value, V best) {
  return any(value > best, value != value);
}

template <class V>
EQUIPLUG_INLINE V absolute(V x) {
  return x < V{} ? -x : x;
}

// Computes both by Taylor series, which are accurate to rounding for |angle| <= pi / 4.
template <class Real, class V>
EQUIPLUG_INLINE void small_sincos(V angle, V& sine, V& cosine) {
  constexpr int terms = sizeof(Real) == 8 ? 8 : 4;
  const V square = angle * angle;
  sine = cosine = V{};
  // This holds n! throughout the second loop.
  int64_t factorial = 1;
  for (int n = 2; n <= 2 * terms; ++n) factorial *= n;
  for (int n = 2 * terms; n >= 0; n -= 2) {
    sine = Real(1) / Real(factorial * (n + 1)) - sine * square;
    cosine = Real(1) / Real(factorial) - cosine * square;
    if (n) factorial /= n * (n - 1);
  }
  sine *= angle;
}

// Inverts `small_sincos`, using the arctangent's series at half the angle.
template <class Real, class V>
EQUIPLUG_INLINE V small_angle(V sine, V cosine) {
  constexpr int terms = sizeof(Real) == 8 ? 19 : 8;
  const V tangent = sine / (Real(1) + cosine), square = tangent * tangent;
  V series = {};
  for (int n = 2 * terms - 1; n > 0; n -= 2) series = Real(2) / Real(n) - square * series;
  return tangent * series;
}

// An integer in each lane of V.
template <class V>
using Index = std::conditional_t<
    is_pack<V>,
    decltype(V{} > V{}),
    std::conditional_t<sizeof(V) == 8, int64_t, int32_t>>;

// Returns table[index] in each lane, for indices under `count`. The table is padded to whole packs.
template <class V, class Real>
EQUIPLUG_INLINE V look_up(const Real* table, int count, Index<V> index) {
  if constexpr (is_pack<V>) {
    V found = __builtin_shuffle(load<V>(table), index);
    for (int i = sizeof(V) / sizeof(Real); i < count; i += sizeof(V) / sizeof(Real)) {
      found = index >= i ? __builtin_shuffle(load<V>(table + i), index) : found;
    }
    return found;
  } else {
    return table[index];
  }
}

template <class To, class From>
EQUIPLUG_INLINE To cast_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

}  // namespace equiplug
