// The structure of plans. That they compute the right thing is tested in tests/runtime.
#include "plan/plan.h"

#include <gmock/gmock.h>

#include "plan/fusion.h"
#include "plan/lanes.h"
#include "plan/memory.h"
#include "plan/siblings.h"
#include "plan/stages.h"
#include "rewrite/rewrite.h"
#include "support/graphs.h"
#include "support/reference_backend.h"

namespace octavo::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::ThrowsMessage;

class Planner : public ::testing::Test {
 protected:
  Planner() { g.quantized = true; }

  ValueId image(int channels = 16) { return g.round(g.input("x", {Dim::symbol("batch"), channels, 8, 8})); }
  ValueId conv_relu(const std::string& name, ValueId x, int size = 3) {
    return g.op("Relu", name + "_relu", {g.conv(name, x, 16, size)});
  }
  Notes& notes(ValueId result) { return g.graph.notes(g.graph.value(result).producer); }

  Plan plan_for(const std::vector<ValueId>& outputs) {
    Graph graph = g.finish(outputs);
    simplify(graph);
    return make_plan(graph, *backend, options);
  }

  static std::vector<std::string> kinds(const Plan& plan) {
    std::vector<std::string> result;
    for (const Layer& layer : plan.layers) result.push_back(kind_of(layer));
    return result;
  }

  GraphBuilder g;
  PlanOptions options{.float_type = Precision::kFp16};
  std::shared_ptr<Backend> backend = make_reference_backend();
};

TEST_F(Planner, FusesAResidualBlockAndOverwritesTheSkip) {
  const ValueId skip = g.round(conv_relu("stem", image(3)));
  const ValueId sum = g.op("Add", "add", {g.conv("second", g.round(conv_relu("first", skip)), 16), skip});
  const ValueId pooled = g.op("GlobalAveragePool", "pool", {g.round(g.op("Relu", "relu", {sum}))});
  const Plan plan =
      plan_for({g.op("MatMul", "fc", {g.round(g.op("Flatten", "flat", {pooled})), g.weights({16, 8}, 1)})});
  ASSERT_THAT(kinds(plan), ElementsAre("conv", "conv", "conv", "pool", "view", "gemm"));
  const Layer& second = plan.layers[2];
  EXPECT_THAT(second.nodes, IsSupersetOf({"second", "add", "relu"}));
  EXPECT_EQ(linear_steps(second).value_or(LinearSteps{}).residual, 1);
  EXPECT_EQ(second.outputs[0].storage, second.inputs[1].storage);
  for (const Layer& layer : plan.layers) EXPECT_EQ(layer.precision, Precision::kInt8) << layer.name;
}

TEST_F(Planner, AStrayRoundingDoesNotBreakFusion) {
  const ValueId x = image();
  const ValueId sum = g.op("Add", "add", {g.round(g.conv("conv", x, 16), 0.5f), x});
  EXPECT_THAT(kinds(plan_for({g.round(g.op("Relu", "relu", {sum}))})),
              ElementsAre("reformat", "conv", "reformat"));
}

TEST_F(Planner, WritesConcatInPlaceAndSlicesWithoutCopying) {
  const ValueId x = image();
  const ValueId joined =
      g.round(g.op("Concat", "concat", {conv_relu("a", x), conv_relu("b", x, 1)}, {{{"axis", int64_t{1}}}}));
  const ValueId half = g.op("Slice", "slice", {joined, g.integers({16}), g.integers({32}), g.integers({1})});
  EXPECT_THAT(kinds(plan_for({g.conv("c", half, 16)})),
              ElementsAre("reformat", "conv", "conv", "view", "view", "conv", "reformat"));
}

TEST_F(Planner, ABorderWithFloatCostsNoLayer) {
  const ValueId first = conv_relu("int8", image());
  g.quantized = false;
  const ValueId second = conv_relu("float", first);
  g.quantized = true;
  const Plan plan = plan_for({g.op("Add", "add", {g.conv("last", g.round(second), 16), g.round(first)})});
  ASSERT_THAT(kinds(plan), ElementsAre("reformat", "conv", "conv", "conv", "reformat"));
  EXPECT_EQ(plan.layers[1].outputs.size(), 2U);
  EXPECT_EQ(plan.layers[2].precision, Precision::kFp16);
  EXPECT_THAT(plan.layers[2].why, HasSubstr("neither its input nor its weights"));
}

