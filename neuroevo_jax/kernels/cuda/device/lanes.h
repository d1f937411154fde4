// What the shared source asks of a card. Each thread is one lane, so a vector is a plain number.
#pragma once

#define INLINE __attribute__((always_inline))
// Inlined, a user's activation becomes straight code.
#define APART INLINE

#ifdef __CUDACC_RTC__
#define UNROLL _Pragma("unroll")
#define UNROLL_LINKS _Pragma("unroll 4")
#define UNROLL_NODES _Pragma("unroll 2")

inline float Exp2(float z) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(z));
  return z;
}

inline float Reciprocal(float z) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(z));
  return z;
}
#else
#define UNROLL
#define UNROLL_LINKS
#define UNROLL_NODES
#include "../emulator/emulator.h"
#endif
#define UNROLL_ON_A_CARD UNROLL

#include "../../shared/polynomial.h"
#include "standard.h"

constexpr int kLanes = 1;
using Floats = float;
using Ints = int32_t;

inline Floats Broadcast(float value) { return value; }
inline Ints Lanes() { return 0; }
inline bool Any(Ints mask) { return mask; }
inline Ints AsInts(Floats z) { return __float_as_int(z); }
inline Floats AsFloats(Ints bits) { return __int_as_float(bits); }
inline float AsFloat(int32_t bits) { return __int_as_float(bits); }
inline Floats ToFloats(Ints whole) { return whole; }

// A NaN stays one.
inline Floats Clamp(Floats z, float low, float high) { return std::clamp(z, low, high); }

template <typename Function, typename... Rest>
inline Floats EachLane(Function function, Rest... numbers) {
  return function(numbers...);
}

// For z up to 0.
inline Floats Exp(Floats z) { return Exp2(1.44269504f * z); }

// 1 / (1 + 2^z). That is the sigmoid of -z ln 2.
inline Floats FallingSigmoid(Floats z) { return Reciprocal(Exp2(z) + 1); }

// Near zero the difference from 1 would lose a small result's digits.
inline Floats Tanh(Floats z) {
  const Floats taylor = z * Polynomial(z * z, -17 / 315.f, 2 / 15.f, -1 / 3.f, 1.f);
  const Floats elsewhere = 1 - 2 * FallingSigmoid(2.88539008f * z);
  return std::fabs(z) < 0.25f ? taylor : elsewhere;
}
