#include <gmock/gmock.h>

#include "backends/cuda/backend.h"
#include "backends/cuda/chips.h"
#include "backends/cuda/nvrtc.h"
#include "backends/cuda/qkv/cases.h"
#include "backends/cuda/qkv/tactic.h"
#include "base/text.h"
#include "plan/chain.h"

namespace octavo::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;
using Mask = AttentionSpec::Mask;

constexpr Format kInt8{DType::kInt8}, kUInt8{DType::kUInt8, 121}, kFp16{DType::kFloat16};

const std::map<std::string, QkvSpec> kSpecs = {
    {"Bert", {{.batch = 3, .queries = 128, .outputs = {kInt8}, .mask = Mask::kPadding}, 768}},
    {"Vit", {{.queries = 197, .outputs = {kUInt8}}, 768, kInt8}},
    {"FreeLength", {.attention = {.batch = 3, .queries = 100, .mask = Mask::kPadding}, .free_length = true}},
    {"Short",
     {.attention = {.heads = 3, .queries = 13, .outputs = {kFp16, kInt8}}, .channels = 72, .steps = true}},
    {"Head32",
     {.attention = {.heads = 4, .queries = 150, .depth = 32}, .channels = 384, .interleaved = true}},
    {"Head48",
     {.attention = {.heads = 4, .groups = 2, .queries = 64, .depth = 48}, .runtime_zero_point = true}},
    {"Head80",
     {.attention = {.queries = 77, .depth = 80, .causal = Attention::Causal::kFromStart},
      .tokens_outermost = true}},
    {"Head112", {{.queries = 50, .depth = 112}, 96}},
    {"Head128", {{.heads = 1, .queries = 120, .depth = 128, .outputs = {kInt8}}}},
    {"Long", {{.batch = 3, .heads = 1, .queries = 250, .mask = Mask::kPadding, .hidden = -INFINITY}, 128}},
    {"GeneralMask", {{.queries = 90, .mask = Mask::kPerHead}}},
    {"Rounded",
     {.attention =
          {.batch = 3, .queries = 112, .mask = Mask::kPadding, .probabilities = Format{DType::kUInt8}},
      .steps = true}},
    {"Fp16", {{.queries = 128}, 520, kFp16}},
    {"Fp16Ragged", {{.queries = 75}, 100, kFp16}},
    {"Sparse",
     {.attention = {.batch = 3, .queries = 128, .outputs = {kInt8}, .mask = Mask::kPadding},
      .channels = 768,
      .sparse = true}},
    {"SparseRagged",
     {.attention = {.queries = 107}, .channels = 200, .input = kInt8, .steps = true, .sparse = true}},
    {"SparseFp16", {.attention = {.queries = 90}, .channels = 200, .input = kFp16, .sparse = true}},
    {"SparseShort",
     {.attention = {.heads = 3, .queries = 40},
      .channels = 3000,
      .runtime_zero_point = true,
      .sparse = true}},
};

KernelCase case_named(const std::string& name) { return make_qkv_case(kSpecs.at(name), hopper()); }

std::vector<std::string> tactics_of(const KernelCase& given, int64_t batch) {
  Bindings typical = given.trial.typical;
  typical["batch"] = batch;
  return hopper().candidates(given.layer, typical).tactics;
}

// From a chip that is mostly idle to one whose blocks take many sequences.
constexpr int64_t kBatches[] = {1, 60, 1000};

std::vector<std::string> all_tactics_of(const KernelCase& given) {
  std::set<std::string> tactics;
  for (const int64_t batch : kBatches)
    for (const std::string& tactic : tactics_of(given, batch)) tactics.insert(tactic);
  return {tactics.begin(), tactics.end()};
}

