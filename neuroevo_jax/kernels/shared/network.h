// One network as a list of its live nodes and links, and its forward pass on a block of rows.
//
// The values lie in slots: the inputs, the bias, the hidden nodes, the outputs as they were a step
// ago, and the new outputs.
#pragma once

#include "activations.h"
#include "reader.h"

struct Slots {
  int num_inputs, max_hidden, num_outputs;

  constexpr int bias() const { return num_inputs; }
  constexpr int first_hidden() const { return num_inputs + 1; }
  constexpr int first_output() const { return first_hidden() + max_hidden; }
  constexpr int first_result() const { return first_output() + num_outputs; }
  constexpr int size() const { return first_result() + num_outputs; }
};

// What every type of population begins with; see `Shape` in calls.py.
struct Shape {
  Slots slots;
  int max_links;
  bool is_varied;  // whether nodes have aggregations or time constants
  Programs programs;
  int64_t size;

  INLINE explicit Shape(Reader& call)
      : slots{call.Size(), call.Size(), call.Size()},
        max_links(call.Size()),
        is_varied(call.Size()),
        programs{call.Size(), nullptr},
        size(call.Count()) {
    programs.words = call.Sizes(programs.num_words);
  }

  int MaxNodes() const { return slots.max_hidden + slots.num_outputs; }
  int MaxPackedLinks() const { return max_links + is_varied * MaxNodes(); }
};

enum class Aggregation : int32_t { kSum, kProduct, kMax, kMin, kMean };

// `sums` become the aggregation of what they hold and `weight` times `source`. A NaN stays one.
template <int kWidth>
INLINE inline void Aggregate(Aggregation kind, float weight, const Block<kWidth>& source,
                             Block<kWidth>& sums) {
  auto join = [&](auto of) INLINE {
    UNROLL for (int v = 0; v < kWidth; ++v) sums.of[v] = of(sums.of[v], weight * source.of[v]);
  };
  switch (kind) {
    case Aggregation::kProduct: return join([](Floats a, Floats b) INLINE { return a * b; });
    case Aggregation::kMax: return join([](Floats a, Floats b) INLINE { return Higher(a, b); });
    case Aggregation::kMin: return join([](Floats a, Floats b) INLINE { return Lower(a, b); });
    default: return join([](Floats a, Floats b) INLINE { return a + b; });
  }
}

struct alignas(8) Link {
  int source;
  float weight;
};

struct alignas(16) Node {
  static constexpr int kMaxFunctions = 32;

  uint32_t slot_and_function;
  int end_of_links;
  float bias, factor;
};

// A block for each slot.
template <int kBlockWidth>
struct FlatValues {
  static constexpr int kWidth = kBlockWidth;
  Block<kWidth>* of;

  // Counted in vectors: GCC then folds the sum into each load, which saves a fifth on Zen 5.
  const Floats* Source(int64_t slot) const {
    return reinterpret_cast<const Floats*>(of) + slot * kWidth;
  }
  Block<kWidth>& Own(int slot) const { return of[slot]; }
};

// It does not own its memory.
struct Network {
  Link* links;
  Node* nodes;
  bool is_varied;
  int num_nodes = 0, num_links = 0;

  // In a varied network, this goes before a node's links. `rate` is one over its time constant.
  void BeginNode(Aggregation kind, float rate) { links[num_links++] = {int(kind), rate}; }

  // A link into the node that `EndNode` ends next. A weight of zero is none.
  void AddLink(int source, float weight) {
    links[num_links] = {source, weight};
    num_links += weight != 0;
  }

  void EndNode(uint32_t slot, float bias, Activation activation) {
    nodes[num_nodes++] = {slot * Node::kMaxFunctions + int(activation.function), num_links, bias,
                          activation.Factor()};
  }

