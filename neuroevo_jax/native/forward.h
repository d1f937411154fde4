// Populations through rows: their mean loss, or their outputs and next state.
#pragma once

#include "genomes.h"
#include "threads.h"

// So many genomes share each copy of a block of rows.
constexpr int kGroup = 8;
// Vectors in a block where rows are many. With their weight and source they fill 16 registers.
constexpr int kWide = 8;

inline bool AreMany(int64_t num_rows) { return num_rows > 4 * kLanes; }

// A rough time in nanoseconds for all genomes, from a few of them.
template <typename Genomes>
double Cost(const Genomes& genomes, int64_t size, int64_t num_rows) {
  double links = 0;
  for (int sample = 0; sample < 8 && size > 0; ++sample)
    links += genomes.LinksOf(size * sample / 8);
  return size * (links / 8 + 8) * (1 + 0.25 * num_rows / kLanes);
}

// A thread's scratch memory.
template <int kWidth>
class Workspace {
 public:
  static constexpr int kRows = kWidth * kLanes;

  Workspace(Slots slots, int num_extra)
      : values_(new Floats[(slots.size() + num_extra) * kWidth]) {}

  Floats* vectors(int64_t slot) { return values_.get() + slot * kWidth; }

  // `count` numbers, `stride` apart, become a slot's first rows. The rest are zero.
  void Load(int64_t slot, const float* numbers, int64_t stride, int count) {
    float* rows = reinterpret_cast<float*>(vectors(slot));
    if (count < kRows) std::fill_n(vectors(slot), kWidth, Floats{});
    if (stride == 1 && count == kRows) {
      std::memcpy(rows, numbers, sizeof(float) * kRows);
    } else {
      for (int row = 0; row < count; ++row) rows[row] = numbers[row * stride];
    }
  }

  void Store(int64_t slot, float* numbers, int64_t stride, int count) {
    const float* rows = reinterpret_cast<const float*>(vectors(slot));
    for (int row = 0; row < count; ++row) numbers[row * stride] = rows[row];
  }

  Network networks[kGroup];

 private:
  std::unique_ptr<Floats[]> values_;
};

// In the order of `losses.BUILT_IN`.
enum class Loss : int32_t { kSquaredError, kCrossEntropy };

struct LossTask {
  const float *x, *y;           // [I, R] and [O, R]
  const float *scale, *offset;  // [O], from the outputs to the units of y
  int64_t num_rows;
  Loss loss;
  float* means;          // [P]
  const float* weights;  // [R], by which the rows' losses are multiplied; or null

  // The losses of a vector of rows. Outputs and targets are `stride` vectors apart.
  Floats RowLosses(const Floats* outputs, const Floats* targets, int count, int stride) const {
    auto predicted = [&](int o) { return outputs[o * stride] * scale[o] + offset[o]; };
    Floats total{};
    if (loss == Loss::kSquaredError) {
      for (int o = 0; o < count; ++o) {
        Floats gap = predicted(o) - targets[o * stride];
        total += gap * gap;
      }
      return total * (1.f / count);
    }
    Floats top = predicted(0), sum{};
    for (int o = 1; o < count; ++o) top = predicted(o) > top ? predicted(o) : top;
    for (int o = 0; o < count; ++o) sum += Exp(predicted(o) - top);
    Floats log_sum = Log(sum);
    for (int o = 0; o < count; ++o) total += targets[o * stride] * (log_sum + (top - predicted(o)));
    return total;
  }
};

// A block of rows: the inputs in their slots, and after the last slot the targets and the weights.
template <int kWidth>
int LoadRows(const LossTask& task, Slots slots, Workspace<kWidth>& space, int64_t row) {
  int count = std::min<int64_t>(space.kRows, task.num_rows - row);
  for (int i = 0; i < slots.num_inputs; ++i)
    space.Load(i, task.x + i * task.num_rows + row, 1, count);
  for (int o = 0; o < slots.num_outputs; ++o) {
    space.Load(slots.size() + o, task.y + o * task.num_rows + row, 1, count);
  }
  if (task.weights) space.Load(slots.size() + slots.num_outputs, task.weights + row, 1, count);
  return count;
}

