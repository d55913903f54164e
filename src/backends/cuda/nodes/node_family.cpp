#include "backends/cuda/nodes/node_family.h"

#include <cstddef>

#include "backends/cuda/config.h"
#include "backends/cuda/steps.h"
#include "base/text.h"

namespace octavo::cuda {
namespace {

class NodeKernel : public CudaKernel {
 public:
  NodeKernel(const Layer& layer, const NodeFamily::Recipe& recipe, std::vector<Function> functions)
      : layer_(layer), recipe_(recipe), functions_(std::move(functions)) {}

  size_t workspace_bytes(std::span<const View> inputs, std::span<const View> outputs) const override {
    if (recipe_.workspace_bytes == nullptr) return 0;
    const Call call{.inputs = {inputs.begin(), inputs.end()}, .outputs = {outputs.begin(), outputs.end()}};
    return recipe_.workspace_bytes({layer_, *layer_.as<NodeCall>(), call});
  }

  void enqueue(const Call& call, Stream& stream) const override {
    recipe_.enqueue({layer_, *layer_.as<NodeCall>(), call}, functions_, stream);
  }

 private:
  const Layer& layer_;
  const NodeFamily::Recipe& recipe_;
  std::vector<Function> functions_;
};

// Codes that the node takes as plain integers are not dequantized.
std::string stored_type_name(const Operand& operand, DType in_node) {
  const std::string_view type = device_type(operand.dtype);
  return operand.quantized && is_float(in_node) ? fmt::format("Code<{}>", type) : std::string(type);
}

}  // namespace

Strided NodeLaunch::input(size_t index, const View& view) const {
  const Operand& operand = layer.inputs[node.inputs[index]];
  Strided tensor = strided(view);
  tensor.scale = operand.scale;
  tensor.zero_point = operand.zero_point;
  return tensor;
}

long long* NodeLaunch::fault() const {
  static_assert(offsetof(Fault, raised) == 0 && offsetof(Fault, index) == sizeof(long long));
  check(call.fault != nullptr, "a node has nowhere to report an index that is out of bounds");
  return reinterpret_cast<long long*>(call.fault);
}

Candidates NodeFamily::candidates(const Layer& layer, const Bindings& /*typical*/,
                                  const Chip& /*chip*/) const {
  const auto* call = layer.as<NodeCall>();
  if (call == nullptr || !recipe_.covers(*call)) return {};
  const auto too_deep = [](const Operand& operand) { return operand.shape.size() > Strided::kMostAxes; };
  if (std::ranges::any_of(layer.inputs, too_deep) || std::ranges::any_of(layer.outputs, too_deep))
    return {.why_none = fmt::format("its tensors have more than {} axes", Strided::kMostAxes)};
  return {{std::string(recipe_.tactic)}};
}

std::vector<Source> NodeFamily::sources(const Layer& layer, const std::string& tactic,
                                        const Chip& chip) const {
  if (candidates(layer, {}, chip).tactics != std::vector{tactic}) refuse_tactic(layer, tactic);
  return recipe_.sources(layer);
}

std::unique_ptr<CudaKernel> NodeFamily::prepare(const Layer& layer, const std::string& /*tactic*/,
                                                std::vector<Function> functions,
                                                const Device& /*device*/) const {
  return std::make_unique<NodeKernel>(layer, recipe_, std::move(functions));
}

Source node_source(const Layer& layer, std::string_view header, const std::string& entry,
                   std::string_view params, int threads, const std::string& config) {
  constexpr size_t kNamedInputs = 6;
  const NodeCall& call = *layer.as<NodeCall>();
  std::string types;
  for (size_t i = 0; i < std::max(call.inputs.size(), kNamedInputs); ++i) {
    const bool given = i < call.inputs.size() && call.inputs[i] != kNone;
    types +=
        type_alias(fmt::format("In{}", i),
                   given ? stored_type_name(layer.inputs[call.inputs[i]], call.input_types[i]) : "float");
  }
  for (size_t i = 0; i < layer.outputs.size(); ++i)
    types += type_alias(fmt::format("Out{}", i), device_type(layer.outputs[i].dtype));
  return {entry,
          fmt::format(
              "#include \"backends/cuda/{1}\"\nusing namespace octavo;\nusing namespace octavo::cuda;\n"
              "struct Config {{\n{4}{5}{6}}};\n"
              "extern \"C\" __global__ void __launch_bounds__({3}) {0}(const __grid_constant__ {2} p) {{\n"
              "  run_{0}<Config>(p);\n}}\n",
              entry, header, params, threads, constant("kThreads", threads), types, config)};
}

Strided strided(const View& view) {
  Strided tensor{.data = view.data, .rank = static_cast<int>(view.shape.size())};
  for (int axis = 0; axis < tensor.rank; ++axis) {
    tensor.extents[axis] = Divisor::of(std::max<int64_t>(view.shape[axis], 1));
    tensor.strides[axis] = view.strides[axis];
  }
  return tensor;
}

View merged(const View& view) {
  View result{view.data, view.dtype};
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] == 1) continue;
    if (!result.shape.empty() && result.strides.back() == view.shape[axis] * view.strides[axis]) {
      result.shape.back() *= view.shape[axis];
      result.strides.back() = view.strides[axis];
    } else {
      result.shape.push_back(view.shape[axis]);
      result.strides.push_back(view.strides[axis]);
    }
  }
  return result;
}

View without_axis(View view, int axis) {
  view.shape.erase(view.shape.begin() + axis);
  view.strides.erase(view.strides.begin() + axis);
  return view;
}

int axis_of(const NodeLaunch& launch, int otherwise) {
  const auto rank = std::ssize(launch.view(0).shape);
  return static_cast<int>((launch.node.node.attributes.integer("axis", otherwise) + rank) % rank);
}

Geometry thread_each(const Layer& layer, int64_t count, int threads) {
  return {.grid = {divide_up(checked_count(layer, count), threads), 1, 1}, .threads = threads};
}

}  // namespace octavo::cuda
