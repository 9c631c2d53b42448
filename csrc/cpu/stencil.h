// Analysis and synthesis as sparse stencils. Most of a basis is zero (a ring touches few
// taps, a Winograd feature four), so it is compiled to lists of offsets and weights.
#pragma once

#include <numeric>
#include <vector>

#include "../slices.h"
#include "../transform.h"
#include "simd.h"

namespace equiplug::cpu {

// target[sum.offset] is the sum of term.weight * source[term.offset] over the sum's terms.
template <class T>
struct Stencil {
  struct Term {
    int64_t offset;
    T weight;
  };
  struct Sum {
    int64_t offset;
    size_t end;
  };
  std::vector<Term> terms;
  std::vector<Sum> sums;
  // Features in planes of their own are more streams than the hardware prefetcher follows.
  std::vector<int64_t> planes;

  template <class Transform>
  explicit Stencil(const Transform& t) {
    if (t.features.g <= t.features.w) return;
    for (int64_t f = 0; f < t.count; ++f) planes.push_back(f * t.features.g);
  }

  void add_term(int64_t offset, T weight) {
    if (weight != 0) terms.push_back({offset, weight});
  }
  void end_sum(int64_t offset) { sums.push_back({offset, terms.size()}); }
};

// A loop over the channels, or over the windows of a row.
struct Axis {
  int64_t length, source_step, target_step;

  bool fills(int64_t lanes) const {
    return source_step == 1 && target_step == 1 && length >= lanes;
  }
};

// Applies the stencil at `count` places at once, which hides the latency of the additions.
// When accumulating, `fresh` is 0 in the lanes that an overlapping pack has already added.
template <bool accumulate, int count, class V, class T>
inline void apply(const Stencil<T>& stencil, T* const* sources, T* const* targets, const V* fresh) {
  const auto* terms = stencil.terms.data();
  size_t i = 0;
  for (const auto sum : stencil.sums) {
    V total[count] = {};
    for (; i < sum.end; ++i) {
#pragma GCC unroll 8
      for (int p = 0; p < count; ++p) {
        total[p] += terms[i].weight * load<V>(sources[p] + terms[i].offset);
      }
    }
#pragma GCC unroll 8
    for (int p = 0; p < count; ++p) {
      T* target = targets[p] + sum.offset;
      store(target, accumulate ? load<V>(target) + fresh[p] * total[p] : total[p]);
    }
  }
}

template <bool accumulate, class V, class T>
inline void sweep(const Stencil<T>& stencil, T* source, T* target, Axis outer, Axis inner) {
  constexpr int64_t lanes = sizeof(V) / sizeof(T);
  constexpr int batch = 8;
  static constexpr T ramp[] = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};
  T *sources[batch], *targets[batch];
  V fresh[batch];
  int waiting = 0;
  for (int64_t o = 0; o < outer.length; ++o) {
    for (int64_t i = 0; i < inner.length; i += lanes) {
      const int64_t start = pack_start(i, inner.length, lanes);
      sources[waiting] = source + o * outer.source_step + start * inner.source_step;
      targets[waiting] = target + o * outer.target_step + start * inner.target_step;
      fresh[waiting] = load<V>(ramp + 8 - (i - start));
      if (++waiting == batch) {
        const T* next = (accumulate ? sources : targets)[batch - 1] + lanes;
        for (const int64_t plane : stencil.planes) {
          for (int p = 0; p < batch; p += 2) __builtin_prefetch(next + plane + p * lanes, 0, 2);
        }
        apply<accumulate, batch>(stencil, sources, targets, fresh);
        waiting = 0;
      }
    }
  }
  int p = 0;
  for (; p + 3 <= waiting; p += 3) apply<accumulate, 3>(stencil, sources + p, targets + p, fresh + p);
  for (; p < waiting; ++p) apply<accumulate, 1>(stencil, sources + p, targets + p, fresh + p);
}

// One row of windows. Packs run along whichever axis is contiguous.
template <bool accumulate, class T>
inline void sweep_row(const Stencil<T>& stencil, T* source, T* target, Axis windows, Axis channels) {
  if (!channels.fills(Pack<T>::lanes)) std::swap(windows, channels);
  if (channels.fills(Pack<T>::lanes)) {
    sweep<accumulate, typename Pack<T>::type>(stencil, source, target, windows, channels);
  } else {
    sweep<accumulate, T>(stencil, source, target, windows, channels);
  }
}

