// A plan that skips padding against the same plan that does not, bit for bit.
#include "plan/padding.h"

#include <gmock/gmock.h>

#include <cmath>

#include "backends/cpu/backend.h"
#include "backends/cuda/backend.h"
#include "backends/cuda/nvrtc.h"
#include "base/text.h"
#include "encoders.h"
#include "plan/lanes.h"
#include "rewrite/rewrite.h"
#include "runtime/runner.h"
#include "support/pruning.h"
#include "support/reference_backend.h"

namespace octavo::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Mask = EncoderSpec::Mask;
using Head = EncoderSpec::Head;
using Masks = std::vector<std::string>;

std::string ones(int64_t count) { return std::string(count, '1'); }

// Right padding, none, one token, a hole, left padding, and nothing at all.
Masks mixed_masks(int64_t length) {
  return {ones(length / 2), ones(length), "1", "11001", std::string(length * 2 / 3, '0') + "11", "",
          ones(length - 1)};
}

Plan plan_of(const EncoderSpec& spec, const Backend& backend, bool skips, const Observer& observer = {},
             const Extents& typical = {}) {
  Graph graph = make_encoder(spec);
  simplify(graph);
  PlanOptions options{.float_type = Precision::kFp16, .skip_padding = skips};
  if (!typical.empty()) options.shapes["mask"].opt = typical;
  return make_plan(graph, backend, options, observer);
}

int64_t count_of(const Plan& plan, Packing::Kind kind) {
  return std::ranges::count_if(plan.layers, [&](const Layer& layer) {
    return layer.as<Packing>() != nullptr && layer.as<Packing>()->kind == kind;
  });
}

int64_t counted_tokens(const std::string& mask, int64_t length) {
  return mask.find('1') == std::string::npos ? length : static_cast<int64_t>(mask.rfind('1')) + 1;
}

// Zeros may differ in sign, as a masked sum's terms do.
void expect_same_tokens(const Tensor& expected, const Tensor& actual, const Masks& masks, float padding) {
  ASSERT_EQ(expected.shape(), actual.shape());
  const std::vector<float> want = to_floats(expected), got = to_floats(actual);
  const int64_t length = expected.rank() == 3 ? expected.shape()[1] : 1, width = expected.shape().back();
  for (int64_t row = 0; row * width < expected.size(); ++row) {
    const int64_t sequence = row / length, token = row % length;
    const bool counts = token < counted_tokens(masks[sequence], length);
    const float *wanted = want.data() + row * width, *given = got.data() + row * width;
    for (int64_t i = 0; i < width; ++i) {
      const float value = counts ? wanted[i] : padding;
      if (value != given[i] && !(std::isnan(value) && std::isnan(given[i])))
        FAIL() << fmt::format("token {} of sequence {} has {}, not {}", token, sequence, given[i], value);
    }
  }
}

class Rivals {
 public:
  Rivals(const EncoderSpec& spec, const std::shared_ptr<Backend>& backend, Plan plain, Plan skipping)
      : spec_(spec),
        graph_(make_encoder(spec)),
        plain_(make_executable(backend, std::make_shared<const Plan>(std::move(plain)))),
        skipping_(make_executable(backend, std::make_shared<const Plan>(std::move(skipping)))) {}

  void expect_same(Masks masks, int64_t length) {
    SCOPED_TRACE(fmt::format("{} sequences of {}", masks.size(), length));
    // A run on NaNs leaves them in the rows that the next does not use, and one sequence keeps them.
    Batch poison = encoder_inputs(spec_, graph_, Masks(masks.size(), ones(length)), length);
    std::ranges::fill(poison["x"].values<float>(), NAN);
    skipping_.run(poison);
    Batch inputs = encoder_inputs(spec_, graph_, masks, length);
    if (masks.size() > 2 && length > 0) inputs["x"].values<float>()[length * spec_.width] = NAN;
    const Batch expected = plain_.run(inputs), actual = skipping_.run(inputs);
    for (const ValueId output : graph_.outputs()) {
      const std::string& name = graph_.value(output).name;
      expect_same_tokens(expected.at(name), actual.at(name), masks, spec_.head == Head::kCodes ? 100 : 0);
      if (!masks.empty()) std::ranges::rotate(masks, masks.begin() + 1);
    }
  }

 private:
  const EncoderSpec spec_;
  const Graph graph_;
  Runner plain_, skipping_;
};

struct Case {
  std::string name;
  EncoderSpec spec;
};

