// One network as a list of its live nodes and links, and its forward pass on a block of rows.
//
// The values lie in slots: the inputs, the bias, the hidden nodes, the outputs as they were a step
// ago, and the new outputs. Each slot has a block's rows side by side in vectors.
#pragma once

#include <algorithm>
#include <vector>

#include "vectors.h"

// In the order of `activations.FUNCTIONS`.
enum class Function : int32_t { kIdentity, kTanh, kSigmoid, kRelu, kSin, kAbs, kGauss };

struct Activation {
  Function function;
  float gain;
};

struct Slots {
  int num_inputs, max_hidden, num_outputs;

  int bias() const { return num_inputs; }
  int first_hidden() const { return num_inputs + 1; }
  int first_output() const { return first_hidden() + max_hidden; }
  int first_result() const { return first_output() + num_outputs; }
  int size() const { return first_result() + num_outputs; }
};

class Network {
 public:
  // Makes room for so many links, and forgets the last network.
  void Start(size_t max_links) {
    nodes_.clear();
    if (links_.size() <= max_links) links_.resize(max_links + 1);
    num_links_ = 0;
  }

  // A link into the node that `EndNode` ends next. A weight of zero is none.
  void AddLink(int source, float weight) {
    links_[num_links_] = {source, weight};
    num_links_ += weight != 0;
  }

  void EndNode(int slot, float bias, Activation activation) {
    nodes_.push_back({slot, num_links_, bias, activation});
  }

  // Computes every node in place, on blocks of `kWidth` vectors, which stay in registers.
  template <int kWidth>
  void Propagate(Floats* values) const {
    const Link* link = links_.data();
    for (const Node& node : nodes_) {
      Floats sums[kWidth];
#pragma GCC unroll 8
      for (int v = 0; v < kWidth; ++v) sums[v] = Broadcast(node.bias);
      for (const Link* end = links_.data() + node.end_of_links; link < end; ++link) {
        const Floats* source = values + int64_t{link->source} * kWidth;
#pragma GCC unroll 8
        for (int v = 0; v < kWidth; ++v) sums[v] += link->weight * source[v];
      }
      Floats* own = values + int64_t{node.slot} * kWidth;
      auto store = [&](auto function, float gain) __attribute__((always_inline)) {
#pragma GCC unroll 8
        for (int v = 0; v < kWidth; ++v) own[v] = function(gain * sums[v]);
      };
      const float gain = node.activation.gain;
      switch (node.activation.function) {
        case Function::kTanh: store(Tanh, gain); break;
        case Function::kSigmoid: store(FallingSigmoid, -1.44269504f * gain); break;
        case Function::kRelu: store(Relu, gain); break;
        case Function::kAbs: store(Abs, gain); break;
        case Function::kGauss: store(Gauss, gain); break;
        default: store([](Floats z) { return z; }, gain);
      }
      // Apart from the rest, whose sums would otherwise leave their registers for its call.
      if (node.activation.function == Function::kSin) std::transform(own, own + kWidth, own, Sin);
    }
  }

 private:
  struct Link {
    int source;
    float weight;
  };
  struct Node {
    int slot, end_of_links;
    float bias;
    Activation activation;
  };

  static Floats Gauss(Floats z) { return Exp(-z * z); }
  static Floats Relu(Floats z) { return Floats{} > z ? Floats{} : z; }

  std::vector<Node> nodes_;
  std::vector<Link> links_;
  int num_links_ = 0;
};
