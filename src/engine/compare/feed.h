// Runs an engine and its float model side by side on a user's data, which is as the model takes it.
#pragma once

#include "engine/pieces.h"
#include "engine/state.h"
#include "quantize/examples.h"

namespace octavo {

// One run of the float model: a single sample, unless the model cannot take them apart.
struct PairedRun {
  Batch inputs, fp32, engine;  // The engine's outputs have the model's layouts, and are no longer codes.
  int64_t samples = 1;         // Without any that only fill a batch.
  int64_t filled = 1;
};

class Feed {
 public:
  // With `keep_batches`, samples that may affect each other run together, as they do in `octavo run`.
  Feed(const Engine::State& engine, const Graph& model, DataSource& data, bool keep_batches);

  // The model, or a graph with its inputs, as one that takes the runs' inputs.
  Graph fitted(Graph graph) const;
  // 0 if that is not known.
  int64_t samples() const { return pieces_.samples(); }
  // Roughly the multiply-adds that the float model takes for these inputs.
  double work(const Batch& inputs) const;

  // A run's inputs last only until `receive` returns.
  void for_each(const std::function<void(const PairedRun&)>& receive);

 private:
  Batch run_engine(const Batch& inputs);

  const Engine::State& engine_;
  std::vector<ExpectedInput> inputs_;
  Pieces pieces_;
  bool splits_ = false;   // The engine's pieces are cut into samples for the model.
  bool shrinks_ = false;  // Which must be remade for that, since its batch is fixed.
  std::shared_ptr<const Executable> model_;
  Runner runner_;
};

}  // namespace octavo
