// Analysis and synthesis on a CPU. All stages of a chain run on a few windows before the next
// few, so the values between stages stay in cache.
#pragma once

#include <memory>

#include "../ops/transform.h"
#include "program.h"

namespace equiplug::cpu {

// Collects a batch of places and runs the chain on them. A place is `step` channels of one window,
// with one channel in each lane. If `step` is one, each lane is a separate place, and its values
// are gathered into a buffer and scattered back.
template <class T, Mode mode, int64_t step>
class Batch {
 public:
  static constexpr bool wide = step > 1;
  static constexpr int64_t lanes = wide ? step : Pack<T>::lanes, span = kPacks * lanes;
  using V = typename Pack<T, lanes * sizeof(T)>::type;
  static constexpr int capacity = wide ? kPacks : span;

  Batch(const Program<T>& program, const T* bias)
      : program(program), bias(bias), memory(new Aligned[2 * program.most_values * kPacks]) {
    buffers[0] = reinterpret_cast<T*>(memory.get());
    buffers[1] = buffers[0] + program.most_values * span;
  }

  // Queues all channels of the window that starts at `source` and `target`.
  void add_window(
      T* source, int64_t source_step, T* target, int64_t target_step, int64_t channels) {
    // The last pack overlaps its neighbour. This mask is zero in the lanes that the neighbour adds.
    static constexpr T ramp[32] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
                                   1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    int next = waiting;
    for (int64_t c = 0; c < channels; c += step) {
      const int64_t start = pack_start(c, channels, step);
      sources[next] = source + (wide ? start : start * source_step);
      targets[next] = target + (wide ? start : start * target_step);
      if (mode == Mode::kAdd) {
        std::memcpy(extra + next * step, ramp + 16 - (c - start), step * sizeof(T));
      }
      if (mode == Mode::kSet) {
        std::memcpy(extra + next * step, bias ? bias + start : ramp, step * sizeof(T));
      }
      if (++next == capacity) run(capacity), next = 0;
    }
    waiting = next;
  }

  void flush() {
    if (waiting == 0) return;
    // The unused places repeat the first one. In Mode::kAdd a zero mask keeps them from adding.
    for (int p = waiting; p < capacity; ++p) {
      sources[p] = sources[0], targets[p] = targets[0];
      for (int i = 0; i < step; ++i) extra[p * step + i] = mode == Mode::kSet ? extra[i] : 0;
    }
    run(waiting);
  }

 private:
  struct Aligned {
    V pack;
  };

  static auto reader(const T* buffer) {
    return [=](int p, int64_t offset) { return load<V>(buffer + offset + p * lanes); };
  }
  static auto writer(T* buffer) {
    return [=](int p, int64_t offset, V value) { store(buffer + offset + p * lanes, value); };
  }
  template <class Value>
  static void put(T* target, Value value, Value extra) {
    if constexpr (mode == Mode::kAdd) value = load<Value>(target) + (wide ? extra * value : value);
    if constexpr (mode == Mode::kSet) value += extra;
    store(target, value);
  }

  void run(int count) {
    if constexpr (wide) {
      run_wide();
    } else {
      gather();
      scatter(run_in_buffers(0, program.stages.size()), count);
    }
  }

  void run_wide() {
    // No store can alias these local copies, so they stay in registers.
    T *in[kPacks], *out[kPacks];
    for (int p = 0; p < kPacks; ++p) in[p] = sources[p], out[p] = targets[p];
    const auto read = [&](int p, int64_t offset) { return load<V>(in[p] + offset); };
    const auto write = [&](int p, int64_t offset, V value) {
      put(out[p] + offset, value, load<V>(extra + p * lanes));
    };
    const auto& stages = program.stages;
    const size_t last = stages.size() - 1;
    if (last == 0) return stages[0].apply(read, write);
    stages[0].apply(read, writer(buffers[1]));
    stages[last].apply(reader(run_in_buffers(1, last)), write);
  }

  void gather() {
    const WindowOffsets& side = program.from;
    T* const values = buffers[0];
    for (size_t i = 0; i < side.fours.size(); i += 4) {
      const int64_t offset = side.offsets[side.fours[i]];
      T* rows[4];
      for (int k = 0; k < 4; ++k) rows[k] = values + side.fours[i + k] * span;
      for (int p = 0; p < span; p += 4) {
        Four<T> v[4];
        for (int k = 0; k < 4; ++k) v[k] = load<Four<T>>(sources[p + k] + offset);
        transpose(v);
        for (int k = 0; k < 4; ++k) store(rows[k] + p, v[k]);
      }
    }
    for (const int i : side.singles) {
      const int64_t offset = side.offsets[i];
      for (int p = 0; p < span; ++p) values[i * span + p] = sources[p][offset];
    }
  }

