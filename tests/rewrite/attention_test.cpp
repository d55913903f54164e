// Attention in random spellings, what its masks become, and what only resembles it.
#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>

#include "ops/fused.h"
#include "rewrite/rewrite.h"
#include "rewritten.h"
#include "speller.h"

namespace octavo::testing {
namespace {

constexpr int64_t kHeads = 4, kDepth = 2;

enum class Layout { kHeadsApart, kHeadsInBatch, kSequenceFirst, kOneHead };

class AttentionSpeller : public Speller {
 public:
  // With `past`, the keys are that many more than the queries.
  explicit AttentionSpeller(uint32_t seed = 1, Layout form = Layout::kHeadsApart, bool past = false)
      : Speller(seed),
        layout(form),
        x(input("x", {kBatch, kQueries, kHeads * kDepth})),
        memory(past ? concat({input("earlier", {kBatch, Dim::symbol("past"), kHeads * kDepth}), x}, 1)
                    : input("memory", {kBatch, kKeys, kHeads * kDepth})) {}

  ValueId batch() { return size(x, 0); }
  ValueId queries() { return size(x, 1); }
  ValueId keys() { return size(memory, 1); }
  ValueId matrices() { return mul(batch(), integer(kHeads)); }

  ValueId project(ValueId tokens, int64_t heads) {
    const ValueId count = size(tokens, 1), depth = integer(kDepth);
    if (layout == Layout::kSequenceFirst) tokens = transpose(tokens, {1, 0, 2});
    const ValueId y = node("MatMul", {tokens, weights({kHeads * kDepth, heads * kDepth}, 1)});
    if (layout == Layout::kOneHead) return y;
    if (layout == Layout::kSequenceFirst) return transpose(reshape(y, {count, matrices(), depth}), {1, 0, 2});
    ValueId apart = transpose(reshape(y, {batch(), count, integer(heads), depth}), {0, 2, 1, 3});
    if (heads < kHeads) {
      const ValueId repeated = node("Expand", {unsqueeze(apart, {2}), integers({kHeads / heads, 1, 1})});
      apart = reshape(repeated, {batch(), integer(kHeads), count, depth});
    }
    return layout == Layout::kHeadsApart ? apart : reshape(apart, {matrices(), count, depth});
  }

  ValueId scores() {
    const int scaled = pick(0, 3);
    ValueId q = project(x, kHeads), k = project(memory, groups);
    if (layout != Layout::kHeadsApart) {
      k = transpose(k, {0, 2, 1});
    } else if (coin()) {
      k = transpose(k, {0, 1, 3, 2});
    } else {
      k = transpose(reshape(k, {integer(-1), keys(), integer(kDepth)}), {0, 2, 1});
      k = reshape(k, {batch(), integer(kHeads), integer(kDepth), keys()});
    }
    if ((scaled & 1) != 0) q = times(q, scaled == 3 ? 0.5f : 0.25f);
    if ((scaled & 2) != 0) k = times(k, scaled == 3 ? 0.5f : 0.25f);
    const ValueId product = node("MatMul", {q, k});
    return scaled == 0 ? times(product, 0.25f) : product;
  }

  // Which keys each sample has, as it broadcasts to the scores. The second sample has none.
  ValueId padding() {
    if (present == kNone) {
      const ValueId first = node("Less", {unsqueeze(range(integer(0), batch()), {1}), integer(1)});
      const ValueId own = node("Slice", {memory, integers({0}), integers({1}), integers({2})});
      present = node("And", {first, node("Greater", {node("Squeeze", {own, integers({2})}), scalar(0)})});
    }
    if (layout == Layout::kOneHead) return unsqueeze(present, {1});
    const ValueId wide = unsqueeze(present, {1, 2});
    if (layout == Layout::kHeadsApart) return wide;
    return reshape(node("Expand", {wide, integers({kHeads, 1, 1})}), {matrices(), integer(1), keys()});
  }

  // Query i sees the keys up to i + `ahead`.
  ValueId triangle(ValueId ahead) {
    const int form = pick(0, 2);
    if (form == 0) {
      Tensor table(DType::kBool, {8, 8});
      for (int i = 0; i < 64; ++i) table.values<bool>()[i] = i % 8 <= i / 8;
      return node("Slice", {graph.add_constant("triangle", table), sizes({ahead, integer(0)}),
                            sizes({add(ahead, queries()), keys()})});
    }
    const ValueId own = unsqueeze(add(range(integer(0), queries()), ahead), {1}),
                  all = range(integer(0), keys());
    return form == 1 ? node("LessOrEqual", {all, own}) : node("Not", {node("Greater", {all, own})});
  }

