#include "quantize/channel_paths.h"

#include <algorithm>
#include <cmath>

#include "graph/operator.h"
#include "ops/geometry.h"
#include "rewrite/affine.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

using Axes = std::vector<int>;

// The axes of `to` that hold the same positions once `from` is reshaped; empty if those mix with others.
Axes reshaped_axes(const Shape& from, const Axes& axes, const Shape& to) {
  Axes result;
  for (size_t i = 0; i < axes.size(); ++i) {
    int64_t size = from[axes[i]].value();
    while (i + 1 < axes.size() && axes[i + 1] == axes[i] + 1) size *= from[axes[++i]].value();
    const Dim after = product({from.begin() + axes[i] + 1, from.end()});
    int axis = static_cast<int>(to.size()) - 1;
    Dim passed = 1;
    for (; axis >= 0 && passed != after; --axis) passed = passed * to[axis];
    const auto place = std::ssize(result);
    for (; axis >= 0 && size > 1; --axis) {
      if (!to[axis].is_constant() || to[axis] == 0 || size % to[axis].value() != 0) return {};
      size /= to[axis].value();
      if (to[axis] != 1) result.insert(result.begin() + place, axis);
    }
    if (size != 1) return {};
  }
  return result;
}

bool has_channels(const Graph& graph, const Channels& channels) {
  const Value& value = graph.value(channels.value);
  return !channels.axes.empty() && std::ranges::all_of(channels.axes, [&](int axis) {
    return axis >= 0 && axis < value.rank() && value.shape[axis].is_constant();
  });
}

int axis_attribute(const Graph& graph, const Node& node) {
  const int rank = graph.value(node.input(0)).rank();
  return static_cast<int>(node.attributes.integer("axis", 0) + rank) % rank;
}

bool is_relu(const Graph& graph, const Node& node) {
  const auto function = node.op->elementwise ? node.op->elementwise(graph, node) : std::nullopt;
  return function && function->fn == Fn::kClip && function->alpha == 0 && std::isinf(function->beta);
}

class Feeders {
 public:
  Feeders(const Graph& graph, const Channels& result)
      : graph_(graph),
        result_(result),
        output_(graph.value(result.value)),
        node_(graph.node(output_.producer)),
        image_(lies_as_image(graph, result)) {}

  std::vector<Channels> find() const {
    if (node_.outputs.size() != 1) return {};
    if (only_rearranges(node_)) return rearranged();
    if (node_.is("Concat")) return joined();
    if (node_.is("Slice")) return sliced();
    if (node_.is("Gather")) return gathered();
    if (node_.is("Mul")) return multiplied();
    if (const auto constant = channel_constant(graph_, result_, "Add")) return alike({1 - *constant});
    // A sum of tokens is a residual stream, which stays as it is.
    if (node_.is("Add") || node_.is("Sub")) return image_ ? alike({0, 1}) : std::vector<Channels>{};
    if (node_.is("MatMul") && std::ranges::count(result_.axes, output_.rank() - 2) == 0)
      return alike({1});  // Attention's V
    static const std::set<std::string_view> kPools{"MaxPool", "AveragePool", "GlobalAveragePool",
                                                   "GlobalMaxPool"};
    const bool resizes = node_.is("Resize") && node_.attributes.real("extrapolation_value", 0) == 0;
    const bool passes = (image_ && (kPools.contains(node_.op->name) || resizes)) || node_.is("LeakyRelu") ||
                        node_.is("PRelu") || is_relu(graph_, node_);
    return passes ? alike({0}) : std::vector<Channels>{};
  }

 private:
  // These inputs, if they are computed and have the result's channels in the same place.
  std::vector<Channels> alike(const std::vector<size_t>& indices) const {
    std::vector<Channels> found;
    for (const size_t index : indices) {
      const Value& input = graph_.value(node_.input(index));
      if (input.constant || input.rank() != output_.rank()) return {};
      for (const int axis : result_.axes)
        if (input.shape[axis] != output_.shape[axis]) return {};
      found.push_back({node_.input(index), result_.axes, result_.first});
    }
    return found;
  }

  std::vector<Channels> rearranged() const {
    Channels input{node_.input(0), result_.axes, result_.first};
    if (node_.is("Transpose")) {
      for (int& axis : input.axes) axis = static_cast<int>(permutation_of(graph_, node_)[axis]);
    } else {
      input.axes = reshaped_axes(output_.shape, result_.axes, graph_.value(input.value).shape);
    }
    return {input};
  }

  std::vector<Channels> joined() const {
    const bool along = result_.axes == Axes{axis_attribute(graph_, node_)};
    if (!along && std::ranges::count(result_.axes, axis_attribute(graph_, node_)) > 0) return {};
    std::vector<Channels> parts;
    int64_t first = result_.first;
    for (const ValueId input : node_.inputs) {
      if (!has_channels(graph_, parts.emplace_back(Channels{input, result_.axes, first}))) return {};
      if (along) first += channel_count(graph_, parts.back());
    }
    return parts;
  }

