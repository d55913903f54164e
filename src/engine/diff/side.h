// One of the two engines of a diff, with the plan that is to be shown and the graph that it came from.
#pragma once

#include "engine/state.h"
#include "octavo/diff.h"

namespace octavo {

using DiffNotes = std::vector<std::string>;

struct Side {
  // `letter` is "A" or "B".
  Side(const char* letter, const Engine& loaded, const DiffOptions& options, DiffNotes& notes);

  const Engine::State& state() const { return engine.state(); }
  bool runnable() const { return state().backend->traits().runnable; }

  const char* label;
  Engine engine;
  Description description;
  Graph graph;
};

// The same engine on a CPU, with first tactics.
Engine on_cpu(const Side& side, int threads);

}  // namespace octavo
