// What a CUDA kernel may use, on a CPU. driver.cc runs the threads.
#pragma once

#pragma GCC visibility push(default)
namespace emulator {
struct Index {
  unsigned x, y;
};
extern Index thread, block, block_size, grid_size;

// Waits for the rest of this thread's warp or block, and returns what each of them gave.
const int* Share(bool in_warp, int value);
}  // namespace emulator
#pragma GCC visibility pop

#ifndef EMULATOR_DRIVER
#define __global__ __attribute__((visibility("default")))
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static
#define threadIdx emulator::thread
#define blockIdx emulator::block
#define blockDim emulator::block_size
#define gridDim emulator::grid_size

extern "C" {
void* memcpy(void*, const void*, unsigned long);
float sinf(float), cosf(float), logf(float), exp2f(float), powf(float, float), sqrtf(float);
float floorf(float), fabsf(float);
}

template <typename To, typename From>
To BitCast(From value) {
  To same;
  memcpy(&same, &value, sizeof(same));
  return same;
}

inline float __int_as_float(int bits) { return BitCast<float>(bits); }
inline int __float_as_int(float value) { return BitCast<int>(value); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline float Exp2(float z) { return exp2f(z); }
inline float Reciprocal(float z) { return 1 / z; }

inline void __syncwarp() { emulator::Share(true, 0); }
inline void __syncthreads() { emulator::Share(false, 0); }

inline int __syncthreads_or(int flag) {
  const int* flags = emulator::Share(false, flag);
  for (unsigned each = 0; each < blockDim.x; ++each) flag |= flags[each];
  return flag != 0;
}

template <typename T>
T __shfl_xor_sync(unsigned, T value, int distance) {
  const int* values = emulator::Share(true, BitCast<int>(value));
  return BitCast<T>(values[(threadIdx.x % 32) ^ distance]);
}

inline unsigned __ballot_sync(unsigned, int flag) {
  const int* flags = emulator::Share(true, flag);
  unsigned bits = 0;
  for (int lane = 0; lane < 32; ++lane) bits |= unsigned{flags[lane] != 0} << lane;
  return bits;
}

// Threads take turns only where they wait, so these need no lock.
inline void atomicAdd(int* at, int value) { *at += value; }
inline void atomicMin(int* at, int value) { *at = value < *at ? value : *at; }
inline void atomicMax(int* at, int value) { *at = value > *at ? value : *at; }

inline int atomicCAS(int* at, int expected, int value) {
  const int old = *at;
  if (old == expected) *at = value;
  return old;
}
#endif