  // A few tokens that are picked for a head say nothing of the others, if those are used too.
  bool picks_from_shared() const { return !image_ && graph_.only_reader(node_.input(0)) == nullptr; }

  std::vector<Channels> sliced() const {
    const std::optional<Slicing> slicing = slicing_of(graph_, node_);
    if (!slicing || std::ranges::any_of(result_.axes, [&](int axis) { return slicing->steps[axis] != 1; }))
      return {};
    if (std::vector<Channels> whole = alike({0}); !whole.empty())
      return picks_from_shared() ? std::vector<Channels>{} : whole;
    const Dim& start = slicing->starts[result_.axes[0]];
    if (result_.axes.size() != 1 || !start.is_constant()) return {};
    return {{node_.input(0), result_.axes, result_.first - start.value()}};
  }

  std::vector<Channels> gathered() const {
    const int gained = graph_.value(node_.input(1)).rank() - 1;
    if (result_.axes.size() != 1 || result_.axes[0] - gained <= axis_attribute(graph_, node_) ||
        picks_from_shared() || graph_.constant(node_.input(0)))
      return {};
    return {{node_.input(0), {result_.axes[0] - gained}, result_.first}};
  }

  // Of squeeze-and-excitation, the image and not the gate.
  std::vector<Channels> multiplied() const {
    const auto whole = [&](size_t i) {
      return !graph_.constant(node_.input(i)) && graph_.value(node_.input(i)).shape == output_.shape;
    };
    if (whole(0) == whole(1) || channel_constant(graph_, result_, "Mul")) return {};
    return alike({whole(0) ? 0U : 1U});
  }

  const Graph& graph_;
  const Channels& result_;
  const Value& output_;
  const Node& node_;
  bool image_;
};

// Where the channels would lie in the result. feeders() has the last word.
Channels guess_result(const Graph& graph, const Channels& input, const Node& node) {
  Channels result{node.output(), input.axes, input.first};
  const int axis = input.axes[0];
  if (node.is("Transpose")) {
    const Extents order = permutation_of(graph, node);
    for (int& moved : result.axes) moved = static_cast<int>(std::ranges::find(order, moved) - order.begin());
  } else if (only_rearranges(node)) {
    result.axes = reshaped_axes(graph.value(input.value).shape, input.axes, graph.value(result.value).shape);
  } else if (node.is("Gather")) {
    result.axes[0] += graph.value(node.input(1)).rank() - 1;
  } else if (const auto slicing = node.is("Slice") ? slicing_of(graph, node) : std::nullopt) {
    if (axis < std::ssize(slicing->starts) && slicing->starts[axis].is_constant())
      result.first += slicing->starts[axis].value();
  } else if (node.is("Concat") && axis_attribute(graph, node) == axis) {
    for (size_t i = 0; node.inputs[i] != input.value; ++i)
      if (const Dim& size = graph.value(node.inputs[i]).shape[axis]; size.is_constant())
        result.first -= size.value();
  }
  return result;
}

}  // namespace

int64_t channel_count(const Graph& graph, const Channels& channels) {
  int64_t count = 1;
  for (const int axis : channels.axes) count *= graph.value(channels.value).shape[axis].value();
  return count;
}

bool lies_as_image(const Graph& graph, const Channels& channels) {
  return graph.value(channels.value).rank() == 4 && channels.axes == Axes{1};
}

std::vector<Channels> feeders(const Graph& graph, const Channels& result) {
  if (graph.value(result.value).producer == kNone) return {};
  std::vector<Channels> found = Feeders(graph, result).find();
  const auto usable = [&](const Channels& input) { return has_channels(graph, input); };
  return std::ranges::all_of(found, usable) ? found : std::vector<Channels>{};
}

std::optional<Channels> fed(const Graph& graph, const Channels& input, NodeId reader) {
  const Node& node = graph.node(reader);
  Channels result = guess_result(graph, input, node);
  if (!has_channels(graph, result) ||
      std::ranges::count(feeders(graph, result), input) != std::ranges::count(node.inputs, input.value))
    return {};
  return result;
}

std::optional<size_t> channel_constant(const Graph& graph, const Channels& result, std::string_view op_name) {
  const Node* node = graph.producer(result.value, op_name);
  if (node == nullptr || result.axes.size() != 1) return {};
  const Shape& shape = graph.value(result.value).shape;
  for (const size_t index : {0, 1}) {
    const Tensor constant = graph.constant(node->input(index));
    if (constant && constant.dtype() == DType::kFloat32 && shape[result.axes[0]] == constant.size() &&
        channel_values(constant, shape, result.axes[0]))
      return index;
  }
  return {};
}

}  // namespace octavo
