// Analysis and synthesis on a CPU. All stages of a chain run on a few windows before the next
// few, so the values between stages stay in cache.
#pragma once

#include <memory>
#include <vector>

#include "../transform.h"
#include "simd.h"

namespace equiplug::cpu {

// Each term is applied to this many packs, which hides the latency of the additions.
constexpr int kPacks = 8;

// Where the values of each window and channel start, and how far from there each of them lies.
template <class T>
struct Side {
  Field<T> field;
  int size, stride;
  std::vector<int64_t> offsets;

  Side(const Tensor& t, int size, int stride) : field(t), size(size), stride(stride) {
    for (int64_t g = 0; g < t.size(2); ++g) {
      for (int y = 0; y < size; ++y) {
        for (int x = 0; x < size; ++x) offsets.push_back(g * field.g + y * field.h + x * field.w);
      }
    }
  }

  T* start(Site at) const { return field[{at.n, at.c, at.h * stride, at.w * stride}].data; }
};

// A stage without its padding, and with the place of each value as an offset.
template <class T>
struct Sums {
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

  template <class From, class To>
  Sums(const Stage<T>& stage, const From& from, const To& to) {
    terms.reserve(stage.rows * stage.width);
    for (int row = 0; row < stage.rows; ++row) {
      stage.for_each_term(row, [&](T weight, Tap tap) { terms.push_back({from(tap), weight}); });
      sums.push_back({to(row), terms.size()});
    }
  }

  template <class Read, class Write>
  void apply(const Read& read, const Write& write) const {
    const Term* term = terms.data();
    const Term* const first = term;
    for (const Sum sum : sums) {
      typename Pack<T>::type total[kPacks] = {};
      for (; term < first + sum.end; ++term) {
#pragma GCC unroll 8
        for (int p = 0; p < kPacks; ++p) total[p] += term->weight * read(p, term->offset);
      }
#pragma GCC unroll 8
      for (int p = 0; p < kPacks; ++p) write(p, sum.offset, total[p]);
    }
  }
};

// Where channels fill packs (`wide`), the first stage reads the source and the last writes the
// target. Otherwise each lane is a place of its own, and is copied to and from a buffer.
template <class T, bool adjoint, bool wide>
class Batch {
  using V = typename Pack<T>::type;
  static constexpr int64_t lanes = Pack<T>::lanes, span = kPacks * lanes;
  static constexpr int capacity = wide ? kPacks : span;

 public:
  static std::vector<Sums<T>> compile(const Chain& chain, const Side<T>& from, const Side<T>& to) {
    std::vector<Sums<T>> stages;
    int64_t count = from.offsets.size();
    for (size_t i = 0; i < chain.weights.size(); ++i) {
      const int size = i == 0 ? from.size : 1;
      const auto read = [&](Tap tap) {
        const int64_t index = (int64_t(tap.g) * size + tap.y) * size + tap.x;
        TORCH_CHECK_VALUE(0 <= index && index < count, "a tap lies outside its window");
        return wide && i == 0 ? from.offsets[index] : index * span;
      };
      const bool last = i + 1 == chain.weights.size();
      const auto write = [&](int row) { return wide && last ? to.offsets[row] : row * span; };
      stages.emplace_back(chain.stage<T>(i), read, write);
      count = chain.weights[i].size(0);
    }
    return stages;
  }

  Batch(const std::vector<Sums<T>>& stages, const Side<T>& from, const Side<T>& to)
      : stages(stages), from(from), to(to) {
    size_t most = from.offsets.size();
    for (const auto& stage : stages) most = std::max(most, stage.sums.size());
    memory.reset(new V[2 * most * kPacks]);
    buffers[0] = reinterpret_cast<T*>(memory.get());
    buffers[1] = buffers[0] + most * span;
  }

  void add_window(int64_t n, int64_t channels, int64_t h, int64_t w) {
    constexpr int64_t step = wide ? lanes : 1;
    for (int64_t c = 0; c < channels; c += step) {
      const Site at{n, pack_start(c, channels, step), h, w};
      sources[waiting] = from.start(at);
      targets[waiting] = to.start(at);
      repeated[waiting] = c - at.c;
      if (++waiting == capacity) flush();
    }
  }

