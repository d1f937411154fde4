// Making one child of graph genomes: `variation.py` and `structure.py`, on its live genes alone.
#pragma once

#include "genomes.h"
#include "markings.h"
#include "rates.h"

struct Seeds {
  Seed crossing, weights, toggling, growth;
};

struct Parents : Graphs {
  const int32_t *markings, *hidden_ids;

  INLINE explicit Parents(Reader& call)
      : Graphs(call), markings(call.Argument<int32_t>()), hidden_ids(call.Argument<int32_t>()) {}

  MarkedGenes Marked() const { return {weights, num_genes, markings, max_links, size}; }
};

// The same arrays, for writing.
struct Children {
  float* weights;
  int32_t *num_hidden, *num_genes, *sources, *targets;
  uint8_t* active;
  int32_t *activations, *aggregations;
  float* time_constants;
  int32_t *markings, *hidden_ids;
};

// The methods that take a `Team` give each of its threads the same genes, so they need not wait.
class Child {
 public:
  // The genome `index` of `children`, with as many nodes and genes as its parent.
  INLINE Child(const Parents& parents, int64_t parent, const Children& children, int64_t index)
      : shape_(parents),
        slots_(parents.slots),
        num_hidden_(parents.NumHidden(parent)),
        size_(parents.NumGenes(parent)),
        weights_(children.weights + index * parents.max_links),
        sources_(children.sources + index * parents.max_links),
        targets_(children.targets + index * parents.max_links),
        markings_(children.markings + index * parents.max_links),
        ids_(children.hidden_ids + index * slots_.max_hidden),
        activations_(parents.num_choices > 1 ? children.activations + index * slots_.max_hidden
                                             : nullptr),
        aggregations_(parents.num_kinds > 1 ? children.aggregations + index * slots_.max_hidden
                                            : nullptr),
        times_(parents.has_time_constants ? children.time_constants + index * slots_.max_hidden
                                          : nullptr),
        active_(children.active + index * parents.max_links) {}

  int num_hidden() const { return num_hidden_; }
  int num_genes() const { return size_; }

  // With zeros as padding. Past so many stale genes and nodes, it has those already.
  template <typename Team>
  void Copy(int64_t parent, int stale_genes, int stale_nodes) {
    auto copier = [parent](int width, int live, int stale) {
      return [=, end = std::min(stale, width)](const auto* __restrict from, auto* __restrict to) {
        if (!to) return;
        from += parent * width;
        for (int at = Team::First(); at < live; at += Team::Size()) to[at] = from[at];
        for (int at = live + Team::First(); at < end; at += Team::Size()) to[at] = 0;
      };
    };
    const auto copy_genes = copier(shape_.max_links, size_, stale_genes);
    copy_genes(shape_.weights, weights_), copy_genes(shape_.active, active_);
    copy_genes(shape_.sources, sources_), copy_genes(shape_.targets, targets_);
    copy_genes(shape_.markings, markings_);
    const auto copy_nodes = copier(slots_.max_hidden, num_hidden_, stale_nodes);
    copy_nodes(shape_.hidden_ids, ids_), copy_nodes(shape_.activations, activations_);
    copy_nodes(shape_.aggregations, aggregations_), copy_nodes(shape_.time_constants, times_);
  }

  template <typename Team>
  void Cross(int64_t mate, Seed seed, const GraphRates& rates, GeneFinder<Team>& finder) {
    finder.Open(shape_.Marked(), mate);
    for (int gene = Team::First(); gene < size_; gene += Team::Size()) {
      int64_t theirs = finder.Find(markings_[gene], gene);
      if (theirs < 0) continue;
      uint32_t bits = seed.Of(gene);
      weights_[gene] = *(bits & 1 ? shape_.weights + theirs : weights_ + gene);
      if (shape_.active[theirs] != active_[gene]) {
        active_[gene] = Unit(bits) >= rates.inherit_disabled_rate;
      }
    }
  }

