#include "quantize/importance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/operator.h"
#include "quantize/filters.h"
#include "rewrite/affine.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

double sum_of(const ChannelWeights& weights) { return std::accumulate(weights.begin(), weights.end(), 0.0); }

class Estimator {
 public:
  Estimator(const Graph& graph, const std::vector<Read>& reads, const Observations& observations,
            const Statistics& statistics)
      : graph_(graph), observations_(observations), statistics_(statistics) {
    for (const Read& read : reads) rounded_.emplace(read.value, read.reader);
  }

  Importance run() {
    const std::vector<NodeId> order = graph_.order();
    for (auto id = order.rbegin(); id != order.rend(); ++id) {
      reader_ = *id;
      if (has_float_filters(graph_, graph_.node(*id))) {
        pass_product(graph_.node(*id));
      } else if (const auto known = known_.find(graph_.node(*id).output()); known != known_.end()) {
        pass(graph_.node(*id), known->second.axis, known->second.weights);
      }
    }
    for (const auto& [id, channels] : statistics_) settle(id, channels);
    return std::move(result_);
  }

 private:
  struct Known {
    int axis;
    ChannelWeights weights;
  };

  const std::vector<ChannelStatistics>* statistics_on(ValueId id, int axis) const {
    const auto found = statistics_.find(id);
    return found != statistics_.end() && observations_.at(id).channel_axis == axis ? &found->second : nullptr;
  }

  void give(ValueId id, int axis, const ChannelWeights& weights) {
    const Value& value = graph_.value(id);
    if (value.constant || axis < 0 || axis >= value.rank() || value.shape[axis] != std::ssize(weights))
      return;
    const auto add = [&](ChannelWeights& to) {
      to.resize(weights.size());
      for (size_t c = 0; c < weights.size(); ++c) to[c] += weights[c];
    };
    if (Known& known = known_.emplace(id, Known{axis}).first->second; known.axis == axis) add(known.weights);
    if (rounded_.contains({id, reader_}) && statistics_on(id, axis) != nullptr) add(result_.of_rounding[id]);
  }

  // Where the trail is lost, all of a result's channels count alike. Each result is scaled to count as much
  // as an output does: later layers cancel much of an error, which a product of their gains would not show.
  void pass_product(const Node& node) {
    const int axis = channel_axis_of(graph_, node);
    const auto known = known_.find(node.output());
    const bool followed =
        known != known_.end() && known->second.axis == axis && std::isnormal(sum_of(known->second.weights));
    ChannelWeights& result = result_.of_result[reader_] =
        followed ? known->second.weights : ChannelWeights(filters_of(graph_, node).all_outputs(), 1);
    ChannelWeights inputs = importance_of_inputs(graph_, node, result);
    const auto* seen = statistics_on(node.input(0), axis);
    double signal = 0;
    for (size_t c = 0; c < inputs.size(); ++c) signal += inputs[c] * (seen ? (*seen)[c].variance : 1);
    if (std::isnormal(signal))
      for (ChannelWeights* weights : {&result, &inputs})
        for (double& weight : *weights) weight /= signal;
    give(node.input(0), axis, inputs);
  }

  // The mean square of a factor in each channel, as far as it is known.
  void multiply(ChannelWeights& weights, ValueId factor, const Shape& shape, int axis) const {
    const auto* seen = statistics_on(factor, axis);
    if (const auto values = channel_values(graph_.constant(factor), shape, axis)) {
      for (size_t c = 0; c < weights.size(); ++c) weights[c] *= std::pow((*values)[c], 2);
    } else if (seen != nullptr && seen->size() == weights.size()) {
      for (size_t c = 0; c < weights.size(); ++c)
        weights[c] *= std::pow((*seen)[c].mean, 2) + (*seen)[c].variance;
    }
  }

