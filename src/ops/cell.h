// What LSTM, GRU and RNN do to one hidden unit in one step of time, as a list of element-wise steps. The
// reference arithmetic and both back ends run this same list.
#pragma once

#include <array>
#include <optional>

#include "base/numerics.h"
#include "graph/attributes.h"

namespace octavo {

// A step of time is one *round*, or two for a GRU that resets before it multiplies. A round multiplies a
// vector by the recurrent weights of some gates, and each unit then computes its element of the next vector.
// The first round multiplies the hidden state, and the last gives the new one.
struct Cell {
  // The values that a round starts with. Step i writes value kFirstStep + i.
  static constexpr int kProjected = 0;  // For each of the round's gates: the input times W, plus W's bias.
  static constexpr int kRecurrent = 4;  // The same for the vector and R.
  static constexpr int kPeepholes = 8;  // Three of them.
  static constexpr int kHidden = 11;
  static constexpr int kKept = 12;  // An LSTM's cell state, or what a GRU's first round leaves its second.
  static constexpr int kFirstStep = 13;

  struct Step {
    std::optional<Fn> fn;  // Without one, the value is alpha.
    std::array<int, 3> arguments{};
    float alpha = 0, beta = 0;
  };
  struct Round {
    int first_gate, gates;
    std::vector<Step> steps;
    int passed = 0, kept = kKept;  // The values that become the next vector and kKept.
  };

  std::vector<Round> rounds;
  bool reverse = false;

  int gates() const { return rounds.back().first_gate + rounds.back().gates; }
};

// One for each direction; they differ only in their steps and in `reverse`. `kind` is the operator's name.
std::vector<Cell> cells_of(std::string_view kind, const Attributes& attributes, bool peepholes);

}  // namespace octavo
