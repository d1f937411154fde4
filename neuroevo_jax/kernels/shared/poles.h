// `push` of `problems/tasks/poles.py` and the trials of `double_pole.py`, with a cart in each lane.
#pragma once

#include "network.h"

// The cart's place and speed, then each pole's angle and spin.
struct Carts {
  Floats of[6];

  Floats& operator[](int place) { return of[place]; }
  Floats operator[](int place) const { return of[place]; }
};

inline Carts RatesOfChange(const Carts& state, Floats force) {
  constexpr float kLengths[] = {0.5f, 0.05f}, kMasses[] = {0.1f, 0.01f};
  Floats friction = state[1] > 0 ? Broadcast(5e-4f) : state[1] < 0 ? Broadcast(-5e-4f) : Floats{};
  Floats push = force - friction, inertia = Broadcast(1), cosines[2], pulls[2];
  UNROLL_ON_A_CARD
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
    UNROLL_ON_A_CARD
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

inline Ints Stand(const Carts& state) {
  constexpr float kTrack = 2.4f, kAngle = 0.628318531f;
  return (Abs(state[0]) <= kTrack) & (Abs(state[2]) <= kAngle) & (Abs(state[4]) <= kAngle);
}

// Every network balances from each of R starts.
struct BalanceTask {
  // The actions, at the end of a trial, whose unrest counts.
  static constexpr int kCalm = 100;

  Networks networks;
  const float *offset, *scale;  // [I], from the state to the inputs
  int32_t limit;
  const float* starts;  // [R, 6]
  int64_t num_starts;
  int32_t* survived;  // [P, R]
  float* unrest;      // [P, R]

  INLINE explicit BalanceTask(Reader& call)
      : networks(call),
        offset(call.Argument<float>()),
        scale(call.Argument<float>()),
        limit(*call.Argument<int32_t>()),
        starts(call.Argument<float>()),
        num_starts(call.Count()),
        survived(call.Result<int32_t>()),
        unrest(call.Result<float>()) {}

  // One network's trials, a start to a lane, until all have fallen. `values` has every slot.
  INLINE void Balance(Block<1>* values, int64_t genome, int64_t first_start) const {
    const Slots slots = networks.slots;
    const Network network = networks.Packed(genome);
    const int count = std::min<int64_t>(kLanes, num_starts - first_start);
    Carts state;
    for (int i = 0; i < 6; ++i) Load(state[i], starts + first_start * 6 + i, 6, count);
    Floats latest[kCalm] = {};
    for (int slot = 0; slot < slots.size(); ++slot) values[slot] = {};
    Ints standing = Lanes() < count, num_actions{};
    for (int time = 0; time < limit && Any(standing); ++time) {
      for (int i = 0; i < slots.num_inputs; ++i)
        values[i] = {(state[i * 6 / slots.num_inputs] - offset[i]) / scale[i]};
      network.Propagate(FlatValues<1>{values}, networks.programs);
      const Floats output = values[slots.first_result()].of[0];
      values[slots.first_output()] = {Clamp(output, -1, 1)};
      const Carts next = Push(state, 10 * Tanh(output));
      standing &= Stand(next);
      num_actions += standing & 1;
      for (int i = 0; i < 6; ++i) state[i] = standing ? next[i] : state[i];
      Floats& own = latest[time % kCalm];
      own = standing ? Abs(next[0]) + Abs(next[1]) + Abs(next[2]) + Abs(next[3]) : own;
    }
    Floats total{};
    for (Floats each : latest) total += each;
    Store(num_actions, survived + genome * num_starts + first_start, 1, count);
    Store(total, unrest + genome * num_starts + first_start, 1, count);
  }
};
