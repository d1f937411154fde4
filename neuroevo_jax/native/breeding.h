// Making one child of graph genomes: `variation.py` and `structure.py`, on its live genes alone.
#pragma once

#include "genomes.h"
#include "markings.h"

// In the order of `GraphOperators._rates`.
struct Rates {
  float inherit_disabled, redraw, deviation, limit, enable, disable;
  float add_node, add_link, bias_deviation, link_deviation;
  float beside, delete_node, delete_link, activation;
};

struct Seeds {
  Seed crossing, weights, toggling, growth;
};

// Where a population's arrays are, for reading or for writing.
struct Population {
  float* weights;
  int32_t *num_hidden, *num_genes, *sources, *targets;
  uint8_t* active;
  int32_t *activations, *markings, *hidden_ids;
};

class Child {
 public:
  // The genome `index` of `children` becomes a copy of a parent, with zeros as padding.
  Child(const Graphs& shape, const Population& parents, int64_t parent, const Population& children,
        int64_t index)
      : shape_(shape),
        slots_(shape.slots),
        num_hidden_(children.num_hidden[index] = shape.NumHidden(parent)),
        size_(children.num_genes[index] = shape.NumGenes(parent)) {
    auto copy = [&](auto* from, auto* to, int64_t width, int live) {
      std::copy_n(from + parent * width, live, to + index * width);
      std::fill_n(to + index * width + live, width - live, 0);
      return to + index * width;
    };
    weights_ = copy(parents.weights, children.weights, shape.max_links, size_);
    sources_ = copy(parents.sources, children.sources, shape.max_links, size_);
    targets_ = copy(parents.targets, children.targets, shape.max_links, size_);
    active_ = copy(parents.active, children.active, shape.max_links, size_);
    markings_ = copy(parents.markings, children.markings, shape.max_links, size_);
    ids_ = copy(parents.hidden_ids, children.hidden_ids, slots_.max_hidden, num_hidden_);
    if (shape.num_choices > 1) {
      activations_ =
          copy(parents.activations, children.activations, slots_.max_hidden, num_hidden_);
    }
  }

  void Cross(const Population& parents, int64_t mate, Seed seed, const Rates& rates,
             GeneFinder& finder) {
    finder.Open({parents.weights, parents.num_genes, parents.markings, shape_.max_links}, mate);
    for (int gene = 0; gene < size_; ++gene) {
      int64_t theirs = finder.Find(markings_[gene], gene);
      if (theirs < 0) continue;
      uint32_t bits = seed.Of(gene);
      const float both[] = {weights_[gene], parents.weights[theirs]};
      weights_[gene] = both[bits & 1];
      if (parents.active[theirs] != active_[gene]) {
        active_[gene] = Unit(bits) >= rates.inherit_disabled;
      }
    }
  }

  void MutateWeights(Seed seed, float gene_rate, float step, const Rates& rates) {
    for (int gene = 0; gene < size_; ++gene) {
      uint32_t bits = seed.Of(gene);
      if (!(Unit(bits) < gene_rate)) continue;
      float noise = Normal(Unit(Redraw(bits))), weight = weights_[gene];
      bool is_redrawn = Unit(bits) < gene_rate * rates.redraw;
      float changed = is_redrawn ? rates.deviation * noise : weight + step * noise;
      weights_[gene] = Limited(changed, std::max(rates.limit, std::fabs(weight)));
    }
  }

  void ToggleLinks(Seed seed, const Rates& rates) {
    for (int gene = 0; gene < size_; ++gene) {
      float rate = active_[gene] ? rates.disable : rates.enable;
      if (rate > 0 && Unit(seed.Of(gene)) < rate) active_[gene] = !active_[gene];
    }
  }

