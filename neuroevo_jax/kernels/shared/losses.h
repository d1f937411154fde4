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

  // A block's losses, before any weights. The outputs' targets are `stride` blocks apart.
  template <int kWidth>
  INLINE Block<kWidth> RowLosses(const Block<kWidth>* outputs, const Block<kWidth>* targets,
                                 int64_t stride) const {
    // Calls `use(v, prediction, target)` for each output and each vector.
    auto for_each = [&](auto use) INLINE {
      for (int o = 0; o < num_outputs; ++o) {
        Block<kWidth> own, wanted;
        Copy(outputs[o].of, own), Copy(targets[o * stride].of, wanted);
        UNROLL for (int v = 0; v < kWidth; ++v)
            use(v, own.of[v] * scale[o] + offset[o], wanted.of[v]);
      }
    };
    Block<kWidth> totals{}, tops, sums{};
    if (loss == Loss::kSquaredError) {
      for_each([&](int v, Floats z, Floats y) INLINE { totals.of[v] += (z - y) * (z - y); });
      UNROLL for (int v = 0; v < kWidth; ++v) totals.of[v] *= 1.f / num_outputs;
      return totals;
    }
    UNROLL for (int v = 0; v < kWidth; ++v) tops.of[v] = Broadcast(-AsFloat(kInfinityBits));
    for_each([&](int v, Floats z, Floats) INLINE { tops.of[v] = z > tops.of[v] ? z : tops.of[v]; });
    for_each([&](int v, Floats z, Floats) INLINE { sums.of[v] += Exp(z - tops.of[v]); });
    UNROLL for (int v = 0; v < kWidth; ++v) sums.of[v] = Log(sums.of[v]);
    for_each([&](int v, Floats z, Floats y)
                 INLINE { totals.of[v] += y * (sums.of[v] + (tops.of[v] - z)); });
    return totals;
  }

  // The sum in each lane of a block's weighted losses, of which the first `count` rows are real.
  template <int kWidth>
  INLINE Floats BlockLosses(const Block<kWidth>* outputs, const Block<kWidth>* targets,
                            int64_t stride, const Block<kWidth>* shares, int count) const {
    Block<kWidth> losses = RowLosses(outputs, targets, stride), factors;
    if (is_weighted) {
      Copy(shares->of, factors);
      UNROLL for (int v = 0; v < kWidth; ++v) losses.of[v] *= factors.of[v];
    }
    Floats sum{};
    UNROLL for (int v = 0; v < kWidth; ++v) sum +=
        Lanes() + v * kLanes < count ? losses.of[v] : Floats{};
    return sum;
  }
};