// The separate attention kernel that takes the same chunks of keys must give the same bytes.
void expect_bits_of_links(const KernelCase& given, const std::vector<std::string>& tactics) {
  const std::vector<Layer>& links = given.layer.as<Chain>()->links;
  const auto queue = hopper().make_queue();
  const QkvTensors tensors(given, hopper(), *queue);
  // Sums of floats depend on their order, which a sparse MMA changes too.
  const std::vector<std::string> products = hopper().candidates(links[0], given.trial.typical).tactics;
  const auto summing_like = [&](const std::string& chain) {
    const bool sparse = links[0].inputs[0].dtype == DType::kFloat16 && hopper().is_sparse(chain);
    const auto found = std::ranges::find_if(products, [&](const std::string& product) {
      return product.find("split") == std::string::npos && hopper().is_sparse(product) == sparse;
    });
    return products.at(found - products.begin());
  };
  std::vector<Choice>
      choices;  // In fives: the chain's, the links' that it matches, and those of its fallback.
  for (const std::string& name : tactics) {
    const cuda::qkv::Tactic tactic =
        cuda::qkv::find_tactic(*cuda::qkv::problem_of(given.layer), name.substr(4), cuda::described_chip(90))
            .value();
    const std::string in_order = summing_like(name);
    const std::string same_chunks = fmt::format("attention wgmma 64x{} t1w2s2", std::max(tactic.chunk, 32));
    choices.insert(choices.end(),
                   {{&given.layer, name},
                    {&links[0], in_order},
                    {&links[1], same_chunks},
                    {&links[0], tactic.falls_back() ? "wgmma " + tactic.product_tactic : in_order},
                    {&links[1], tactic.falls_back() ? "attention " + tactic.attention_tactic : same_chunks}});
  }
  hopper().compile(choices);
  const auto prepare = [&](size_t i) { return hopper().prepare(*choices[i].layer, choices[i].tactic); };
  for (size_t i = 0; i < choices.size(); i += 5) {
    const auto fused = prepare(i);
    const Call call = tensors.chain_call(*fused);
    const size_t separate = i + (fused->workspace_bytes(call.inputs, call.outputs) > 0 ? 3 : 1);
    const auto product = prepare(separate), attention = prepare(separate + 1);
    const std::vector<uint8_t> got = tensors.run({&call, 1});
    const std::vector<uint8_t> expected =
        tensors.run(std::array{tensors.link_call(0, *product), tensors.link_call(1, *attention)});
    EXPECT_TRUE(got == expected) << choices[i].tactic << " at " << shape_text(call.outputs[0].shape)
                                 << " differs from byte "
                                 << std::ranges::mismatch(got, expected).in1 - got.begin();
  }
}

class GpuQkv : public ::testing::TestWithParam<std::pair<const std::string, QkvSpec>> {
 protected:
  void SetUp() override {
    if (!hopper().traits().runnable) GTEST_SKIP() << "needs an sm_90 GPU";
  }
};

TEST_P(GpuQkv, MatchesTheReference) {
  KernelCase given = case_named(GetParam().first);
  given.trial.tactics = all_tactics_of(given);
  expect_matches_reference(hopper(), given.layer, given.trial);
}

TEST_P(GpuQkv, HasTheBitsOfItsLinksWhereBlocksTakeManySequences) {
  QkvSpec spec = GetParam().second;
  spec.attention.batch = 700 / spec.attention.heads;
  const KernelCase given = make_qkv_case(spec, hopper());
  expect_bits_of_links(given, all_tactics_of(given));
}

INSTANTIATE_TEST_SUITE_P(, GpuQkv, ::testing::ValuesIn(kSpecs),
                         [](const auto& info) { return info.param.first; });

TEST(GpuQkvLengths, AllRunWithOneTactic) {
  if (!hopper().traits().runnable) GTEST_SKIP() << "needs an sm_90 GPU";
  QkvSpec spec = kSpecs.at("FreeLength");
  const std::vector<std::string> tactics = all_tactics_of(case_named("FreeLength"));
  for (const auto& [batch, tokens] :
       {std::pair{2, 1}, {3, 17}, {3, 64}, {150, 40}, {150, 65}, {7, 128}, {2, 129}, {3, 300}}) {
    spec.attention.batch = batch, spec.attention.queries = spec.attention.keys = tokens;
    expect_bits_of_links(make_qkv_case(spec, hopper()), tactics);
  }
}

TEST(QkvTactics, AreFewAndFallBackOnlyWhereTheLengthIsFree) {
  for (const auto& [name, spec] : kSpecs) {
    const KernelCase given = case_named(name);
    for (const int64_t batch : kBatches) EXPECT_LE(tactics_of(given, batch).size(), 4) << name;
    const std::vector<std::string> tactics = all_tactics_of(given);
    EXPECT_THAT(tactics, Not(IsEmpty())) << name;
    for (const std::string& tactic : tactics)
      EXPECT_EQ(tactic.find(", else ") != std::string::npos, spec.free_length) << tactic;
  }
}