  ValueId add_mask(ValueId s, ValueId seen, float fill) {
    if (std::isinf(fill) || coin()) return add(s, node("Where", {seen, scalar(0), scalar(fill)}));
    const ValueId hidden = node("Sub", {scalar(1), cast_to(seen, DType::kFloat32)});
    return coin() ? add(s, mul(hidden, scalar(fill))) : node("Sub", {s, mul(hidden, scalar(-fill))});
  }
  ValueId fill_mask(ValueId s, ValueId seen, float fill) {
    return coin() ? node("Where", {seen, s, scalar(fill)})
                  : node("Where", {node("Not", {seen}), scalar(fill), s});
  }
  ValueId hide(ValueId s, ValueId seen, float fill) {
    return coin() ? add_mask(s, seen, fill) : fill_mask(s, seen, fill);
  }
  ValueId softmax(ValueId s) { return node("Softmax", {s}); }
  ValueId guard(ValueId p) { return node("Where", {node("Not", {node("Equal", {p, p})}), scalar(0), p}); }

  // The heads, joined again.
  ValueId weigh(ValueId p) {
    ValueId y = node("MatMul", {p, project(memory, groups)});
    if (layout == Layout::kOneHead) return y;
    if (layout == Layout::kSequenceFirst)
      return reshape(transpose(y, {1, 0, 2}), {queries(), batch(), integer(-1)});
    y = reshape(y, {batch(), integer(kHeads), queries(), integer(kDepth)});
    return reshape(transpose(y, {0, 2, 1, 3}), {batch(), queries(), integer(-1)});
  }
  Rewritten fused(ValueId s) { return rewritten(finish({weigh(softmax(s))}), fuse_for_kernels, 100); }