  template <typename Team>
  void MutateWeights(Seed seed, float gene_rate, float step, const GraphRates& rates) {
    for (int gene = Team::First(); gene < size_; gene += Team::Size()) {
      uint32_t bits = seed.Of(gene);
      if (!(Unit(bits) < gene_rate)) continue;
      float noise = Normal(Unit(Redraw(bits))), weight = weights_[gene];
      bool is_redrawn = Unit(bits) < gene_rate * rates.redraw_rate;
      float changed = is_redrawn ? rates.initial_deviation * noise : weight + step * noise;
      weights_[gene] = Moved(weight, changed, rates.max_weight);
    }
  }

  template <typename Team>
  void ToggleLinks(Seed seed, const GraphRates& rates) {
    for (int gene = Team::First(); gene < size_; gene += Team::Size()) {
      float rate = active_[gene] ? rates.disable_rate : rates.enable_rate;
      if (rate > 0 && Unit(seed.Of(gene)) < rate) active_[gene] = !active_[gene];
    }
  }

  void Shrink(Seed seed, const GraphRates& rates) {
    auto number = [&](int place) { return Unit(seed.Of(kShrinking + place)); };
    int num_extra = size_ - slots_.first_hidden() * slots_.num_outputs, gene = -1, node = -1;
    if (num_extra > 0 && size_ > 0 && number(0) < rates.delete_link_rate * num_extra) {
      auto strength = [&](int each) { return active_[each] ? std::fabs(weights_[each]) : 0; };
      int one = Below(number(1), size_), other = Below(number(2), size_);
      gene = strength(other) < strength(one) ? other : one;
    }
    if (number(3) < rates.delete_node_rate * num_hidden_) {
      node = slots_.first_hidden() + Below(number(4), num_hidden_);
    }
    if (gene >= 0 || node >= 0) Delete(gene, node);
  }

  void ChangeNodes(Seed seed, const GraphRates& rates) {
    auto number = [&](int place) { return Unit(seed.Of(place)); };
    auto change_choice = [&](int32_t* choices, int last, float rate, int draws) {
      if (!choices || !(number(draws) < rate)) return;
      int32_t& own = choices[Below(number(draws + 1), num_hidden_)];
      own = (std::clamp(own, 0, last) + 1 + Below(number(draws + 2), last)) % (last + 1);
    };
    if (num_hidden_ == 0) return;
    change_choice(activations_, shape_.num_choices - 1, rates.activation_rate, kActivating);
    change_choice(aggregations_, shape_.num_kinds - 1, rates.aggregation_rate, kAggregating);
    if (!times_ || !(number(kTiming) < rates.time_constant_rate)) return;
    float& own = times_[Below(number(kTiming + 1), num_hidden_)];
    const float moved = own * std::pow(2.f, Normal(number(kTiming + 2)));
    own = std::max(1.f, std::min(moved, rates.max_time_constant));
  }

  // Sets `held_back` to whether `max_hidden` and whether `max_links` prevented a mutation.
  void Grow(Seed seed, const GraphRates& rates, bool* held_back) {
    auto number = [&](int place) { return Unit(seed.Of(place)); };
    int gene = 0, source = 0, target = 0;
    int32_t id = 0;
    bool try_node = number(0) < rates.add_node_rate && ChooseSplit(number(4), gene, id);
    bool try_link = number(1) < rates.add_link_rate && ChooseLink(seed, source, target);
    float bias = try_node ? Limited(rates.bias_deviation * Normal(number(2)), rates.max_weight) : 0;
    bool adds_link = try_link && size_ < shape_.max_links;
    bool node_fits = num_hidden_ < slots_.max_hidden;
    bool genes_fit = size_ + adds_link + 2 + (bias != 0) <= shape_.max_links;
    held_back[0] = try_node && !node_fits;
    held_back[1] = (try_node && !genes_fit) || (try_link && !adds_link);
    if (try_node && node_fits && genes_fit) {
      const int node = OpenSlot(gene, number(5)), place = node - slots_.first_hidden();
      auto give = [&](auto* array, auto value) {
        if (array) InsertAt(array, num_hidden_, place, value);
      };
      give(ids_, id), give(activations_, Below(number(kNewNode), shape_.num_choices));
      give(aggregations_, Below(number(kNewKind), shape_.num_kinds));
      if (times_) give(times_, std::pow(rates.max_time_constant, number(kNewKind + 1)));
      ++num_hidden_;
      bool is_beside = number(kNewNode + 1) < rates.beside_rate;
      float weight = Limited(rates.link_deviation * Normal(number(kNewNode + 2)), rates.max_weight);
      LinkNode(gene, node, is_beside ? weight : weights_[gene], bias, is_beside);
      source += source >= node && source < HiddenEnd() - 1;
      target += target >= node && target < HiddenEnd() - 1;
    }
    if (adds_link)
      Insert(source, target, Limited(rates.link_deviation * Normal(number(3)), rates.max_weight));
  }

