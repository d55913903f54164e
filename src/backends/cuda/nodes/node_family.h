// What the kernels that run one node whole share on the host; see NodeCall.
#pragma once

#include "backends/cuda/family.h"
#include "backends/cuda/nodes/strided_params.h"

namespace octavo::cuda {

// A call, with the operands in the node's order.
struct NodeLaunch {
  const Layer& layer;
  const NodeCall& node;
  const Call& call;

  bool has_input(size_t index) const { return index < node.inputs.size() && node.inputs[index] != kNone; }
  const View& view(size_t index) const { return call.inputs[node.inputs[index]]; }
  // With the axes of `view`, which is another way to see that input.
  Strided input(size_t index, const View& view) const;
  Strided input(size_t index) const { return has_input(index) ? input(index, view(index)) : Strided{}; }
  long long* fault() const;
};

// A family with one tactic.
class NodeFamily : public Family {
 public:
  struct Recipe {
    std::string_view name, tactic;
    // The planner asks before it has chosen strides, or which floats are stored as FP16. No operand has more
    // than Strided::kMostAxes axes.
    bool (*covers)(const NodeCall&);
    std::vector<Source> (*sources)(const Layer&);
    void (*enqueue)(const NodeLaunch&, std::span<const Function>, Stream&);
    size_t (*workspace_bytes)(const NodeLaunch&) = nullptr;  // The views' data is null.
  };

  explicit NodeFamily(const Recipe& recipe) : recipe_(recipe) {}

  std::string_view name() const override { return recipe_.name; }
  Candidates candidates(const Layer& layer, const Bindings& typical, const Chip& chip) const override;
  std::vector<Source> sources(const Layer& layer, const std::string& tactic, const Chip& chip) const override;
  std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& tactic,
                                      std::vector<Function> functions, const Device& device) const override;

 private:
  Recipe recipe_;
};

// The entry point `entry`, which calls run_<entry><Config>() of backends/cuda/<header>. Config has kThreads,
// the members in `config`, and the operands' stored types in the node's order: In0, In1, ... and Out0, ....
// An input that is omitted, up to In5, counts as float.
Source node_source(const Layer& layer, std::string_view header, const std::string& entry,
                   std::string_view params, int threads, const std::string& config = {});

Strided strided(const View& view);
// The same elements in the same order, over as few axes as the strides allow.
View merged(const View& view);
// The elements at position 0 of that axis.
View without_axis(View view, int axis);
// The attribute "axis", counted from the start.
int axis_of(const NodeLaunch& launch, int otherwise);
// A thread for each of `count` things, which must be more than none. Refuses 2^31 of them.
Geometry thread_each(const Layer& layer, int64_t count, int threads);

}  // namespace octavo::cuda