  Layout layout;
  ValueId x, memory, present = kNone;
  int64_t groups = kHeads;
};

const Node& attention_in(const Rewritten& result) { return *result.all(kAttention).at(0); }

Shape input_shape(const Rewritten& result, size_t index) {
  const ValueId id = attention_in(result).input(index);
  return id == kNone ? Shape() : result.graph.value(id).shape;
}

// Q, K and V come from their products by cutting and permuting axes, which strides can do.
void expect_plain_operands(const Rewritten& result) {
  for (size_t index = 0; index < 3; ++index) {
    const Value* value = &result.graph.value(attention_in(result).input(index));
    for (const Node* node; !(node = &result.graph.node(value->producer))->is("MatMul");) {
      const Value* before = &result.graph.value(node->input(0));
      EXPECT_EQ(node->op->role, QuantRole::kMoves) << node->label();
      EXPECT_FALSE(node->is("Expand") || (node->is("Reshape") && value->rank() <= before->rank()))
          << node->label();
      value = before;
    }
  }
}

TEST(Attention, IsRecognizedInAnySpelling) {
  for (uint32_t seed = 0; seed < 160; ++seed) {
    SCOPED_TRACE(seed);
    const auto layout = static_cast<Layout>(seed % 4);
    AttentionSpeller g(seed, layout, seed % 3 == 0);
    if (layout == Layout::kHeadsApart || layout == Layout::kHeadsInBatch) g.groups = kHeads >> g.pick(0, 2);
    ValueId s = g.scores();
    const auto fill = [&] { return g.coin() ? -FLT_MAX : -INFINITY; };
    if (g.coin()) s = g.hide(s, g.padding(), fill());
    if (g.coin()) s = g.hide(s, g.triangle(g.coin() ? g.integer(0) : g.integer(1)), fill());
    if (g.coin()) s = g.add(s, g.input("bias", {kQueries, 1}));
    if (g.coin()) s = g.hide(s, g.padding(), fill());
    if (g.pick(0, 3) == 0) s = g.either_way("Max", s, g.scalar(-FLT_MAX));
    const bool guarded = g.coin();
    const Rewritten result =
        rewritten(g.finish({g.weigh(guarded ? g.guard(g.softmax(s)) : g.softmax(s))}), fuse_for_kernels, 100);
    ASSERT_EQ(result.all(kAttention).size(), 1);
    EXPECT_TRUE(result.all("Softmax").empty());
    EXPECT_EQ(attention_in(result).attributes.real("scale", 0), 0.25f);
    EXPECT_EQ(attention_in(result).attributes.integer("zero_empty_rows"), guarded);
    EXPECT_EQ(input_shape(result, 1)[1], layout == Layout::kOneHead ? 1 : g.groups);
    expect_plain_operands(result);
  }
}

TEST(Attention, KeepsAPaddingMaskSmallInEveryLayout) {
  for (uint32_t seed = 0; seed < 32; ++seed) {
    SCOPED_TRACE(seed);
    AttentionSpeller g(seed, static_cast<Layout>(seed % 4));
    EXPECT_EQ(input_shape(g.fused(g.hide(g.scores(), g.padding(), -1e9f)), 3), (Shape{kBatch, 1, 1, kKeys}));
  }
}

TEST(Attention, AFillBeforeTheScaleStaysFinite) {
  AttentionSpeller g;
  const Rewritten result = g.fused(g.times(g.fill_mask(g.scores(), g.padding(), -1e9f), 4));
  EXPECT_EQ(attention_in(result).attributes.real("scale", 0), 1);
}

TEST(Attention, MakesItsMaskBesideTheModelsComparison) {
  AttentionSpeller g;
  const Rewritten result = g.fused(g.node("Where", {g.padding(), g.scores(), g.scalar(-1e9f)}));
  EXPECT_NE(result.graph.producer(result.all("Where").at(0)->input(0), "And"), nullptr);
}

TEST(Attention, LayersShareOneMask) {
  AttentionSpeller g;
  const ValueId bias = g.input("bias", {kQueries, kKeys});
  const auto layer = [&] {
    return g.weigh(g.softmax(g.node("Where", {g.padding(), g.add(g.scores(), bias), g.scalar(-FLT_MAX)})));
  };
  const Rewritten result = rewritten(g.finish({layer(), layer()}), fuse_for_kernels, 100);
  ASSERT_EQ(result.all(kAttention).size(), 2);
  EXPECT_EQ(result.all(kAttention)[0]->input(3), result.all(kAttention)[1]->input(3));
}

TEST(Attention, ATriangleAloneBecomesTheCausalFlag) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    const bool past = seed % 2 == 1;
    AttentionSpeller g(seed, Layout::kHeadsApart, past);
    const ValueId seen = g.triangle(past ? g.node("Sub", {g.keys(), g.queries()}) : g.integer(0));
    const Rewritten result = g.fused(g.hide(g.scores(), seen, g.coin() ? -1e9f : -INFINITY));
    EXPECT_EQ(attention_in(result).attributes.integer("causal"), past ? 2 : 1);
    EXPECT_EQ(attention_in(result).input(3), kNone);
  }
}

// A sample with no keys weighs all of them alike under a finite fill, the later ones too.
TEST(Attention, ATriangleBesidePaddingBecomesTheFlagOnlyIfItsFillIsInfinite) {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    const bool infinite = seed % 2 == 1;
    AttentionSpeller g(seed);
    const ValueId seen = g.either_way("And", g.triangle(g.integer(0)), g.padding());
    const Rewritten result = g.fused(g.hide(g.scores(), seen, infinite ? -INFINITY : -FLT_MAX));
    EXPECT_EQ(attention_in(result).attributes.integer("causal"), infinite);
    EXPECT_EQ(input_shape(result, 3)[2] == 1, infinite);
  }
}

// As nn.MultiheadAttention joins its two masks.
TEST(Attention, FindsTheTriangleInASumOverJoinedHeads) {
  AttentionSpeller g;
  const auto bias = [&](ValueId seen) { return g.node("Where", {seen, g.scalar(0), g.scalar(-INFINITY)}); };
  const ValueId repeated = g.node("Expand", {bias(g.padding()), g.integers({kHeads, 1, 1})});
  const ValueId sum =
      g.add(bias(g.triangle(g.integer(0))), g.reshape(repeated, {g.matrices(), g.integer(1), g.keys()}));
  const Rewritten result =
      g.fused(g.add(g.scores(), g.reshape(sum, {g.batch(), g.integer(kHeads), g.queries(), g.keys()})));
  EXPECT_EQ(attention_in(result).attributes.integer("causal"), 1);
  EXPECT_EQ(input_shape(result, 3), (Shape{kBatch, 1, 1, kKeys}));
}

