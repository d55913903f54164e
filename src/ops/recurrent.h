// What is left of an LSTM, a GRU or an RNN once a product has projected its input for all steps. No file
// holds such a node; rewrite/recurrences.h makes and unmakes it.
#pragma once

#include "ops/catalog.h"
#include "ops/cell.h"

namespace octavo {

// It has the attributes and the outputs of the node that it stands for, with time on axis 0.
struct Recurrence {
  enum Input : uint8_t {
    kProjected,      // [steps, batch, directions * gates * units]
    kWeights,        // [directions, gates * units, units]. The rest are optional.
    kBias,           // [directions, gates * units]
    kLengths,        // [batch]. Past its length a sample gives zeros, and with no steps its states are zeros.
    kInitialHidden,  // [directions, batch, units]
    kInitialKept,    // The same.
    kPeepholes,      // [directions, 3 * units]
  };
  static constexpr std::string_view kName = "octavo.Recurrence";
  // Two more attributes: that node's operator, and for kernels that pack them, the weights if they are
  // constant.
  static constexpr const char *kKind = "kind", *kConstantWeights = "constant_weights";

  static const Operator& op();
  static std::vector<Cell> cells(const Node& node);
};

// A Recurrence, or one of the three that it stands for.
bool is_recurrent(const Node& node);

}  // namespace octavo
