#include "plan/magnitudes.h"

#include <cstring>

#include "plan/node_kinds.h"
#include "plan/whole_numbers.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

using Channel = Magnitude::Channel;

// Peaks are a few deviations out, and real inputs are often a few times larger than 1.
constexpr float kLikelyPeak = 16;
constexpr float kConvolutionPeak = 256;

Channel box(float bound, float typical) { return {0, bound, std::min(bound, typical)}; }
Magnitude uniform(Channel channel) { return {{channel}}; }
// 0 times no bound at all is 0.
float times(float a, float b) { return a == 0 || b == 0 ? 0 : a * b; }
Channel either(const Channel& a, const Channel& b) {
  return box(std::max(a.bound(), b.bound()), std::max(a.typical, b.typical));
}

const Channel& at(const Magnitude& magnitude, size_t channel) {
  return magnitude.channels[magnitude.channels.size() == 1 ? 0 : channel];
}

bool has_gain(const Magnitude& magnitude) {
  return std::ranges::any_of(magnitude.channels, [](const Channel& c) { return c.gain != 0; });
}

Magnitude without_gain(Magnitude magnitude) {
  for (Channel& c : magnitude.channels) c = box(c.bound(), c.typical);
  return magnitude;
}

Magnitude of_constant(const Tensor& constant) {
  if (constant.size() == 0) return uniform(box(0, 0));
  const Tensor floats = cast(constant, DType::kFloat32);
  const std::span<const float> values = floats.values<float>();
  std::vector<float> most(constant.rank() == 0 ? 1 : constant.shape().back());
  for (size_t row = 0; row < values.size(); row += most.size())
    for (size_t c = 0; c < most.size(); ++c) most[c] = std::max(most[c], std::abs(values[row + c]));
  Magnitude result{{}};
  for (const float x : most) result.channels.push_back(box(x, x));
  return result;
}

Channel scaled(const Channel& x, float bound, float typical) {
  return {times(x.gain, bound), times(x.spread, bound), times(x.typical, typical)};
}

// At most one of the two has a gain.
Channel sum(const Channel& a, const Channel& b) {
  return {a.gain + b.gain, a.spread + b.spread, std::hypot(a.typical, b.typical)};
}

Channel clipped(const Channel& x, float low, float high) {
  const float limit = std::max(std::abs(low), std::abs(high)), least = std::max({low, -high, 0.0f});
  if (limit < x.bound()) return box(limit, std::max(x.typical, least));
  return {x.gain, x.spread + least, least + (low == 0 ? x.typical * 0.71f : x.typical)};
}

// The divisor or the exponent, if it is one number. For Exp, the upper limit of a clipped argument.
std::optional<float> constant_for(const Step& step, const std::vector<Step>& steps) {
  const int value = step.arguments[step.fn == Fn::kExp ? 0 : 1];
  if (value == 0) return {};
  const Step& source = steps[value - 1];
  if (step.fn == Fn::kExp) return source.fn == Fn::kClip ? std::optional(source.beta) : std::nullopt;
  return source.kind == Step::Kind::kConstant ? std::optional(source.alpha) : std::nullopt;
}

// Only `a` has a gain.
Channel applied(const Step& step, const Channel& a, const Channel& b, const Channel& c,
                std::optional<float> constant) {
  switch (step.fn) {
    case Fn::kAdd:
    case Fn::kSub:
      return sum(a, b);
    case Fn::kMul:
      return scaled(a, b.bound(), b.typical);
    case Fn::kDiv:
      return scaled(a, constant ? 1 / std::abs(*constant) : INFINITY, 1 / b.typical);
    case Fn::kMin:
    case Fn::kMax:
      return either(a, b);
    case Fn::kWhere:
      return either(b, c);
    case Fn::kClip:
      return clipped(a, step.alpha, step.beta);
    case Fn::kNeg:
    case Fn::kAbs:
      return a;
    case Fn::kHardSwish:
    case Fn::kGelu:
    case Fn::kGeluTanh:
      return scaled(a, 1, 0.71f);
    case Fn::kLeakyRelu:
    case Fn::kPRelu: {
      const float slope = std::max(1.0f, step.fn == Fn::kPRelu ? b.bound() : std::abs(step.alpha));
      return scaled(a, slope, 1);
    }
    case Fn::kFloor:
    case Fn::kCeil:
    case Fn::kRound:
      return {a.gain, a.spread + 1, a.typical};
    case Fn::kSqrt:
      return box(std::sqrt(a.bound()), std::sqrt(a.typical));
    case Fn::kHardSigmoid:
    case Fn::kEqual:
    case Fn::kLess:
    case Fn::kLessOrEqual:
    case Fn::kErf:
    case Fn::kTanh:
    case Fn::kSigmoid:
    case Fn::kSin:
    case Fn::kCos:
      return box(1, 1);
    case Fn::kExp:
      // Its peaks, not its mean, are what overflows. The cap keeps a later quotient of two such finite.
      return box(std::exp(constant.value_or(a.bound())), std::exp(std::min(3 * a.typical, 40.0f)));
    case Fn::kPow:
      if (constant && *constant > 0)
        return box(std::pow(a.bound(), *constant), std::pow(a.typical, *constant));
      return {};
    default:
      return {};
  }
}

