// Matrix genomes' weighted sum of losses over rows, with its gradient.
#pragma once

#include <numeric>

#include "forward.h"

// Works back through one genome after another. A slot's error is the derivative by its value.
template <int kWidth>
class Learner {
 public:
  Learner(const Matrices& genomes, const LossTask& task)
      : genomes_(genomes),
        task_(task),
        slots_(genomes.slots),
        stride_(genomes.MaxWidth()),
        values_(slots_, slots_.num_outputs + 1),
        errors_(slots_, 0),
        group_(genomes, 1),
        sums_(genomes.NumRows() * stride_) {}

  void Learn(int64_t genome, float* totals, float* gradient) {
    group_.Pack(genomes_, genome, 1);
    std::fill(sums_.begin(), sums_.end(), Floats{});
    Floats loss{};
    for (int64_t row = 0; row < task_.num_rows; row += Block<kWidth>::kRows) {
      LoadRows(task_, slots_, values_, row);
      group_.networks[0].Propagate(values_.values(), genomes_.programs);
      const Block<kWidth> losses =
          task_.RowLosses(values_.at(slots_.first_result()), values_.at(slots_.size()), 1);
      for (int v = 0; v < kWidth; ++v) {
        const Floats weight = values_.vectors(slots_.size() + slots_.num_outputs)[v];
        loss += weight != 0 ? weight * losses.of[v] : Floats{};
        OutputErrors(v, weight);
      }
      WorkBack(genome);
    }
    totals[genome] = Total(loss);
    std::transform(sums_.begin(), sums_.end(), gradient + genome * sums_.size(), Total);
  }

 private:
  struct Nodes {
    int first_slot, count;
  };

  static float Total(Floats vector) {
    float total = 0;
    for (int lane = 0; lane < kLanes; ++lane) total += vector[lane];
    return total;
  }

  // Of the block's vector `v`, whose rows have this weight.
  void OutputErrors(int v, Floats weight) {
    const int count = slots_.num_outputs;
    const Floats *outputs = values_.vectors(slots_.first_result()) + v,
                 *targets = values_.vectors(slots_.size()) + v;
    Floats* errors = errors_.vectors(slots_.first_result()) + v;
    auto predicted = [&](int o) { return outputs[o * kWidth] * task_.scale[o] + task_.offset[o]; };
    if (task_.loss == Loss::kSquaredError) {
      for (int o = 0; o < count; ++o) {
        errors[o * kWidth] =
            (predicted(o) - targets[o * kWidth]) * weight * (2 * task_.scale[o] / count);
      }
    } else {
      Floats top = predicted(0), sum{}, mass{};
      for (int o = 1; o < count; ++o) top = predicted(o) > top ? predicted(o) : top;
      for (int o = 0; o < count; ++o) {
        sum += errors[o * kWidth] = Exp(predicted(o) - top);
        mass += targets[o * kWidth];
      }
      for (int o = 0; o < count; ++o) {
        errors[o * kWidth] =
            (errors[o * kWidth] * mass / sum - targets[o * kWidth]) * weight * task_.scale[o];
      }
    }
  }

  // The derivative of the activation, from its value. Python sends no other functions.
  Floats Slope(Floats value) const {
    const float gain = genomes_.activation.gain;
    switch (genomes_.activation.function) {
      case Function::kTanh: return gain * (1 - value * value);
      case Function::kSigmoid: return gain * value * (1 - value);
      default: return value > 0 ? Broadcast(gain) : Floats{};
    }
  }

  // For the links between two layers, whose weights lie at `first + source * by_source + ...`.
  void Through(const float* weights, int64_t first, Nodes sources, int64_t by_source, Nodes targets,
               int64_t by_target) {
    for (int target = 0; target < targets.count; ++target) {
      Floats error[kWidth];
      std::copy_n(errors_.vectors(targets.first_slot + target), kWidth, error);
      for (int source = 0; source < sources.count; ++source) {
        const Floats* value = values_.vectors(sources.first_slot + source);
        Floats& total = sums_[first + source * by_source + target * by_target];
        Floats sum = total;
#pragma GCC unroll 8
        for (int v = 0; v < kWidth; ++v) sum += error[v] * value[v];
        total = sum;
      }
    }
    for (int source = 0; source < sources.count && sources.first_slot > 0; ++source) {
      Floats error[kWidth] = {};
      for (int target = 0; target < targets.count; ++target) {
        const float weight = weights[first + source * by_source + target * by_target];
        const Floats* theirs = errors_.vectors(targets.first_slot + target);
#pragma GCC unroll 8
        for (int v = 0; v < kWidth; ++v) error[v] += weight * theirs[v];
      }
      const int slot = sources.first_slot + source;
      for (int v = 0; v < kWidth; ++v) {
        errors_.vectors(slot)[v] = error[v] * Slope(values_.vectors(slot)[v]);
      }
    }
  }

  void WorkBack(int64_t genome) {
    int depth = 0;
    while (genomes_.Width(genome, depth) > 0) ++depth;
    const float* weights = genomes_.weights + genome * sums_.size();
    int end = slots_.first_hidden() + genomes_.NumHidden(genome);
    for (int layer = depth - 1; layer >= 0; --layer) {
      const int width = genomes_.Width(genome, layer),
                before = layer ? genomes_.Width(genome, layer - 1) : 0;
      const Nodes own{end -= width, width};
      const int64_t bias =
          (slots_.num_inputs + layer * (stride_ + 1 + slots_.num_outputs)) * stride_;
      if (layer == depth - 1) {
        Through(weights, bias + stride_, own, 1, {slots_.first_result(), slots_.num_outputs},
                stride_);
      }
      for (int node = 0; node < width; ++node) {
        const Floats* error = errors_.vectors(own.first_slot + node);
        sums_[bias + node] = std::accumulate(error, error + kWidth, sums_[bias + node]);
      }
      const Nodes sources = layer ? Nodes{end - before, before} : Nodes{0, slots_.num_inputs};
      Through(weights, layer ? bias - stride_ * stride_ : 0, sources, stride_, own, 1);
    }
  }

  const Matrices genomes_;
  const LossTask task_;
  const Slots slots_;
  const int64_t stride_;
  Workspace<kWidth> values_, errors_;
  Group group_;
  std::vector<Floats> sums_;  // for each weight, its gradient in each lane
};

template <int kWidth>
ffi::Future Gradients(Pool pool, Matrices genomes, LossTask task, float* totals, float* gradient) {
  return ShareOut(pool, genomes.size, 1, 3 * Cost(genomes, task.num_rows), [=] {
    return [=, learner = Learner<kWidth>(genomes, task)](int64_t genome, int64_t) mutable {
      learner.Learn(genome, totals, gradient);
    };
  });
}