 private:
  static constexpr int kLinkAttempts = 16, kSalts = 4;
  // Where the random numbers for each purpose begin; as in structure.py.
  static constexpr int kNewNode = 38, kShrinking = 41, kActivating = 46;
  static constexpr int kAggregating = 49, kTiming = 52, kNewKind = 55;

  static int32_t HashPair(uint32_t first, uint32_t second) { return Mix(Redraw(first) ^ second); }

  int HiddenEnd() const { return slots_.first_hidden() + num_hidden_; }

  int32_t IdOf(int slot) const {
    if (slot >= slots_.first_output()) return slot - slots_.max_hidden;
    return slot > slots_.bias() ? ids_[slot - slots_.first_hidden()] : slot;
  }

  bool ChooseSplit(float pick, int& chosen, int32_t& id) const {
    uint32_t luckiest = 0, start = pick * 0x1p32f;
    for (int gene = 0; gene < size_; ++gene) {
      uint32_t luck = Mix(gene + start) | 1;
      if (active_[gene] && sources_[gene] != slots_.bias() && luck > luckiest)
        luckiest = luck, chosen = gene;
    }
    for (int salt = 0; salt < kSalts && luckiest > 0; ++salt) {
      id = HashPair(markings_[chosen], ~salt) | int32_t{-0x7fffffff - 1};
      if (std::find(ids_, ids_ + num_hidden_, id) == ids_ + num_hidden_) return true;
    }
    return false;
  }

  bool ChooseLink(Seed seed, int& source, int& target) const {
    auto slot = [&](int live) {
      return live < HiddenEnd() ? live : live - HiddenEnd() + slots_.first_output();
    };
    int num_sources = HiddenEnd() + shape_.recurrent * slots_.num_outputs;
    for (int attempt = 0; attempt < kLinkAttempts; ++attempt) {
      float from = Unit(seed.Of(6 + attempt)), to = Unit(seed.Of(6 + kLinkAttempts + attempt));
      source = slot(Below(from, num_sources));
      target = slot(slots_.first_hidden() + Below(to, num_hidden_ + slots_.num_outputs));
      int num_same = 0;
      for (int gene = 0; gene < size_; ++gene)
        num_same += (sources_[gene] == source) & (targets_[gene] == target);
      if (num_same == 0 && shape_.MayLink(source, target, num_hidden_)) return true;
    }
    return false;
  }

  // A new node's slot, somewhere between the ends of a gene's link.
  int OpenSlot(int gene, float place) {
    int end = HiddenEnd(), earliest = std::clamp(sources_[gene], slots_.bias(), end - 1) + 1;
    int node = earliest + Below(place, std::clamp(targets_[gene], earliest, end) - earliest + 1);
    auto make_room = [=, size = size_](int32_t* ends) {
      for (int each = 0; each < size; ++each) ends[each] += ends[each] >= node && ends[each] < end;
    };
    make_room(sources_), make_room(targets_);
    return node;
  }

  void LinkNode(int gene, int node, float weight, float bias, bool keeps_gene) {
    active_[gene] = keeps_gene;
    int target = targets_[gene];
    Insert(sources_[gene], node, 1);
    Insert(node, target, weight);
    if (bias != 0) Insert(slots_.bias(), node, bias);
  }