// The codes' range, unless what was rounded was smaller.
Magnitude of_codes(const Operand& codes, const Magnitude& unrounded) {
  const int lowest = codes.dtype == DType::kInt8 ? -128 : 0;
  const float step = std::abs(codes.scale);
  const float most =
      step * static_cast<float>(std::max(codes.zero_point - lowest, lowest + 255 - codes.zero_point));
  Magnitude result = unrounded;
  for (Channel& c : result.channels) c = box(std::min(most, c.bound() + step), c.typical);
  return result;
}

// Every load of an engine reads all its weights here, so they are taken several at a time.
using Floats = float __attribute__((vector_size(16)));
constexpr size_t kLanes = 4;

struct ChannelGroup {
  Floats gain{}, spread{}, typical{};
};

// Zeros fill the last group.
std::vector<ChannelGroup> in_groups(const Magnitude& input, size_t depth) {
  std::vector<ChannelGroup> groups((depth + kLanes - 1) / kLanes);
  for (size_t c = 0; c < depth; ++c) {
    ChannelGroup& group = groups[c / kLanes];
    group.gain[c % kLanes] = at(input, c).gain;
    group.spread[c % kLanes] = at(input, c).spread;
    group.typical[c % kLanes] = at(input, c).typical;
  }
  return groups;
}

template <class Weight>
Channel of_filter(std::span<const Weight> weights, float zero, std::span<const ChannelGroup> input) {
  std::vector<float> values(input.size() * kLanes);
  for (size_t c = 0; c < weights.size(); ++c) values[c] = std::abs(static_cast<float>(weights[c]) - zero);
  ChannelGroup sums;
  for (size_t g = 0; g < input.size(); ++g) {
    Floats w;
    std::memcpy(&w, &values[g * kLanes], sizeof w);
    sums.gain += (w * input[g].gain) * (w * input[g].gain);
    sums.spread += w * input[g].spread;
    sums.typical += (w * input[g].typical) * (w * input[g].typical);
  }
  const auto total = [](Floats x) { return x[0] + x[1] + x[2] + x[3]; };
  const float along_gain = total(sums.gain), along_spread = total(sums.spread), power = total(sums.typical);
  // A weight of 0 on an input with no bound gives NaN.
  const float bound = std::sqrt(along_gain) + along_spread;
  return box(std::isnan(bound) ? INFINITY : bound, std::isnan(power) ? INFINITY : std::sqrt(power));
}

class MagnitudeFinder {
 public:
  MagnitudeFinder(const Graph& graph, const Bindings& typical)
      : graph_(graph), typical_(typical), magnitudes_(graph.value_count()), known_(graph.value_count()) {}

  void add(const Draft& draft) {
    const Layer& layer = draft.layer;
    std::vector<Magnitude> values{main_result(draft)};
    for (const Step& step : layer.steps) values.push_back(step_result(draft, step, values));
    for (size_t i = 0; i < draft.writes.size(); ++i) {
      // A product's constants may have its store's scale folded in.
      const Operand& output = layer.outputs[i];
      const bool real = !is_8bit(output.dtype) || std::abs(output.inverse_scale * output.scale - 1) < 1e-3f;
      if (real) magnitudes_[draft.writes[i]] = values[value_stored_by(layer, i)];
      known_[draft.writes[i]] = true;
    }
  }

  std::vector<Magnitude> finish() { return std::move(magnitudes_); }

