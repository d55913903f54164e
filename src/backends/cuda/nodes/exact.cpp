#include "backends/cuda/config.h"
#include "backends/cuda/nodes/node_family.h"
#include "backends/cuda/nodes/nodes.h"
#include "backends/cuda/nodes/params.h"
#include "graph/operator.h"

namespace octavo::cuda {
namespace {

std::optional<ExactOp> exact_op_of(const Node& node) {
  using enum ExactOp;
  static const std::map<std::string_view, ExactOp> kOps = {{"Add", kAdd},
                                                           {"Sub", kSub},
                                                           {"Mul", kMul},
                                                           {"Div", kDiv},
                                                           {"Mod", kMod},
                                                           {"Min", kMin},
                                                           {"Max", kMax},
                                                           {"Neg", kNeg},
                                                           {"Abs", kAbs},
                                                           {"Clip", kClip},
                                                           {"Cast", kCast},
                                                           {"Where", kWhere},
                                                           {"Equal", kEqual},
                                                           {"Less", kLess},
                                                           {"LessOrEqual", kLessOrEqual},
                                                           {"Greater", kGreater},
                                                           {"GreaterOrEqual", kGreaterOrEqual}};
  const auto found = kOps.find(node.op->name);
  if (found == kOps.end()) return {};
  return found->second == kMod && node.attributes.integer("fmod", 0) != 0 ? kCutMod : found->second;
}

// The arithmetic is signed.
bool covers_exact(const NodeCall& call) {
  return exact_op_of(call.node) && (call.input_types[0] != DType::kUInt64 || call.node.is("Cast"));
}

std::vector<Source> exact_sources(const Layer& layer) {
  const auto op = static_cast<int>(exact_op_of(layer.as<NodeCall>()->node).value_or(ExactOp::kCast));
  return {node_source(layer, "nodes/exact.cuh", "exact", "ExactParams", ExactParams::kThreads,
                      constant("kOp", op))};
}

// Also for a bound of Clip, which has one element and may have more axes than the result.
View stretched_to(const View& view, const Extents& shape) {
  View result{view.data, view.dtype, shape, Extents(shape.size(), 0)};
  for (size_t back = 1; back <= std::min(view.shape.size(), shape.size()); ++back)
    if (view.shape[view.shape.size() - back] != 1)
      result.strides[shape.size() - back] = view.strides[view.shape.size() - back];
  return result;
}

void enqueue_exact(const NodeLaunch& launch, std::span<const Function> functions, Stream& stream) {
  const View& output = launch.call.outputs[0];
  ExactParams params{.output = strided(merged(output)),
                     .count = checked_count(launch.layer, element_count(output.shape)),
                     .fault = launch.fault()};
  for (size_t i = 0; i < std::size(params.inputs); ++i)
    if (launch.has_input(i))
      params.inputs[i] = launch.input(i, merged(stretched_to(launch.view(i), output.shape)));
  stream.launch(functions[0], thread_each(launch.layer, params.count, ExactParams::kThreads), params);
}

}  // namespace

const Family& exact_family() {
  static const NodeFamily family({"exact", "x1", covers_exact, exact_sources, enqueue_exact});
  return family;
}

}  // namespace octavo::cuda
