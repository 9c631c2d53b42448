// Threads and SIMD packs. The instruction set is picked at run time, so a build is portable.
#pragma once

#include <ATen/Parallel.h>
#include <ATen/Version.h>

#include <algorithm>

#include "../common/pack.h"

namespace equiplug::cpu {

template <class Real>
using Four = typename Pack<Real, 4 * sizeof(Real)>::type;

template <class V>
EQUIPLUG_INLINE void transpose(V (&rows)[4]) {
  const Index<V> low{0, 4, 1, 5}, high{2, 6, 3, 7};
  for (int round = 0; round < 2; ++round) {
    const V a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    rows[0] = __builtin_shuffle(a, c, low), rows[1] = __builtin_shuffle(a, c, high);
    rows[2] = __builtin_shuffle(b, d, low), rows[3] = __builtin_shuffle(b, d, high);
  }
}

// This follows torch's choice, so ATEN_CPU_CAPABILITY=avx2 or default selects an older CPU's path.
inline int register_bytes() {
  static const std::string name = at::get_cpu_capability();
  static const int bytes = name == "AVX512" ? kLong : name == "AVX2" ? kShort : 16;
  return bytes;
}

// `flatten` inlines the whole task, which compiles it for the caller's instruction set.
#ifdef __x86_64__
#define EQUIPLUG_COMPILE_FOR(features) __attribute__((target(features), flatten))
#else
#define EQUIPLUG_COMPILE_FOR(features)
#endif

template <class Task>
EQUIPLUG_COMPILE_FOR("avx2,fma")
void run_with_avx2(const Task& task, int64_t begin, int64_t end) {
  task(begin, end);
}

template <class Task>
EQUIPLUG_COMPILE_FOR("avx512f,avx512dq,fma")
void run_with_avx512(const Task& task, int64_t begin, int64_t end) {
  task(begin, end);
}

// Calls task(begin, end) on ranges that cover [0, count), where an item takes about `cost` cycles.
// The task uses packs of this many `bytes`, which may be kLong only if the CPU has AVX-512.
template <int bytes = kShort, class Task>
void parallel(int64_t count, int64_t cost, const Task& task) {
  constexpr int64_t cycles_worth_a_thread = 32768;
  const int64_t grain = cycles_worth_a_thread / std::max<int64_t>(cost, 1);
  at::parallel_for(0, count, std::max<int64_t>(grain, 1), [&](int64_t begin, int64_t end) {
    if constexpr (bytes == kLong) {
      run_with_avx512(task, begin, end);
    } else if constexpr (bytes >= 16) {
      register_bytes() >= kShort ? run_with_avx2(task, begin, end) : task(begin, end);
    } else {
      task(begin, end);
    }
  });
}

// Returns the start of the pack for `index`. The last pack of a run moves back to overlap its
// neighbour, so no pack reads or writes past the end of the run.
inline int64_t pack_start(int64_t index, int64_t length, int64_t lanes) {
  return std::min(index, length - lanes);
}

}  // namespace equiplug::cpu