TEST(QkvTactics, SpreadASmallBatchAndKeepTheWeightsForALargeOne) {
  EXPECT_THAT(tactics_of(case_named("Bert"), 1), Contains(HasSubstr(" split2")));
  EXPECT_THAT(tactics_of(case_named("Bert"), 1000), Contains(HasSubstr(" t2w1m2 resident")));
  for (const char* name : {"Sparse", "SparseRagged", "SparseFp16", "SparseShort"})
    EXPECT_THAT(tactics_of(case_named(name), 1000), Contains(StartsWith("qkv sparse "))) << name;
  EXPECT_THAT(tactics_of(case_named("Fp16"), 1000), Each(Not(HasSubstr(" resident"))));
}

TEST(QkvTactics, DeclineOtherChains) {
  const Bindings typical = case_named("Bert").trial.typical;
  const auto tactics = [&](const std::function<void(Layer&, Layer&)>& change, bool stored = false) {
    std::vector<Layer> links = make_qkv_links(kSpecs.at("Bert"), hopper());
    change(links[0], links[1]);
    return hopper()
        .candidates(make_chain(links, [&](size_t, size_t) { return stored; }).value(), typical)
        .tactics;
  };
  EXPECT_THAT(tactics([](Layer&, Layer&) {}), Not(IsEmpty()));
  EXPECT_THAT(tactics([](Layer&, Layer&) {}, true), IsEmpty());
  EXPECT_THAT(tactics([](Layer&, Layer& attention) { attention.starts = 3; }), IsEmpty());
  EXPECT_THAT(tactics([](Layer&, Layer& attention) { attention.inputs[1].storage = 7; }), IsEmpty());
  EXPECT_THAT(tactics([](Layer&, Layer& attention) { attention.inputs[0].shape[2] = 1; }), IsEmpty());
  EXPECT_THAT(tactics([](Layer&, Layer& attention) { std::get<Attention>(attention.main).scale = -1; }),
              IsEmpty());
  EXPECT_THAT(tactics([](Layer& product, Layer&) {
                add_load(product, make_image(product.outputs[0].shape, kFp16, hopper(), true));
              }),
              IsEmpty());
  for (const AttentionSpec& sizes : {AttentionSpec{.depth = 40}, {.depth = 256}, {.queries = 257}})
    EXPECT_THAT(tactics_of(make_qkv_case({sizes}, hopper()), 1), IsEmpty());
  EXPECT_THAT(make_cuda_backend_for(80)->candidates(case_named("Bert").layer, typical).tactics, IsEmpty());
}

TEST(QkvTactics, AreRefusedWhereTheyDoNotFit) {
  const std::pair<const char*, const char*> misfits[] = {
      {"Vit", "128x128x128 t2w1m2"},
      {"FreeLength", "128x128x128 t2w1m2"},
      {"FreeLength", "128x128x128 t2w1m2, else none and simt"},
      {"Bert", "128x128x128 t2w2m1"},
      {"Bert", "128x128x128 t0w0m0"},
      {"Bert", "128x0x128 t1w2m1"},
      {"Bert", "128x128x128 t1w1m1"},
      {"Fp16", "128x128x128 t2w1m2 resident"},
      {"Short", "16x16x128 t2w1m1 pair"},
      {"Head128", "128x64x128 t2w1m2"},
      {"Bert", "128x128x128 t1w1m1 split2 pair"},
      {"Bert", "sparse 128x128x128 t2w1m2 resident"},
      {"Bert", ""}};
  for (const auto& [name, tactic] : misfits) {
    const KernelCase given = case_named(name);
    const Choice choice{&given.layer, std::string("qkv ") + tactic};
    EXPECT_THROW(hopper().compile({&choice, 1}), Error) << tactic;
  }
}

TEST(QkvKernels, CompileWithoutAGpu) {
  if (!cuda::why_no_nvrtc().empty()) GTEST_SKIP() << cuda::why_no_nvrtc();
  const std::pair<const char*, const char*> samples[] = {
      {"Bert", "128x128x128 t2w1m2 resident pair"},
      {"Head112", "64x64x128 t1w1m1"},
      {"Rounded", "112x64x64 t1w1m1 split2"},
      {"Sparse", "sparse 128x128x128 t2w1m2 resident pair"}};
  for (const auto& [name, tactic] : samples) {
    const KernelCase given = case_named(name);
    const Choice choice{&given.layer, std::string("qkv ") + tactic};
    const Binaries binaries = hopper().compile({&choice, 1});
    ASSERT_EQ(binaries.size(), 1);
    EXPECT_THAT(binaries.begin()->second, StartsWith("\177ELF")) << name;
  }
}

}  // namespace
}  // namespace octavo::testing