const Case kCases[] = {
    {"Plain", {}},
    {"Int8", {.head = Head::kFirstToken, .quantized = true}},
    {"Codes", {.head = Head::kCodes, .quantized = true}},
    {"TenThousand", {.mask = Mask::kScaled, .fill = -10000, .head = Head::kMaskedMean}},
    {"Infinity", {.fill = -INFINITY, .pre_norm = true}},
    {"MaskedMax", {.head = Head::kMaskedMax}},
    {"AdditiveInput", {.width = 24, .heads = 4, .mask = Mask::kAdditive, .fill = -1e9f}},
    {"PositionBias", {.mask = Mask::kBiased}},
    {"Causal", {.fill = -INFINITY, .causal = true}},
    {"TimeMajor", {.time_major = true}},
    {"Rotary", {.pre_norm = true, .rotary = true}},
    {"Decoder", {.head = Head::kDecoder}},
    {"TwoTowers", {.blocks = 1, .two_towers = true}},
    {"OneSequence", {.batch = 1, .length = 16, .head = Head::kFirstToken}},
    {"EqualSizes", {.batch = 7, .length = 7, .width = 49, .heads = 7, .head = Head::kMaskedMean}},
};

std::shared_ptr<Backend> backend_named(const std::string& device) {
  if (device == "Gpu") return make_cuda_backend(0);
  return device == "Cpu" ? make_cpu_backend(3) : make_reference_backend();
}

class SkippedPadding : public ::testing::TestWithParam<std::tuple<std::string, size_t>> {};

TEST_P(SkippedPadding, LeavesRealTokensTheirBits) {
  const auto& [device, index] = GetParam();
  if (device == "Gpu" && !why_no_gpu(0).empty()) GTEST_SKIP() << "needs a GPU: " << why_no_gpu(0);
  const EncoderSpec& spec = kCases[index].spec;
  const std::shared_ptr<Backend> backend = backend_named(device);
  Plan skipping =
      plan_of(spec, *backend, true, {.warning = [](const std::string& text) { ADD_FAILURE() << text; }});
  const auto packed_attentions = std::ranges::count_if(skipping.layers, [](const Layer& layer) {
    return layer.as<Attention>() != nullptr && layer.starts != kNone;
  });
  ASSERT_EQ(packed_attentions, 2);
  EXPECT_EQ(count_of(skipping, Packing::Kind::kStarts), spec.two_towers ? 2 : 1);

  assign_lanes(skipping, backend->traits().lanes);
  Rivals rivals(spec, backend, plan_of(spec, *backend, false), std::move(skipping));
  if (spec.batch == 1) return rivals.expect_same({"11011"}, spec.length.value());
  rivals.expect_same(mixed_masks(7), 7);
  if (spec.batch.is_constant()) return;
  // Several blocks of keys.
  if (device != "reference") rivals.expect_same(mixed_masks(300), 300);
  rivals.expect_same({"1", ""}, 1);
  rivals.expect_same({"110"}, 3);
  rivals.expect_same({}, 4);
  if (spec.head != Head::kFirstToken) rivals.expect_same({"", ""}, 0);
}

INSTANTIATE_TEST_SUITE_P(, SkippedPadding,
                         ::testing::Combine(::testing::Values("reference", "Cpu", "Gpu"),
                                            ::testing::Range<size_t>(0, std::size(kCases))),
                         [](const auto& info) {
                           return std::get<0>(info.param) + kCases[std::get<1>(info.param)].name;
                         });

struct TacticCase {
  std::string layer;   // How its name begins.
  std::string tactic;  // Of attention, the whole; otherwise a part of a candidate's name.
  Extents typical = {128, 128};
  bool causal = false;
};

const TacticCase kTactics[] = {
    {"attention", "wgmma 64x128 t2w1s2"},
    {"attention", "wgmma 64x128 t1w2s4", {128, 128}, true},
    {"attention", "wgmma 64x208 t1w1s2"},
    {"attention", "wgmma 64x32 t1w3s8", {128, 128}, true},
    {"attention", "wgmma 64x96 t1w3s3"},
    {"attention", "mma 16x32 q1k4 tma"},
    {"attention", "mma 16x64 q4k1 tma", {128, 128}, true},
    {"attention", "mma 32x32 q4k1"},
    {"attention", "mma 16x32 q1k8", {128, 128}, true},
    {"attention", "simt"},
    {"down", "pair-weights"},
    {"down", "pair-inputs"},
    {"down", "resident"},
    {"down", "direct"},
    {"down", "t2w"},
    {"down", "split", {1, 64}},
    {"down", "sparse"},
    {"first", "row", {1, 64}},
};

EncoderSpec spec_for(const TacticCase& given) {
  return {.width = 512, .heads = 8, .blocks = 1, .quantized = true, .causal = given.causal};
}

Plan plan_with(const TacticCase& given, const Backend& gpu, bool skips) {
  Plan plan = plan_of(spec_for(given), gpu, skips, {}, {128, 128});
  const Bindings typical{{"batch", given.typical[0]}, {"length", given.typical[1]}};
  Layer& layer =
      *std::ranges::find_if(plan.layers, [&](const Layer& x) { return x.name.starts_with(given.layer); });
  if (given.tactic == "sparse") prune(std::get<Product>(layer.main));
  const std::vector<std::string> tactics = layer.as<Attention>() != nullptr
                                               ? std::vector{"attention " + given.tactic}
                                               : gpu.candidates(layer, typical).tactics;
  const auto found = std::ranges::find_if(
      tactics, [&](const std::string& name) { return name.find(given.tactic) != std::string::npos; });
  EXPECT_NE(found, tactics.end()) << given.tactic << " is not among " << join(tactics, ", ");
  if (found != tactics.end()) layer.tactic = *found;
  return plan;
}

