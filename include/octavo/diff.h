// What differs between two engines, A and B, and which of that matters.
#pragma once

#include "octavo/data.h"
#include "octavo/engine.h"

namespace octavo {

struct DiffOptions {
  std::shared_ptr<DataSource> data;  // As A's model takes it. If it is set, the tensors are compared too.
  // Each engine with the plan that it was built with, on that device, even an absent one. If not, as loaded.
  bool as_built = true;
  int threads = 0;     // Of a CPU that neither engine was loaded on.
  double seconds = 2;  // For timing the two. 0 takes no times.
  Observer observer;
};

// As in compare.h, a ratio in dB is 200 for no difference and -200 for a NaN. A is the signal.
struct Change {
  enum class Kind { kModel, kDevice, kFormat, kPrecision, kFusion, kReformat, kScale, kWeights, kTactic };

  Kind kind = Kind::kModel;
  std::string subject;                         // The node, layer or tensor.
  std::string a, b;                            // For people. Empty on the side that lacks it.
  std::optional<Quantization> a_grid, b_grid;  // Of a scale.
  std::optional<double> sqnr_db;               // Of weights that can be compared value by value.
};

// "model", "device", "format", "precision", "fusion", "reformat", "scale", "weights" or "tactic".
std::string_view name_of(Change::Kind kind);

struct TimePair {
  double a_ms = 0, b_ms = 0;
  bool differs = false;  // By more than noise explains.
};

// The fewest layers of each engine that do the work of the same nodes. One side may have none.
struct LayerDiff {
  std::string name;
  std::vector<std::string> nodes;
  std::vector<LayerInfo> a, b;
  std::vector<Change> changes;
  std::optional<TimePair> time;
  // With data: of the result that differs most, and of the part of that which arises here.
  std::optional<double> sqnr_db, added_db;
  // The larger of the change in time, as a share of an inference, and the relative change in values.
  double effect = 0;
};

struct TensorDiff {
  std::string layer, tensor;  // `layer` is A's, and is empty for an output.
  double sqnr_db = 0, max_abs = 0;
};

struct ValueDiff {
  int64_t samples = 0, probed_samples = 0;  // Behind the outputs' figures, and the layers'.
  std::vector<TensorDiff> outputs;
  std::vector<TensorDiff> layers;  // The results that both engines have, in A's order.
  std::optional<TensorDiff> first;
};

struct Difference {
  Description a, b;
  std::vector<Change> changes;    // Those that belong to no layer.
  std::vector<LayerDiff> layers;  // Those that changed, largest effect first.
  int same_layers = 0;
  std::optional<TimePair> time;
  std::optional<ValueDiff> values;
  std::vector<std::string> notes;  // What could not be compared, and why.
};

Difference diff(const Engine& a, const Engine& b, const DiffOptions& options = {});

}  // namespace octavo
