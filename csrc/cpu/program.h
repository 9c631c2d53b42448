// A program is a chain specialised for fields with given strides: every tap becomes an offset.
#pragma once

#include <numeric>
#include <vector>

#include "../common/stencil.h"
#include "simd.h"

namespace equiplug::cpu {

// Each term is applied to this many packs, which hides the latency of the additions.
constexpr int kPacks = 8;

// Holds the offset of each value of a window from the window's start.
struct WindowOffsets {
  int size, stride;
  std::vector<int64_t> offsets;
  // These list the values in memory order, as runs of four neighbours and as the rest.
  std::vector<int> fours, singles;

  template <class T>
  WindowOffsets(const Field<T>& field, int size, int stride) : size(size), stride(stride) {
    offsets.reserve(field.size.g * size * size);
    for (int64_t g = 0; g < field.size.g; ++g) {
      for (int y = 0; y < size; ++y) {
        for (int x = 0; x < size; ++x) {
          offsets.push_back(g * field.step.g + y * field.step.h + x * field.step.w);
        }
      }
    }
  }

  void find_runs() {
    std::vector<int> order(offsets.size());
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(), [&](int a, int b) { return offsets[a] < offsets[b]; });
    for (auto next = order.begin(); next < order.end();) {
      int count = 1;
      while (count < 4 && next + count < order.end() &&
             offsets[next[count]] == offsets[*next] + count)
        ++count;
      auto& list = count == 4 ? fours : singles;
      list.insert(list.end(), next, next + count);
      next += count;
    }
  }
};

// A stage without the zero weights that pad its rows.
template <class T>
struct SparseStage {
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
  SparseStage(const Stage<T>& stage, const From& from, const To& to) {
    terms.reserve(stage.rows * stage.width), sums.reserve(stage.rows);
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
      decltype(read(0, 0)) total[kPacks] = {};
      for (; term < first + sum.end; ++term) {
#pragma GCC unroll 8
        for (int p = 0; p < kPacks; ++p) total[p] += term->weight * read(p, term->offset);
      }
#pragma GCC unroll 8
      for (int p = 0; p < kPacks; ++p) write(p, sum.offset, total[p]);
    }
  }
};

// If the channels fill whole packs (`wide`), the first stage reads the source directly and the last
// writes the target. All other values lie in buffers, `span` apart.
template <class T>
struct Program {
  WindowOffsets from, to;
  std::vector<SparseStage<T>> stages;
  size_t most_values, terms = 0;

  Program(
      const Chain& chain,
      const WindowOffsets& source,
      const WindowOffsets& target,
      bool wide,
      int64_t span)
      : from(source), to(target), most_values(wide ? 0 : from.offsets.size()) {
    if (!wide) from.find_runs(), to.find_runs();
    int64_t count = from.offsets.size();
    for (size_t i = 0; i < chain.length(); ++i) {
      const int size = i == 0 ? from.size : 1;
      const auto read = [&](Tap tap) {
        const int64_t index = (int64_t(tap.g) * size + tap.y) * size + tap.x;
        TORCH_CHECK_VALUE(index < count, "a tap lies outside its window");
        return wide && i == 0 ? from.offsets[index] : index * span;
      };
      const bool direct = wide && i + 1 == chain.length();
      const auto write = [&](int row) { return direct ? to.offsets[row] : row * span; };
      stages.emplace_back(chain.stage<T>(i), read, write);
      count = stages[i].sums.size(), terms += stages[i].terms.size();
      if (!direct) most_values = std::max<size_t>(most_values, count);
    }
  }
};

}  // namespace equiplug::cpu
