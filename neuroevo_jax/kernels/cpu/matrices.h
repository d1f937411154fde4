// Breeding matrices of one layer, as `matrix/variation.py` and `matrix/adaptive.py` do.
#pragma once

#include <vector>

#include "../shared/genomes.h"
#include "../shared/random.h"
#include "../shared/rates.h"

inline Floats Unit(Bits bits) { return (ToFloats((Ints)(bits >> 9)) + 0.5f) * 0x1p-23f; }

// Makes children of the `parents`, one at a time.
class MatrixBreeder {
 public:
  explicit MatrixBreeder(const Matrices& parents)
      : parents_(parents),
        stride_(parents.MaxWidth()),
        size_(parents.NumRows() * stride_),
        columns_((size_ + kLanes - 1) / kLanes) {
    for (int gene = 0; gene < size_; ++gene)
      columns_[gene / kLanes][gene % kLanes] = gene % stride_;
  }

  // The first `cut` columns of `left`, then those of `right` from `start`.
  void Splice(int64_t left, int64_t right, int cut, int start, float* child) const {
    cut = std::clamp(cut, 0, stride_), start = std::clamp(start, 0, stride_);
    const int shift = start - cut, width = Width(right) - shift;
    const float *own = Weights(left), *other = Weights(right);
    if (shift != 0) {
      std::fill_n(child, size_, 0.f);
      std::copy_n(other + std::max(shift, 0), size_ - std::abs(shift), child + std::max(-shift, 0));
      other = child;
    }
    Fill(child, [&](Ints, Ints column, auto load) {
      return column < width ? (column < cut ? load(own) : load(other)) : 0;
    });
  }

  void RedrawWeights(int64_t parent, Seed seed, RedrawRates rates, float* child) const {
    const float* own = Weights(parent);
    const int width = Width(parent), num_sources = parents_.slots.num_inputs * stride_;
    Fill(child, [&](Ints gene, Ints column, auto load) {
      const Bits bits = seed.Of((Bits)gene);
      const Floats chance = Unit(bits), old = load(own);
      const Ints is_on = old != 0, is_source = gene < num_sources;
      const Floats if_on = is_source ? Broadcast(rates.of_source) : Broadcast(rates.of_other);
      const Ints is_kept = (column < width) & ~(is_on & is_source & (chance < rates.disable));
      const Ints is_new = chance < (is_on ? if_on : rates.enable);
      return is_kept ? (is_new ? 2 * Unit(Redraw(bits)) - 1 : old) : 0;
    });
  }

  // Moves `gene_rate` of the weights by about `step`, and gives the child `new_width` nodes.
  void Step(int64_t parent, Seed seed, float gene_rate, float step, int new_width, StepRates rates,
            float* child) const {
    const float* own = Weights(parent);
    const int width = Width(parent), num_inputs = parents_.slots.num_inputs;
    auto noise = [&](int gene) { return Normal(Unit(Redraw(seed.Of(gene)))); };
    std::fill_n(child, size_, 0.f);
    for (int row = 0, first = 0; first < size_; ++row, first += stride_) {
      for (int gene = first; gene < first + width; ++gene) {
        const float chance = Unit(seed.Of(gene));
        if (own[gene] == 0) {
          if (chance < rates.enable) child[gene] = rates.link_deviation * noise(gene);
        } else if (row >= num_inputs || !(1 - chance < rates.disable)) {
          child[gene] = chance < gene_rate ? own[gene] + step * noise(gene) : own[gene];
        }
      }
      if (new_width > width && width < stride_) {
        const float deviation = row > num_inputs ? rates.link_deviation : rates.new_deviation;
        child[first + width] = deviation * noise(first + width);
      }
    }
    if (new_width < width && width > 0) RemoveWeakest(width, child);
  }

  // `own`, which has `width` nodes, plus `scale` times the gaps between two parents' weights.
  void AddDifference(const float* own, int width, int64_t plus, int64_t minus, float scale,
                     float* child) const {
    const float *added = Weights(plus), *taken = Weights(minus);
    const int shared = scale == 0 ? 0 : std::min({width, Width(plus), Width(minus)});
    Fill(child, [&](Ints, Ints column, auto load) {
      const Floats old = load(own), one = load(added), other = load(taken);
      const Ints moves = (column < shared) & (old != 0) & (one != 0) & (other != 0);
      return moves ? old + scale * (one - other) : old;
    });
  }

 private:
  // Sets each vector of genes to `make(their numbers, their columns, what loads them elsewhere)`.
  template <typename Make>
  void Fill(float* child, Make make) const {
    auto fill = [&](int first, size_t num_bytes) __attribute__((always_inline)) {
      const Floats made = make(Lanes() + first, columns_[first / kLanes], [&](const float* from) {
        Floats loaded{};
        std::memcpy(&loaded, from + first, num_bytes);
        return loaded;
      });
      std::memcpy(child + first, &made, num_bytes);
    };
    const int num_left = size_ % kLanes, end = size_ - num_left;
    for (int first = 0; first < end; first += kLanes) fill(first, sizeof(Floats));
    if (num_left > 0) fill(end, num_left * sizeof(float));
  }

  const float* Weights(int64_t parent) const {
    return parents_.weights + Place(parent, parents_.size) * size_;
  }
  int Width(int64_t parent) const { return parents_.Width(Place(parent, parents_.size), 0); }

  // The last node takes the place of the one with the least weight on the outputs.
  void RemoveWeakest(int width, float* child) const {
    int weakest = 0;
    float least = INFINITY;
    for (int column = 0; column < width; ++column) {
      float strength = 0;
      for (int gene = (parents_.slots.bias() + 1) * stride_ + column; gene < size_; gene += stride_)
        strength += std::fabs(child[gene]);
      if (strength < least) least = strength, weakest = column;
    }
    for (float* row = child; row < child + size_; row += stride_) {
      row[weakest] = row[width - 1];
      row[width - 1] = 0;
    }
  }

  Matrices parents_;
  int stride_, size_;
  std::vector<Ints> columns_;  // of each gene
};

// Flags become bits, 16 to a word from the lowest up. The last word is padded with zeros.
inline void PackBits(const uint8_t* flags, int64_t size, uint16_t* words) {
  auto pack = [](const uint8_t* sixteen) {
    uint64_t halves[2];
    std::memcpy(halves, sixteen, sizeof(halves));
    // The product moves the lowest bit of each byte into the highest byte.
    constexpr uint64_t kGather = 0x0102040810204080;
    return static_cast<uint16_t>(halves[0] * kGather >> 56 | halves[1] * kGather >> 56 << 8);
  };
  for (; size >= 16; size -= 16, flags += 16) *words++ = pack(flags);
  if (size == 0) return;
  uint8_t rest[16] = {};
  std::copy_n(flags, size, rest);
  *words = pack(rest);
}