TEST_F(Planner, IoFormatsLeaveNoReformat) {
  const ValueId y = g.round(conv_relu("conv", image()));
  options.io_formats = {{"x", {DType::kInt8, true}}, {g.graph.value(y).name, {DType::kUInt8, true}}};
  const Plan plan = plan_for({y});
  EXPECT_EQ(std::ranges::count_if(plan.layers, needs_kernel), 1);
  EXPECT_EQ(plan.inputs[0].shape, (Shape{Dim::symbol("batch"), 8, 8, 16}));
  EXPECT_EQ(plan.outputs[0].zero_point, 128);
}

TEST_F(Planner, AResultThatMayNotFitFp16StaysFp32) {
  const ValueId x = g.input("x", {1, 16, 8, 8});
  const auto pooled = [&](float scale) {
    return g.op("GlobalAveragePool", "pool", {g.conv("conv", g.round(x, scale), 16)});
  };
  std::vector<DType> stored;
  for (const Layer& layer : plan_for({pooled(0.125f), pooled(1024)}).layers)
    if (layer.as<Product>() != nullptr) stored.push_back(layer.outputs[0].dtype);
  EXPECT_THAT(stored, ::testing::UnorderedElementsAre(DType::kFloat16, DType::kFloat32));
}

TEST_F(Planner, NodesWithDifferentConstraintsStayApart) {
  g.quantized = false;
  const ValueId y = g.conv("conv", g.input("x", {1, 16, 4, 4}), 16),
                scaled = g.op("Mul", "gain", {y, g.scalar(3)});
  notes(y).precision = Precision::kFp16;
  notes(scaled).precision = Precision::kFp32;
  EXPECT_THAT(kinds(plan_for({scaled})), ElementsAre("reformat", "conv", "map"));
}

TEST_F(Planner, APoolBeforeItsReluAndItsQuantizerIsInt8EvenIfItsShapeIsRead) {
  const ValueId pooled =
      g.op("MaxPool", "pool", {g.conv("conv", image(), 16)}, {{{"kernel_shape", Extents{2, 2}}}});
  const Plan plan = plan_for(
      {g.conv("head", g.round(g.op("Relu", "relu", {pooled})), 16), g.op("Shape", "shape", {pooled})});
  ASSERT_THAT(kinds(plan), ElementsAre("reformat", "conv", "pool", "conv", "reformat", "reformat"));
  EXPECT_EQ(plan.layers[2].precision, Precision::kInt8);
}

TEST_F(Planner, RefusesCodesForAnInputThatIsReadAtTwoScales) {
  const ValueId x = g.input("x", {1, 16, 4, 4});
  const std::vector<ValueId> outputs{g.conv("a", g.round(x, 0.5f), 16), g.conv("b", g.round(x, 0.25f), 16)};
  options.io_formats["x"].dtype = DType::kInt8;
  EXPECT_THAT([&] { plan_for(outputs); }, ThrowsMessage<InputError>(HasSubstr("at another scale")));
}

TEST_F(Planner, NoFuseKeepsANodeApart) {
  const ValueId y = conv_relu("conv", image());
  notes(y).no_fuse = true;
  EXPECT_THAT(kinds(plan_for({y})), ElementsAre("reformat", "conv", "map"));
}

TEST_F(Planner, RefusesAConstraintThatCannotBeMet) {
  const ValueId y = g.conv("stubborn", g.input("x", {1, 16, 4, 4}), 16);
  notes(y).precision = Precision::kInt8;
  EXPECT_THAT([&] { plan_for({y}); },
              ThrowsMessage<InputError>(HasSubstr("'stubborn' is constrained to int8")));
}

TEST_F(Planner, MergesSiblingsEvenIntoAConcat) {
  const ValueId x = image();
  const ValueId tail = conv_relu("tail", g.round(conv_relu("a", x, 1), 0.5f));
  const ValueId joined = g.op("Concat", "concat", {tail, conv_relu("b", x, 1)}, {{{"axis", int64_t{1}}}});
  Plan plan = plan_for({g.conv("head", g.round(joined), 16)});
  const std::vector<Siblings> sets = find_siblings(plan, *backend);
  ASSERT_EQ(sets.size(), 1U);
  apply_cache(plan, *backend, {{sets[0].key, std::string(Siblings::kMerged)}});
  EXPECT_THAT(kinds(plan), ElementsAre("reformat", "conv", "conv", "view", "conv", "reformat"));
  EXPECT_THAT(plan.layers[1].nodes, IsSupersetOf({"a", "b"}));
  EXPECT_EQ(tactics_of(plan, *backend).at(sets[0].key), Siblings::kMerged);
}

