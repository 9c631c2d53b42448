// What the kernels that work on vectors share.
#pragma once

#include "field.h"

namespace equiplug {

constexpr int kMaxProbes = 64;

// Lengths and divisors under this count as zero: their squares would underflow.
template <class Real>
EQUIPLUG_INLINE Real tiny() {
  return sizeof(Real) == 8 ? Real(1e-150) : Real(1e-18);
}

// One over a length, or zero if the length is no more than `least`.
template <class Real, class V>
EQUIPLUG_INLINE V inverse_above(V length, Real least) {
  return length <= least ? V{} : Real(1) / length;
}

inline void check_vectors(const Tensor& x, const char* name) {
  check_field(x, name);
  check_sites(x, name, x, 2);
}

template <class V>
struct Vector {
  V x, y;

  template <class T>
  EQUIPLUG_INLINE static Vector of(Fiber<T> fiber) {
    return {fiber.template get<V>(0), fiber.template get<V>(1)};
  }
  template <class T>
  EQUIPLUG_INLINE void write(Fiber<T> fiber) const {
    fiber.set(0, x), fiber.set(1, y);
  }

  EQUIPLUG_INLINE Vector operator*(V scale) const { return {x * scale, y * scale}; }
  EQUIPLUG_INLINE Vector operator+(Vector other) const { return {x + other.x, y + other.y}; }
  EQUIPLUG_INLINE V dot(Vector other) const { return x * other.x + y * other.y; }
  EQUIPLUG_INLINE V length() const { return square_root(dot(*this)); }

  // Turned by the angle of a unit vector, and turned back.
  EQUIPLUG_INLINE Vector turned(Vector by) const {
    return {x * by.x - y * by.y, x * by.y + y * by.x};
  }
  EQUIPLUG_INLINE Vector seen_from(Vector axis) const { return turned({axis.x, -axis.y}); }
};

// The gradient of a vector, by its length and by its angle. A zero vector has neither.
template <class V>
struct PolarGradient {
  Vector<V> direction;
  V length, angle;

  template <class T>
  EQUIPLUG_INLINE PolarGradient(Fiber<T> grad, Fiber<T> out) {
    const auto vector = Vector<V>::of(out), d = Vector<V>::of(grad);
    direction = vector * inverse_above(vector.length(), real_t<T>(0));
    length = d.dot(direction);
    angle = d.seen_from(vector).y;
  }
};

// The unit vector of each bin, from a (2, kMaxProbes) table.
template <class Real>
struct Directions {
  const Real* table;
  int bins;

  Directions(const Tensor& t, const Tensor& like, int bins) : bins(bins) {
    check_table(t, "directions", like, 2);
    TORCH_CHECK_VALUE(
        t.size(0) == 2 && t.size(1) == kMaxProbes, "directions must be (2, ", kMaxProbes, "), not ",
        t.sizes());
    table = t.data_ptr<Real>();
  }

  // The cosine between a unit vector and a bin.
  template <class V>
  EQUIPLUG_INLINE V cosine(Vector<V> direction, int bin) const {
    return direction.x * table[bin] + direction.y * table[kMaxProbes + bin];
  }
  template <class V>
  EQUIPLUG_INLINE Vector<V> at(Index<V> bin) const {
    return {look_up<V>(table, bins, bin), look_up<V>(table + kMaxProbes, bins, bin)};
  }
  template <class I>
  EQUIPLUG_INLINE I before(I bin) const {
    return (bin == 0 ? I{} + bins : bin) - 1;
  }
  template <class I>
  EQUIPLUG_INLINE I after(I bin) const {
    return bin == bins - 1 ? I{} : bin + 1;
  }
};

// A number that the backward pass keeps, with a bin's index in its last six bits. That halves what
// training stores, and moves a gradient in float32 by less than 1e-5 of itself.
template <class V>
struct Tagged {
  static constexpr int kMask = kMaxProbes - 1;
  V value;
  Index<V> tag;

  template <class Real>
  EQUIPLUG_INLINE static Tagged of(Fiber<Real> state, int i) {
    const auto bits = same_bits<Index<V>>(state.template get<V>(i));
    return {same_bits<V>(bits & ~kMask), bits & kMask};
  }
  template <class Real>
  EQUIPLUG_INLINE void write(Fiber<Real> state, int i) const {
    state.set(i, same_bits<V>((same_bits<Index<V>>(value) & ~kMask) | tag));
  }
};

}  // namespace equiplug
