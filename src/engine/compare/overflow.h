// Finds the tensors that outgrow FP16. A CPU runs FP16 as FP32, so there the plan of a GPU is consulted.
#pragma once

#include "engine/compare/probes.h"

namespace octavo {

class OverflowCheck {
 public:
  // `graph` is the engine's, and outlives this.
  OverflowCheck(const Engine::State& engine, const Graph& graph);

  // The tensors that are held as FP16, whose peaks the others need.
  std::set<ValueId> watched() const;
  std::vector<Overflow> find(const TensorPeaks& peaks) const;
  // Constraints under which the planner holds none of those tensors as FP16.
  Advice advise(const TensorPeaks& peaks) const;

 private:
  const Graph& graph_;
  const PlanOptions& options_;
  std::shared_ptr<Backend> gpu_;
  std::shared_ptr<const Plan> plan_;  // Empty of layers if the engine is not meant to run in FP16.
  bool here_;                         // The engine's own device has FP16.
};

}  // namespace octavo
