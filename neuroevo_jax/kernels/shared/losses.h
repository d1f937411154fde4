// The built-in losses of a population on rows. layouts.py checks the enum.
#pragma once

#include "network.h"

enum class Loss : int32_t { kSquaredError, kCrossEntropy };

struct Rows {
  const float* x;  // [I, R]
  int64_t num_rows;

  INLINE explicit Rows(Reader& call) : x(call.Argument<float>()), num_rows(call.Count()) {}
};

struct LossTask : Rows {
  const float *y, *weights;     // [O, R], and [R] to multiply the rows' losses by
  const float *scale, *offset;  // [O], from the outputs to the units of y
  Loss loss;
  bool is_weighted;
  int num_outputs;

  INLINE LossTask(const Shape& shape, Reader& call)
      : Rows(call),
        y(call.Argument<float>()),
        weights(call.Argument<float>()),
        scale(call.Argument<float>()),
        offset(call.Argument<float>()),
        loss(Loss(call.Size())),
        is_weighted(call.Size()),
        num_outputs(shape.slots.num_outputs) {}

  // The losses of the blocks' vector `v`. Targets are `stride` blocks apart.
  template <int kWidth>
  INLINE Floats RowLosses(const Block<kWidth>* outputs, const Block<kWidth>* targets,
                          int64_t stride, int v) const {
    auto predicted = [&](int o) INLINE { return outputs[o].of[v] * scale[o] + offset[o]; };
    Floats total{};
    if (loss == Loss::kSquaredError) {
      for (int o = 0; o < num_outputs; ++o) {
        Floats gap = predicted(o) - targets[o * stride].of[v];
        total += gap * gap;
      }
      return total * (1.f / num_outputs);
    }
    Floats top = predicted(0), sum{};
    for (int o = 1; o < num_outputs; ++o) top = predicted(o) > top ? predicted(o) : top;
    for (int o = 0; o < num_outputs; ++o) sum += Exp(predicted(o) - top);
    Floats log_sum = Log(sum);
    for (int o = 0; o < num_outputs; ++o)
      total += targets[o * stride].of[v] * (log_sum + (top - predicted(o)));
    return total;
  }

  // The sum in each lane of a block's weighted losses, of which the first `count` rows are real.
  template <int kWidth>
  INLINE Floats BlockLosses(const Block<kWidth>* outputs, const Block<kWidth>* targets,
                            int64_t stride, const Block<kWidth>* shares, int count) const {
    Floats sum{};
    UNROLL_ON_A_CARD
    for (int v = 0; v < kWidth; ++v) {
      Floats losses = RowLosses(outputs, targets, stride, v);
      if (is_weighted) losses *= shares->of[v];
      sum += Lanes() + v * kLanes < count ? losses : Floats{};
    }
    return sum;
  }
};
