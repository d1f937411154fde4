// What the shared source asks of a CPU: vectors as wide as the instruction set allows.
// They are the compiler's own vector types, so one source serves x86 and Arm.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "../shared/polynomial.h"

#define INLINE __attribute__((always_inline))
#define APART __attribute__((noinline))
#define UNROLL _Pragma("GCC unroll 8")
// For loops that only a card unrolls, since it is compiled for their lengths.
#define UNROLL_ON_A_CARD
#define UNROLL_LINKS

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Bits = uint32_t __attribute__((vector_size(4 * kLanes)));

inline Floats Broadcast(float value) { return value - Floats{}; }

inline Ints Lanes() {
  Ints numbers;
  for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
  return numbers;
}

inline bool Any(Ints mask) {
  int32_t all = 0;
  for (int lane = 0; lane < kLanes; ++lane) all |= mask[lane];
  return all != 0;
}

// A NaN stays one.
inline Floats Clamp(Floats z, float low, float high) {
#if defined(__AVX512F__)
  return _mm512_maskz_max_ps(-1, Broadcast(low), _mm512_maskz_min_ps(-1, Broadcast(high), z));
#elif defined(__AVX2__)
  return _mm256_max_ps(Broadcast(low), _mm256_min_ps(Broadcast(high), z));
#else
  z = Broadcast(high) < z ? Broadcast(high) : z;
  return Broadcast(low) > z ? Broadcast(low) : z;
#endif
}

inline Ints AsInts(Floats z) { return (Ints)z; }
inline Floats AsFloats(Ints bits) { return (Floats)bits; }
inline Floats ToFloats(Ints whole) { return __builtin_convertvector(whole, Floats); }

inline float AsFloat(int32_t bits) {
  float value;
  std::memcpy(&value, &bits, sizeof(value));
  return value;
}

template <typename Function, typename... Rest>
inline Floats EachLane(Function function, Floats first, Rest... rest) {
  for (int lane = 0; lane < kLanes; ++lane) first[lane] = function(first[lane], rest[lane]...);
  return first;
}

// A minimax ratio of polynomials, within 4e-7 like XLA's own.
inline Floats Tanh(Floats z) {
  z = Clamp(z, -8.4f, 8.4f);
  Floats square = z * z;
  return z * Polynomial(square, 1.44383866e-8f, 2.13654686e-5f, 3.54073633e-3f, 0.134188354f, 1.f) /
         Polynomial(square, 8.21192152e-7f, 3.35999436e-4f, 2.60480779e-2f, 0.467521601f, 1.f);
}

// 1 / (1 + 2^z), within 2e-7. That is the sigmoid of -z ln 2.
inline Floats FallingSigmoid(Floats z) {
#if defined(__AVX512F__)
  Floats rest = _mm512_maskz_reduce_ps(-1, z, _MM_FROUND_TO_NEAREST_INT);
  auto times_whole_power = [&](Floats x) { return _mm512_maskz_scalef_ps(-1, x, z - rest); };
#else
  z = Clamp(z, -60.f, 60.f);
  Floats shifted = z + kRounder, rest = z - (shifted - kRounder);
  auto times_whole_power = [&](Floats x) { return (Floats)((Bits)x + ((Bits)shifted << 23)); };
#endif
  // 2^rest is close to (even + odd) / (even - odd).
  Floats even = rest * rest + 25.0391067f, odd = 8.67783884f * rest;
  return (even - odd) / (even - odd + times_whole_power(even + odd));
}

// For z up to 0.
inline Floats Exp(Floats z) {
  z = Clamp(z, -87.f, 0.f);
  Floats shifted = z * 1.44269504f + kRounder, doublings = shifted - kRounder;
  Floats rest = z - doublings * 0.693359375f + doublings * 2.12194440e-4f;
  Floats power = (Floats)(((((Ints)shifted & 0xff) + 127) & 0xff) << 23);
  return power *
         Polynomial(rest, 1 / 5040.f, 1 / 720.f, 1 / 120.f, 1 / 24.f, 1 / 6.f, 0.5f, 1.f, 1.f);
}

// The threads that share one genome's genes, which here is just one. See cuda/teams.h.
struct Alone {
  static constexpr int First() { return 0; }
  static constexpr int Size() { return 1; }
  static constexpr bool kIsAlone = true;
  static void Wait() {}
  template <typename T>
  static T Sum(T value) {
    return value;
  }
  static int Exchange(int* at, int expected, int value) {
    const int old = *at;
    if (old == expected) *at = value;
    return old;
  }
  static void Raise(int* at, int value) { *at = std::max(*at, value); }
};
