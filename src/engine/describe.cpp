#include "engine/describe.h"

#include <cmath>
#include <numeric>

#include "base/text.h"
#include "graph/found.h"
#include "plan/bodies.h"
#include "plan/sparsity.h"
#include "plan/traffic.h"

namespace octavo {
namespace {

std::vector<size_t> axes_in_order(size_t rank) {
  std::vector<size_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

std::string layout_name(const std::vector<size_t>& axes) {
  std::vector<std::string> names;
  names.reserve(axes.size());
  for (const size_t axis : axes)
    names.push_back(axes.size() == 4 ? std::string(1, "nchw"[axis]) : std::to_string(axis));
  if (axes.size() == 4) return join(names, "");
  return std::ranges::is_sorted(axes) ? "row_major" : join(names, ",");
}

// The stride of an axis of size 1 means nothing, so a tensor may have several layouts. The usual ones win.
std::string layout_of(const Operand& operand, const Bindings& typical) {
  const Extents strides = evaluate(operand.strides, typical);
  const auto matters = [&](size_t axis) { return !(operand.shape[axis] == Dim(1)); };
  const auto outer = [&](size_t a, size_t b) { return std::abs(strides[a]) > std::abs(strides[b]); };
  const auto explains = [&](std::vector<size_t> axes) {
    std::erase_if(axes, std::not_fn(matters));
    return std::ranges::is_sorted(axes, outer);
  };
  std::vector<size_t> axes = axes_in_order(strides.size());
  for (const size_t axis : axes)
    if (matters(axis) && operand.strides[axis] == Dim(0)) return "broadcast";
  if (axes.size() == 4 && strides[1] == 1 && strides[3] != 1 && explains({0, 2, 3, 1})) return "nhwc";
  if (!explains(axes)) std::ranges::stable_sort(axes, outer);
  return layout_name(axes);
}

std::vector<TensorInfo> describe_operands(const std::vector<Operand>& operands, const Bindings& typical) {
  std::vector<TensorInfo> tensors;
  for (const Operand& operand : operands) {
    tensors.push_back(
        {operand.name, operand.dtype, dimensions_of(operand.shape), layout_of(operand, typical)});
    tensors.back().sizes = evaluate(operand.shape, typical);
    if (operand.quantized) tensors.back().quantization = Quantization{operand.scale, operand.zero_point};
  }
  return tensors;
}

WindowInfo describe_window(const Window2D& window) {
  const auto both = [](const std::array<int, 2>& pair) { return Extents{pair[0], pair[1]}; };
  return {both(window.size), both(window.stride), both(window.dilation), both(window.pad_before),
          both(window.pad_after)};
}

void describe_geometry(const Layer& layer, LayerInfo& info) {
  if (const auto* product = layer.as<Product>()) {
    info.weight_count = product->weights.size();
    if (!product->matrix) info.window.emplace(describe_window(product->window)).groups = product->groups;
  } else if (const auto* pool = layer.as<Pool>()) {
    WindowInfo& window = info.window.emplace(describe_window(pool->window));
    window.average = pool->average;
    if (pool->global) window.size.assign(info.inputs[0].sizes.begin() + 2, info.inputs[0].sizes.end());
  }
}

LayerInfo describe_layer(const Layer& layer, const Bindings& typical) {
  LayerInfo info{.name = layer.name,
                 .kind = kind_of(layer),
                 .precision = layer.precision,
                 .why = layer.why,
                 .nodes = layer.nodes,
                 .tactic = layer.tactic,
                 .inputs = describe_operands(layer.inputs, typical),
                 .outputs = describe_operands(layer.outputs, typical),
                 .multiply_adds = multiply_adds(layer, typical),
                 .bytes = bytes_moved(layer, typical),
                 .lane = layer.lane};
  describe_geometry(layer, info);
  if (const auto* chain = layer.as<Chain>())
    for (const Layer& link : chain->links)
      info.links.emplace_back(describe_layer(link, typical)).tactic.clear();
  return info;
}

// The counts of a layer in a body are for all of its runs; see typical_runs().
std::vector<LayerInfo> describe_layers(const Plan& plan, double runs) {
  const auto scale = [&](LayerInfo& info) {
    constexpr double kMostCounted = 1e15;
    for (int64_t* count : {&info.multiply_adds, &info.bytes})
      if (runs != 1) *count = std::llround(std::min(static_cast<double>(*count) * runs, kMostCounted));
  };
  std::vector<LayerInfo> layers;
  for (const Layer& layer : plan.layers) {
    LayerInfo& info = layers.emplace_back(describe_layer(layer, plan.typical));
    scale(info);
    std::ranges::for_each(info.links, scale);
    if (!steers(layer)) continue;
    info.bytes = 0;
    for (const auto& body : layer.as<NodeCall>()->bodies) {
      for (const LayerInfo& inner :
           info.bodies.emplace_back(describe_layers(*body, runs * typical_runs(plan, layer)))) {
        info.multiply_adds += inner.multiply_adds;
        info.bytes += inner.bytes;
      }
    }
  }
  return layers;
}

int64_t int8_multiply_adds(const LayerInfo& layer) {
  const bool own = layer.links.empty() && layer.bodies.empty() && layer.precision == Precision::kInt8;
  int64_t sum = own ? layer.multiply_adds : 0;
  for (const std::vector<LayerInfo>& body : layer.bodies)
    for (const LayerInfo& inner : body) sum += int8_multiply_adds(inner);
  for (const LayerInfo& link : layer.links) sum += int8_multiply_adds(link);
  return sum;
}

void add_sparsity(const Plan& plan, const Backend& backend, std::vector<LayerInfo>& layers) {
  for (size_t i = 0; i < plan.layers.size(); ++i) {
    const Layer& kernel = plan.layers[i];
    const auto describe = [&](const Layer& layer, LayerInfo& info) {
      if (layer.as<Product>() != nullptr) info.sparsity = sparsity_of(layer, kernel, backend, plan.typical);
    };
    LayerInfo& info = layers[i];
    describe(kernel, info);
    for (size_t link = 0; link < info.links.size(); ++link)
      describe(kernel.as<Chain>()->links[link], info.links[link]);
    for (size_t body = 0; body < info.bodies.size(); ++body)
      add_sparsity(*kernel.as<NodeCall>()->bodies[body], backend, info.bodies[body]);
  }
}

}  // namespace

std::vector<Dimension> dimensions_of(const Shape& shape) {
  std::vector<Dimension> dimensions;
  for (const Dim& dim : shape)
    dimensions.push_back(dim.is_constant() ? Dimension{dim.value()}
                                           : Dimension{-1, dim.text(), is_from_data(dim)});
  return dimensions;
}

Shapes completed_shapes(const Plan& plan, Shapes shapes) {
  Bindings bindings = plan.typical;
  for (const Port& port : plan.inputs) {
    const auto given = shapes.find(port.name);
    if (given == shapes.end() || given->second.size() != port.shape.size()) continue;
    for (size_t axis = 0; axis < port.shape.size(); ++axis)
      if (const auto symbol = port.shape[axis].symbol_name()) bindings[*symbol] = given->second[axis];
  }
  for (const Port& port : plan.inputs) shapes.try_emplace(port.name, evaluate(port.shape, bindings));
  return shapes;
}

TensorInfo describe_port(const Port& port) {
  std::vector<size_t> axes = axes_in_order(port.shape.size());
  if (port.channels_last && axes.size() > 2) std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  TensorInfo tensor{port.name, port.dtype, dimensions_of(port.shape), layout_name(axes)};
  if (port.quantized) tensor.quantization = Quantization{port.scale, port.zero_point};
  if (!is_constant(port.shape)) tensor.range = port.range;
  return tensor;
}

Description describe_plan(const Plan& plan, const std::vector<std::string>& user_nodes) {
  Description description;
  for (const Port& port : plan.inputs) description.inputs.push_back(describe_port(port));
  for (const Port& port : plan.outputs) description.outputs.push_back(describe_port(port));

  std::unordered_set<std::string> placed;
  double all = 0, int8 = 0;
  for (const Plan* part : with_bodies(plan))
    for (const Layer& layer : part->layers) placed.insert(layer.nodes.begin(), layer.nodes.end());
  description.layers = describe_layers(plan, 1);
  for (const LayerInfo& info : description.layers) {
    all += static_cast<double>(info.multiply_adds);
    int8 += static_cast<double>(int8_multiply_adds(info));
  }
  description.int8_mac_share = all > 0 ? int8 / all : 0;
  for (const std::string& node : user_nodes)
    if (!placed.contains(node)) description.folded.push_back(node);
  return description;
}

void describe_sparsity(const Plan& plan, const Backend& backend, Description& description) {
  add_sparsity(plan, backend, description.layers);
}

}  // namespace octavo
