// Graph genomes compared by their markings: differences of weights, and the count of links.
//
// A `Team` is the threads that share one genome's genes: one on a CPU, and a warp or a block on a
// card. All of them call a method that takes one.
#pragma once

#include "genomes.h"
#include "random.h"

// Each array of genes is [P, L].
struct MarkedGenes {
  const float* weights;
  const int32_t *num_genes, *markings;
  int max_links;
  int64_t size;

  INLINE static MarkedGenes Read(Reader& call) {
    return {call.Argument<float>(), call.Argument<int32_t>(), call.Argument<int32_t>(), call.Size(),
            call.Count()};
  }

  int NumGenes(int64_t genome) const { return std::clamp(num_genes[genome], 0, max_links); }
};

// From a marking to its gene in one genome, which is the last if it has several.
class GeneIndex {
 public:
  struct alignas(8) Entry {
    int32_t marking;
    int gene;
  };

  // The room that makes searches shortest. Any power of two above `size` will do.
  static int64_t BestRoom(int size) {
    int64_t room = 16;
    while (room <= int64_t{4} * size) room *= 2;
    return room;
  }

  GeneIndex() = default;
  GeneIndex(Entry* entries, int64_t room, int size)
      : entries_(entries), mask_(std::min(room, BestRoom(size)) - 1) {}

  template <typename Team>
  void Build(const int32_t* markings, int size) const {
    Team::Wait();  // for those that still read the last genome's
    for (int64_t at = Team::First(); at <= mask_; at += Team::Size()) entries_[at] = {0, -1};
    Team::Wait();
    for (int gene = Team::First(); gene < size; gene += Team::Size()) {
      uint32_t place = Start(markings[gene]);
      int known;
      while ((known = Team::Exchange(&entries_[place].gene, -1, gene)) >= 0 &&
             markings[known] != markings[gene])
        place = (place + 1) & mask_;
      if (known < 0) entries_[place].marking = markings[gene];
      if (known >= 0) Team::Raise(&entries_[place].gene, gene);
    }
    Team::Wait();
  }

  // -1 if there is none.
  int Find(int32_t marking) const {
    for (uint32_t place = Start(marking);; place = (place + 1) & mask_) {
      const Entry entry = entries_[place];
      if (entry.gene < 0 || entry.marking == marking) return entry.gene;
    }
  }

 private:
  uint32_t Start(int32_t marking) const { return (uint32_t(marking) * kGolden >> 8) & mask_; }

  Entry* entries_;
  uint32_t mask_;
};

// Finds one genome's genes by their markings.
template <typename Team>
class GeneFinder {
 public:
  GeneFinder(GeneIndex::Entry* entries, int64_t room) : entries_(entries), room_(room) {}

  void Open(const MarkedGenes& genes, int64_t genome) {
    first_ = genome * genes.max_links, markings_ = genes.markings + first_;
    size_ = genes.NumGenes(genome), is_indexed_ = false;
    // A lone thread can put that off, and may never need it.
    if (!Team::kIsAlone) Index();
  }

  // A place in the population's arrays, or -1. Relatives mostly have a gene in the same place.
  int64_t Find(int32_t marking, int likely) {
    if (likely < size_ && markings_[likely] == marking) return first_ + likely;
    if (Team::kIsAlone && !is_indexed_) Index();
    int gene = index_.Find(marking);
    return gene < 0 ? -1 : first_ + gene;
  }

 private:
  void Index() {
    index_ = GeneIndex(entries_, room_, size_), is_indexed_ = true;
    index_.Build<Team>(markings_, size_);
  }

  GeneIndex::Entry* entries_;
  int64_t room_, first_ = 0;
  GeneIndex index_{};
  const int32_t* markings_ = nullptr;
  int size_ = 0;
  bool is_indexed_ = false;
};

inline float Limited(float weight, float limit) {
  return std::min(std::max(weight, -limit), limit);
}

// A weight that gradient descent took past the limit is not pulled back to it.
inline float Moved(float old, float changed, float limit) {
  return Limited(changed, std::max(limit, std::fabs(old)));
}

// `Operators.add_difference`, in place: `weights` are the children's own.
struct DifferenceTask {
  MarkedGenes children, donors;
  const int32_t *plus, *minus;
  const float* scales;
  float limit;
  float* weights;

  INLINE explicit DifferenceTask(Reader& call)
      : children(MarkedGenes::Read(call)),
        donors(MarkedGenes::Read(call)),
        plus(call.Argument<int32_t>()),
        minus(call.Argument<int32_t>()),
        scales(call.Argument<float>()),
        limit(*call.Argument<float>()),
        weights(call.Result<float>()) {}

  template <typename Team>
  void Move(int64_t child, GeneFinder<Team>& added, GeneFinder<Team>& taken) const {
    const float scale = scales[child];
    if (scale == 0) return;
    added.Open(donors, Place(plus[child], donors.size));
    taken.Open(donors, Place(minus[child], donors.size));
    const int64_t first = child * children.max_links;
    const int size = children.NumGenes(child);
    for (int gene = Team::First(); gene < size; gene += Team::Size()) {
      const int32_t marking = children.markings[first + gene];
      const int64_t one = added.Find(marking, gene), other = taken.Find(marking, gene);
      if (one < 0 || other < 0) continue;
      float& weight = weights[first + gene];
      weight = Moved(weight, weight + scale * (donors.weights[one] - donors.weights[other]), limit);
    }
  }
};

// The distinct markings among the members' enabled links, and each member's number of those.
struct CountTask {
  MarkedGenes genes;
  const uint8_t *active, *members;

  INLINE explicit CountTask(Reader& call)
      : genes(MarkedGenes::Read(call)),
        active(call.Argument<uint8_t>()),
        members(call.Argument<uint8_t>()) {}

  // One genome's number. `insert` gets each marking but 0, which is no link's.
  template <typename Team, typename Insert>
  int Count(int64_t genome, Insert insert) const {
    const int64_t first = genome * genes.max_links;
    const int size = members[genome] ? genes.NumGenes(genome) : 0;
    int count = 0;
    for (int gene = Team::First(); gene < size; gene += Team::Size()) {
      if (!active[first + gene] || genes.weights[first + gene] == 0) continue;
      ++count;
      if (const int32_t marking = genes.markings[first + gene]) insert(marking);
    }
    return Team::Sum(count);
  }
};
