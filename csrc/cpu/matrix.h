// A view of a float matrix with any strides, and fast copies of it.
#pragma once

#include "simd.h"

namespace equiplug::cpu {

struct Matrix {
  float* data;
  int64_t rows, columns, row_step, column_step;

  Matrix transposed() const { return {data, columns, rows, column_step, row_step}; }

  // Copies between two row-major matrices.
  void copy_rows_to(const Matrix& target) const {
    if (columns >= 8) return copy_by<Pack<float>::type>(target);
    columns >= 4 ? copy_by<Four<float>>(target) : copy_by<float>(target);
  }

  // Copies from any strides to a row-major target.
  void copy_to(const Matrix& target) const {
    if (column_step == 1) return copy_rows_to(target);
    const int64_t step = target.row_step;
    if (row_step == 1 && rows >= 4 && columns >= 4) {
      for (int64_t j = 0; j < columns; j += 4) {
        for (int64_t i = 0; i < rows; i += 4) {
          const int64_t top = pack_start(i, rows, 4), left = pack_start(j, columns, 4);
          Four<float> v[4];
          for (int k = 0; k < 4; ++k) {
            v[k] = load<Four<float>>(data + top + (left + k) * column_step);
          }
          transpose(v);
          for (int k = 0; k < 4; ++k) store(target.data + (top + k) * step + left, v[k]);
        }
      }
      return;
    }
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = 0; i < rows; ++i) {
        target.data[i * step + j] = data[i * row_step + j * column_step];
      }
    }
  }

 private:
  template <class V>
  void copy_by(const Matrix& target) const {
    constexpr int64_t lanes = sizeof(V) / sizeof(float);
    for (int64_t j = 0; j < columns; j += lanes) {
      const int64_t left = pack_start(j, columns, lanes);
      for (int64_t i = 0; i < rows; ++i) {
        store(target.data + i * target.row_step + left, load<V>(data + i * row_step + left));
      }
    }
  }
};

}  // namespace equiplug::cpu
