// Runs graphs as they are, without tuning, to learn what a model gives and how near another comes to that.
#pragma once

#include <span>

#include "quantize/sqnr.h"
#include "runtime/runner.h"

namespace octavo {

// For a simplified graph, with first tactics. `backend` is runnable.
std::shared_ptr<const Executable> make_untuned(Graph graph, const std::shared_ptr<Backend>& backend,
                                               const PlanOptions& options = {});

// Inputs for one run of a model, and the outputs that they should give.
struct Example {
  Batch inputs, outputs;
};

// What the simplified float `model` makes of each batch. Unless `own_outputs` is set, a detector gives what
// it selects from; see quantize/selection.h.
std::vector<Example> make_examples(Graph model, std::vector<Batch> batches,
                                   const std::shared_ptr<Backend>& backend, bool own_outputs = false);

// Of the simplified graph's outputs, against the examples'.
Sqnrs measure_sqnr(Graph graph, std::span<const Example> examples, const std::shared_ptr<Backend>& backend);

}  // namespace octavo
