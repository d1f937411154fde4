// Forward passes on a CPU: a thread takes a few genomes through blocks of rows.
#pragma once

#include "../shared/genomes.h"
#include "../shared/losses.h"
#include "../shared/poles.h"
#include "../shared/steps.h"
#include "threads.h"

// So many genomes share each copy of a block of rows.
constexpr int kGroup = 8;
// Vectors in a block where rows are many. With their weight and source they fill 16 registers.
constexpr int kWide = 8;

inline bool AreMany(int64_t num_rows) { return num_rows > 4 * kLanes; }

// A rough time in nanoseconds for all genomes, from the work of a few of them.
template <typename Genomes>
double Cost(const Genomes& genomes, int64_t num_rows) {
  double links = 0;
  for (int sample = 0; sample < 8 && genomes.size > 0; ++sample)
    links += genomes.LinksOf(genomes.size * sample / 8);
  return genomes.size * (links / 8 + 8) * (1 + 0.25 * num_rows / kLanes);
}

// A thread's blocks: one for each slot, and some more after those.
template <int kWidth>
class Workspace {
 public:
  Workspace(Slots slots, int num_extra) : blocks_(new Block<kWidth>[slots.size() + num_extra]) {}

  Block<kWidth>* at(int64_t slot) { return blocks_.get() + slot; }
  Floats* vectors(int64_t slot) { return at(slot)->of; }
  FlatValues<kWidth> values() { return {at(0)}; }

  // From a table [columns, R], `count` rows from `row` on become the blocks from `slot` on.
  void LoadColumns(int slot, const float* table, int num_columns, int64_t num_rows, int64_t row,
                   int count) {
    for (int column = 0; column < num_columns; ++column)
      Load(*at(slot + column), table + column * num_rows + row, 1, count);
  }

 private:
  std::unique_ptr<Block<kWidth>[]> blocks_;
};

// A thread's room for the networks of a group.
class Group {
 public:
  Group(const Shape& shape, int size)
      : links_(new Link[int64_t{size} * shape.MaxPackedLinks()]),
        nodes_(new Node[int64_t{size} * shape.MaxNodes()]) {}

  template <typename Genomes>
  void Pack(const Genomes& genomes, int64_t first, int size) {
    for (int64_t member = 0; member < size; ++member) {
      const Network empty{links_.get() + member * genomes.MaxPackedLinks(),
                          nodes_.get() + member * genomes.MaxNodes(), genomes.is_varied};
      networks[member] = genomes.Pack(first + member, empty);
    }
  }

  Network networks[kGroup];

 private:
  std::unique_ptr<Link[]> links_;
  std::unique_ptr<Node[]> nodes_;
};

// A block of rows: the inputs in their slots, and after the last slot the targets and the weights.
template <int kWidth>
int LoadRows(const LossTask& task, Slots slots, Workspace<kWidth>& space, int64_t row) {
  const int count = std::min<int64_t>(Block<kWidth>::kRows, task.num_rows - row);
  space.LoadColumns(0, task.x, slots.num_inputs, task.num_rows, row, count);
  space.LoadColumns(slots.size(), task.y, slots.num_outputs, task.num_rows, row, count);
  space.LoadColumns(slots.size() + slots.num_outputs, task.weights, task.is_weighted, 0, row,
                    count);
  return count;
}

template <int kWidth>
void GroupLosses(const Shape& shape, const LossTask& task, Workspace<kWidth>& space,
                 const Group& group, int size, float* means) {
  using Doubles = double __attribute__((vector_size(8 * kLanes)));
  const Slots slots = shape.slots;
  const Block<kWidth>*outputs = space.at(slots.first_result()), *targets = space.at(slots.size());
  Doubles totals[kGroup] = {};
  for (int64_t row = 0; row < task.num_rows; row += Block<kWidth>::kRows) {
    const int count = LoadRows(task, slots, space, row);
    for (int member = 0; member < size; ++member) {
      group.networks[member].Propagate(space.values(), shape.programs);
      const Floats sum = task.BlockLosses(outputs, targets, 1, targets + slots.num_outputs, count);
      totals[member] += __builtin_convertvector(sum, Doubles);
    }
  }
  for (int member = 0; member < size; ++member) {
    double total = 0;
    for (int lane = 0; lane < kLanes; ++lane) total += totals[member][lane];
    means[member] = total / task.num_rows;
  }
}

