// Elementary functions of `Floats`. Those that the hardware has instructions for are in lanes.h.
#pragma once

#include "lanes.h"

constexpr int32_t kInfinityBits = 0x7f800000, kNanBits = 0x7fc00000;

inline Floats Abs(Floats z) { return AsFloats(AsInts(z) & 0x7fffffff); }
inline Floats Relu(Floats z) { return Floats{} > z ? Floats{} : z; }
inline Floats Gauss(Floats z) { return Exp(-z * z); }

// The sine of `z`, given the `turns` of pi to take from it and a mask of where that is negated.
inline Floats SineOfRest(Floats z, Floats turns, Ints is_negated) {
  // Pi in three parts, of which the first two give exact products.
  Floats rest = z - turns * 3.140625f - turns * 9.67502594e-4f - turns * 1.50995799e-7f;
  Floats taylor = rest * Polynomial(rest * rest, 1 / 6227020800.f, -1 / 39916800.f, 1 / 362880.f,
                                    -1 / 5040.f, 1 / 120.f, -1 / 6.f, 1.f);
  return is_negated ? -taylor : taylor;
}

// Past this, `SineOfRest` loses digits.
constexpr float kLargeAngle = 8192;

inline Floats Sin(Floats z) {
  const Floats shifted = z * 0.318309886f + kRounder;
  const Floats sine = SineOfRest(z, shifted - kRounder, (AsInts(shifted) & 1) != 0);
  const Ints is_large = Abs(z) > kLargeAngle;
  if (!Any(is_large)) return sine;
  return is_large ? EachLane([](float own) { return std::sin(own); }, z) : sine;
}

inline Floats Cos(Floats z) {
  const Floats shifted = (z * 0.318309886f - 0.5f) + kRounder;
  const Floats cosine = SineOfRest(z, (shifted - kRounder) + 0.5f, (AsInts(shifted) & 1) == 0);
  const Ints is_large = Abs(z) > kLargeAngle;
  if (!Any(is_large)) return cosine;
  return is_large ? EachLane([](float own) { return std::cos(own); }, z) : cosine;
}

// For a normal, positive z, or NaN.
inline Floats Log(Floats z) {
  Ints doublings = ((AsInts(z) & 0x7fffffff) - 0x3f3504f3) >> 23;  // from the root of one half
  Floats rest = AsFloats((((AsInts(z) & 0x7fffffff) - 0x3f3504f3) & 0x7fffff) + 0x3f3504f3);
  Floats ratio = (rest - 1) / (rest + 1);
  Floats series = Polynomial(ratio * ratio, 2 / 9.f, 2 / 7.f, 2 / 5.f, 2 / 3.f, 2.f) * ratio;
  return z == z ? series + ToFloats(doublings) * 0.693147181f : z;
}

// Like XLA, it takes a denormal number for zero.
inline Floats LogOfAny(Floats z) {
  const Floats infinity = Broadcast(AsFloat(kInfinityBits)), nan = Broadcast(AsFloat(kNanBits));
  return Abs(z) < 1.17549435e-38f ? -infinity : z < 0 ? nan : z == infinity ? z : Log(z);
}

inline Floats ExpOfAny(Floats z) {
  z = Clamp(z, -104.f, 89.f);
  const Floats shifted = z * 1.44269504f + kRounder, doublings = shifted - kRounder;
  const Floats rest = z - doublings * 0.693359375f + doublings * 2.12194440e-4f;
  // In two halves, since the whole power of two may not be a float.
  const Ints whole = (((AsInts(shifted) & 511) + 256) & 511) - 256, half = whole >> 1;
  auto power = [](Ints exponent) { return AsFloats(((exponent + 127) & 0xff) << 23); };
  return Polynomial(rest, 1 / 5040.f, 1 / 720.f, 1 / 120.f, 1 / 24.f, 1 / 6.f, 0.5f, 1.f, 1.f) *
         power(half) * power(whole - half);
}

// A minimax polynomial inside tanh, which adds 1e-7 to that one's error.
inline Floats Erf(Floats z) {
  z = Clamp(z, -4.f, 4.f);
  return Tanh(z * Polynomial(z * z, 1.41892922e-7f, -5.66901398e-6f, 8.7639782e-5f, -6.19789343e-4f,
                             -1.9182719e-4f, 0.102769055f, 1.12837927f));
}

inline Floats WholePower(Floats base, int exponent) {
  Floats product = Broadcast(1);
  for (int bits = std::abs(exponent); bits > 0; bits /= 2, base *= base) {
    if (bits % 2) product *= base;
  }
  return exponent < 0 ? 1 / product : product;
}
