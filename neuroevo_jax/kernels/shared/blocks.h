// A few rows' numbers side by side, which stay in registers.
#pragma once

#include "lanes.h"

// Aligned so that a card loads four floats in one instruction.
template <int kWidth>
struct alignas(kWidth % 4 == 0 && kLanes == 1 ? 16 : alignof(Floats)) Block {
  static constexpr int kRows = kWidth * kLanes;

  Floats of[kWidth];
};

// Between memory and registers: a card moves a block whole, and a CPU a vector at a time.
template <int kWidth>
INLINE inline void Copy(const Floats* from, Block<kWidth>& to) {
  if constexpr (kLanes == 1) {
    to = *reinterpret_cast<const Block<kWidth>*>(from);
  } else {
    UNROLL for (int v = 0; v < kWidth; ++v) to.of[v] = from[v];
  }
}

// `count` numbers, `stride` apart, become the first lanes of vectors. The rest are zero.
template <typename Vectors>
INLINE inline void Load(Vectors& vectors, const float* numbers, int64_t stride, int count) {
  constexpr int kAll = sizeof(Vectors) / sizeof(float);
  float* __restrict lanes = reinterpret_cast<float*>(&vectors);
  if (count < kAll) vectors = Vectors{};
  if (stride == 1 && count == kAll) {
    memcpy(lanes, numbers, sizeof(Vectors));
  } else {
    for (int lane = 0; lane < count; ++lane) lanes[lane] = numbers[lane * stride];
  }
}

template <typename Vectors, typename Number>
INLINE inline void Store(const Vectors& vectors, Number* numbers, int64_t stride, int count) {
  const Number* lanes = reinterpret_cast<const Number*>(&vectors);
  for (int lane = 0; lane < count; ++lane) numbers[lane * stride] = lanes[lane];
}