  // A gene, and a hidden node with all its links. Either may be -1 for none.
  void Delete(int gene, int node) {
    const int end = HiddenEnd();
    auto moved = [&](int slot) { return slot - (node >= 0 && slot > node && slot < end); };
    int kept = 0;
    for (int each = 0; each < size_; ++each) {
      if (each == gene || (node >= 0 && (sources_[each] == node || targets_[each] == node)))
        continue;
      sources_[kept] = moved(sources_[each]), targets_[kept] = moved(targets_[each]);
      weights_[kept] = weights_[each], active_[kept] = active_[each];
      markings_[kept++] = markings_[each];
    }
    for (; size_ > kept; --size_) {
      int last = size_ - 1;
      weights_[last] = sources_[last] = targets_[last] = markings_[last] = active_[last] = 0;
    }
    if (node < 0) return;
    auto close_gap = [&, place = node - slots_.first_hidden()](auto* array) {
      if (array) *std::copy(array + place + 1, array + num_hidden_, array + place) = 0;
    };
    close_gap(ids_), close_gap(activations_), close_gap(aggregations_), close_gap(times_);
    --num_hidden_;
  }

  template <typename T>
  static void InsertAt(T* array, int size, int place, T value) {
    std::copy_backward(array + place, array + size, array + size + 1);
    array[place] = value;
  }

  // A new gene, after those whose target is no later.
  void Insert(int32_t source, int32_t target, float weight) {
    int place =
        std::count_if(targets_, targets_ + size_, [&](int other) { return other <= target; });
    int32_t marking = HashPair(IdOf(source), IdOf(target));
    InsertAt(weights_, size_, place, weight);
    InsertAt(sources_, size_, place, source);
    InsertAt(targets_, size_, place, target);
    InsertAt(active_, size_, place, uint8_t{1});
    InsertAt(markings_, size_++, place, marking == 0 ? 1 : marking);
  }

  const Parents& shape_;
  const Slots slots_;
  int num_hidden_, size_;
  float* weights_;
  int32_t *sources_, *targets_, *markings_, *ids_, *activations_, *aggregations_;
  float* times_;
  uint8_t* active_;
};

struct BreedTask {
  Parents parents;
  GraphRates rates;
  const int32_t *fitter, *mates;  // these, and all below, have an entry for each child
  const uint8_t* may_mutate;
  const float *gene_rates, *steps;
  const Seeds* seeds;
  int64_t size;
  Children children;
  bool* held_back;  // [size, 2]

  INLINE explicit BreedTask(Reader& call)
      : parents(call),
        rates(*call.Argument<GraphRates>()),
        fitter(call.Argument<int32_t>()),
        mates(call.Argument<int32_t>()),
        may_mutate(call.Argument<uint8_t>()),
        gene_rates(call.Argument<float>()),
        steps(call.Argument<float>()),
        seeds(call.Argument<Seeds>()),
        size(call.Count()),
        children{call.Result<float>(),   call.Result<int32_t>(), call.Result<int32_t>(),
                 call.Result<int32_t>(), call.Result<int32_t>(), call.Result<uint8_t>(),
                 call.Result<int32_t>(), call.Result<int32_t>(), call.Result<float>(),
                 call.Result<int32_t>(), call.Result<int32_t>()},
        held_back(call.Result<bool>()) {}

  // All that is done gene by gene. A child that `is_in_place` is written over a tidy genome.
  template <typename Team>
  void Inherit(int64_t i, GeneFinder<Team>& finder, bool is_in_place = false) const {
    const int64_t parent = Place(fitter[i], parents.size), mate = Place(mates[i], parents.size);
    Child child(parents, parent, children, i);
    child.Copy<Team>(parent, is_in_place ? children.num_genes[i] : parents.max_links,
                     is_in_place ? children.num_hidden[i] : parents.slots.max_hidden);
    if (mate != parent) child.Cross(mate, seeds[i].crossing, rates, finder);
    if (!may_mutate[i]) return;
    child.MutateWeights<Team>(seeds[i].weights, gene_rates[i], steps[i], rates);
    child.ToggleLinks<Team>(seeds[i].toggling, rates);
  }

  // After that, by one thread.
  void Restructure(int64_t i) const {
    Child child(parents, Place(fitter[i], parents.size), children, i);
    held_back[2 * i] = held_back[2 * i + 1] = false;
    if (may_mutate[i]) {
      child.Shrink(seeds[i].growth, rates);
      child.ChangeNodes(seeds[i].growth, rates);
      child.Grow(seeds[i].growth, rates, held_back + 2 * i);
    }
    children.num_hidden[i] = child.num_hidden(), children.num_genes[i] = child.num_genes();
  }
};
