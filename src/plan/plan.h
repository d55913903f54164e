// A graph made ready for one device: layers in order, and where their tensors lie. Sizes stay symbolic.
#pragma once

#include "plan/backend.h"

namespace octavo {

struct Storage {
  enum class Kind {
    kArena,
    kInput,     // The caller's memory for Plan::inputs[port].
    kOutput,    // The same for Plan::outputs[port].
    kConstant,  // `constant`
    kBound,     // `compute`: it depends on the inputs' shapes only.
  };
  Kind kind = Kind::kArena;
  Dim bytes;
  int port = kNone;
  Tensor constant;
  std::function<Tensor(const Bindings&)> compute;
  int stage = 0;  // The first in which `bytes` is known; see Layer::stage.
};

// An input or output as the caller holds it: dense, with its IoFormat applied to the type and the shape.
struct Port {
  std::string name;
  DType dtype = DType::kFloat32;
  Shape shape;
  bool channels_last = false;
  bool quantized = false;
  float scale = 1;
  int zero_point = 0;
  std::optional<ShapeRange> range;  // In the same axis order as `shape`.
};

struct Plan {
  std::vector<Port> inputs, outputs;
  std::vector<Layer> layers;
  std::vector<Storage> storages;
  std::vector<std::pair<std::string, Assumption>> assumptions;  // Each with its node's label.
  Bindings typical;  // The profile's optimum, with a guess for each free dimension that has none.
  // What a timing cache said of the plan's structure, by its keys there.
  std::map<std::string, std::string> decisions;
};

struct PlanOptions {
  Precision float_type = Precision::kFp32;  // Of whatever is not INT8 and has no constraint.
  // By input, in the model's axis order. An empty `min` and `max` set no bounds.
  std::map<std::string, ShapeRange> shapes;
  std::map<std::string, IoFormat> io_formats;
  std::optional<size_t> workspace_limit;  // Kept to by the tuner.
  bool sparsity = false, skip_padding = false;
};

// `graph` has been simplified. Each layer gets its back end's first tactic. Refuses a constraint in the
// nodes' notes that cannot be met. The same graph, options and device always give the same layers.
Plan make_plan(Graph graph, const Backend& backend, const PlanOptions& options,
               const Observer& observer = {});

// Refuses a layer that has none.
void take_first_tactics(Plan& plan, const Backend& backend);
// True for a layer that has a tactic: it is no Alias, and does not run on the host.
bool needs_kernel(const Layer& layer);
// The layers that need a kernel, each with its tactic.
std::vector<Choice> choices_of(const Plan& plan);

// Binds the free dimensions to the inputs' shapes. Refuses a missing or unknown input, and shapes that do not
// fit the model, the profile or each other. A body's assumptions may also name the `outer` sizes.
Bindings bind_shapes(const Plan& plan, const std::map<std::string, Extents>& shapes,
                     const Bindings& outer = {});

}  // namespace octavo
