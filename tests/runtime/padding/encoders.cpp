#include "encoders.h"

#include "ops/registry.h"

namespace octavo::testing {
namespace {

using Mask = EncoderSpec::Mask;
using Head = EncoderSpec::Head;

class Encoder {
 public:
  explicit Encoder(const EncoderSpec& spec) : spec_(spec) { g_.quantized = spec.quantized; }

  Graph build() {
    std::vector<ValueId> outputs{tower("")};
    if (spec_.two_towers) outputs.push_back(tower("2"));
    return g_.finish(outputs);
  }

 private:
  ValueId add(ValueId a, ValueId b) { return g_.op("Add", "add", {a, b}); }
  ValueId mul(ValueId a, ValueId b) { return g_.op("Mul", "mul", {a, b}); }
  ValueId unsqueeze(ValueId x, const Extents& axes) {
    return g_.op("Unsqueeze", "widen", {x, g_.integers(axes)});
  }
  ValueId is_real() { return g_.cast_to(flags_, DType::kBool); }
  ValueId over_tokens(std::string_view op, ValueId x) {
    return g_.op(op, "pool", {x, g_.integers({1})}, {{{"keepdims", int64_t{0}}}});
  }
  ValueId positions() {
    const ValueId range = g_.op("Range", "positions", {g_.integer(0), g_.size(flags_, 1), g_.integer(1)});
    return g_.cast_to(range, DType::kFloat32);
  }

  ValueId tower(const std::string& suffix) {
    ValueId x = g_.input("x" + suffix, {spec_.batch, spec_.length, spec_.width});
    flags_ =
        g_.graph.add_input("mask" + suffix, spec_.mask == Mask::kAdditive ? DType::kFloat32 : DType::kInt64,
                           {spec_.batch, spec_.length});
    mask_ = additive_mask();
    x = g_.norm("embedding", x);
    if (spec_.time_major) x = g_.transpose(x, {1, 0, 2});
    for (int i = 0; i < spec_.blocks; ++i) x = block(x);
    return head(spec_.time_major ? g_.transpose(x, {1, 0, 2}) : x);
  }

  ValueId additive_mask() {
    if (spec_.mask == Mask::kNone) return kNone;
    ValueId mask = flags_;
    if (spec_.mask == Mask::kScaled) {
      mask = mul(g_.op("Sub", "hidden", {g_.scalar(1), g_.cast_to(flags_, DType::kFloat32)}),
                 g_.scalar(spec_.fill));
    } else if (spec_.mask != Mask::kAdditive) {
      mask = g_.op("Where", "mask", {is_real(), g_.scalar(0), g_.scalar(spec_.fill)});
    }
    mask = unsqueeze(mask, {1, 2});
    if (spec_.mask != Mask::kBiased) return mask;
    const ValueId at = positions();
    const ValueId apart = g_.op("Abs", "apart", {g_.op("Sub", "ahead", {at, unsqueeze(at, {1})})});
    return add(mul(apart, g_.floats({1, spec_.heads, 1, 1}, 1.0f / 256)), mask);
  }

  ValueId project(ValueId x, bool turned) {
    const ValueId y = g_.linear("projection", x, spec_.width);
    const ValueId heads = spec_.time_major ? g_.transpose(g_.split_heads(y, spec_.heads), {2, 1, 0, 3})
                                           : g_.split_heads(y, spec_.heads);
    if (!turned) return heads;
    const int64_t depth = spec_.width / spec_.heads;
    const ValueId normed = g_.norm("head_norm", heads),
                  angles = mul(unsqueeze(positions(), {1}), g_.floats({depth}));
    const auto half = [&](int64_t first) {
      return g_.op("Slice", "half",
                   {normed, g_.integers({first}), g_.integers({first + depth / 2}), g_.integers({3})});
    };
    const ValueId swapped = g_.op("Concat", "swap", {g_.op("Neg", "negate", {half(depth / 2)}), half(0)},
                                  {{{"axis", int64_t{3}}}});
    return add(mul(normed, g_.op("Cos", "cos", {angles})), mul(swapped, g_.op("Sin", "sin", {angles})));
  }

