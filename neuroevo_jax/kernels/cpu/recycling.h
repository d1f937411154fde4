// Writing graph genomes over others, at a cost that follows their live genes and not their room.
// What is written over must have zeros as padding.
#pragma once

#include <vector>

#include "../shared/breeding.h"
#include "threads.h"

// A copy of the live genes of those who breed, so that their children can take their places.
class Stash {
 public:
  // `task` then reads its parents from here.
  explicit Stash(BreedTask& task) : fitter_(task.size), mates_(task.size) {
    const Parents from = task.parents;
    std::vector<int32_t> places(from.size, -1);
    auto place_of = [&](int64_t index) {
      const int64_t genome = Place(index, from.size);
      if (places[genome] < 0) places[genome] = kept_.size(), kept_.push_back(genome);
      return places[genome];
    };
    for (int64_t i = 0; i < task.size; ++i)
      fitter_[i] = place_of(task.fitter[i]), mates_[i] = place_of(task.mates[i]);
    task.fitter = fitter_.data(), task.mates = mates_.data();

    Parents& to = task.parents;
    to.size = kept_.size();
    auto genes = [&](int64_t genome) { return from.NumGenes(genome); };
    auto nodes = [&](int64_t genome) { return from.NumHidden(genome); };
    for (auto* array : {&to.num_hidden, &to.num_genes}) Keep(*array, 1, [](int64_t) { return 1; });
    for (auto* array : {&to.sources, &to.targets, &to.markings}) Keep(*array, to.max_links, genes);
    Keep(to.weights, to.max_links, genes), Keep(to.active, to.max_links, genes);
    Keep(to.hidden_ids, to.slots.max_hidden, nodes);
    if (to.num_choices > 1) Keep(to.activations, to.slots.max_hidden, nodes);
    if (to.num_kinds > 1) Keep(to.aggregations, to.slots.max_hidden, nodes);
    if (to.has_time_constants) Keep(to.time_constants, to.slots.max_hidden, nodes);
  }

 private:
  template <typename T, typename NumLive>
  void Keep(const T*& array, int64_t width, NumLive num_live) {
    const auto& memory = arrays_.emplace_back(new char[kept_.size() * width * sizeof(T)]);
    T* copy = reinterpret_cast<T*>(memory.get());
    for (size_t place = 0; place < kept_.size(); ++place)
      std::copy_n(array + kept_[place] * width, num_live(kept_[place]), copy + place * width);
    array = copy;
  }

  std::vector<int32_t> fitter_, mates_, kept_;
  std::vector<std::unique_ptr<char[]>> arrays_;
};

// `Genome.refilled`. The sizes describe each array, of which the counts of nodes and genes come
// first. The arguments are the old genomes, the sources and the indices.
inline ffi::Future Refill(Pool pool, Reader call) {
  struct Column {
    char* to;
    const char* from;
    int64_t width, entry_bytes;
    bool is_of_genes;
  };
  const int64_t size = call.Count(), num_sources = call.Count();
  std::vector<Column> columns(call.Size());
  for (Column& column : columns) {
    call.Argument<char>();
    column = {call.Result<char>(), nullptr, call.Size(), call.Size(), call.Size() != 0};
  }
  for (Column& column : columns) column.from = call.Argument<char>();
  const int32_t* indices = call.Argument<int32_t>();
  auto refill = [=](int64_t first, int64_t end) {
    for (int64_t genome = first; genome < end; ++genome) {
      if (indices[genome] < 0) continue;
      const int64_t source = Place(indices[genome], num_sources);
      int64_t stale[2], live[2];
      for (int kind : {0, 1}) {
        int32_t& count = reinterpret_cast<int32_t*>(columns[kind].to)[genome];
        stale[kind] = count;
        live[kind] = count = reinterpret_cast<const int32_t*>(columns[kind].from)[source];
      }
      for (auto each = columns.begin() + 2; each != columns.end(); ++each) {
        auto bytes = [&](const int64_t* counts) {
          return std::clamp<int64_t>(counts[each->is_of_genes], 0, each->width) * each->entry_bytes;
        };
        const int64_t row = each->width * each->entry_bytes;
        char* copied_end =
            std::copy_n(each->from + source * row, bytes(live), each->to + genome * row);
        std::fill_n(copied_end, std::max<int64_t>(bytes(stale) - bytes(live), 0), 0);
      }
    }
  };
  return ShareOut(pool, size, 64, size * 100.0, [=] { return refill; });
}
