#include <gmock/gmock.h>

#include <set>

#include "backends/cuda/backend.h"
#include "backends/cuda/chips.h"
#include "backends/cuda/nvrtc.h"
#include "cases.h"
#include "plan/chain.h"

namespace octavo::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

Bindings at_batch(int64_t batch) { return {{"batch", batch}, {"width", 37}}; }

std::vector<std::string> tactics_of(const Layer& layer, int64_t batch = 2000,
                                    const Backend& backend = hopper()) {
  std::vector<std::string> tactics = backend.candidates(layer, at_batch(batch)).tactics;
  std::erase_if(tactics, [](const std::string& tactic) { return !tactic.starts_with("bottleneck "); });
  return tactics;
}

Layer layer_named(std::string_view name) {
  return make_bottleneck(std::ranges::find(chain_cases(), name, &ChainCase::name)->spec, hopper());
}

class BottleneckChain : public ::testing::TestWithParam<size_t> {
 protected:
  const ChainCase& given_ = chain_cases()[GetParam()];
  const Layer layer_ = make_bottleneck(given_.spec, hopper());
};

TEST_P(BottleneckChain, HasAFewDistinctTactics) {
  const std::vector<std::string> tactics = tactics_of(layer_, given_.typical_batch);
  EXPECT_THAT(tactics, Not(IsEmpty()));
  EXPECT_LE(tactics.size(), 2);
  EXPECT_EQ(std::set(tactics.begin(), tactics.end()).size(), tactics.size());
}

TEST_P(BottleneckChain, MatchesTheReference) {
  if (!hopper().traits().runnable) GTEST_SKIP() << "needs an sm_90 GPU";
  expect_matches_reference(
      hopper(), layer_,
      {.batches = given_.batches, .typical = at_batch(given_.typical_batch), .fill = given_.spec.fill});
}

INSTANTIATE_TEST_SUITE_P(, BottleneckChain, ::testing::Range<size_t>(0, chain_cases().size()),
                         [](const auto& info) { return chain_cases()[info.param].name; });

TEST(BottleneckChains, CompileWithoutAGpu) {
  if (!cuda::why_no_nvrtc().empty()) GTEST_SKIP() << cuda::why_no_nvrtc();
  const std::vector<Layer> layers = {layer_named("ZeroPoints"), layer_named("StridedProjection"),
                                     layer_named("HeadExpand")};
  std::vector<Choice> choices;
  choices.reserve(layers.size());
  for (const Layer& layer : layers) choices.push_back({&layer, tactics_of(layer).at(0)});
  const Binaries binaries = hopper().compile(choices);
  EXPECT_EQ(binaries.size(), layers.size());
  for (const auto& [key, cubin] : binaries) EXPECT_THAT(cubin, StartsWith("\177ELF"));
}

TEST(BottleneckChains, StreamOnlyWeightsThatDoNotFit) {
  for (const char* name : {"Streamed", "StridedProjection", "ManyStreamedTiles"})
    EXPECT_THAT(tactics_of(layer_named(name)), Contains(HasSubstr(" streamed"))) << name;
  for (const char* name : {"Rotated", "LargeResidentWeights"})
    EXPECT_THAT(tactics_of(layer_named(name)), Not(Contains(HasSubstr(" streamed")))) << name;
}

TEST(BottleneckChains, DeclineWhatTheKernelCannotRun) {
  using Links = std::vector<Layer>;
  const auto product = [](Layer& link) -> Product& { return std::get<Product>(link.main); };
  const auto tactics_after = [](const std::function<void(Links&)>& change) {
    Links links = make_links({.head = square_window(3)}, hopper());
    change(links);
    return tactics_of(make_chain(links, [](size_t, size_t) { return true; }).value());
  };
  EXPECT_THAT(tactics_after([](Links&) {}), Not(IsEmpty()));
  const std::map<std::string, std::function<void(Links&)>> changes = {
      {"a strided head",
       [&](Links& links) {
         product(links[0]).window.stride = {2, 1};
       }},
      {"a head that shrinks the image",
       [&](Links& links) {
         product(links[0]).window.pad_after = {1, 0};
       }},
      {"a later window", [&](Links& links) { product(links[2]).window = square_window(3); }},
      {"groups", [&](Links& links) { product(links[0]).groups = 2; }},
      {"weight zero points", [&](Links& links) { product(links[1]).weight_zero.assign(256, 3); }},
      {"a float residual", [](Links& links) { links[1].inputs[1].dtype = DType::kFloat16; }},
      {"a float result", [](Links& links) { links[2].outputs[0].dtype = DType::kFloat16; }},
      {"two stores", [](Links& links) { links[2].outputs.push_back(links[2].outputs[0]); }},
      {"a vector", [](Links& links) { add_load(links[1], make_channel_vector(links[1])); }},
      {"a second residual", [](Links& links) { add_load(links[2], links[0].inputs[0]); }},
      {"GELU", [](Links& links) { links[0].steps = {{.fn = Fn::kGelu}}; }},
      {"a part of a tensor", [](Links& links) { links[2].inputs[0].shape[1] = 128; }},
  };
  for (const auto& [name, change] : changes) EXPECT_THAT(tactics_after(change), IsEmpty()) << name;

  EXPECT_THAT(tactics_of(make_bottleneck({.reduced = 512}, hopper())), IsEmpty()) << "too many sums";
  EXPECT_THAT(tactics_of(make_bottleneck({.narrow = 256, .wide = 1024, .reduced = 256}, hopper())), IsEmpty())
      << "too many weights";
  EXPECT_THAT(tactics_of(make_product({}, hopper())), IsEmpty());
  EXPECT_THAT(tactics_of(layer_named("Rotated"), 2000, *make_cuda_backend_for(80)), IsEmpty());
}

TEST(BottleneckChains, RefuseATacticThatDoesNotFitTheChain) {
  const Layer layer = layer_named("Streamed");
  for (const char* tactic :
       {"bottleneck ", "bottleneck t2r2", "bottleneck t4r2 streamed", "bottleneck t2r0 streamed"}) {
    const Choice choice{&layer, tactic};
    EXPECT_THROW(hopper().compile({&choice, 1}), Error) << tactic;
  }
}

}  // namespace
}  // namespace octavo::testing