  ValueId attention(ValueId queries, ValueId keys) {
    const ValueId q = project(queries, spec_.rotary), k = project(keys, spec_.rotary),
                  v = project(keys, false);
    const ValueId y = g_.op(kAttention, "attention", {q, k, v, mask_},
                            {{{"scale", 0.25f}, {"causal", int64_t{spec_.causal ? 1 : 0}}}});
    const ValueId tokens = g_.transpose(y, spec_.time_major ? Extents{2, 0, 1, 3} : Extents{0, 2, 1, 3});
    return g_.linear("out", g_.op("Reshape", "join", {tokens, g_.integers({0, 0, spec_.width})}),
                     spec_.width);
  }

  ValueId feed_forward(ValueId x) {
    if (spec_.dynamic) {
      const Node& range = g_.graph.node(
          g_.graph.add_node(make_node("DynamicQuantizeLinear", "range", {x}, {}), {"codes", "step", "zero"}));
      x = g_.op("DequantizeLinear", "dynamic", std::vector(range.outputs));
    }
    return g_.linear("down", g_.op("Gelu", "gelu", {g_.linear("up", x, 2 * spec_.width)}), spec_.width);
  }

  ValueId block(ValueId x) {
    const ValueId read = spec_.pre_norm ? g_.norm("first", x) : x;
    x = add(attention(read, read), x);
    if (spec_.pre_norm) return add(feed_forward(g_.norm("second", x)), x);
    x = g_.norm("first", x);
    return g_.norm("second", add(feed_forward(x), x));
  }

  ValueId head(ValueId x) {
    switch (spec_.head) {
      case Head::kTokens:
        return x;
      case Head::kCodes:
        return g_.op("QuantizeLinear", "codes",
                     {g_.linear("tags", x, 3), g_.scalar(0.25f),
                      g_.graph.add_constant("zero", integer_tensor({}, {100}, DType::kUInt8))});
      case Head::kFirstToken:
        return g_.linear("classes", g_.op("Gather", "first", {x, g_.integer(0)}, {{{"axis", int64_t{1}}}}),
                         5);
      case Head::kMaskedMean:
        return over_tokens("ReduceMean", mul(x, unsqueeze(g_.cast_to(flags_, DType::kFloat32), {2})));
      case Head::kMaskedMax:
        return over_tokens("ReduceMax",
                           g_.op("Where", "fill", {unsqueeze(is_real(), {2}), x, g_.scalar(-100)}));
      case Head::kMean:
        return over_tokens("ReduceMean", x);
      case Head::kDecoder:
        // As many queries as the encoder has tokens, and all of them real.
        return over_tokens("ReduceMean",
                           attention(g_.input("queries", {spec_.batch, spec_.length, spec_.width}), x));
    }
    return x;
  }

  const EncoderSpec& spec_;
  TokenBuilder g_;
  ValueId flags_ = kNone, mask_ = kNone;
};

}  // namespace

Graph make_encoder(const EncoderSpec& spec) { return Encoder(spec).build(); }

Batch encoder_inputs(const EncoderSpec& spec, const Graph& graph, const std::vector<std::string>& masks,
                     int64_t length) {
  const auto batch = std::ssize(masks);
  Batch inputs = random_inputs(graph, {{"batch", batch}, {"length", length}});
  const bool additive = spec.mask == Mask::kAdditive;
  std::vector<float> values;
  for (const std::string& mask : masks) {
    for (int64_t token = 0; token < length; ++token) {
      const bool real = token < std::ssize(mask) && mask[token] == '1';
      values.push_back(additive ? (real ? 0 : spec.fill) : (real ? 1 : 0));
    }
  }
  inputs["mask"] = cast(float_tensor({batch, length}, values), additive ? DType::kFloat32 : DType::kInt64);
  if (!spec.two_towers) return inputs;
  std::ranges::rotate(values, values.begin() + (batch > 0 ? length : 0));
  inputs["mask2"] = cast(float_tensor({batch, length}, values), inputs["mask"].dtype());
  return inputs;
}

}  // namespace octavo::testing
