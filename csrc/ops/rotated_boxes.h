// IoU and NMS of (cx, cy, w, h, angle) boxes. The reference implementations are in
// equiplug/ops/rotated_iou.py, which also explains the method.
#pragma once

#include <torch/library.h>

#include "../common/field.h"

namespace equiplug {

template <class T>
EQUIPLUG_INLINE T clamped(T value, T low, T high) {
  return value < low ? low : value > high ? high : value;
}

// Returns how far `value` lies along a run from `start`, as a share from 0 to 1.
template <class T>
EQUIPLUG_INLINE T share_of(T value, T start, T run) {
  return run == 0 ? 0 : clamped<T>((value - start) / run, 0, 1);
}

template <class T>
EQUIPLUG_INLINE T rotated_iou(const T* a, const T* b) {
  const T dx = b[0] - a[0], dy = b[1] - a[1];
  // Boxes whose circumcircles cannot meet are by far the most common.
  const T squared_diagonals = a[2] * a[2] + a[3] * a[3] + b[2] * b[2] + b[3] * b[3];
  if (!(2 * (dx * dx + dy * dy) < squared_diagonals)) return 0;

  const T c = std::cos(a[4]), s = std::sin(a[4]), w = a[2] / 2, h = a[3] / 2;
  const T along_x = std::cos(b[4] - a[4]), along_y = std::sin(b[4] - a[4]);
  T run_x = -b[3] * along_y, run_y = b[3] * along_x, shared = 0;
  T next_x = -b[2] * along_x, next_y = -b[2] * along_y;
  T x = dx * c + dy * s - (run_x + next_x) / 2, y = dy * c - dx * s - (run_y + next_y) / 2;
  for (int edge = 0; edge < 4; ++edge) {
    const T y0 = clamped(y, -h, h), y1 = clamped(y + run_y, -h, h);
    const T from = x + run_x * share_of(y0, y, run_y), to = x + run_x * share_of(y1, y, run_y);
    const T x0 = clamped(from, -w, w), x1 = clamped(to, -w, w);
    const T middle = (share_of(x0, from, to - from) + share_of(x1, from, to - from)) / 2;
    shared += (x1 + (x0 - x1) * middle) * (y1 - y0);
    x += run_x, y += run_y;
    const T back_x = -run_x, back_y = -run_y;
    run_x = next_x, run_y = next_y, next_x = back_x, next_y = back_y;
  }
  const T iou = shared / (a[2] * a[3] + b[2] * b[3] - shared);
  return iou > T(1e-6) ? iou : 0;
}

// The IoU of each of n boxes with each of m others, in each image.
template <class T>
struct IouTable {
  const T *first, *second;
  T* out;
  int64_t n, m;

  // `row` counts through all images.
  EQUIPLUG_INLINE void run(int64_t row, int64_t column) const {
    out[row * m + column] = rotated_iou(first + 5 * row, second + 5 * (row / n * m + column));
  }
};

// Greedy NMS of n boxes in each image, best first. A dropped box gets the group -1.
template <class T>
struct Suppression {
  const T* boxes;
  int64_t* groups;
  int64_t n, limit;
  T threshold;

  // Several workers may share an image, if `barrier` waits for all of them.
  template <class Barrier>
  EQUIPLUG_INLINE void run(int64_t image, int worker, int workers, const Barrier& barrier) const {
    const T* box = boxes + 5 * n * image;
    int64_t* group = groups + n * image;
    // Padding comes last, so bisection finds its start, and it costs nothing.
    int64_t count = 0;
    for (int64_t end = n; count < end;) {
      const int64_t middle = (count + end) / 2;
      group[middle] < 0 ? end = middle : count = middle + 1;
    }
    barrier();
    for (int64_t i = 0, kept = 0; i < count; ++i) {
      const int64_t winner = group[i];
      if (winner < 0) continue;
      const bool is_last = ++kept == limit;
      for (int64_t j = i + 1 + worker; j < count; j += workers) {
        if (is_last || (group[j] == winner && rotated_iou(box + 5 * i, box + 5 * j) > threshold)) {
          group[j] = -1;
        }
      }
      if (is_last) break;
      barrier();
    }
  }
};

inline void check_boxes(const Tensor& boxes, const char* name) {
  TORCH_CHECK_VALUE(
      boxes.dim() == 3 && boxes.size(2) == 5, name, " must be (N, n, 5), not ", boxes.sizes());
}

template <class Launcher>
Tensor box_iou_rotated(const Tensor& first, const Tensor& second) {
  check_boxes(first, "first"), check_boxes(second, "second");
  check_shape(second, "second", {first.size(0), second.size(1), 5});
  check_like(second, "second", first, first.scalar_type());
  const int64_t images = first.size(0), n = first.size(1), m = second.size(1);
  const Tensor a = first.contiguous(), b = second.contiguous(), out = a.new_empty({images, n, m});
  if (out.numel() == 0) return out;
  const c10::DeviceGuard guard(out.device());
  AT_DISPATCH_FLOATING_TYPES(out.scalar_type(), "box_iou_rotated", [&] {
    using T = scalar_t;
    const IouTable<T> kernel{a.data_ptr<T>(), b.data_ptr<T>(), out.data_ptr<T>(), n, m};
    Launcher::for_each_pair(kernel, images * n, m);
  });
  return out;
}

template <class Launcher>
Tensor nms_rotated(const Tensor& boxes, const Tensor& groups, double threshold, int64_t limit) {
  check_boxes(boxes, "boxes");
  check_shape(groups, "groups", {boxes.size(0), boxes.size(1)});
  check_like(groups, "groups", boxes, at::kLong);
  const Tensor rows = boxes.contiguous(), out = groups.clone(at::MemoryFormat::Contiguous);
  if (out.numel() == 0) return out;
  const c10::DeviceGuard guard(out.device());
  AT_DISPATCH_FLOATING_TYPES(rows.scalar_type(), "nms_rotated", [&] {
    using T = scalar_t;
    const Suppression<T> kernel{
        rows.data_ptr<T>(), out.data_ptr<int64_t>(), out.size(1), limit, T(threshold)};
    Launcher::for_each_image(kernel, out.size(0));
  });
  return out;
}

template <class Launcher>
void register_box_kernels(torch::Library& m) {
  m.impl("box_iou_rotated", &box_iou_rotated<Launcher>);
  m.impl("nms_rotated", &nms_rotated<Launcher>);
}

}  // namespace equiplug
