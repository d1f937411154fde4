// The hashes of `core/random.py`, bit for bit, so that all forms breed the same genomes.
#pragma once

#include "lanes.h"

constexpr uint32_t kGolden = 0x9E3779B9;

// For one number or a vector of `Bits`.
template <typename T>
T Mix(T bits) {
  bits = (bits ^ (bits >> 16)) * 0x85EBCA6B;
  bits = (bits ^ (bits >> 13)) * 0xC2B2AE35;
  return bits ^ (bits >> 16);
}

template <typename T>
T Redraw(T bits) {
  return Mix(bits + kGolden);
}

struct Seed {
  uint32_t first, second;

  template <typename T>
  auto Of(T gene) const {
    return Mix(Mix(gene * kGolden + first) ^ second);
  }
};

inline float Unit(uint32_t bits) { return (static_cast<int32_t>(bits >> 9) + 0.5f) * 0x1p-23f; }

inline int Below(float uniform, int limit) {
  return std::max(std::min(static_cast<int>(uniform * limit), limit - 1), 0);
}

// With the coefficients of Giles, "Approximating the erfinv Function", which XLA also has.
inline float Normal(float uniform) {
  float x = 2 * uniform - 1, w = -std::log((1 - x) * (1 + x));
  float ratio =
      w < 5 ? Polynomial(w - 2.5f, 2.81022636e-8f, 3.43273939e-7f, -3.5233877e-6f, -4.39150654e-6f,
                         2.1858087e-4f, -1.25372503e-3f, -4.17768164e-3f, 0.246640727f, 1.50140941f)
            : Polynomial(std::sqrt(w) - 3, -2.00214257e-4f, 1.00950558e-4f, 1.34934322e-3f,
                         -3.67342844e-3f, 5.73950773e-3f, -7.6224613e-3f, 9.43887047e-3f,
                         1.00167406f, 2.83297682f);
  return 1.41421356f * ratio * x;
}