// `outputs` are [size, O, R].
template <int kWidth>
void GroupOutputs(const Shape& shape, const Rows& rows, Workspace<kWidth>& space,
                  const Group& group, int size, float* outputs) {
  const Slots slots = shape.slots;
  for (int64_t row = 0; row < rows.num_rows; row += Block<kWidth>::kRows) {
    const int count = std::min<int64_t>(Block<kWidth>::kRows, rows.num_rows - row);
    space.LoadColumns(0, rows.x, slots.num_inputs, rows.num_rows, row, count);
    float* next = outputs + row;
    for (int member = 0; member < size; ++member) {
      group.networks[member].Propagate(space.values(), shape.programs);
      for (int o = 0; o < slots.num_outputs; ++o, next += rows.num_rows)
        Store(*space.at(slots.first_result() + o), next, 1, count);
    }
  }
}

// Calls `use(workspace, group, its first genome, its size)` for each group, once it is packed.
template <int kWidth, typename Genomes, typename Use>
ffi::Future InGroups(Pool pool, Genomes genomes, int64_t num_rows, Use use) {
  return ShareOut(pool, genomes.size, kGroup, Cost(genomes, num_rows), [=] {
    return [=, space = Workspace<kWidth>(genomes.slots, genomes.slots.num_outputs + 1),
            group = Group(genomes, kGroup)](int64_t first, int64_t end) mutable {
      group.Pack(genomes, first, end - first);
      use(space, group, first, end - first);
    };
  });
}

template <typename Genomes, typename Use>
ffi::Future ThroughRows(Pool pool, Genomes genomes, int64_t num_rows, Use use) {
  return AreMany(num_rows) ? InGroups<kWide>(pool, genomes, num_rows, use)
                           : InGroups<1>(pool, genomes, num_rows, use);
}

template <int kWidth>
ffi::Future Step(Pool pool, StepTask task) {
  const int64_t rounded_rows = std::max<int64_t>(task.num_rows, kLanes);
  const double cost = Cost(task.networks, rounded_rows * task.num_steps);
  return ShareOut(pool, task.networks.size, kGroup, cost, [=] {
    return
        [=, space = Workspace<kWidth>(task.networks.slots, 0)](int64_t first, int64_t end) mutable {
          FlatValues<kWidth> values = space.values();
          for (int64_t row = 0; row < task.num_rows; row += Block<kWidth>::kRows) {
            const int count = std::min<int64_t>(Block<kWidth>::kRows, task.num_rows - row);
            const float* loaded = nullptr;  // which the next genome may share
            auto take_inputs = [&](const float* x, int64_t stride) {
              for (int i = 0; i < task.networks.slots.num_inputs && x != loaded; ++i)
                Load(values.Own(i), x + i, stride, count);
              loaded = x;
            };
            for (int64_t genome = first; genome < end; ++genome)
              task.Run(values, take_inputs, genome, row, count);
          }
        };
  });
}

inline ffi::Future BalanceAll(Pool pool, BalanceTask task) {
  const int64_t num_blocks = (task.num_starts + kLanes - 1) / kLanes;
  const int64_t total = task.networks.size * num_blocks;
  return ShareOut(pool, total, 1, total * 300.0 * std::min(task.limit, task.kCalm), [=] {
    return [=, space = Workspace<1>(task.networks.slots, 0)](int64_t item, int64_t) mutable {
      task.Balance(space.at(0), item / num_blocks, item % num_blocks * kLanes);
    };
  });
}
