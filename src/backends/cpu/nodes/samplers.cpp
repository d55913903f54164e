#include "backends/cpu/nodes/samplers.h"

#include "graph/operator.h"
#include "plan/reference_node.h"

namespace octavo::cpu {
namespace {

View narrowed(View view, size_t axis, Range range) {
  const auto width = static_cast<int64_t>(size_of(view.dtype));
  view.data = static_cast<char*>(view.data) + range.begin * view.strides[axis] * width;
  view.shape[axis] = range.size();
  return view;
}

// The first phase makes the picture dense FP32, so that no thread has to convert all of it.
class SamplerKernel final : public CpuKernel {
 public:
  explicit SamplerKernel(const Layer& layer) : layer_(layer), on_dense_(layer) {
    // The picture becomes an input of its own, since the grid may be the very same tensor.
    std::get<NodeCall>(on_dense_.main).inputs[0] = static_cast<int>(layer.inputs.size());
    on_dense_.inputs.emplace_back();
  }

  int phases() const override { return 2; }

  size_t workspace_bytes(std::span<const View> inputs, std::span<const View> /*outputs*/) const override {
    return is_ready(inputs[0]) ? 0 : element_count(inputs[0].shape) * sizeof(float);
  }

  void run(const Call& call, Worker& worker) const override {
    const View& picture = call.inputs[0];
    const View dense{is_ready(picture) ? picture.data : call.workspace, DType::kFloat32, picture.shape,
                     dense_strides(picture.shape)};
    if (worker.phase == 0) {
      const Range rows = worker.share(picture.shape[2]);
      if (is_ready(picture) || rows.empty() || element_count(picture.shape) == 0) return;
      return copy(view_of(node_argument(layer_, 0, narrowed(picture, 2, rows))), narrowed(dense, 2, rows));
    }
    // Regions, or the grid's rows.
    const NodeCall& node = *layer_.as<NodeCall>();
    const bool regions = node.node.op->name == "RoiAlign";
    const Range share = worker.share(call.outputs[0].shape[regions ? 0 : 2]);
    if (share.empty()) return;
    std::vector<View> inputs = call.inputs;
    for (size_t i = 1; i < node.inputs.size(); ++i)
      inputs[node.inputs[i]] = narrowed(call.inputs[node.inputs[i]], regions ? 0 : 1, share);
    inputs.push_back(dense);
    const View output = narrowed(call.outputs[0], regions ? 0 : 2, share);
    run_node_reference(on_dense_, inputs, {&output, 1});
  }

 private:
  static bool is_ready(const View& picture) {
    return picture.dtype == DType::kFloat32 && picture.strides == dense_strides(picture.shape);
  }

  const Layer& layer_;
  Layer on_dense_;
};

}  // namespace

bool is_sampler(const Layer& layer) {
  const NodeCall& call = *layer.as<NodeCall>();
  return (call.node.op->name == "RoiAlign" || call.node.op->name == "GridSample") &&
         call.input_types[0] == DType::kFloat32;
}

std::unique_ptr<CpuKernel> prepare_sampler(const Layer& layer, Isa /*isa*/) {
  return std::make_unique<SamplerKernel>(layer);
}

}  // namespace octavo::cpu