class GpuTactics : public ::testing::TestWithParam<size_t> {};

TEST_P(GpuTactics, SkipPaddingAlike) {
  if (const std::string why = why_no_gpu(0); !why.empty()) GTEST_SKIP() << "needs a GPU: " << why;
  const std::shared_ptr<Backend> gpu = make_cuda_backend(0);
  if (gpu->traits().name != "cuda:sm_90") GTEST_SKIP() << "needs an sm_90 GPU";
  const TacticCase& given = kTactics[GetParam()];
  const EncoderSpec spec = spec_for(given);
  Rivals rivals(spec, gpu, plan_with(given, *gpu, false), plan_with(given, *gpu, true));
  Masks many;
  for (int i = 0; i < 70; ++i) many.push_back(ones(i * 37 % 140 + 1));
  rivals.expect_same(many, 140);
  rivals.expect_same(Masks(15, "111"), 128);
  rivals.expect_same(mixed_masks(300), 300);
}

INSTANTIATE_TEST_SUITE_P(, GpuTactics, ::testing::Range<size_t>(0, std::size(kTactics)));

TEST(PaddingPlan, OffersTheTacticsThatAGpuTests) {
  const std::shared_ptr<Backend> chip = make_cuda_backend_for(90);
  for (const TacticCase& given : kTactics)
    if (given.layer != "attention") plan_with(given, *chip, true);
}

TEST(PaddingPlan, PacksAnEncoderOnceAtEachEnd) {
  for (const EncoderSpec& spec : {EncoderSpec{}, {.pre_norm = true}, {.time_major = true}}) {
    const Plan plan = plan_of(spec, *make_reference_backend(), true);
    EXPECT_EQ(count_of(plan, Packing::Kind::kPack), 1);
    EXPECT_EQ(count_of(plan, Packing::Kind::kUnpack), 1);
    for (const Layer& layer : plan.layers)
      EXPECT_TRUE(layer.starts != kNone || (layer.as<Product>() == nullptr && layer.as<Row>() == nullptr))
          << layer.name;
  }
}

TEST(PaddingPlan, SaysOnceWhyItSkipsNothing) {
  const std::pair<EncoderSpec, const char*> refused[] = {
      {{.mask = Mask::kNone}, "no fused attention with a padding mask"},
      {{.head = Head::kMean}, "the reduce layer 'pool"},
      {{.dynamic = true}, "the reduce layer 'range"}};
  for (const auto& [spec, reason] : refused) {
    std::vector<std::string> warnings;
    const Plan plan = plan_of(spec, *make_reference_backend(), true,
                              {.warning = [&](const std::string& text) { warnings.push_back(text); }});
    EXPECT_FALSE(skips_padding(plan));
    EXPECT_THAT(warnings, ElementsAre(HasSubstr(reason)));
  }
}

TEST(PaddingKernels, CompileWithoutAGpu) {
  if (!cuda::why_no_nvrtc().empty()) GTEST_SKIP() << cuda::why_no_nvrtc();
  for (const int architecture : {90, 75}) {
    const std::shared_ptr<Backend> chip = make_cuda_backend_for(architecture);
    const Plan plan = plan_of({.blocks = 1, .quantized = true}, *chip, true, {}, {8, 32});
    std::map<std::string, Choice> one_of_each;
    for (const Choice& choice : choices_of(plan)) {
      const bool packs = choice.layer->as<Packing>() != nullptr;
      if (choice.layer->as<Attention>() != nullptr ||
          (architecture == 90 && (packs || choice.layer->starts != kNone)))
        one_of_each.emplace(packs ? choice.tactic : kind_of(*choice.layer), choice);
    }
    for (const auto& [kind, choice] : one_of_each)
      EXPECT_THAT(chip->compile({&choice, 1}), ::testing::Not(IsEmpty())) << kind;
  }
}

TEST(PaddingKernels, SparseOnesCompileWithoutAGpu) {
  if (!cuda::why_no_nvrtc().empty()) GTEST_SKIP() << cuda::why_no_nvrtc();
  for (const int architecture : {90, 86}) {
    const std::shared_ptr<Backend> chip = make_cuda_backend_for(architecture);
    const Plan plan = plan_with({"down", "sparse", {1, 64}}, *chip, true);
    const auto layer = std::ranges::find_if(
        plan.layers, [&](const Layer& x) { return chip->is_sparse(x.tactic) && x.starts != kNone; });
    ASSERT_TRUE(layer != plan.layers.end());
    const Choice choice{&*layer, layer->tactic};
    EXPECT_THAT(chip->compile({&choice, 1}), ::testing::Not(IsEmpty())) << layer->tactic;
  }
}

}  // namespace
}  // namespace octavo::testing
