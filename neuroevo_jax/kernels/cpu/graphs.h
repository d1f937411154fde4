// Breeding and comparing graph genomes on a CPU: a thread does the whole of a genome.
#pragma once

#include <vector>

#include "../shared/breeding.h"
#include "../shared/species.h"
#include "recycling.h"
#include "sorting.h"
#include "threads.h"

// Room for the index of a genome with so many genes.
struct Table {
  int64_t room;
  std::unique_ptr<GeneIndex::Entry[]> entries;

  explicit Table(int size) : room(GeneIndex::BestRoom(size)), entries(new GeneIndex::Entry[room]) {}
  GeneFinder<Alone> Finder() const { return {entries.get(), room}; }
};

// `make(finder, index)` for each child of the task.
template <typename Make>
ffi::Future EachChild(Pool pool, const BreedTask& task, Make make) {
  const double cost = task.size * 4.0 * (100 + task.parents.LinksOf(0));
  return ShareOut(pool, task.size, 32, cost, [=] {
    return [=, table = Table(task.parents.max_links)](int64_t first, int64_t end) {
      GeneFinder<Alone> finder = table.Finder();
      for (int64_t i = first; i < end; ++i) make(finder, i);
    };
  });
}

inline ffi::Future Breed(Pool pool, Reader call) {
  BreedTask task(call);
  const bool is_in_place = task.children.weights == task.parents.weights;
  const auto stash = is_in_place ? std::make_shared<Stash>(task) : nullptr;
  return EachChild(pool, task, [=, kept = stash](GeneFinder<Alone>& finder, int64_t i) {
    task.Inherit(i, finder, is_in_place), task.Restructure(i);
  });
}

// The first arguments are tidy genomes that become the children. One without a parent stays.
inline ffi::Future BreedOver(Pool pool, Reader call) {
  for (size_t i = 0; i < sizeof(Children) / sizeof(void*); ++i) call.Argument<char>();
  const BreedTask task(call);
  return EachChild(pool, task, [=](GeneFinder<Alone>& finder, int64_t i) {
    task.held_back[2 * i] = task.held_back[2 * i + 1] = false;
    if (task.fitter[i] >= 0) task.Inherit(i, finder, true), task.Restructure(i);
  });
}

inline ffi::Future AddDifferences(Pool pool, Reader call) {
  const DifferenceTask task(call);
  const int64_t size = task.children.size;
  return ShareOut(pool, size, 32, size * 0.5 * task.children.max_links, [=] {
    const int most = task.donors.max_links;
    return [=, one = Table(most), other = Table(most)](int64_t first, int64_t end) {
      GeneFinder<Alone> added = one.Finder(), taken = other.Finder();
      for (int64_t child = first; child < end; ++child) task.Move(child, added, taken);
    };
  });
}

class Species : public Speciation {
 public:
  explicit Species(Reader& call) : Speciation(call), representatives_(num_slots) {
    known = representatives_.data();
    for (int slot = 0; slot < num_old; ++slot) Add(old, slot);
  }

  // In order, since each genome that matches no species founds one that later genomes can join.
  void PlaceTheRest() {
    for (int64_t genome = 0; genome < genes.size; ++genome) {
      const int count = tables_.size();
      if (placed[genome] || JoinFirstNear<Alone>(genome, num_old, count)) continue;
      if (count < num_slots) {
        Found(genome, count), Add(genes, genome);
      } else {
        JoinNearest<Alone>(genome, count);
      }
    }
  }

 private:
  void Add(const MarkedGenes& among, int64_t genome) {
    const Table& table = tables_.emplace_back(among.NumGenes(genome));
    Represent<Alone>(tables_.size() - 1, among, genome, table.entries.get(), table.room);
  }

  std::vector<Representative> representatives_;
  std::vector<Table> tables_;
};

inline ffi::Future AssignSpecies(Pool pool, Reader call) {
  auto task = std::make_shared<Species>(call);
  auto join_old_species = [task](int64_t first, int64_t end) {
    for (int64_t genome = first; genome < end; ++genome)
      task->JoinFirstNear<Alone>(genome, 0, task->num_old);
  };
  return ShareOut(
      pool, task->genes.size, 32, task->genes.size * 20.0 * task->num_old,
      [=] { return join_old_species; }, [task] { task->PlaceTheRest(); });
}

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

  std::vector<uint32_t> Hashes() const {
    std::vector<uint32_t> hashes;
    for (int32_t marking : places_) {
      if (marking != 0) hashes.push_back(Mix(uint32_t(marking)));
    }
    return hashes;
  }

 private:
  std::vector<int32_t> places_ = std::vector<int32_t>(1024);
  size_t size_ = 0;
};

// The members' distinct links. The call's next result gets each genome's number of links.
inline MarkingSet DistinctLinks(const CountTask& task, Reader& call) {
  int32_t* num_links = call.Result<int32_t>();
  MarkingSet seen;
  for (int64_t genome = 0; genome < task.genes.size; ++genome)
    num_links[genome] = task.Count<Alone>(genome, [&](int32_t marking) { seen.Insert(marking); });
  return seen;
}

inline ffi::Future CountLinks(Pool, Reader call) {
  const CountTask task(call);
  int32_t* num_distinct = call.Result<int32_t>();
  *num_distinct = DistinctLinks(task, call).size();
  return Done();
}

// The lowest hashes of those links, in order and padded with 0.
inline ffi::Future SketchLinks(Pool, Reader call) {
  const CountTask task(call);
  const size_t room = call.Count();
  uint32_t* lowest = call.Result<uint32_t>();
  const std::vector<uint32_t> hashes = DistinctLinks(task, call).Hashes();
  std::vector<int32_t> order(hashes.size());
  StableOrder(hashes.data(), hashes.size(), order.data());
  for (size_t i = 0; i < room; ++i) lowest[i] = i < order.size() ? hashes[order[i]] : 0;
  return Done();
}
