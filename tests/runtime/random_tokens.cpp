#include "random_tokens.h"

#include <algorithm>

#include "base/arrays.h"
#include "support/tokens.h"

namespace octavo::testing {
namespace {

class RandomTokens {
 public:
  RandomTokens(uint32_t seed, bool quantized) : g_(seed), width_(std::array{6, 16, 32}[g_.pick(0, 2)]) {
    g_.quantized = quantized;
  }

  Graph build() {
    const Dim batch = Dim::symbol("batch"), length = Dim::symbol("length");
    ids_ = g_.graph.add_input("ids", DType::kInt64, {batch, length});
    tokens_ = {g_.input("x", {batch, length, width_})};
    for (int layers = g_.pick(2, 6); layers > 0; --layers) {
      tokens_.push_back(layer(g_.pick(0, 2) > 0 ? tokens_.back() : any()));
      if (g_.pick(0, 7) == 0) outputs_.push_back(tokens_.back());
    }
    outputs_.push_back(head(tokens_.back()));
    std::ranges::sort(outputs_);
    outputs_.erase(std::unique(outputs_.begin(), outputs_.end()), outputs_.end());
    return g_.finish(outputs_);
  }

 private:
  bool coin() { return g_.pick(0, 1) == 0; }
  ValueId any() { return tokens_[g_.pick(0, static_cast<int>(tokens_.size()) - 1)]; }
  ValueId add(ValueId a, ValueId b) { return g_.op("Add", "add", {a, b}); }
  ValueId sometimes_round(ValueId x) {
    return g_.quantized && coin() ? g_.round(x, 0.0625f, g_.pick(-1, 1)) : x;
  }
  ValueId real_tokens() { return g_.op("Not", "real", {g_.op("Equal", "padding", {ids_, g_.integer(1)})}); }
  ValueId as_column(ValueId x) { return g_.op("Unsqueeze", "column", {x, g_.integers({2})}); }

  ValueId positions() {
    if (coin()) return g_.op("Range", "positions", {g_.integer(0), g_.size(ids_, 1), g_.integer(1)});
    const ValueId real = g_.cast_to(real_tokens(), DType::kInt32);
    const ValueId count = g_.op("Mul", "counted", {g_.op("CumSum", "count", {real, g_.integer(1)}), real});
    return add(g_.cast_to(count, DType::kInt64), g_.integer(1));
  }

  ValueId embedding(ValueId indices) {
    if (coin()) return g_.op("Gather", "embed", {g_.floats({9, width_}), indices});
    const ValueId codes =
        g_.graph.add_constant("codes", cast(g_.graph.constant(g_.floats({9, width_}, 1)), DType::kInt8));
    return g_.op("DequantizeLinear", "table_dq",
                 {g_.op("Gather", "embed", {codes, indices}), g_.scalar(0.25f)});
  }

  ValueId attention(ValueId x) {
    const int heads = g_.pick(1, 2);
    const ValueId keyed = coin() ? x : add(x, any());
    const auto projected = [&](ValueId from) {
      return sometimes_round(g_.split_heads(g_.linear("projection", from, width_), heads));
    };
    const ValueId query = projected(keyed), key = projected(keyed);
    const ValueId value = g_.pick(0, 3) > 0 ? projected(x) : g_.split_heads(x, heads);
    ValueId mask = kNone;
    if (coin()) {
      mask = g_.op("Where", "mask", {real_tokens(), g_.scalar(0), g_.scalar(-3e38f)});
      mask = g_.op("Unsqueeze", "wide", {mask, g_.integers({1, 2})});
    }
    return add(g_.linear("out", g_.attend(query, key, value, mask), width_), x);
  }

  // Several readers want different things of one normalization.
  ValueId shared_norm(ValueId x) {
    const ValueId y = g_.norm("norm", x), other = coin() ? g_.norm("other", any()) : any();
    const ValueId smoothed = g_.op("Mul", "smooth", {y, g_.floats({width_}, 0.5f, 2)});
    tokens_.push_back(add(y, other));
    tokens_.push_back(g_.op("Sub", "back", {other, y}));
    return add(add(g_.linear("up", smoothed, width_), y), add(any(), g_.op("Softmax", "softmax", {y})));
  }

  ValueId mix_tokens(ValueId x) {
    const ValueId rows = sometimes_round(g_.op("Tanh", "tanh", {x}));
    const ValueId scores = g_.op("MatMul", "scores", {rows, g_.transpose(sometimes_round(any()), {0, 2, 1})});
    const ValueId weights = sometimes_round(g_.op("Sigmoid", "gate", {scores}));
    return add(g_.op("MatMul", "mix", {weights, rows}), any());
  }

  ValueId pick_by_ids(ValueId x) {
    const ValueId column = as_column(ids_);
    if (coin()) return add(g_.op("GatherElements", "pick", {x, column}, {{{"axis", int64_t{2}}}}), x);
    const ValueId pairs =
        g_.op("Concat", "pairs", {column, as_column(g_.cast_to(real_tokens(), DType::kInt64))},
              {{{"axis", int64_t{2}}}});
    return add(g_.op("GatherND", "pick", {g_.floats({4, 2, width_}), pairs}), x);
  }

  ValueId layer(ValueId x) {
    switch (g_.pick(0, 12)) {
      case 0:
        return add(add(embedding(ids_), embedding(positions())), x);
      case 1:
      case 2:
        return attention(x);
      case 3:
        return shared_norm(x);
      case 4:
        return mix_tokens(x);
      case 5:
        return g_.op(coin() ? "Softmax" : "LogSoftmax", "softmax", {x}, {{{"axis", int64_t{g_.pick(1, 2)}}}});
      case 6:
        return g_.op("Sub", "centre",
                     {x, g_.op(coin() ? "ReduceMax" : "ReduceL2", "reduce", {x, g_.integers({2})})});
      case 7:
        return g_.op("Mul", "masked",
                     {x, as_column(g_.cast_to(g_.cast_to(ids_, DType::kBool), DType::kFloat32))});
      case 8: {
        const ValueId ones = g_.op("ConstantOfShape", "ones", {g_.op("Shape", "shape", {ids_})},
                                   {{{"value", float_tensor({1}, {0.25f})}}});
        return add(
            x, as_column(coin() ? ones
                                : g_.op("Sin", "sine", {g_.op("CumSum", "count", {ones, g_.integer(1)})})));
      }
      case 10:
        return pick_by_ids(x);
      case 9:
        return g_.norm("norm", sometimes_round(x));
      default:
        return add(g_.linear("down", g_.op("Gelu", "gelu", {g_.linear("up", x, 24)}), width_), x);
    }
  }

  ValueId head(ValueId x) {
    const int kind = g_.pick(0, 3);
    if (kind == 0) return g_.op("Gather", "channels", {x, g_.integers({-2, 0, 3})}, {{{"axis", int64_t{2}}}});
    if (kind > 1) return x;
    x = g_.op("ReduceSum", "pool", {x, g_.integers({1})}, {{{"keepdims", int64_t{0}}}});
    return g_.linear("head", g_.op("Mul", "gain", {x, g_.floats({width_}, 0.125f, 2)}), 8);
  }

  TokenBuilder g_;
  int width_;
  ValueId ids_ = kNone;
  std::vector<ValueId> tokens_, outputs_;
};

}  // namespace

Graph random_token_network(uint32_t seed, bool quantized) { return RandomTokens(seed, quantized).build(); }

}  // namespace octavo::testing
