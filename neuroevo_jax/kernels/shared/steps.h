// Packed networks through time: one step, or a whole sequence.
#pragma once

#include "network.h"

// G networks on R sequences of T steps each. A state is empty, or has H + O numbers.
struct StepTask {
  Networks networks;
  const float *state, *x;       // [G, R, S] and [G / sharing, R, T, I]
  float *next_state, *outputs;  // [G, R, S] and [G, R, T, O]
  int state_size;
  int64_t num_rows, num_steps, sharing;

  INLINE explicit StepTask(Reader& call)
      : networks(call),
        state(call.Argument<float>()),
        x(call.Argument<float>()),
        next_state(call.Result<float>()),
        outputs(call.Result<float>()),
        state_size(call.Size()),
        num_rows(call.Count()),
        num_steps(call.Count()),
        sharing(call.Count()) {}

  // One network on `count` sequences from `row` on. `take_inputs(x, stride)` is called before each
  // step, and makes the inputs of `values` those at `x`.
  template <typename Values, typename TakeInputs>
  INLINE void Run(Values& values, TakeInputs take_inputs, int64_t genome, int64_t row,
                  int count) const {
    const Slots slots = networks.slots;
    const Network network = networks.Packed(genome);
    const int64_t place = genome * num_rows + row, size = state_size;
    const float* own_x = x + (genome / sharing * num_rows + row) * num_steps * slots.num_inputs;
    float* own_outputs = outputs + place * num_steps * slots.num_outputs;
    // Calls `use(block, column)` for the live part of a state.
    auto for_state = [&](auto use) INLINE {
      if (size == 0) return;
      for (int h = 0; h < network.num_nodes - slots.num_outputs; ++h)
        use(values.Own(slots.first_hidden() + h), h);
      for (int o = 0; o < slots.num_outputs; ++o)
        use(values.Own(slots.first_output() + o), slots.max_hidden + o);
    };
    for_state([&](auto& own, int at) INLINE { Load(own, state + place * size + at, size, count); });
    for (int64_t time = 0; time < num_steps; ++time) {
      take_inputs(own_x + time * slots.num_inputs, num_steps * slots.num_inputs);
      network.Propagate(values, networks.programs);
      for (int o = 0; o < slots.num_outputs; ++o) {
        const auto& result = values.Own(slots.first_result() + o);
        Store(result, own_outputs++, num_steps * slots.num_outputs, count);
        for (int v = 0; v < Values::kWidth && size > 0; ++v)
          values.Own(slots.first_output() + o).of[v] = Clamp(result.of[v], -1, 1);
      }
    }
    float* next = next_state + place * size;
    for (int64_t at = 0; at < count * size; ++at) next[at] = 0;
    for_state([&](auto& own, int at) INLINE { Store(own, next + at, size, count); });
  }
};
