// Threads that share one genome's genes, as `Alone` of cpu/lanes.h does by itself.
#pragma once

#include "reader.h"

struct SideBySide {
  static constexpr bool kIsAlone = false;
  static int Exchange(int* at, int expected, int value) { return atomicCAS(at, expected, value); }
  static void Raise(int* at, int value) { atomicMax(at, value); }
};

struct ByWarp : SideBySide {
  static int First() { return Lane(); }
  static constexpr int Size() { return 32; }
  static void Wait() { __syncwarp(); }

  // In a fixed order, so that the bits repeat.
  template <typename T>
  static T Sum(T value) {
    for (int distance = 16; distance > 0; distance /= 2)
      value += __shfl_xor_sync(~0u, value, distance);
    return value;
  }
};

struct ByBlock : SideBySide {
  static int First() { return threadIdx.x; }
  static int Size() { return blockDim.x; }
  static void Wait() { __syncthreads(); }
};