  void flush() {
    if (waiting == 0) return;
    for (int p = waiting; p < capacity; ++p) {
      sources[p] = sources[0], targets[p] = targets[0], repeated[p] = lanes;
    }
    if constexpr (wide) {
      run_wide();
    } else {
      run_narrow();
    }
    waiting = 0;
  }

 private:
  static auto reader(const T* buffer) {
    return [=](int p, int64_t offset) { return load<V>(buffer + offset + p * lanes); };
  }
  static auto writer(T* buffer) {
    return [=](int p, int64_t offset, V value) { store(buffer + offset + p * lanes, value); };
  }

  void run_wide() {
    // Local copies, which no store can alias.
    T *in[kPacks], *out[kPacks];
    V fresh[kPacks];  // 0 in the lanes that another pack adds
    static constexpr T ramp[] = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};
    for (int p = 0; p < kPacks; ++p) {
      in[p] = sources[p], out[p] = targets[p], fresh[p] = load<V>(ramp + 8 - repeated[p]);
    }
    const auto read = [&](int p, int64_t offset) { return load<V>(in[p] + offset); };
    const auto write = [&](int p, int64_t offset, V value) {
      store(out[p] + offset, adjoint ? load<V>(out[p] + offset) + fresh[p] * value : value);
    };
    const size_t last = stages.size() - 1;
    if (last == 0) return stages[0].apply(read, write);
    stages[0].apply(read, writer(buffers[1]));
    stages[last].apply(reader(run_in_buffers(1, last)), write);
  }

  void run_narrow() {
    T* values = buffers[0];
    for (const int64_t offset : from.offsets) {
      for (int p = 0; p < span; ++p) *values++ = sources[p][offset];
    }
    values = run_in_buffers(0, stages.size());
    const size_t count = to.offsets.size();
    for (int p = 0; p < waiting; ++p) {
      T* target = targets[p];
      for (size_t i = 0; i < count; ++i) {
        T& result = target[to.offsets[i]];
        result = adjoint ? result + values[i * span + p] : values[i * span + p];
      }
    }
  }

  // Stage i reads buffer i % 2. Returns the last result.
  T* run_in_buffers(size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      stages[i].apply(reader(buffers[i % 2]), writer(buffers[(i + 1) % 2]));
    }
    return buffers[end % 2];
  }

  const std::vector<Sums<T>>& stages;
  const Side<T>&from, &to;
  std::unique_ptr<V[]> memory;
  T *buffers[2], *sources[capacity], *targets[capacity];
  int repeated[capacity], waiting = 0;
};

template <class T, bool adjoint, bool wide>
void run_batches(const Chain& chain) {
  const Side<T> pixels(chain.pixels, chain.size, chain.stride), features(chain.features, 1, 1);
  const Side<T>&from = adjoint ? features : pixels, &to = adjoint ? pixels : features;
  const auto stages = Batch<T, adjoint, wide>::compile(chain, from, to);
  const auto shape = chain.features.sizes();
  const int64_t images = shape[0], channels = shape[1], rows = shape[3], columns = shape[4];
  int64_t cost = 0;
  for (const auto& stage : stages) cost += columns * channels * stage.terms.size() / 8;

  // Windows that overlap must not be added at once: even bands of rows go first, then odd ones.
  const int64_t overlap = adjoint ? (chain.size - 1) / chain.stride : 0;
  const int64_t band = std::max<int64_t>(overlap, 1), phases = overlap ? 2 : 1;
  for (int64_t phase = 0; phase < phases; ++phase) {
    const int64_t bands = ((rows + band - 1) / band + phases - 1 - phase) / phases;
    parallel(images * bands, band * cost, [&](int64_t begin, int64_t end) {
      Batch<T, adjoint, wide> batch(stages, from, to);
      for (int64_t item = begin; item < end; ++item) {
        const int64_t top = (item % bands * phases + phase) * band;
        for (int64_t h = top; h < std::min(top + band, rows); ++h) {
          for (int64_t w = 0; w < columns; ++w) batch.add_window(item / bands, channels, h, w);
        }
      }
      batch.flush();
    });
  }
}

template <class T, bool adjoint>
void run_chain(const Chain& chain) {
  const bool wide = chain.features.size(1) >= Pack<T>::lanes && chain.features.stride(1) == 1 &&
      chain.pixels.stride(1) == 1;
  wide ? run_batches<T, adjoint, true>(chain) : run_batches<T, adjoint, false>(chain);
}

}  // namespace equiplug::cpu
