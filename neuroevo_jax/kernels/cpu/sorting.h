// A stable argsort, since XLA's own compares through a callback; and sorting into fronts.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <vector>

inline void StableOrder(const uint32_t* keys, int64_t size, int32_t* order) {
  std::iota(order, order + size, 0);
  uint32_t differing = 0;
  for (int64_t i = 0; i < size; ++i) differing |= keys[i] ^ keys[0];
  std::vector<int32_t> before(size);
  // A radix sort, a byte at a time from the lowest.
  for (int shift = 0; shift < 32; shift += 8) {
    if (((differing >> shift) & 0xff) == 0) continue;
    int32_t starts[257] = {};
    for (int64_t i = 0; i < size; ++i) ++starts[((keys[i] >> shift) & 0xff) + 1];
    std::partial_sum(starts, starts + 257, starts);
    std::copy_n(order, size, before.begin());
    for (int32_t index : before) order[starts[(keys[index] >> shift) & 0xff]++] = index;
  }
}

// For each level, the length of the longest chain of earlier and ever higher ones that leads to it.
inline void ChainRanks(const int32_t* levels, int64_t size, int32_t* ranks) {
  std::vector<int32_t> highest;  // of each rank so far, which falls from one to the next
  for (int64_t i = 0; i < size; ++i) {
    auto place = std::lower_bound(highest.begin(), highest.end(), levels[i], std::greater<>());
    ranks[i] = static_cast<int32_t>(place - highest.begin());
    if (place == highest.end()) {
      highest.push_back(levels[i]);
    } else {
      *place = levels[i];
    }
  }
}
