// A thread's values of one network: the inputs where they lie, and the rest in local memory, of
// which only the live part is touched.
#pragma once

#include "../../shared/network.h"

constexpr Slots kSlots{kSizes[0], kSizes[1], kSizes[2]};
constexpr int kNumLocal = kSlots.size() - kSlots.first_hidden();

template <int kBlockWidth>
struct LocalValues {
  static constexpr int kWidth = kBlockWidth;
  Block<kWidth>* local;  // [kNumLocal]
  const Block<kWidth>* inputs = nullptr;
  int stride = 1;  // from one input to the next

  const Floats* Source(int slot) const {
    constexpr int kNumInputs = kSlots.num_inputs;
    return (slot < kNumInputs ? inputs + int64_t{slot} * stride : &Own(slot))->of;
  }

  Block<kWidth>& Own(int slot) const {
    constexpr int kFirst = kSlots.first_hidden();
    return local[slot - kFirst];
  }
};