 private:
  const Magnitude& of_value(ValueId id) {
    if (known_[id]) return magnitudes_[id];
    known_[id] = true;
    const DType dtype = graph_.value(id).dtype;
    if (is_weight(graph_, id)) return magnitudes_[id] = of_constant(weight_values(graph_, id));
    if (const std::optional<Rounding> rounding = dequantized_from(graph_, id)) {
      const ValueId codes = stored_value(graph_, id);
      const bool same = rounding_of(graph_, graph_.producer(codes, "QuantizeLinear")) == rounding;
      return magnitudes_[id] = of_codes(operand_for(graph_, id), same ? magnitudes_[codes] : Magnitude{});
    }
    // One that is bound, such as the first rows of a table of positions.
    const NodeId producer = graph_.value(id).producer;
    if (const Node* node = producer != kNone && is_float(dtype) ? &graph_.node(producer) : nullptr) {
      if (is_lookup(*node) || is_plain_view(*node) || node->is("Slice"))
        magnitudes_[id] = uniform(of_value(node->input(0)).overall());
    }
    const std::optional<WholeRange> range = is_float(dtype) ? std::nullopt : whole_range(graph_, id);
    if (range) magnitudes_[id] = uniform(box(static_cast<float>(range->magnitude()), 1));
    return magnitudes_[id];
  }

  Magnitude load(const Draft& draft, int input) {
    const Operand& operand = draft.layer.inputs[input];
    const Magnitude& magnitude = of_value(draft.reads[input]);
    const bool bare_codes = is_8bit(graph_.value(draft.reads[input]).dtype);
    return bare_codes ? of_codes(operand, {}) : magnitude;
  }

  // As it broadcasts to the outputs.
  Magnitude spread_load(const Draft& draft, int input) {
    const Shape &from = draft.layer.inputs[input].shape, &to = draft.layer.outputs[0].shape;
    const bool same_rows = !from.empty() && from.back() == to.back();
    return same_rows ? load(draft, input) : uniform(load(draft, input).overall());
  }

  Magnitude main_result(const Draft& draft) {
    const Layer& layer = draft.layer;
    const Node& node = graph_.node(draft.nodes[0]);
    if (const auto* product = layer.as<Product>()) return of_product(draft, *product);
    if (const auto* row = layer.as<Row>()) return of_row(draft, *row);
    if (layer.as<Map>() != nullptr) return spread_load(draft, 0);
    if (layer.as<NodeCall>() != nullptr) return {};
    if (const auto* attention = layer.as<Attention>()) {
      // Rounded probabilities may add up to twice as much.
      return uniform(scaled(load(draft, 2).overall(), attention->probabilities ? 2 : 1, 1));
    }
    if (layer.as<MatMul>() != nullptr) {
      const Dim depth = layer.inputs[0].shape.back();
      const Channel b = load(draft, 1).overall(),
                    term = scaled(load(draft, 0).overall(), b.bound(), b.typical);
      return uniform(scaled(term, most(depth), std::sqrt(likely(depth))));
    }
    const Shape &from = layer.inputs[0].shape, &to = layer.outputs[0].shape;
    const auto* lookup = layer.as<Lookup>();
    const bool keeps_rows =
        !from.empty() && !to.empty() && from.back() == to.back() &&
        (lookup != nullptr ? node.is("Gather") && lookup->sources.back().axis != kNone
                           : layer.as<Alias>() != nullptr &&
                                 (only_reshapes(node) || node.is("Identity") || node.is("Expand")));
    if (keeps_rows) return load(draft, 0);
    Channel all = load(draft, 0).overall();
    for (size_t i = 1; node.is("Concat") && i < draft.reads.size(); ++i)
      all = either(all, load(draft, static_cast<int>(i)).overall());
    // Cubic weights overshoot.
    const auto* resample = layer.as<Resample>();
    return uniform(resample != nullptr ? either(scaled(all, 2, 1), box(std::abs(resample->fill), 0)) : all);
  }