class Chains : public Planner {
 protected:
  Chains() { backend = make_reference_backend(/*fuses=*/true); }

  // reformat, stem, first, second + stem's result, next, reformat
  Plan residual_block(bool keep_first_apart = false) {
    const ValueId skip = g.round(conv_relu("stem", image()));
    const ValueId first = g.conv("first", skip, 16);
    notes(first).no_fuse = keep_first_apart;
    const ValueId sum = g.op("Add", "add", {g.conv("second", g.round(first), 16), skip});
    return plan_for({g.conv("next", g.round(sum, 0.0625f, 0, sum_type), 16, 1)});
  }

  // Fuses the best by these gains, which are by first and last layer.
  Plan fused(const std::map<std::pair<size_t, size_t>, double>& gains) {
    const Plan plan = residual_block();
    TimingCache cache;
    for (const Fusion& fusion : find_fusions(plan, *backend))
      if (gains.contains({fusion.first, fusion.last}))
        record_gain(fusion, gains.at({fusion.first, fusion.last}), cache);
    Plan built = plan, loaded = plan;
    apply_cache(built, *backend, cache);
    apply_cache(loaded, *backend, tactics_of(built, *backend));
    EXPECT_EQ(kinds(loaded), kinds(built));
    return loaded;
  }

  DType sum_type = DType::kInt8;
};

TEST_F(Chains, TheSetThatSavesMostIsFused) {
  const Plan plan = fused({{{0, 1}, -1}, {{1, 2}, 2}, {{2, 3}, 3}, {{3, 4}, 2}});
  ASSERT_EQ(plan.layers.size(), 4U);
  EXPECT_THAT(plan.layers[1].nodes, IsSupersetOf({"stem", "first"}));
  EXPECT_EQ(plan.layers[1].outputs.size(), 2U) << "the skip is read later, so it is stored";
  EXPECT_THAT(plan.layers[2].nodes, IsSupersetOf({"second", "add", "next"}));
  EXPECT_EQ(plan.layers[2].outputs.size(), 1U);
}

TEST_F(Chains, ASkipThatAnotherLinkReadsIsNotOverwritten) {
  const Plan plan = fused({{{2, 3}, 1}});
  ASSERT_NE(plan.layers[2].as<Chain>(), nullptr);
  EXPECT_FALSE(works_in_place(plan.layers[2]));
}

TEST_F(Chains, NorIsASignedSkipUnderAnUnsignedSum) {
  sum_type = DType::kUInt8;
  const Plan plan = fused({{{2, 3}, 1}});
  ASSERT_NE(plan.layers[2].as<Chain>(), nullptr);
  EXPECT_NE(plan.layers[2].outputs[0].storage, plan.layers[2].inputs[0].storage);
}

TEST_F(Chains, AViewOfWhatStaysOnChipJoinsTheChain) {
  const ValueId pooled = g.op("GlobalMaxPool", "pool", {g.round(conv_relu("conv", image()))});
  Plan plan = plan_for({g.op("MatMul", "fc", {g.op("Flatten", "flat", {pooled}), g.weights({16, 8}, 1)})});
  ASSERT_THAT(kinds(plan), ElementsAre("reformat", "conv", "pool", "view", "gemm"));
  const std::vector<Fusion> fusions = find_fusions(plan, *backend);
  const std::array chosen{&fusions.back()};
  fuse(plan, chosen);
  ASSERT_THAT(kinds(plan), ElementsAre("reformat", "conv", "pool"));
  EXPECT_THAT(plan.layers[2].nodes, IsSupersetOf({"pool", "flat", "fc"}));
}

TEST_F(Chains, NoFuseKeepsALayerOut) {
  const std::vector<Fusion> fusions = find_fusions(residual_block(/*keep_first_apart=*/true), *backend);
  EXPECT_FALSE(fusions.empty());
  for (const Fusion& fusion : fusions) EXPECT_EQ(std::ranges::count(fusion.layer.nodes, "first"), 0);
}

