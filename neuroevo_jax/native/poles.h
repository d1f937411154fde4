// `push` of `problems/poles.py` and the trials of `double_pole.py`, on a vector of carts.
#pragma once

#include <array>
#include <numeric>

#include "forward.h"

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

// The actions, at the end of a trial, whose unrest counts.
constexpr int kCalm = 100;

// Every genome balances from each of R starts.
struct BalanceTask {
  const float *offset, *scale;  // [I], from the state to the inputs
  int32_t limit;
  const float* starts;  // [R, 6]
  int64_t num_starts;
  int32_t* survived;  // [P, R]
  float* unrest;      // [P, R]
};

inline Ints Stand(const Carts& state) {
  constexpr float kTrack = 2.4f, kAngle = 0.628318531f;
  return (Abs(state[0]) <= kTrack) & (Abs(state[2]) <= kAngle) & (Abs(state[4]) <= kAngle);
}

// The trials of `space`'s first network from a vector of starts, until all have fallen.
inline void Balance(const BalanceTask& task, Slots slots, Workspace<1>& space, int64_t genome,
                    int64_t first_start) {
  const int count = std::min<int64_t>(kLanes, task.num_starts - first_start);
  Carts state{};
  for (int lane = 0; lane < count; ++lane) {
    for (int i = 0; i < 6; ++i) state[i][lane] = task.starts[(first_start + lane) * 6 + i];
  }
  Floats *values = space.vectors(0), unrest[kCalm] = {};
  std::fill_n(values, slots.size(), Floats{});
  Ints standing = Lanes() < count, survived{};
  for (int time = 0; time < task.limit && Any(standing); ++time) {
    for (int i = 0; i < slots.num_inputs; ++i)
      values[i] = (state[i * 6 / slots.num_inputs] - task.offset[i]) / task.scale[i];
    space.networks[0].Propagate<1>(values);
    values[slots.first_output()] = Clamp(values[slots.first_result()], -1, 1);
    const Carts next = Push(state, 10 * Tanh(values[slots.first_result()]));
    standing &= Stand(next);
    survived -= standing;
    for (int i = 0; i < 6; ++i) state[i] = standing ? next[i] : state[i];
    Floats& latest = unrest[time % kCalm];
    latest = standing ? Abs(next[0]) + Abs(next[1]) + Abs(next[2]) + Abs(next[3]) : latest;
  }
  const Floats total = std::accumulate(unrest, unrest + kCalm, Floats{});
  for (int lane = 0; lane < count; ++lane) {
    const int64_t place = genome * task.num_starts + first_start + lane;
    task.survived[place] = survived[lane], task.unrest[place] = total[lane];
  }
}

template <typename Genomes>
ffi::Future BalanceAll(ffi::ThreadPool pool, Genomes genomes, int64_t size, BalanceTask task) {
  const int64_t num_blocks = (task.num_starts + kLanes - 1) / kLanes, total = size * num_blocks;
  return ShareOut(pool, total, 1, total * 300.0 * std::min(task.limit, kCalm), [=] {
    return [=, space = Workspace<1>(genomes.slots, 0)](int64_t item, int64_t) mutable {
      genomes.Pack(item / num_blocks, space.networks[0]);
      Balance(task, genomes.slots, space, item / num_blocks, item % num_blocks * kLanes);
    };
  });
}
