// Which layer's result each layer reads.
#pragma once

#include <vector>

#include "octavo/engine.h"

namespace octavo {

// Layers and their tensors are numbered as in Engine::describe().
struct Edge {
  // As `from`, `output` then numbers the engine's inputs. As `to`, `input` numbers its outputs.
  static constexpr int kCaller = -1;

  int from, output, to, input;
};

// In the order of their readers. Constants have none, and a tensor that is written in parts has several.
std::vector<Edge> dataflow(const Engine& engine);

}  // namespace octavo
