#include <gmock/gmock.h>

#include <bit>

#include "backends/cuda/nvrtc.h"
#include "backends/cuda/separable/terms.h"
#include "chains.h"
#include "support/kernel_tester.h"

namespace octavo::testing {
namespace {

using ::testing::Each;
using ::testing::IsEmpty;
using ::testing::StartsWith;

std::vector<Layer> block(const SeparableSpec& spec) { return links_of(spec); }

std::vector<ChainCase> make_separable_cases() {
  const Window2D halving = square_window(3, 2),
                 same_halving{.size = {3, 3}, .stride = {2, 2}, .pad_after = {1, 1}};
  const Format shifted{DType::kUInt8, 121, 16}, lowest{DType::kInt8, -128};
  std::vector<ChainCase> cases = {
      {"Residual", block({.height = 19, .width = 56, .wide = 144, .residual = true}), 512},
      {"Halving", block({.height = 23, .width = 61, .channels = 16, .wide = 96, .window = halving}), 512},
      {"Deep",
       block({.height = 7, .width = 7, .channels = 160, .wide = 960, .filters = 160, .residual = true}), 128},
      {"OneImage", block({.channels = 64, .wide = 384, .filters = 96}), 1, Fill::kExtremes},
      {"ZeroPoints",
       block(
           {.channels = 37, .wide = 75, .filters = 37, .residual = true, .narrow = shifted, .inner = lowest}),
       128},
      {"Five",
       block({.height = 9,
              .width = 29,
              .channels = 40,
              .wide = 120,
              .filters = 40,
              .window = square_window(5)}),
       256},
      {"FiveHalving", block({.height = 13, .width = 14, .window = square_window(5, 2), .inner = lowest}),
       128},
      {"FiveOnFewPixels", block({.height = 1, .width = 5, .window = square_window(5)}), 1},
      {"FreeWidth", with_free_width(block({.window = halving})), 8},
      {"Oblong", block({.window = {.size = {2, 4}, .stride = {2, 1}, .pad_before = {0, 3}}}), 8},
      {"NoProjection", block({.channels = 96, .wide = 568, .filters = 0, .window = same_halving}), 1},
      {"NoProjectionOfMany", block({.height = 9, .width = 33, .wide = 72, .filters = 0}), 512},
      {"NoExpansion",
       block({.height = 17, .width = 45, .channels = 0, .wide = 40, .filters = 72, .residual = true}), 256},
      {"NoExpansionHalving", block({.channels = 0, .wide = 256, .window = halving, .inner = shifted}), 4},
      {"Stem",
       block({.height = 38, .width = 120, .channels = 3, .wide = 32, .filters = 16, .expansion = halving}),
       512},
      {"OddStem",
       block({.height = 9,
              .width = 13,
              .channels = 1,
              .wide = 16,
              .filters = 0,
              .expansion = square_window(3),
              .narrow = shifted}),
       1}};

  std::vector<Layer> links = block({});
  for (int i = 0; i < 2; ++i) {
    links[i].steps.clear();
    for (float& scale : std::get<Product>(links[i].main).scale) scale *= links[i].outputs[0].scale;
    links[i].outputs[0].inverse_scale = 0.5f / links[i].outputs[0].scale;
    links[i].outputs[0].zero_point = links[i + 1].inputs[0].zero_point = 9;
    add_apply(links[i], Fn::kHardSwish, {0});
  }
  links[2].outputs.push_back(make_image(links[2].outputs[0].shape, {DType::kFloat32}, any_gpu()));
  cases.push_back({"HardSwishAndTwoStores", links, 64});
  return cases;
}

const std::vector<ChainCase>& separable_cases() {
  static const std::vector<ChainCase> all = make_separable_cases();
  return all;
}

TEST(Separable, HasAFewTacticsOnEveryChipFromAmpere) {
  for (const ChainCase& given : separable_cases()) {
    const Layer chain = chain_of(given.links);
    for (const auto& [architecture, batch] :
         {std::pair<int, int64_t>{80, 0}, {86, 128}, {90, given.typical_batch}}) {
      const std::vector<std::string> tactics = tactics_of(chain, batch, chip_of(architecture));
      EXPECT_TRUE(!tactics.empty() && tactics.size() <= 3) << given.name;
      EXPECT_THAT(tactics, Each(StartsWith("separable ")));
    }
    EXPECT_THAT(tactics_of(chain, 1, chip_of(75)), IsEmpty());
  }
}

class SeparableCase : public ::testing::TestWithParam<ChainCase> {};

TEST_P(SeparableCase, MatchesTheReference) {
  const ChainCase& given = GetParam();
  const Layer chain = chain_of(given.links);
  if (!any_gpu().traits().runnable || any_gpu().traits().name == "cuda:sm_75")
    GTEST_SKIP() << "needs a GPU from sm_80";
  expect_matches_reference(any_gpu(), chain,
                           {.batches = {1, 3}, .typical = at_batch(given.typical_batch), .fill = given.fill});
}

INSTANTIATE_TEST_SUITE_P(, SeparableCase, ::testing::ValuesIn(separable_cases()),
                         [](const auto& info) { return info.param.name; });

TEST(Separable, CompilesWithoutAGpu) {
  if (!cuda::why_no_nvrtc().empty()) GTEST_SKIP() << cuda::why_no_nvrtc();
  expect_to_compile(chip_of(90), separable_cases(), {"Residual"});
  expect_to_compile(chip_of(80), separable_cases(), {"Stem"});
  expect_to_compile(chip_of(86), separable_cases(), {"NoExpansionHalving"});
  expect_to_compile(chip_of(120), separable_cases(), {"NoProjection"});
}

TEST(Separable, DeclinesWhatItCannotComputeExactly) {
  const auto tactics_after = [](const auto& change) {
    std::vector<Layer> links = block({});
    change(links);
    return tactics_of(chain_of(links), 8, chip_of(90));
  };
  const auto product = [](Layer& link) -> Product& { return std::get<Product>(link.main); };
  EXPECT_FALSE(tactics_after([](auto&) {}).empty());
  EXPECT_THAT(tactics_after([](auto& links) { add_apply(links[0], Fn::kSigmoid, {1}); }), IsEmpty());
  EXPECT_THAT(tactics_after([](auto& links) { add_load(links[1], make_channel_vector(links[1])); }),
              IsEmpty());
  EXPECT_THAT(tactics_after([](auto& links) { add_load(links[2], make_channel_vector(links[2])); }),
              IsEmpty());
  EXPECT_THAT(tactics_after([&](auto& links) { product(links[1]).weight_zero.assign(48, 1); }), IsEmpty());
  EXPECT_THAT(tactics_after([&](auto& links) { product(links[1]).window.dilation = {2, 2}; }), IsEmpty());
  EXPECT_THAT(tactics_of(chain_of(block({}), true), 8, chip_of(90)), IsEmpty());
}

// Every sum that the weights allow, by the kernel's arithmetic and by the reference's.
int64_t count_other_codes(const Layer& link, const cuda::separable::LinkTerms& terms) {
  const Product& product = *link.as<Product>();
  const Operand &input = link.inputs[0], &output = link.outputs[0];
  int64_t others = 0;
  for (int k = 0; k < product.filters(); ++k) {
    const cuda::separable::PairTerms& pair = terms.pairs[k / 2];
    const int first = product.weights.values<int8_t>()[2 * k],
              second = product.weights.values<int8_t>()[2 * k + 1];
    const int low = 255 * (std::min(first, 0) + std::min(second, 0)),
              high = 255 * (std::max(first, 0) + std::max(second, 0));
    for (int raw = low; raw <= high; ++raw) {
      const float expected =
          rescale(raw - input.zero_point * (first + second), product.scale[k], product.bias[k]);
      const float got =
          fmaf(std::bit_cast<float>(raw + pair.offsets[k % 2 * 2]), pair.scale[k % 2], pair.bias[k % 2]);
      others +=
          quantize(expected, 1, output.zero_point, 0, 255) != quantize(got, 1, output.zero_point, 0, 255) ? 1
                                                                                                          : 0;
    }
  }
  return others;
}

TEST(Separable, SumsThatStartFromAFloatGiveTheSameCodes) {
  Layer link = make_product(
      {.channels = 2, .filters = 96, .input = {DType::kUInt8, 77}, .outputs = {{DType::kUInt8, 30}}},
      any_gpu());
  Product& product = std::get<Product>(link.main);
  for (float& scale : product.scale) scale *= 3;
  product.scale[0] = 0, product.scale[1] = 1e-12f, product.scale[2] *= -1, product.scale[3] = 7.3f;
  product.scale[4] = 1.0f / 64, product.bias[4] = 0.25f;  // Many ties.
  const cuda::separable::LinkTerms terms = cuda::separable::terms_of(link);
  ASSERT_TRUE(terms.floats);
  EXPECT_EQ(count_other_codes(link, terms), 0);

  // No float near 2^17 holds this bias, and any other one would make ties.
  product.bias[4] = 0.2501f;
  EXPECT_FALSE(cuda::separable::terms_of(link).floats);
}

TEST(Separable, RefusesATacticThatDoesNotFit) {
  const Layer chain = chain_of(block({.wide = 960}));
  for (const char* tactic : {"separable ", "separable 0x16x960 w4 16x16", "separable 2x24x960 w4 16x16",
                             "separable 2x16x480 w4 16x16", "separable 2x16x960 w4",
                             "separable 2x16x960 w40 16x16", "separable 32x32x960 w4 16x16"}) {
    const Choice choice{&chain, tactic};
    EXPECT_THROW(chip_of(90).compile({&choice, 1}), Error) << tactic;
  }
}

}  // namespace
}  // namespace octavo::testing