  void pass_elementwise(const Node& node, const Elementwise& function, int axis, ChannelWeights weights) {
    const Value& output = graph_.value(node.output());
    const auto* seen = statistics_on(node.output(), axis);
    const bool gates = function.fn == Fn::kClip || function.fn == Fn::kHardSwish ||
                       function.fn == Fn::kGelu || function.fn == Fn::kGeluTanh;
    // Even a channel that calibration never saw open may open.
    constexpr double kLeastOpen = 0.02, kSigmoidSlope = 0.2;
    for (size_t c = 0; c < weights.size(); ++c) {
      if (gates) weights[c] *= seen != nullptr ? std::max((*seen)[c].active, kLeastOpen) : 0.5;
      if (function.fn == Fn::kSigmoid || function.fn == Fn::kHardSigmoid)
        weights[c] *= kSigmoidSlope * kSigmoidSlope;
    }
    for (size_t i = 0; i < function.arguments.size(); ++i) {
      ChannelWeights own = weights;
      if (function.fn == Fn::kMul) multiply(own, function.arguments[1 - i], output.shape, axis);
      const ValueId argument = function.arguments[i];
      give(argument, axis + graph_.value(argument).rank() - output.rank(), own);
    }
  }

  void pass(const Node& node, int axis, ChannelWeights weights) {
    const Value& output = graph_.value(node.output());
    if (const auto function = node.op->elementwise ? node.op->elementwise(graph_, node) : std::nullopt)
      return pass_elementwise(node, *function, axis, std::move(weights));
    if (node.is("LayerNormalization")) {
      multiply(weights, node.input(1), output.shape, axis);
      return give(node.input(0), axis, weights);
    }
    if (role_of(graph_, node) == QuantRole::kFloat || node.op->role == QuantRole::kProduct) return;
    if (node.is("Transpose"))
      return give(node.input(0), static_cast<int>(permutation_of(graph_, node)[axis]), weights);
    if (node.is("Concat") && (node.attributes.integer("axis") + output.rank()) % output.rank() == axis) {
      auto next = weights.begin();
      for (const ValueId input : node.inputs) {
        const Dim& size = graph_.value(input).shape[axis];
        if (!size.is_constant()) return;
        give(input, axis, {next, next + size.value()});
        next += size.value();
      }
      return;
    }
    // A mean over the image cancels most of the noise, though not that which neighbours have in common.
    constexpr double kThroughMean = 1.0 / 16;
    if (node.is("GlobalAveragePool"))
      for (double& weight : weights) weight *= kThroughMean;
    for (const ValueId input : copied_inputs(node)) {
      const Value& value = graph_.value(input);
      const bool stays = axis < value.rank() && value.shape[axis] == output.shape[axis];
      give(input, axis == output.rank() - 1 && (axis != 1 || !stays) ? value.rank() - 1 : axis, weights);
    }
  }

  void settle(ValueId id, const std::vector<ChannelStatistics>& channels) {
    ChannelWeights& weights = result_.of_rounding[id];
    if (std::isnormal(sum_of(weights))) return;
    double signal = 0;
    for (const ChannelStatistics& channel : channels)
      signal += channel.variance + channel.mean * channel.mean;
    weights.assign(channels.size(), std::isnormal(signal) ? 1 / signal : 1);
  }

  const Graph& graph_;
  const Observations& observations_;
  const Statistics& statistics_;
  std::set<std::pair<ValueId, NodeId>> rounded_;
  std::map<ValueId, Known> known_;
  NodeId reader_ = kNone;  // The node that is being passed.
  Importance result_;
};

}  // namespace

Importance estimate_importance(const Graph& graph, const std::vector<Read>& reads,
                               const Observations& observations, const Statistics& statistics) {
  return Estimator(graph, reads, observations, statistics).run();
}

ChannelWeights importance_of_inputs(const Graph& graph, const Node& product, const ChannelWeights& result) {
  const Filters filters = filters_of(graph, product);
  const Tensor tensor = graph.constant(product.input(1));
  const float* weights = tensor.values<float>().data();
  // Only some of a ConvTranspose's taps reach each pixel.
  const double share =
      product.is("ConvTranspose") ? 1.0 / element_count(product.attributes.integers("strides", {})) : 1;
  ChannelWeights inputs(filters.all_inputs());
  filters.for_each_window([&](int64_t output, int64_t input, int64_t first) {
    double squares = 0;
    for (int64_t i = first; i < first + filters.taps; ++i) squares += double{weights[i]} * weights[i];
    inputs[input] += share * result[output] * squares;
  });
  return inputs;
}

}  // namespace octavo
