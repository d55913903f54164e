// How far one graph's outputs are from another's, as a signal-to-noise ratio.
#pragma once

#include <span>

#include "runtime/runner.h"

namespace octavo {

// The ratio of no error at all. Its negative is that of a result that is not finite.
constexpr double kExactDb = 200;

// Sums of squares over all elements of any number of samples.
struct Sqnr {
  double signal = 0, noise = 0;
  int64_t resized = 0;  // How often the two differed in size.

  // The two have any types. Where `expected` is not finite, nothing counts, and what only one has is noise.
  void add(const Tensor& expected, const Tensor& actual);
  double db() const;
};

// As FP32, and filled up with zeros along each axis on which the other is longer. They have one rank.
Tensor padded_like(const Tensor& tensor, const Tensor& other);

// By output.
using Sqnrs = std::map<std::string, Sqnr>;

// For each tensor that both have.
void add_sqnrs(Sqnrs& sums, const Batch& expected, const Batch& actual);
// kExactDb if there are none.
double worst_db(const Sqnrs& sums);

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
