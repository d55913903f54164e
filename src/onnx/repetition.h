// What Loop, Scan and SequenceMap have in common: a turn, which is either unrolled or becomes a Loop's body.
#pragma once

#include "onnx/node_reader.h"

namespace octavo {

struct Turn {
  ValueId again = kNone;  // The condition for the next turn; kNone for true.
  std::vector<Item> carried;
  std::vector<ValueId> scanned;
};

struct Repetition {
  const FileNode& holder;
  ValueId trips = kNone, condition = kNone;  // Either may be left out.
  std::vector<Item> initial;
  // Adds one turn to the graph of `inside`, with names that start with `prefix`. It may be called many times.
  std::function<Turn(NodeReader& inside, const std::string& prefix, ValueId number,
                     const std::vector<Item>& carried)>
      read_turn;
  bool names_outputs = false;  // The results are the holder's outputs as they are.
};

// The carried values after the last turn, and then the scanned ones of all turns along a new first axis.
std::vector<Item> repeat(NodeReader& reader, const Repetition& repetition);
// The same, but never unrolled.
std::vector<Item> repeat_as_loop(NodeReader& reader, const Repetition& repetition);

}  // namespace octavo
