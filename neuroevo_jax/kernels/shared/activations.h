// The built-in activations, and users' own, which are lists of steps. layouts.py checks the enums.
#pragma once

#include "blocks.h"
#include "functions.h"

// A user's first function is `kOwn`, and the others follow it.
enum class Function : int32_t { kIdentity, kTanh, kSigmoid, kRelu, kSin, kAbs, kGauss, kOwn };

// clang-format off
enum class Operation : int32_t {
  kAbs, kCos, kExp, kFloor, kLog, kSin, kSqrt, kAdd, kSub, kMul, kDiv, kPow, kMax, kMin,
  kTanh, kLogistic, kErf, kGt, kEq, kWhere, kWholePower,
};
// clang-format on

// The larger and the smaller of two. A NaN stays one.
inline Floats Higher(Floats a, Floats b) { return ((a > b) | (a != a)) ? a : b; }
inline Floats Lower(Floats a, Floats b) { return ((a < b) | (a != a)) ? a : b; }

struct Activation {
  Function function;
  float gain;

  static Activation At(const int32_t* words) { return {Function(words[0]), AsFloat(words[1])}; }

  // What a node's sum is multiplied by before `Activate`.
  float Factor() const { return function == Function::kSigmoid ? -1.44269504f * gain : gain; }

  bool IsBounded() const {
    return function == Function::kTanh || function == Function::kSigmoid ||
           function == Function::kSin || function == Function::kGauss;
  }
};

// Each function is its number of steps, and then the steps. A step is an operation and three
// operands. An operand is two words: the number of an earlier value, or -1 and a constant's bits.
struct Programs {
  static constexpr int kMaxSteps = 200, kStepWords = 7;

  int num_words;
  const int32_t* words;

  template <int kWidth>
  APART void Apply(Function function, Block<kWidth>& block) const {
    UNROLL_ON_A_CARD
    for (int at = 0, own = int(Function::kOwn); at < num_words; at += 1 + words[at] * kStepWords) {
      if (own++ == int(function)) Run(words + at + 1, words[at], block);
    }
  }

 private:
  template <int kWidth>
  INLINE static void Run(const int32_t* steps, int num_steps, Block<kWidth>& block) {
    Block<kWidth> values[kMaxSteps + 1];
    values[0] = block;
    UNROLL_ON_A_CARD
    for (int number = 0; number < num_steps; ++number)
      Step(steps + number * kStepWords, values, values[number + 1]);
    block = values[num_steps];
  }

  template <int kWidth>
  INLINE static void Step(const int32_t* step, const Block<kWidth>* values, Block<kWidth>& result) {
    Block<kWidth> constants[3];
    auto operand = [&](int place) INLINE -> const Block<kWidth>& {
      if (step[1 + 2 * place] >= 0) return values[step[1 + 2 * place]];
      for (Floats& each : constants[place].of) each = Broadcast(AsFloat(step[2 + 2 * place]));
      return constants[place];
    };
    const Block<kWidth>&first = operand(0), &second = operand(1), &third = operand(2);
    const Floats one = Broadcast(1), zero{};
#define EACH(value)                                                                   \
  UNROLL for (int v = 0; v < kWidth; ++v) {                                           \
    [[maybe_unused]] const Floats a = first.of[v], b = second.of[v], c = third.of[v]; \
    result.of[v] = value;                                                             \
  }                                                                                   \
  break
    switch (Operation(step[0])) {
      case Operation::kAbs: EACH(Abs(a));
      case Operation::kCos: EACH(Cos(a));
      case Operation::kExp: EACH(ExpOfAny(a));
      case Operation::kFloor: EACH(EachLane([](float z) { return std::floor(z); }, a));
      case Operation::kLog: EACH(LogOfAny(a));
      case Operation::kSin: EACH(Sin(a));
      case Operation::kSqrt: EACH(EachLane([](float z) { return std::sqrt(z); }, a));
      case Operation::kAdd: EACH(a + b);
      case Operation::kSub: EACH(a - b);
      case Operation::kMul: EACH(a * b);
      case Operation::kDiv: EACH(a / b);
      case Operation::kPow: EACH(EachLane([](float z, float by) { return std::pow(z, by); }, a, b));
      case Operation::kMax: EACH(Higher(a, b));
      case Operation::kMin: EACH(Lower(a, b));
      case Operation::kTanh: EACH(Tanh(a));
      case Operation::kLogistic: EACH(1 / (1 + ExpOfAny(-a)));
      case Operation::kErf: EACH(Erf(a));
      case Operation::kGt: EACH(a > b ? one : zero);
      case Operation::kEq: EACH(a == b ? one : zero);
      case Operation::kWhere: EACH(a != 0 ? b : c);
      case Operation::kWholePower: EACH(WholePower(a, int(AsFloat(step[4]))));
    }
#undef EACH
  }
};

// `values` become the function of `factor` times the `sums`.
template <int kWidth>
INLINE inline void Activate(Function function, float factor, const Programs& programs,
                            const Block<kWidth>& sums, Block<kWidth>& values) {
  auto store = [&](auto of) INLINE {
    Block<kWidth> results;
    UNROLL for (int v = 0; v < kWidth; ++v) results.of[v] = of(factor * sums.of[v]);
    Copy(results.of, values);
  };
  switch (function) {
    case Function::kTanh: store([](Floats z) INLINE { return Tanh(z); }); return;
    case Function::kSigmoid: store([](Floats z) INLINE { return FallingSigmoid(z); }); return;
    case Function::kRelu: store([](Floats z) INLINE { return Relu(z); }); return;
    case Function::kAbs: store([](Floats z) INLINE { return Abs(z); }); return;
    case Function::kGauss: store([](Floats z) INLINE { return Gauss(z); }); return;
    default: store([](Floats z) INLINE { return z; });
  }
  // Apart from the rest, whose sums would otherwise leave their registers for these calls.
  if (function == Function::kSin) {
    UNROLL_ON_A_CARD for (int v = 0; v < kWidth; ++v) values.of[v] = Sin(values.of[v]);
  } else if (function >= Function::kOwn) {
    programs.Apply(function, values);
  }
}
