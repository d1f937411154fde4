// Graph genomes compared by their markings: species, and the count of distinct links.
#pragma once

#include <limits>
#include <vector>

#include "random.h"
#include "threads.h"

// Each array of genes is [P, L].
struct MarkedGenes {
  const float* weights;
  const int32_t *num_genes, *markings;
  int max_links;

  int NumGenes(int64_t genome) const { return std::clamp(num_genes[genome], 0, max_links); }
};

// From a marking to its gene in one genome.
class GeneIndex {
 public:
  void Build(const int32_t* markings, int size) {
    for (mask_ = 15; mask_ < 4u * size;) mask_ = 2 * mask_ + 1;
    entries_.assign(mask_ + 1, {0, -1});
    for (int gene = 0; gene < size; ++gene)
      entries_[Place(markings[gene])] = {markings[gene], gene};
  }

  // -1 if there is none.
  int Find(int32_t marking) const { return entries_[Place(marking)].gene; }

 private:
  struct Entry {
    int32_t marking;
    int gene;
  };

  uint32_t Place(int32_t marking) const {
    uint32_t place = (static_cast<uint32_t>(marking) * kGolden >> 8) & mask_;
    while (entries_[place].gene >= 0 && entries_[place].marking != marking)
      place = (place + 1) & mask_;
    return place;
  }

  std::vector<Entry> entries_;
  uint32_t mask_ = 0;
};

// Finds one genome's genes by their markings, and builds its index only if it must.
class GeneFinder {
 public:
  void Open(const MarkedGenes& genes, int64_t genome) {
    first_ = genome * genes.max_links, markings_ = genes.markings + first_;
    size_ = genes.NumGenes(genome), is_indexed_ = false;
  }

  // A place in the population's arrays, or -1. Relatives mostly have a gene in the same place.
  int64_t Find(int32_t marking, int likely) {
    if (likely < size_ && markings_[likely] == marking) return first_ + likely;
    if (!is_indexed_) index_.Build(markings_, size_);
    is_indexed_ = true;
    int gene = index_.Find(marking);
    return gene < 0 ? -1 : first_ + gene;
  }

 private:
  GeneIndex index_;
  const int32_t* markings_ = nullptr;
  int64_t first_ = 0;
  int size_ = 0;
  bool is_indexed_ = false;
};

class Representative {
 public:
  Representative(const MarkedGenes& genes, int64_t genome)
      : weights_(genes.weights + genome * genes.max_links), size_(genes.NumGenes(genome)) {
    index_.Build(genes.markings + genome * genes.max_links, size_);
  }

  // The compatibility distance or, if that is at least `enough`, perhaps a smaller one that is too.
  float Distance(const MarkedGenes& genes, int64_t genome, float coefficient, float enough) const {
    int size = genes.NumGenes(genome), num_own = 0;
    float difference = 0;
    for (int gene = 0; gene < size; ++gene) {
      int unmatched = std::max(std::abs(size_ - size), 2 * num_own + size_ - size);
      if (unmatched >= enough) return unmatched;
      int64_t place = genome * genes.max_links + gene;
      int theirs = index_.Find(genes.markings[place]);
      if (theirs < 0) {
        ++num_own;
      } else {
        difference += std::fabs(genes.weights[place] - weights_[theirs]);
      }
    }
    return (2 * num_own + size_ - size) + coefficient * difference / std::max(size - num_own, 1);
  }

 private:
  const float* weights_;
  int size_;
  GeneIndex index_;
};

// `Operators.assign_species`.
struct Speciation {
  MarkedGenes population;
  int64_t size;
  size_t num_slots;
  float threshold, coefficient;
  int32_t* slots;
  bool* placed;
  std::vector<Representative> known;

  void JoinFirstNear(int64_t genome, size_t first_slot) {
    placed[genome] = false;
    for (size_t slot = first_slot; slot < known.size() && !placed[genome]; ++slot) {
      placed[genome] = known[slot].Distance(population, genome, coefficient, threshold) < threshold;
      slots[genome] = slot;
    }
  }

  void JoinNearest(int64_t genome) {
    float nearest = std::numeric_limits<float>::infinity();
    slots[genome] = 0;
    for (size_t slot = 0; slot < known.size(); ++slot) {
      float gap = known[slot].Distance(population, genome, coefficient, nearest);
      if (gap < nearest) nearest = gap, slots[genome] = slot;
    }
  }

  // In order, since each genome that matches no species founds one that later genomes can join.
  void PlaceTheRest() {
    size_t num_old = known.size();
    for (int64_t genome = 0; genome < size; ++genome) {
      if (placed[genome]) continue;
      JoinFirstNear(genome, num_old);
      if (!placed[genome] && known.size() < num_slots) {
        known.emplace_back(population, genome);
        JoinFirstNear(genome, known.size() - 1);
      }
      if (!placed[genome]) JoinNearest(genome);
    }
  }
};

// A set of markings, of which none is 0.
class MarkingSet {
 public:
  void Insert(int32_t marking) {
    size_t mask = places_.size() - 1,
           place = (static_cast<uint32_t>(marking) * 0x9E3779B97F4A7C15 >> 32) & mask;
    while (places_[place] != marking && places_[place] != 0) place = (place + 1) & mask;
    if (places_[place] == marking) return;
    places_[place] = marking;
    if (++size_ * 4 <= places_.size()) return;
    std::vector<int32_t> old(4 * places_.size());
    old.swap(places_);
    size_ = 0;
    for (int32_t known : old) Insert(known);
  }

  size_t size() const { return size_; }

 private:
  std::vector<int32_t> places_ = std::vector<int32_t>(1024);
  size_t size_ = 0;
};
