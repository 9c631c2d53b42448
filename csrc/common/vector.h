// Two-dimensional vectors, and the tables of directions that the vector kernels share.
#pragma once

#include "field.h"

namespace equiplug {

constexpr int kMaxProbes = 64;

// Lengths and divisors under this count as zero: their squares would underflow.
template <class Real>
EQUIPLUG_INLINE Real tiny() {
  return sizeof(Real) == 8 ? Real(1e-150) : Real(1e-18);
}

// Returns the inverse of a length, or zero if the length is at most `least`.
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

  // `rotated` adds the angle of a unit vector, and `relative_to` subtracts it.
  EQUIPLUG_INLINE Vector rotated(Vector by) const {
    return {x * by.x - y * by.y, x * by.y + y * by.x};
  }
  EQUIPLUG_INLINE Vector relative_to(Vector axis) const { return rotated({axis.x, -axis.y}); }
};

// A vector's gradient with respect to its length and its angle. Both are zero for a zero vector.
template <class V>
struct PolarGradient {
  Vector<V> direction;
  V length, angle;

  template <class T>
  EQUIPLUG_INLINE PolarGradient(Fiber<T> grad, Fiber<T> out) {
    const auto vector = Vector<V>::of(out), d = Vector<V>::of(grad);
    direction = vector * inverse_above(vector.length(), real_t<T>(0));
    length = d.dot(direction);
    angle = d.relative_to(vector).y;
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

  // Returns the cosine between a unit vector and a bin's direction.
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

// A number saved for the backward pass, with a bin's index packed into its last six bits. That
// halves what training stores, and changes a float32 gradient by less than 1e-5 of itself.
template <class V>
struct Tagged {
  static constexpr int kMask = kMaxProbes - 1;
  V value;
  Index<V> tag;

  template <class Real>
  EQUIPLUG_INLINE static Tagged of(Fiber<Real> state, int i) {
    const auto bits = cast_bits<Index<V>>(state.template get<V>(i));
    return {cast_bits<V>(bits & ~kMask), bits & kMask};
  }
  template <class Real>
  EQUIPLUG_INLINE void write(Fiber<Real> state, int i) const {
    state.set(i, cast_bits<V>((cast_bits<Index<V>>(value) & ~kMask) | tag));
  }
};

}  // namespace equiplug