TEST(Attention, AnotherDiagonalStaysInTheMask) {
  AttentionSpeller g;
  const Rewritten result = g.fused(g.hide(g.scores(), g.triangle(g.integer(1)), -INFINITY));
  EXPECT_EQ(attention_in(result).attributes.integer("causal"), 0);
  EXPECT_NE(attention_in(result).input(3), kNone);
}

TEST(Attention, ReadsThroughDequantizersAndRoundsItsProbabilities) {
  const Pass as_planned = [](Graph& graph, const Observer& observer) {
    fuse_for_kernels(graph, observer);
    propagate_quantization(graph, observer);
  };
  for (const Layout layout : {Layout::kHeadsApart, Layout::kHeadsInBatch}) {
    AttentionSpeller g(1, layout);
    const auto operand = [&](ValueId tokens) { return g.round(g.project(tokens, kHeads)); };
    const Extents flip = layout == Layout::kHeadsApart ? Extents{0, 1, 3, 2} : Extents{0, 2, 1};
    const ValueId s = g.node("MatMul", {g.times(operand(g.x), 0.25f), g.transpose(operand(g.memory), flip)});
    const ValueId p = g.round(g.softmax(s), 1.0f / 16, 0, DType::kUInt8);
    const Rewritten result = rewritten(g.finish({g.node("MatMul", {p, operand(g.memory)})}), as_planned);
    ASSERT_EQ(attention_in(result).inputs.size(), 6);
    EXPECT_EQ(input_shape(result, 0)[1], kHeads);
    for (size_t index = 0; index < 3; ++index)
      EXPECT_NE(result.graph.producer(attention_in(result).input(index), "DequantizeLinear"), nullptr);
  }
}

TEST(Attention, DeclinesNearMissesWithTheirReasons) {
  using Spelling = std::function<std::vector<ValueId>(AttentionSpeller&, ValueId)>;
  const auto on_scores = [](auto change) -> Spelling {
    return [change](AttentionSpeller& g, ValueId s) { return std::vector{g.weigh(g.softmax(change(g, s)))}; };
  };
  const std::pair<const char*, Spelling> misses[] = {
      {"others read",
       [](AttentionSpeller& g, ValueId s) {
         return std::vector{g.weigh(g.softmax(s)), s};
       }},
      {"others read 'Softmax_out'",
       [](AttentionSpeller& g, ValueId s) {
         const ValueId p = g.softmax(s);
         return std::vector{g.weigh(p), p};
       }},
      {"does not run along the keys",
       [](AttentionSpeller& g, ValueId s) {
         return std::vector{g.weigh(g.node("Softmax", {s}, {{{"axis", int64_t{2}}}}))};
       }},
      {"no MatMul weighs values by it",
       [](AttentionSpeller& g, ValueId s) { return std::vector{g.weigh(g.square(g.softmax(s)))}; }},
      {"its scores are rounded", on_scores([](auto& g, ValueId s) { return g.round(s); })},
      {"its scale is not positive", on_scores([](auto& g, ValueId s) { return g.times(s, -1); })},
      {"it clips the scores", on_scores([](auto& g, ValueId s) {
         return g.node("Clip", {s, g.scalar(-0.5f)});
       })},
      {"too small to hide a key",
       on_scores([](auto& g, ValueId s) { return g.fill_mask(s, g.padding(), -5); })},
      {"could outweigh its other mask", on_scores([](auto& g, ValueId s) {
         return g.add_mask(g.fill_mask(s, g.triangle(g.integer(0)), -1e4f), g.padding(), -1e4f);
       })},
      {"--no-fuse", on_scores([](auto& g, ValueId s) {
         g.notes_of(s).no_fuse = true;
         return s;
       })},
      {"different precisions", on_scores([](auto& g, ValueId s) {
         g.notes_of(s).precision = Precision::kFp32;
         return s;
       })},
  };
  for (const auto& [reason, spell] : misses) {
    AttentionSpeller g;
    const Rewritten result = rewritten(g.finish(spell(g, g.scores())), fuse_for_kernels, 100);
    EXPECT_TRUE(result.all(kAttention).empty()) << reason;
    EXPECT_TRUE(result.logs(reason)) << reason;
  }
}

}  // namespace
}  // namespace octavo::testing