template <class T>
Stencil<T> compile(const Analyse<T>& t) {
  Stencil<T> stencil(t);
  for (int64_t f = 0; f < t.count; ++f) {
    for (int64_t g = 0; g < t.components; ++g) {
      for (int64_t y = 0; y < t.size; ++y) {
        for (int64_t x = 0; x < t.size; ++x) {
          stencil.add_term(g * t.pixels.g + y * t.pixels.h + x * t.pixels.w, t.weight(f, g, y, x));
        }
      }
    }
    stencil.end_sum(f * t.features.g);
  }
  return stencil;
}

template <class T>
void run_sparse(const Analyse<T>& t, const Tensor& features) {
  const auto stencil = compile(t);
  const Axis windows{t.columns, t.stride * t.pixels.w, t.features.w};
  const Axis channels{features.size(1), t.pixels.c, t.features.c};
  const int64_t cost = windows.length * channels.length * stencil.terms.size() / 4;
  parallel(features.size(0) * t.rows, cost, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t n = row / t.rows, h = row % t.rows;
      sweep_row<false>(
          stencil, t.pixels[{n, 0, h * t.stride, 0}].data, t.features[{n, 0, h, 0}].data,
          windows, channels);
    }
  });
}

// The projections of a few windows at a time pass through a buffer that stays in cache.
template <class T>
void run_sparse(const SliceAnalysis& job) {
  const Tensor& features = job.features;
  const int64_t count = features.size(1), lanes = Pack<T>::lanes;
  const int64_t chunk = 8 / std::gcd((count + lanes - 1) / lanes, 8);  // fills a batch of `sweep`
  const Tensor buffers = job.new_projections(at::get_num_threads(), 1, chunk);
  const Analyse<T> first(job.channels, buffers, job.basis, job.stride);
  const Analyse<T> second(job.as_slices(buffers), features, job.across, 1);
  const auto spatial = compile(first), across = compile(second);
  const Axis slices{job.channels.size(1), first.pixels.c, 1}, channels{count, 1, second.features.c};
  const int64_t cost = second.columns * slices.length * spatial.terms.size() / 4;
  parallel(features.size(0) * second.rows, cost, [&](int64_t begin, int64_t end) {
    T* buffer = first.features[{at::get_thread_num(), 0, 0, 0}].data;
    for (int64_t row = begin; row < end; ++row) {
      const int64_t n = row / second.rows, h = row % second.rows;
      for (int64_t w = 0; w < second.columns; w += chunk) {
        const int64_t length = std::min(chunk, second.columns - w);
        T* pixels = first.pixels[{n, 0, h * job.stride, w * job.stride}].data;
        sweep_row<false>(
            spatial, pixels, buffer, {length, job.stride * first.pixels.w, first.features.w}, slices);
        sweep_row<false>(
            across, buffer, second.features[{n, 0, h, w}].data,
            {length, second.pixels.w, second.features.w}, channels);
      }
    }
  });
}

// Windows overlap, so work is split by the row that is written: no two threads share one.
template <class T>
void run_sparse(const Synthesise<T>& t, const Tensor& pixels) {
  std::vector<Stencil<T>> stencils(t.size, Stencil<T>(t));  // one for each row of the window
  for (int64_t y = 0; y < t.size; ++y) {
    for (int64_t x = 0; x < t.size; ++x) {
      for (int64_t g = 0; g < t.components; ++g) {
        for (int64_t f = 0; f < t.count; ++f) {
          stencils[y].add_term(f * t.features.g, t.weight(f, g, y, x));
        }
        stencils[y].end_sum(g * t.pixels.g + x * t.pixels.w);
      }
    }
  }
  const int64_t height = pixels.size(3);
  const Axis windows{t.columns, t.features.w, t.stride * t.pixels.w};
  const Axis channels{pixels.size(1), t.features.c, t.pixels.c};
  const int64_t cost = windows.length * channels.length * t.size * stencils[0].terms.size() / 4;
  parallel(pixels.size(0) * height, cost, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t n = row / height, h = row % height;
      for (int64_t y = h % t.stride; y < t.size && y <= h; y += t.stride) {
        const int64_t window = (h - y) / t.stride;
        if (window >= t.rows) continue;
        sweep_row<true>(
            stencils[y], t.features[{n, 0, window, 0}].data, t.pixels[{n, 0, h, 0}].data,
            windows, channels);
      }
    }
  });
}

}  // namespace equiplug::cpu