  // Computes every node in place.
  template <typename Values>
  INLINE void Propagate(Values values, const Programs& programs) const {
    if (is_varied) return PropagateVaried(values, programs);
    constexpr int kWidth = Values::kWidth;
    const Link* next = links;
    for (const Node *at = nodes, *last = nodes + num_nodes; at < last; ++at) {
      const Node node = *at;
      Block<kWidth> sums;
      UNROLL for (int v = 0; v < kWidth; ++v) sums.of[v] = Broadcast(node.bias);
      const Link* const end = links + node.end_of_links;
      UNROLL_LINKS
      for (; next < end; ++next) {
        const Link link = *next;
        Block<kWidth> source;
        Copy(values.Source(link.source), source);
        UNROLL for (int v = 0; v < kWidth; ++v) sums.of[v] += link.weight * source.of[v];
      }
      Activate(Function(node.slot_and_function % Node::kMaxFunctions), node.factor, programs, sums,
               values.Own(node.slot_and_function / Node::kMaxFunctions));
    }
  }

 private:
  template <typename Values>
  APART void PropagateVaried(Values values, const Programs& programs) const {
    constexpr int kWidth = Values::kWidth;
    const Link* next = links;
    for (const Node *at = nodes, *last = nodes + num_nodes; at < last; ++at) {
      const Node node = *at;
      const Link heading = *next++, *const first = next, *const end = links + node.end_of_links;
      const Aggregation kind = Aggregation(heading.source);
      Block<kWidth> sums, source, fresh;
      UNROLL for (int v = 0; v < kWidth; ++v) sums.of[v] = Broadcast(0);
      for (; next < end; ++next) {
        Copy(values.Source(next->source), source);
        Aggregate(next == first ? Aggregation::kSum : kind, next->weight, source, sums);
      }
      const float share = kind == Aggregation::kMean && end > first ? 1.f / (end - first) : 1;
      const float bias = node.bias + (kind == Aggregation::kProduct && end == first);
      UNROLL for (int v = 0; v < kWidth; ++v) sums.of[v] = bias + share * sums.of[v];
      Activate(Function(node.slot_and_function % Node::kMaxFunctions), node.factor, programs, sums,
               fresh);
      Block<kWidth>& own = values.Own(node.slot_and_function / Node::kMaxFunctions);
      const float rate = heading.weight;
      UNROLL for (int v = 0; v < kWidth; ++v) {
        own.of[v] = rate < 1 ? (1 - rate) * own.of[v] + rate * fresh.of[v] : fresh.of[v];
      }
    }
  }
};

// A population that has been packed. What lies past the live links and nodes is never read.
struct Networks : Shape {
  Link* links;         // [P, MaxPackedLinks]
  Node* nodes;         // [P, H + O]
  int32_t* num_nodes;  // [P]

  INLINE explicit Networks(Reader& call)
      : Shape(call),
        links(call.Argument<Link>()),
        nodes(call.Argument<Node>()),
        num_nodes(call.Argument<int32_t>()) {}

  // As the results of packing genomes of this `shape`.
  INLINE Networks(const Shape& shape, Reader& call)
      : Shape(shape),
        links(call.Result<Link>()),
        nodes(call.Result<Node>()),
        num_nodes(call.Result<int32_t>()) {}

  Network Empty(int64_t genome) const {
    return {links + genome * MaxPackedLinks(), nodes + genome * MaxNodes(), is_varied};
  }

  Network Packed(int64_t genome) const {
    Network network = Empty(genome);
    network.num_nodes = num_nodes[genome];
    return network;
  }

  double LinksOf(int64_t genome) const {
    const Network network = Packed(genome);
    if (network.num_nodes == 0) return 0;
    return network.nodes[network.num_nodes - 1].end_of_links + 16.0 * network.num_nodes;
  }

  template <typename Genomes>
  INLINE void Pack(const Genomes& genomes, int64_t genome) const {
    num_nodes[genome] = genomes.Pack(genome, Empty(genome)).num_nodes;
  }
};
