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

// Each function is its number of steps, and then the steps. A step is an operation, whether its
// result is read later than by the next step's first operand, and three operands. An operand is two
// words: the number of an earlier value, or -1 and a constant's bits.
struct Programs {
  static constexpr int kMaxSteps = 200, kStepWords = 8;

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
  // A block of values, or one constant for all of it.
  struct Operand {
    const Floats* first;
    int stride;

    INLINE Floats operator[](int v) const { return first[v * stride]; }
  };

  // The last result stays in registers, where most steps find their first operand.
  template <int kWidth>
  INLINE static void Run(const int32_t* steps, int num_steps, Block<kWidth>& block) {
    Block<kWidth> values[kMaxSteps + 1], last;
    Copy(block.of, last), Copy(last.of, values[0]);
    UNROLL_ON_A_CARD
    for (int number = 0; number < num_steps; ++number) {
      const int32_t* step = steps + number * kStepWords;
      auto operand = [&](int place, Floats& constant) INLINE -> Operand {
        if (step[2 + 2 * place] >= 0) return {values[step[2 + 2 * place]].of, 1};
        return {&(constant = Broadcast(AsFloat(step[3 + 2 * place]))), 0};
      };
      Floats constants[3];
      if (step[2] != number) {
        const Operand first = operand(0, constants[0]);
        UNROLL for (int v = 0; v < kWidth; ++v) last.of[v] = first[v];
      }
      Step(step, last, operand(1, constants[1]), operand(2, constants[2]));
      if (step[1]) Copy(last.of, values[number + 1]);
    }
    Copy(last.of, block);
  }

  template <int kWidth>
  INLINE static void Step(const int32_t* step, Block<kWidth>& own, Operand second, Operand third) {
    const Floats one = Broadcast(1), zero{};
#define EACH(value)                                                           \
  UNROLL for (int v = 0; v < kWidth; ++v) {                                   \
    [[maybe_unused]] const Floats a = own.of[v], b = second[v], c = third[v]; \
    own.of[v] = value;                                                        \
  }                                                                           \
  break
    switch (Operation(step[0])) {
      case Operation::kAbs: EACH(Abs(a));
      case Operation::kExp: EACH(ExpOfAny(a));
      case Operation::kFloor: EACH(EachLane([](float z) { return std::floor(z); }, a));
      case Operation::kLog: EACH(LogOfAny(a));
      case Operation::kSqrt: EACH(EachLane([](float z) { return std::sqrt(z); }, a));
      case Operation::kAdd: EACH(a + b);
      case Operation::kSub: EACH(a - b);
      case Operation::kMul: EACH(a * b);
      case Operation::kDiv: EACH(a / b);
      case Operation::kMax: EACH(Higher(a, b));
      case Operation::kMin: EACH(Lower(a, b));
      case Operation::kTanh: EACH(Tanh(a));
      case Operation::kLogistic: EACH(1 / (1 + ExpOfAny(-a)));
      case Operation::kErf: EACH(Erf(a));
      case Operation::kGt: EACH(a > b ? one : zero);
      case Operation::kEq: EACH(a == b ? one : zero);
      case Operation::kWhere: EACH(a != 0 ? b : c);
      case Operation::kWholePower:  // of which `third` is the base again
        for (int power = 1; power < AsFloat(step[5]); ++power) {
          UNROLL for (int v = 0; v < kWidth; ++v) own.of[v] *= third[v];
        }
        break;
      default: {
        Block<kWidth> spilled;
        Copy(own.of, spilled), Rare(step, spilled, second), Copy(spilled.of, own);
      }
    }
#undef EACH
  }

  // These make calls, for which all steps' values would leave their registers.
  template <int kWidth>
  APART static void Rare(const int32_t* step, Block<kWidth>& own, Operand second) {
    UNROLL for (int v = 0; v < kWidth; ++v) {
      const Floats a = own.of[v];
      switch (Operation(step[0])) {
        case Operation::kCos: own.of[v] = Cos(a); break;
        case Operation::kSin: own.of[v] = Sin(a); break;
        default: own.of[v] = Power(a, second[v]);
      }
    }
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