  Magnitude of_product(const Draft& draft, const Product& product) {
    const bool int8 = draft.layer.precision == Precision::kInt8;
    const Operand& multiplied = multiplied_input(draft.layer);
    const Magnitude loaded = !product.matrix                     ? Magnitude{}
                             : product.zero_point_input != kNone ? uniform(box(255, 64))
                             : product.packed && int8            ? of_codes(multiplied, load(draft, 0))
                                                                 : load(draft, 0);
    const size_t depth = product.weights.size() / product.filters();
    const std::vector<ChannelGroup> input = in_groups(loaded, depth);
    Magnitude result{{}};
    for (int k = 0; k < product.filters(); ++k) {
      const auto zero = static_cast<float>(product.weight_zero.empty() ? 0 : product.weight_zero[k]);
      const float scale = !int8                   ? 1
                          : multiplied.scale == 0 ? 0
                                                  : std::abs(product.scale[k] / multiplied.scale);
      const Channel y =
          int8 ? of_filter<int8_t>(product.weights.values<int8_t>().subspan(k * depth, depth), zero, input)
               : of_filter<float>(product.weights.values<float>().subspan(k * depth, depth), zero, input);
      const float bias = std::abs(product.bias[k]);
      result.channels.push_back(sum(scaled(y, scale, scale), box(bias, bias)));
    }
    if (product.matrix) return result;
    const float typical = std::max(result.overall().typical, 1.0f);
    return uniform(box(kConvolutionPeak * typical, typical));
  }

  Magnitude of_row(const Draft& draft, const Row& row) {
    const Shape& shape = draft.layer.inputs[0].shape;
    Dim length = 1;
    for (const int axis : row.axes) length = length * shape[axis];
    const Channel x = load(draft, 0).overall();
    // No tensor has more elements than this.
    const float longest = std::min(most(length), 0x1p31f);
    if (row.kind <= Row::Kind::kRmsNorm) {
      const bool along_last = row.axes.back() + 1 == static_cast<int>(shape.size());
      return uniform(along_last ? Channel{std::sqrt(longest), 0, 1} : box(std::sqrt(longest), 1));
    }
    if (row.kind == Row::Kind::kSoftmax) return uniform(box(1, 1 / std::sqrt(likely(length))));
    if (row.kind == Row::Kind::kLogSoftmax)
      return uniform(sum(scaled(x, 2, 1), box(std::log(longest + 1), 1)));
    const bool sums = row.kind == Row::Kind::kSum || row.kind == Row::Kind::kRunningSum;
    return uniform(sums ? scaled(x, most(length), std::sqrt(likely(length))) : x);
  }

  Magnitude step_result(const Draft& draft, const Step& step, const std::vector<Magnitude>& values) {
    if (step.kind == Step::Kind::kConstant) return uniform(box(std::abs(step.alpha), INFINITY));
    if (step.kind == Step::Kind::kLoad) return spread_load(draft, step.input);
    const bool residual = step.kind == Step::Kind::kAddInput;
    Magnitude a = values[step.arguments[0]],
              b = residual ? spread_load(draft, step.input) : values[step.arguments[1]];
    const Magnitude& c = values[step.arguments[2]];
    const Step function = residual ? Step{.fn = Fn::kAdd} : step;
    if ((function.fn == Fn::kAdd || function.fn == Fn::kMul) && !has_gain(a)) std::swap(a, b);
    b = without_gain(std::move(b));
    const std::optional<float> constant = constant_for(function, draft.layer.steps);
    Magnitude result{{}};
    for (size_t i = 0; i < std::max({a.channels.size(), b.channels.size(), c.channels.size()}); ++i)
      result.channels.push_back(applied(function, at(a, i), at(b, i), at(c, i), constant));
    return result;
  }

  static float most(const Dim& size) {
    return size.is_constant() ? static_cast<float>(size.value()) : INFINITY;
  }
  float likely(const Dim& size) const { return std::max(static_cast<float>(size.evaluate(typical_)), 1.0f); }

  const Graph& graph_;
  const Bindings& typical_;
  std::vector<Magnitude> magnitudes_;
  std::vector<bool> known_;
};

}  // namespace

Channel Magnitude::overall() const {
  Channel all = box(0, 0);
  for (const Channel& channel : channels) all = either(all, channel);
  return all;
}

bool Magnitude::likely_overflows_fp16() const {
  return std::ranges::any_of(channels, [](const Channel& c) {
    return c.bound() > kLargestHalf && c.typical * kLikelyPeak > kLargestHalf;
  });
}

std::vector<Magnitude> find_magnitudes(const Graph& graph, const std::vector<Draft>& drafts,
                                       const Bindings& typical) {
  MagnitudeFinder finder(graph, typical);
  for (const Draft& draft : drafts) finder.add(draft);
  return finder.finish();
}

}  // namespace octavo