TEST_F(Planner, BranchesGetLanesAndKeepTheirTensorsApart) {
  const ValueId x = image();
  const auto branch = [&](const std::string& name) {
    return conv_relu(name + "2", g.round(conv_relu(name, x)));
  };
  const ValueId left = branch("left"), right = branch("right");
  Plan plan = plan_for(
      {g.conv("head", g.round(g.op("Concat", "concat", {left, right}, {{{"axis", int64_t{1}}}})), 16)});
  const auto share_memory = [&] {
    const std::vector<size_t> offsets =
        lay_out_arena(plan, stages_of(plan)[0].tenants, {{"batch", 4}}).offsets;
    return offsets[plan.layers[1].outputs[0].storage] == offsets[plan.layers[3].outputs[0].storage];
  };
  EXPECT_TRUE(share_memory());
  ASSERT_TRUE(assign_lanes(plan, 2));
  std::vector<int> lanes;
  for (const Choice& choice : choices_of(plan)) lanes.push_back(choice.layer->lane);
  EXPECT_THAT(lanes, ElementsAre(0, 0, 0, 1, 1, 0, 0));
  EXPECT_FALSE(share_memory());
  EXPECT_FALSE(assign_lanes(plan, 1));
}

class Lanes : public Planner {
 protected:
  static int place_of(const Plan& plan, const std::string& node) {
    const auto does = [&](const Layer& layer) { return std::ranges::count(layer.nodes, node) > 0; };
    return static_cast<int>(std::ranges::find_if(plan.layers, does) - plan.layers.begin());
  }

  static void expect_overwrites_after(Plan plan, const std::string& writer, const std::string& reader) {
    const int later = place_of(plan, writer), earlier = place_of(plan, reader);
    ASSERT_EQ(plan.layers.at(later).outputs[0].storage, plan.layers.at(earlier).inputs[0].storage);
    ASSERT_TRUE(assign_lanes(plan, kMostLanes));
    EXPECT_GE(progress_before(plan)[later][plan.layers[earlier].lane], earlier);
  }
};

TEST_F(Lanes, AnUnsignedSumWaitsForTheReadersOfItsSignedSkip) {
  const ValueId x = image(), skip = g.round(g.conv("skip", x, 16));
  const ValueId aside = g.round(g.conv("reader", skip, 16));
  const ValueId sum = g.round(g.op("Add", "add", {g.conv("writer", x, 16), skip}), 0.0625f, 0, DType::kUInt8);
  expect_overwrites_after(plan_for({g.conv("a", aside, 16), g.conv("b", sum, 16)}), "writer", "reader");
}

TEST_F(Lanes, AllPartsOfAConcatWaitIfOneOverwritesAnother) {
  const ValueId x = image(32), both = g.round(g.conv("both", x, 32));
  const auto half = [&](ValueId whole, int first) {
    return g.op("Slice", "half", {whole, g.integers({first}), g.integers({first + 16}), g.integers({1})});
  };
  const ValueId aside = g.round(g.conv("reader", half(both, 16), 16));
  const ValueId sum = g.round(g.op("Add", "add", {g.conv("sum", aside, 16), half(both, 0)}));
  const ValueId other = g.round(g.conv("writer", half(x, 0), 16));
  const ValueId joined = g.round(g.op("Concat", "concat", {sum, other}, {{{"axis", int64_t{1}}}}));
  expect_overwrites_after(plan_for({g.conv("head", joined, 16)}), "writer", "reader");
}

TEST_F(Planner, TheArenaDoesNotGrowWithDepth) {
  ValueId x = image();
  for (int i = 0; i < 20; ++i) x = g.round(conv_relu("conv", x));
  const Plan plan = plan_for({x});
  EXPECT_EQ(lay_out_arena(plan, stages_of(plan)[0].tenants, {{"batch", 4}}).bytes,
            size_t{2} * 4 * 16 * 64 + kSlackBytes);
}

TEST_F(Planner, BindingNamesTheInputAndTheBound) {
  options.shapes["x"] = {{1, 16, 8, 8}, {2, 16, 8, 8}, {4, 16, 8, 8}};
  const Plan plan = plan_for({conv_relu("conv", image())});
  const auto refuses = [&](const std::string& name, const Extents& shape, const std::string& message) {
    EXPECT_THAT([&] { bind_shapes(plan, {{name, shape}}); }, ThrowsMessage<InputError>(HasSubstr(message)));
  };
  EXPECT_EQ(bind_shapes(plan, {{"x", {3, 16, 8, 8}}}).at("batch"), 3);
  refuses("x", {5, 16, 8, 8}, "outside the engine's profile of 1x16x8x8 to 4x16x8x8");
  refuses("x", {1, 3, 8, 8}, "the model takes [batch, 16, 8, 8]");
  refuses("y", {1, 16, 8, 8}, "no input 'y'");
}

}  // namespace
}  // namespace octavo::testing
