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

inline Floats LogNearOne(Floats z) {
  const Floats ratio = (z - 1) / (z + 1);
  return Polynomial(ratio * ratio, 2 / 9.f, 2 / 7.f, 2 / 5.f, 2 / 3.f, 2.f) * ratio;
}

// For a normal, positive z, or NaN.
inline Floats Log(Floats z) {
  Ints doublings = ((AsInts(z) & 0x7fffffff) - 0x3f3504f3) >> 23;  // from the root of one half
  Floats rest = AsFloats((((AsInts(z) & 0x7fffffff) - 0x3f3504f3) & 0x7fffff) + 0x3f3504f3);
  return z == z ? LogNearOne(rest) + ToFloats(doublings) * 0.693147181f : z;
}

// Like XLA, it takes a denormal number for zero.
inline Floats LogOfAny(Floats z) {
#if defined(__AVX512F__)
  const Floats rest = _mm512_maskz_getmant_ps(-1, z, _MM_MANT_NORM_p75_1p5, _MM_MANT_SIGN_nan);
  const Floats doublings = _mm512_maskz_getexp_ps(-1, z);
  return LogNearOne(rest) + (rest < 1 ? doublings + 1 : doublings) * 0.693147181f;
#else
  const Floats infinity = Broadcast(AsFloat(kInfinityBits)), nan = Broadcast(AsFloat(kNanBits));
  return Abs(z) < 1.17549435e-38f ? -infinity : z < 0 ? nan : z == infinity ? z : Log(z);
#endif
}

inline Floats ExpOfAny(Floats z) {
  z = Clamp(z, -104.f, 89.f);
  const Floats shifted = z * 1.44269504f + kRounder, doublings = shifted - kRounder;
  const Floats rest = z - doublings * 0.693359375f + doublings * 2.12194440e-4f;
  const Floats taylor =
      Polynomial(rest, 1 / 5040.f, 1 / 720.f, 1 / 120.f, 1 / 24.f, 1 / 6.f, 0.5f, 1.f, 1.f);
#if defined(__AVX512F__)
  return _mm512_maskz_scalef_ps(-1, taylor, doublings);
#else
  // In two halves, since the whole power of two may not be a float.
  const Ints whole = (((AsInts(shifted) & 511) + 256) & 511) - 256, half = whole >> 1;
  auto power = [](Ints exponent) { return AsFloats(((exponent + 127) & 0xff) << 23); };
  return taylor * power(half) * power(whole - half);
#endif
}

inline Floats Power(Floats base, Floats exponent) {
  const Floats logarithm = exponent * LogOfAny(base);
  // Farther out, the rounding of the logarithm would show.
  const Ints is_odd = !((Abs(logarithm) < 8) | ((base == 0) & (exponent > 0)));
  if (!Any(is_odd)) return ExpOfAny(logarithm);
  const Floats exact = EachLane([](float z, float by) { return std::pow(z, by); }, base, exponent);
  return is_odd ? exact : ExpOfAny(logarithm);
}

// A minimax polynomial inside tanh, which adds 1e-7 to that one's error.
inline Floats Erf(Floats z) {
  z = Clamp(z, -4.f, 4.f);
  return Tanh(z * Polynomial(z * z, 1.41892922e-7f, -5.66901398e-6f, 8.7639782e-5f, -6.19789343e-4f,
                             -1.9182719e-4f, 0.102769055f, 1.12837927f));
}
