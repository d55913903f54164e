// LayerNorm, RMSNorm and GELU in random spellings, and what only resembles them.
#include <gtest/gtest.h>

#include <cmath>

#include "ops/fused.h"
#include "ops/registry.h"
#include "rewrite/rewrite.h"
#include "rewritten.h"
#include "speller.h"

namespace octavo::testing {
namespace {

using Names = std::vector<std::string>;

class NormSpeller : public Speller {
 public:
  using Speller::Speller;

  ValueId mean(ValueId x) {
    const bool keeps = pick(0, 3) > 0, sums = coin();
    ValueId y =
        node(sums ? "ReduceSum" : "ReduceMean", {x, integers(axes)}, {{{"keepdims", int64_t{keeps}}}});
    if (!keeps) y = unsqueeze(y, axes);
    return sums ? times(y, 1.0f / static_cast<float>(element_count(row))) : y;
  }

  ValueId inverse_root(ValueId x) {
    const int form = pick(0, 2);
    if (form == 0) return node("Pow", {x, scalar(-0.5f)});
    return form == 1 ? node("Reciprocal", {node("Sqrt", {x})}) : node("Div", {scalar(1), node("Sqrt", {x})});
  }

  ValueId over_root(ValueId x, ValueId radicand) {
    return coin() ? node("Div", {x, node("Sqrt", {radicand})}) : mul(x, inverse_root(radicand));
  }

  ValueId layer_norm(ValueId x) {
    const ValueId m = mean(x), centred = node("Sub", {x, m});
    ValueId variance = kNone;
    if (coin()) {
      variance = mean(square(coin() ? centred : node("Sub", {mean(x), x})));
    } else {
      variance = node("Sub", {mean(square(x)), square(m)});
      if (coin()) variance = either_way("Max", variance, scalar(0));
    }
    const ValueId radicand = add(variance, scalar(0.01f));
    if (pick(0, 2) == 0) {  // TensorFlow's
      const ValueId factor = mul(inverse_root(radicand), floats(row));
      return add(mul(x, factor), node("Sub", {floats(row), mul(m, factor)}));
    }
    ValueId y = over_root(centred, radicand);
    if (coin()) y = mul(y, floats(row));
    return coin() ? add(y, floats(row)) : y;
  }

  ValueId tokens() { return input("x", {kBatch, 3, 4, 6}); }

  Extents axes{-1}, row{6};
};

TEST(LayerNorm, IsRecognizedInAnySpelling) {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    NormSpeller g(seed);
    if (g.coin()) std::tie(g.axes, g.row) = std::pair(Extents{2, 3}, Extents{4, 6});
    const Rewritten result = rewritten(g.finish({g.layer_norm(g.tokens())}), nullptr, 100);
    ASSERT_EQ(result.operators, Names{"LayerNormalization"});
    EXPECT_NEAR(result.all("LayerNormalization")[0]->attributes.real("epsilon", 0), 0.01, 1e-7);
  }
}

// Its Casts stay, around the whole.
TEST(LayerNorm, ComputesInTheWiderType) {
  NormSpeller g;
  const ValueId x = g.cast_to(g.cast_to(g.tokens(), DType::kFloat16), DType::kFloat32);
  const ValueId y = g.cast_to(g.layer_norm(x), DType::kFloat16);
  EXPECT_EQ(rewritten(g.finish({y}), nullptr, 60).operators,
            (Names{"Cast", "Cast", "LayerNormalization", "Cast"}));
}

struct PlainNorm {
  NormSpeller g;
  ValueId centred, variance, y;

