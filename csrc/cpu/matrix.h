// A view of a float matrix with any strides.
#pragma once

#include <ATen/core/Tensor.h>

#include "simd.h"

namespace equiplug::cpu {

inline int64_t round_up(int64_t value, int64_t step) {
  return (value + step - 1) / step * step;
}

struct Matrix {
  float* data;
  int64_t rows, columns, row_step, column_step;

  // Matrix i of a stack.
  static Matrix of(const at::Tensor& t, int64_t i) {
    const int64_t row_step = t.size(1) == 1 ? t.size(2) : t.stride(1);
    return {t.data_ptr<float>() + i * t.stride(0), t.size(1), t.size(2), row_step, t.stride(2)};
  }

  Matrix part(int64_t row, int64_t column, int64_t most_rows, int64_t most_columns) const {
    return {data + row * row_step + column * column_step, std::min(most_rows, rows - row),
            std::min(most_columns, columns - column), row_step, column_step};
  }

  // Row-major, with rows `step` apart.
  void copy_to(float* __restrict to, int64_t step) const {
    const bool transposed = column_step != 1 && row_step == 1;
    const int64_t fast_rows = transposed ? rows / 4 * 4 : 0, fast_columns = columns / 4 * 4;
    for (int64_t j = 0; j < fast_columns; j += 4) {
      for (int64_t i = 0; i < fast_rows; i += 4) {
        transpose_4x4(data + i + j * column_step, column_step, to + i * step + j, step);
      }
    }
    for (int64_t i = 0; i < rows; ++i) {
      const float* from = data + i * row_step;
      int64_t j = i < fast_rows ? fast_columns : 0;
      for (; column_step == 1 && j + Pack<float>::lanes <= columns; j += Pack<float>::lanes) {
        store(to + i * step + j, load<Pack<float>::type>(from + j));
      }
      for (; j < columns; ++j) to[i * step + j] = from[j * column_step];
    }
  }

 private:
  static void transpose_4x4(const float* from, int64_t from_step, float* to, int64_t to_step) {
    typedef float Four __attribute__((vector_size(16)));
    typedef int Order __attribute__((vector_size(16)));
    Four v[4];
    for (int i = 0; i < 4; ++i) v[i] = load<Four>(from + i * from_step);
    for (int round = 0; round < 2; ++round) {
      const Order low{0, 4, 1, 5}, high{2, 6, 3, 7};
      const Four a = v[0], b = v[1], c = v[2], d = v[3];
      v[0] = __builtin_shuffle(a, c, low), v[1] = __builtin_shuffle(a, c, high);
      v[2] = __builtin_shuffle(b, d, low), v[3] = __builtin_shuffle(b, d, high);
    }
    for (int i = 0; i < 4; ++i) store(to + i * to_step, v[i]);
  }
};

}  // namespace equiplug::cpu