  void scatter(const T* values, int count) {
    const WindowOffsets& side = program.to;
    for (int p = 0; p < count; p += 4) {
      const int places = std::min(4, count - p);
      for (size_t i = 0; i < side.fours.size(); i += 4) {
        const int64_t offset = side.offsets[side.fours[i]];
        Four<T> v[4];
        for (int k = 0; k < 4; ++k) v[k] = load<Four<T>>(values + side.fours[i + k] * span + p);
        transpose(v);
        for (int k = 0; k < 4; ++k) {
          if (k < places) put(targets[p + k] + offset, v[k], splat<Four<T>>(extra[p + k]));
        }
      }
    }
    for (const int i : side.singles) {
      const int64_t offset = side.offsets[i];
      for (int p = 0; p < count; ++p) put(targets[p] + offset, values[i * span + p], extra[p]);
    }
  }

  // Runs a range of stages, and returns the last result. Stage i reads buffer i % 2.
  T* run_in_buffers(size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      program.stages[i].apply(reader(buffers[i % 2]), writer(buffers[(i + 1) % 2]));
    }
    return buffers[end % 2];
  }

  const Program<T>& program;
  const T* const bias;
  std::unique_ptr<Aligned[]> memory;
  T *buffers[2], *sources[capacity], *targets[capacity];
  // This holds each lane's bias in Mode::kSet, and its mask in Mode::kAdd.
  alignas(sizeof(V)) T extra[span] = {};
  int waiting = 0;
};

template <class T, Mode mode, int64_t step>
Transform<T> in_batches(
    const Chain& chain, const Field<T>& like_pixels, const Field<T>& like_features) {
  using Places = Batch<T, mode, step>;
  constexpr bool adjoint = mode != Mode::kAnalyse;
  const WindowOffsets window(like_pixels, chain.size, chain.stride), site(like_features, 1, 1);
  Program<T> made(
      chain, adjoint ? site : window, adjoint ? window : site, Places::wide, Places::span);
  const T* const bias = static_cast<const T*>(chain.bias);
  // Overlapping windows must not be added concurrently, so even bands of rows go before odd ones.
  const int64_t overlap = adjoint ? (chain.size - 1) / chain.stride : 0;

  return [program = std::move(made), overlap, bias](
             const Field<T>& pixels, const Field<T>& features) {
    const Field<T>&source = adjoint ? features : pixels, &target = adjoint ? pixels : features;
    const Extent size = features.size;
    const int64_t band = std::max<int64_t>(overlap, 1);
    const int64_t phases = overlap && !at::in_parallel_region() ? 2 : 1;
    const int64_t cost = band * size.w * size.c * (program.terms + 16) / 12;
    for (int64_t phase = 0; phase < phases; ++phase) {
      const int64_t bands = divide_up(divide_up(size.h, band) - phase, phases);
      parallel<sizeof(typename Places::V)>(size.n * bands, cost, [&](int64_t begin, int64_t end) {
        Places batch(program, bias);
        const int64_t from = program.from.stride, to = program.to.stride;
        for (int64_t item = begin; item < end; ++item) {
          const int64_t n = item / bands, top = (item % bands * phases + phase) * band;
          for (int64_t h = top; h < std::min(top + band, size.h); ++h) {
            T *in = source[{n, 0, h * from, 0}].data, *out = target[{n, 0, h * to, 0}].data;
            for (int64_t w = 0; w < size.w;
                 ++w, in += from * source.step.w, out += to * target.step.w) {
              batch.add_window(in, source.step.c, out, target.step.c, size.c);
            }
          }
        }
        batch.flush();
      });
    }
  };
}

template <class T, int64_t step>
Transform<T> in_batches(const Chain& chain, const Field<T>& pixels, const Field<T>& features) {
  const auto make = chain.mode == Mode::kAdd ? in_batches<T, Mode::kAdd, step>
      : chain.mode == Mode::kSet             ? in_batches<T, Mode::kSet, step>
                                             : in_batches<T, Mode::kAnalyse, step>;
  return make(chain, pixels, features);
}

}  // namespace equiplug::cpu