  // With `correction` 6 / 5 the variance is the unbiased one.
  explicit PlainNorm(bool epsilon_outside = false, float correction = 1) {
    const ValueId x = g.tokens();
    centred = g.op("Sub", "centre", {x, g.op("ReduceMean", "mean", {x, g.integers({-1})})});
    variance = g.op("ReduceMean", "variance", {g.op("Mul", "square", {centred, centred}), g.integers({-1})});
    const ValueId corrected = correction == 1 ? variance : g.times(variance, correction),
                  epsilon = g.scalar(0.5f);
    const ValueId root = epsilon_outside ? g.add(g.node("Sqrt", {corrected}), epsilon)
                                         : g.op("Sqrt", "root", {g.op("Add", "guard", {corrected, epsilon})});
    y = g.op("Div", "divide", {centred, root});
  }
};

TEST(LayerNorm, KeepsTheUsersNames) {
  PlainNorm norm;
  const Rewritten result = rewritten(norm.g.finish({norm.y}));
  ASSERT_EQ(result.operators, Names{"LayerNormalization"});
  EXPECT_EQ(result.all("LayerNormalization")[0]->notes.origins,
            (Names{"mean", "centre", "square", "variance", "guard", "root", "divide"}));
}

TEST(LayerNorm, TakesAnUnbiasedVarianceIntoItsGain) {
  PlainNorm norm(false, 1.2f);
  EXPECT_EQ(rewritten(norm.g.finish({norm.y})).operators, Names{"LayerNormalization"});
}

TEST(LayerNorm, LeavesAShiftThatVariesBetweenRows) {
  PlainNorm norm;
  const ValueId y = norm.g.add(norm.y, norm.g.floats({4, 6}));
  EXPECT_EQ(rewritten(norm.g.finish({y})).operators, (Names{"LayerNormalization", "Add"}));
}

TEST(LayerNorm, DeclinesNearMissesWithTheirReasons) {
  const auto expect_declined = [](const Graph& graph, std::string_view reason) {
    const Rewritten result = rewritten(graph);
    EXPECT_TRUE(result.all("LayerNormalization").empty()) << reason;
    EXPECT_TRUE(result.logs(reason)) << reason;
  };
  PlainNorm outside(true), shown, pinned, apart;
  expect_declined(outside.g.finish({outside.y}), "does not divide by the root of a mean square plus epsilon");
  expect_declined(shown.g.finish({shown.y, shown.variance}), "others read 'variance_out'");
  pinned.g.notes_of(pinned.variance).precision = Precision::kFp32;
  expect_declined(pinned.g.finish({pinned.y}), "constrained to different precisions");
  apart.g.notes_of(apart.centred).no_fuse = true;
  expect_declined(apart.g.finish({apart.y}), "--no-fuse");
}

TEST(LayerNorm, NeedsBothMeansOverTheLastAxes) {
  for (const auto& [first, second] : {std::pair(1, 1), std::pair(3, 2), std::pair(2, 3)}) {
    Speller g;
    const ValueId x = g.input("x", {4, 4, 4, 4});
    const ValueId centred = g.node("Sub", {x, g.node("ReduceMean", {x, g.integers({first})})});
    const ValueId variance = g.node("ReduceMean", {g.square(centred), g.integers({second})});
    const ValueId y = g.node("Div", {centred, g.node("Sqrt", {g.add(variance, g.scalar(0.5f))})});
    EXPECT_TRUE(rewritten(g.finish({y})).all("LayerNormalization").empty());
  }
}

TEST(RmsNorm, IsRecognizedInAnySpellingButOnlyForKernels) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    NormSpeller g(seed);
    ValueId x = g.node("Relu", {g.input("x", {kBatch, 3, 4, 6})});
    const bool gain_first = g.coin();
    if (!gain_first && g.coin()) x = g.transpose(x, {0, 2, 1, 3});
    const ValueId radicand = g.add(g.mean(g.square(x)), g.scalar(0.01f)), gain = g.floats({6});
    const Graph graph = g.finish(
        {gain_first ? g.over_root(g.mul(x, gain), radicand) : g.mul(g.over_root(x, radicand), gain)});
    EXPECT_TRUE(rewritten(graph).all(kRmsNorm).empty());
    EXPECT_EQ(rewritten(graph, fuse_for_kernels).arithmetic(), (Names{"Relu", std::string(kRmsNorm), "Mul"}));
  }
}

TEST(RmsNorm, DeclinesANegativeEpsilon) {
  NormSpeller g;
  const ValueId x = g.tokens();
  const Rewritten result =
      rewritten(g.finish({g.over_root(x, g.add(g.mean(g.square(x)), g.scalar(-0.01f)))}), fuse_for_kernels);
  EXPECT_TRUE(result.all(kRmsNorm).empty());
  EXPECT_TRUE(result.logs("declined to recognize RMSNorm"));
}

TEST(FusedOperators, AreNotForFilesToName) {
  EXPECT_EQ(find_operator(kRmsNorm), nullptr);
  EXPECT_EQ(find_operator(kAttention), nullptr);
}

ValueId spell_gelu(Speller& g, ValueId x, bool exact, float cubic = 0.044715f) {
  ValueId f = kNone;
  if (exact) {
    f = g.node("Erf", {g.times(x, 0.70710678f)});
  } else {
    const ValueId cube = g.coin() ? g.node("Pow", {x, g.scalar(3)}) : g.mul(g.square(x), x);
    const ValueId inner =
        g.coin() ? g.add(x, g.times(cube, cubic)) : g.mul(x, g.add(g.scalar(1), g.mul(g.times(x, cubic), x)));
    if (g.pick(0, 3) == 0) return g.mul(x, g.node("Sigmoid", {g.times(inner, 1.5957691f)}));
    f = g.node("Tanh", {g.times(inner, 0.79788456f)});
  }
  const ValueId gate = g.add(f, g.scalar(1));
  switch (g.pick(0, 3)) {
    case 0:
      return g.times(g.mul(x, gate), 0.5f);
    case 1:
      return g.mul(g.times(x, 0.5f), gate);
    case 2:
      return g.mul(x, g.times(gate, 0.5f));
    default:
      return g.add(g.times(x, 0.5f), g.mul(g.times(x, 0.5f), f));
  }
}

TEST(Gelu, IsRecognizedInAnySpelling) {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    Speller g(seed);
    const bool exact = g.coin();
    ValueId x = g.add(g.input("x", {kBatch, 5, 6}), g.floats({6}));
    if (g.coin()) x = g.transpose(x, {0, 2, 1});
    const Rewritten result = rewritten(g.finish({spell_gelu(g, x, exact)}));
    ASSERT_EQ(result.arithmetic(), (Names{"Add", "Gelu"}));
    EXPECT_EQ(result.all("Gelu")[0]->attributes.text("approximate", ""), exact ? "none" : "tanh");
  }
}

TEST(Gelu, DeclinesOtherConstantsAndOtherReaders) {
  Speller g;
  const ValueId x = g.input("x", {4, 6});
  const ValueId wrong = g.node("Erf", {g.times(x, 0.7f)}), shown = g.node("Erf", {g.times(x, 0.70710678f)});
  const auto gated = [&](ValueId f) { return g.mul(g.times(x, 0.5f), g.add(f, g.scalar(1))); };
  const Rewritten result =
      rewritten(g.finish({gated(wrong), gated(shown), shown, spell_gelu(g, x, false, 0.05f)}));
  EXPECT_TRUE(result.all("Gelu").empty());
  EXPECT_TRUE(result.logs("its argument is not GELU's"));
  EXPECT_TRUE(result.logs("others read"));
}

}  // namespace
}  // namespace octavo::testing
