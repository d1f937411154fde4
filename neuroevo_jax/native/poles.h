// `push` of `problems/double_pole.py`, on a vector of carts.
#pragma once

#include <array>

#include "vectors.h"

// The cart's place and speed, then each pole's angle and spin.
using Carts = std::array<Floats, 6>;

inline Carts RatesOfChange(const Carts& state, Floats force) {
  constexpr float kLengths[] = {0.5f, 0.05f}, kMasses[] = {0.1f, 0.01f};
  Floats friction = state[1] > 0 ? Broadcast(5e-4f) : state[1] < 0 ? Broadcast(-5e-4f) : Floats{};
  Floats push = force - friction, inertia = Broadcast(1), cosines[2], pulls[2];
  for (int pole = 0; pole < 2; ++pole) {
    Floats angle = state[2 + 2 * pole], spin = state[3 + 2 * pole], square = angle * angle;
    // Exact in float32 up to a radian, past which a pole has fallen.
    Floats sine = angle * Polynomial(square, 1 / 362880.f, -1 / 5040.f, 1 / 120.f, -1 / 6.f, 1.f);
    Floats cosine = cosines[pole] =
        Polynomial(square, -1 / 3628800.f, 1 / 40320.f, -1 / 720.f, 1 / 24.f, -0.5f, 1.f);
    pulls[pole] = 2e-6f / (kMasses[pole] * kLengths[pole]) * spin - 9.8f * sine;
    push += kMasses[pole] * (kLengths[pole] * spin * spin * sine + 0.75f * cosine * pulls[pole]);
    inertia += kMasses[pole] * (1 - 0.75f * cosine * cosine);
  }
  Floats acceleration = push / inertia;
  auto turning = [&](int pole) {
    return -0.75f / kLengths[pole] * (acceleration * cosines[pole] + pulls[pole]);
  };
  return {state[1], acceleration, state[3], turning(0), state[5], turning(1)};
}

inline Carts Push(Carts state, Floats force) {
  constexpr float kSeconds = 0.01f, kShares[] = {1, 2, 2, 1}, kReaches[] = {0.5f, 0.5f, 1, 0};
  for (int step = 0; step < 2; ++step) {
    Carts point = state, total{};
    for (int stage = 0; stage < 4; ++stage) {
      Carts rates = RatesOfChange(point, force);
      for (int i = 0; i < 6; ++i) {
        total[i] += kShares[stage] * rates[i];
        point[i] = state[i] + kReaches[stage] * kSeconds * rates[i];
      }
    }
    for (int i = 0; i < 6; ++i) state[i] += kSeconds / 6 * total[i];
  }
  return state;
}