  void Shrink(Seed seed, const Rates& rates) {
    auto number = [&](int place) { return Unit(seed.Of(kShrinking + place)); };
    int num_extra = size_ - slots_.first_hidden() * slots_.num_outputs, gene = -1, node = -1;
    if (num_extra > 0 && size_ > 0 && number(0) < rates.delete_link * num_extra) {
      auto strength = [&](int each) { return active_[each] ? std::fabs(weights_[each]) : 0; };
      int one = Below(number(1), size_), other = Below(number(2), size_);
      gene = strength(other) < strength(one) ? other : one;
    }
    if (number(3) < rates.delete_node * num_hidden_) {
      node = slots_.first_hidden() + Below(number(4), num_hidden_);
    }
    if (gene >= 0 || node >= 0) Delete(gene, node);
  }

  void ChangeActivation(Seed seed, const Rates& rates) {
    auto number = [&](int place) { return Unit(seed.Of(kActivating + place)); };
    if (!activations_ || num_hidden_ == 0 || !(number(0) < rates.activation)) return;
    int32_t& own = activations_[Below(number(1), num_hidden_)];
    int last = shape_.num_choices - 1;
    own = (std::clamp(own, 0, last) + 1 + Below(number(2), last)) % shape_.num_choices;
  }

  // Sets `held_back` to whether `max_hidden` and whether `max_links` prevented a mutation.
  void Grow(Seed seed, const Rates& rates, bool* held_back) {
    auto number = [&](int place) { return Unit(seed.Of(place)); };
    int gene = 0, source = 0, target = 0;
    int32_t id = 0;
    bool try_node = number(0) < rates.add_node && ChooseSplit(number(4), gene, id);
    bool try_link = number(1) < rates.add_link && ChooseLink(seed, source, target);
    float bias = try_node ? Limited(rates.bias_deviation * Normal(number(2)), rates.limit) : 0;
    bool adds_link = try_link && size_ < shape_.max_links;
    bool node_fits = num_hidden_ < slots_.max_hidden;
    bool genes_fit = size_ + adds_link + 2 + (bias != 0) <= shape_.max_links;
    held_back[0] = try_node && !node_fits;
    held_back[1] = (try_node && !genes_fit) || (try_link && !adds_link);
    if (try_node && node_fits && genes_fit) {
      int node = OpenSlot(gene, number(5), id, Below(number(kNewNode), shape_.num_choices));
      bool is_beside = number(kNewNode + 1) < rates.beside;
      float weight = Limited(rates.link_deviation * Normal(number(kNewNode + 2)), rates.limit);
      LinkNode(gene, node, is_beside ? weight : weights_[gene], bias, is_beside);
      for (int* slot : {&source, &target}) *slot += *slot >= node && *slot < HiddenEnd() - 1;
    }
    if (adds_link)
      Insert(source, target, Limited(rates.link_deviation * Normal(number(3)), rates.limit));
  }

 private:
  static constexpr int kLinkAttempts = 16, kSalts = 4;
  // Where the random numbers for each purpose begin; as in structure.py.
  static constexpr int kNewNode = 38, kShrinking = 41, kActivating = 46;

  static float Limited(float weight, float limit) {
    return std::min(std::max(weight, -limit), limit);
  }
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
      id = HashPair(markings_[chosen], ~salt) | std::numeric_limits<int32_t>::min();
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
  int OpenSlot(int gene, float place, int32_t id, int32_t activation) {
    int end = HiddenEnd(), earliest = std::clamp(sources_[gene], slots_.bias(), end - 1) + 1;
    int node = earliest + Below(place, std::clamp(targets_[gene], earliest, end) - earliest + 1);
    for (int32_t* ends : {sources_, targets_}) {
      for (int each = 0; each < size_; ++each) ends[each] += ends[each] >= node && ends[each] < end;
    }
    if (activations_) InsertAt(activations_, num_hidden_, node - slots_.first_hidden(), activation);
    InsertAt(ids_, num_hidden_++, node - slots_.first_hidden(), id);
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
    for (int32_t* array : {ids_, activations_}) {
      int place = node - slots_.first_hidden();
      if (array) *std::copy(array + place + 1, array + num_hidden_, array + place) = 0;
    }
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

  const Graphs& shape_;
  const Slots slots_;
  int32_t &num_hidden_, &size_;
  float* weights_;
  int32_t *sources_, *targets_, *markings_, *ids_;
  int32_t* activations_ = nullptr;
  uint8_t* active_;
};
