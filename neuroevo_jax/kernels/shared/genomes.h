// Reading populations. Counts are clamped and impossible links are skipped, so that no genome,
// however malformed, leads out of bounds.
#pragma once

#include "network.h"

// The genome that JAX takes for an index: a negative one counts from the end.
inline int64_t Place(int64_t index, int64_t size) {
  return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size - 1);
}

// Each genome is a block of rows for each layer: its sources, the bias and the outputs.
struct Matrices : Shape {
  const float* weights;   // [P, rows, H]
  const int32_t* widths;  // [P, L]
  int max_layers;         // each with its share of `slots.max_hidden`
  Activation activation;

  INLINE explicit Matrices(Reader& call)
      : Shape(call),
        weights(call.Argument<float>()),
        widths(call.Argument<int32_t>()),
        max_layers(call.Size()),
        activation(Activation::At(call.Sizes(2))) {}

  int MaxWidth() const { return slots.max_hidden / max_layers; }
  int64_t NumRows() const {
    return slots.num_inputs + int64_t{max_layers} * (MaxWidth() + 1 + slots.num_outputs) -
           MaxWidth();
  }
  int Width(int64_t genome, int layer) const {
    return layer < max_layers ? std::clamp(widths[genome * max_layers + layer], 0, MaxWidth()) : 0;
  }
  int NumHidden(int64_t genome) const {
    int total = 0;
    for (int layer = 0; Width(genome, layer) > 0; ++layer) total += Width(genome, layer);
    return total;
  }
  double LinksOf(int64_t genome) const { return NumHidden(genome) * (slots.num_inputs + 16.0); }

  // Fills an empty `network`.
  Network Pack(int64_t genome, Network network) const {
    const int64_t stride = MaxWidth(), num_rows = NumRows();
    const float* block = weights + genome * num_rows * stride;
    int64_t source_rows = slots.num_inputs;
    int first_source = 0, num_sources = slots.num_inputs, slot = slots.first_hidden();
    for (int layer = 0;; ++layer) {
      const int live = Width(genome, layer);
      for (int column = 0; column < live; ++column) {
        for (int source = 0; source < num_sources; ++source) {
          network.AddLink(first_source + source, block[source * stride + column]);
        }
        network.EndNode(slot + column, block[source_rows * stride + column], activation);
      }
      block += (source_rows + 1) * stride;
      first_source = slot, num_sources = live, source_rows = stride, slot += live;
      if (live == 0 || Width(genome, layer + 1) == 0) break;
      block += slots.num_outputs * stride;
    }
    for (int output = 0; output < slots.num_outputs; ++output) {
      for (int column = 0; column < num_sources; ++column) {
        network.AddLink(first_source + column, block[output * stride + column]);
      }
      network.EndNode(slots.first_result() + output, 0, {Function::kIdentity, 1});
    }
    return network;
  }
};

// What graph genomes' networks are made of. Each array of genes is [P, L].
struct Graphs : Shape {
  const float* weights;
  const int32_t *num_hidden, *num_genes, *sources, *targets;
  const uint8_t* active;
  const int32_t* activations;   // [P, H], places in `choices`; empty if there is one
  const int32_t* aggregations;  // [P, H], places in `kinds`; likewise
  const float* time_constants;  // [P, H], unless it is empty
  bool recurrent, has_time_constants;
  int num_kinds;
  const int32_t* kinds;
  int num_choices;
  Activation output_activation;
  const int32_t* choices;

  INLINE explicit Graphs(Reader& call)
      : Shape(call),
        weights(call.Argument<float>()),
        num_hidden(call.Argument<int32_t>()),
        num_genes(call.Argument<int32_t>()),
        sources(call.Argument<int32_t>()),
        targets(call.Argument<int32_t>()),
        active(call.Argument<uint8_t>()),
        activations(call.Argument<int32_t>()),
        aggregations(call.Argument<int32_t>()),
        time_constants(call.Argument<float>()),
        recurrent(call.Size()),
        has_time_constants(call.Size()),
        num_kinds(call.Size()),
        kinds(call.Sizes(num_kinds)),
        num_choices(call.Size()),
        output_activation(Activation::At(call.Sizes(2))),
        choices(call.Sizes(2 * num_choices)) {}

  int NumHidden(int64_t genome) const {
    return std::clamp(num_hidden[genome], 0, slots.max_hidden);
  }
  int NumGenes(int64_t genome) const { return std::clamp(num_genes[genome], 0, max_links); }
  double LinksOf(int64_t genome) const { return NumGenes(genome) + 16.0 * NumHidden(genome); }

  bool MayLink(int source, int target, int live) const {
    auto is_live = [&](int slot) {
      return (slot >= 0 && slot < slots.first_hidden() + live) ||
             (slot >= slots.first_output() && slot < slots.first_result());
    };
    bool forwards = source < target && source < slots.first_output();
    return is_live(source) && is_live(target) && target > slots.bias() && (forwards || recurrent);
  }

  // Fills an empty `network`.
  Network Pack(int64_t genome, Network network) const {
    const int live = NumHidden(genome);
    const int64_t first = genome * max_links, end = first + NumGenes(genome);
    // NEAT keeps genes sorted by target. Others' are all read for each node.
    const bool is_sorted = std::is_sorted(targets + first, targets + end);
    int64_t gene = first;
    auto add_node = [&](int target, int slot, Activation activation) {
      float bias = 0;
      for (gene = is_sorted ? gene : first; gene < end; ++gene) {
        if (is_sorted && targets[gene] > target) break;
        if (targets[gene] != target || !active[gene] || !MayLink(sources[gene], target, live))
          continue;
        if (sources[gene] == slots.bias()) {
          bias += weights[gene];
        } else {
          network.AddLink(sources[gene], weights[gene]);
        }
      }
      network.EndNode(slot, bias, activation);
    };
    for (int node = 0; node < live; ++node) {
      const int64_t place = genome * slots.max_hidden + node;
      int own = num_choices > 1 ? activations[place] : 0, slot = slots.first_hidden() + node;
      if (is_varied) {
        const int kind = num_kinds > 1 ? std::clamp(aggregations[place], 0, num_kinds - 1) : 0;
        const float time = has_time_constants ? time_constants[place] : 1;
        network.BeginNode(Aggregation(kinds[kind]), time > 1 ? 1 / time : 1);
      }
      add_node(slot, slot, Activation::At(choices + 2 * std::clamp(own, 0, num_choices - 1)));
    }
    for (int output = 0; output < slots.num_outputs; ++output) {
      if (is_varied) network.BeginNode(Aggregation::kSum, 1);
      add_node(slots.first_output() + output, slots.first_result() + output, output_activation);
    }
    return network;
  }
};
