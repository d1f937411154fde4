// `Operators.assign_species` for the compatibility distance, one genome at a time.
#pragma once

#include "markings.h"

struct Representative {
  const float* weights;
  GeneIndex index;
  int size;

  // The distance or, if that is at least `enough`, perhaps a smaller one that is too.
  template <typename Team>
  float Distance(const MarkedGenes& genes, int64_t genome, float coefficient, float enough) const {
    const int64_t first = genome * genes.max_links;
    const int own_size = genes.NumGenes(genome);
    if (std::abs(size - own_size) >= enough) return std::abs(size - own_size);
    int num_own = 0;  // that the representative lacks
    auto unmatched = [&] { return 2 * num_own + size - own_size; };
    float gaps = 0;
    for (int gene = Team::First(); gene < own_size && unmatched() < enough; gene += Team::Size()) {
      const int theirs = index.Find(genes.markings[first + gene]);
      if (theirs < 0) {
        ++num_own;
      } else {
        gaps += std::fabs(genes.weights[first + gene] - weights[theirs]);
      }
    }
    num_own = Team::Sum(num_own);
    return unmatched() + coefficient * Team::Sum(gaps) / std::max(own_size - num_own, 1);
  }
};

// The first `num_old` slots have `old` representatives. In each later one, the first genome that
// is near to none so far is the founder.
struct Speciation {
  MarkedGenes genes, old;
  int num_slots, num_old;
  float threshold, coefficient;
  int32_t* slots;
  bool* placed;
  Representative* known = nullptr;  // [num_slots]

  INLINE explicit Speciation(Reader& call)
      : genes(MarkedGenes::Read(call)),
        old(MarkedGenes::Read(call)),
        num_slots(old.size),
        num_old(std::clamp(*call.Argument<int32_t>(), 0, num_slots)),
        threshold(*call.Argument<float>()),
        coefficient(*call.Argument<float>()),
        slots(call.Result<int32_t>()),
        placed(call.Result<bool>()) {}

  template <typename Team>
  void Represent(int slot, const MarkedGenes& among, int64_t genome, GeneIndex::Entry* entries,
                 int64_t room) const {
    const int size = among.NumGenes(genome);
    const GeneIndex index(entries, room, size);
    if (Team::First() == 0) known[slot] = {among.weights + genome * among.max_links, index, size};
    index.Build<Team>(among.markings + genome * among.max_links, size);
  }

  void Found(int64_t genome, int slot) const { slots[genome] = slot, placed[genome] = true; }

  template <typename Team>
  bool JoinFirstNear(int64_t genome, int first, int end) const {
    while (first < end && !(Distance<Team>(first, genome, threshold) < threshold)) ++first;
    if (Team::First() == 0) slots[genome] = first, placed[genome] = first < end;
    return first < end;
  }

  template <typename Team>
  void JoinNearest(int64_t genome, int end) const {
    float nearest = AsFloat(kInfinityBits);
    int chosen = 0;
    for (int slot = 0; slot < end; ++slot) {
      const float gap = Distance<Team>(slot, genome, nearest);
      if (gap < nearest) nearest = gap, chosen = slot;
    }
    if (Team::First() == 0) slots[genome] = chosen;
  }

 private:
  template <typename Team>
  float Distance(int slot, int64_t genome, float enough) const {
    const Representative own = known[slot];
    return own.Distance<Team>(genes, genome, coefficient, enough);
  }
};