template <int kWidth, typename Genomes>
void GroupLosses(const Genomes& genomes, const LossTask& task, Workspace<kWidth>& space,
                 int64_t first, int size) {
  using Doubles = double __attribute__((vector_size(8 * kLanes)));
  const Slots slots = genomes.slots;
  const int first_target = slots.size();
  Doubles totals[kGroup] = {};
  const Ints lanes = Lanes();
  for (int member = 0; member < size; ++member)
    genomes.Pack(first + member, space.networks[member]);
  for (int64_t row = 0; row < task.num_rows; row += space.kRows) {
    int count = LoadRows(task, slots, space, row);
    for (int member = 0; member < size; ++member) {
      space.networks[member].template Propagate<kWidth>(space.vectors(0));
      Floats sum{};
      for (int v = 0; v < kWidth; ++v) {
        Floats losses = task.RowLosses(space.vectors(slots.first_result()) + v,
                                       space.vectors(first_target) + v, slots.num_outputs, kWidth);
        if (task.weights) losses *= space.vectors(first_target + slots.num_outputs)[v];
        sum += lanes + v * kLanes < count ? losses : Floats{};
      }
      totals[member] += __builtin_convertvector(sum, Doubles);
    }
  }
  for (int member = 0; member < size; ++member) {
    double total = 0;
    for (int lane = 0; lane < kLanes; ++lane) total += totals[member][lane];
    task.means[first + member] = total / task.num_rows;
  }
}

template <int kWidth, typename Genomes>
ffi::Future MeanLosses(ffi::ThreadPool pool, Genomes genomes, int64_t size, LossTask task) {
  return ShareOut(pool, size, kGroup, Cost(genomes, size, task.num_rows), [=] {
    Workspace<kWidth> space(genomes.slots, genomes.slots.num_outputs + 1);
    return [=, space = std::move(space)](int64_t first, int64_t end) mutable {
      GroupLosses(genomes, task, space, first, end - first);
    };
  });
}

// One time step of G genomes on R rows each. A state is empty, or has H + O numbers.
struct StepTask {
  const float *x, *state;  // [G or 1, R, I] and [G, R, S]
  bool share_x;
  int64_t num_rows, state_size;
  float *outputs, *next_state;  // [G, R, O] and [G, R, S]
};

template <int kWidth, typename Genomes>
void StepBlock(const Genomes& genomes, const StepTask& task, Workspace<kWidth>& space,
               const Network& network, int64_t genome, int64_t row, int count) {
  const Slots slots = genomes.slots;
  const int64_t place = genome * task.num_rows + row, width = task.state_size;
  // Calls `use(slot, column)` for the live part of a state.
  auto for_state = [&](auto use) {
    if (width == 0) return;
    for (int h = 0; h < genomes.NumHidden(genome); ++h) use(slots.first_hidden() + h, h);
    for (int o = 0; o < slots.num_outputs; ++o) use(slots.first_output() + o, slots.max_hidden + o);
  };
  for_state(
      [&](int slot, int at) { space.Load(slot, task.state + place * width + at, width, count); });
  network.Propagate<kWidth>(space.vectors(0));
  for (int o = 0; o < slots.num_outputs; ++o) {
    float* outputs = task.outputs + place * slots.num_outputs + o;
    space.Store(slots.first_result() + o, outputs, slots.num_outputs, count);
    for (int v = 0; v < kWidth && width > 0; ++v) {
      space.vectors(slots.first_output() + o)[v] =
          Clamp(space.vectors(slots.first_result() + o)[v], -1, 1);
    }
  }
  std::fill_n(task.next_state + place * width, count * width, 0.f);
  for_state([&](int slot, int at) {
    space.Store(slot, task.next_state + place * width + at, width, count);
  });
}

template <int kWidth, typename Genomes>
ffi::Future Step(ffi::ThreadPool pool, Genomes genomes, int64_t size, StepTask task) {
  return ShareOut(pool, size, kGroup, Cost(genomes, size, task.num_rows), [=] {
    return [=, space = Workspace<kWidth>(genomes.slots, 0)](int64_t first, int64_t end) mutable {
      const int num_inputs = genomes.slots.num_inputs;
      for (int64_t genome = first; genome < end; ++genome)
        genomes.Pack(genome, space.networks[genome - first]);
      for (int64_t row = 0; row < task.num_rows; row += space.kRows) {
        int count = std::min<int64_t>(space.kRows, task.num_rows - row);
        for (int64_t genome = first; genome < end; ++genome) {
          const float* x =
              task.x + ((task.share_x ? 0 : genome) * task.num_rows + row) * num_inputs;
          for (int i = 0; i < num_inputs && (genome == first || !task.share_x); ++i) {
            space.Load(i, x + i, num_inputs, count);
          }
          StepBlock(genomes, task, space, space.networks[genome - first], genome, row, count);
        }
      }
    };
  });
}
