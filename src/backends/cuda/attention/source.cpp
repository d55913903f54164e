#include "backends/cuda/attention/source.h"

#include "backends/cuda/attention/kernels/params.h"
#include "backends/cuda/config.h"
#include "backends/cuda/hopper/source.h"
#include "backends/cuda/steps.h"
#include "base/text.h"

namespace octavo::cuda::attention {
namespace {

// d (64 x keys) = a (64 x 16) * transposed(b (keys x 16)), plus d if `add`.
std::string score_function(int keys) {
  const hopper::SumList sums(keys / 2);
  return fmt::format(R"(  static OCTAVO_INLINE void score(float (&d)[{0}], u64 a, u64 b, int add) {{
    asm volatile("{{ .reg .pred p; setp.ne.s32 p, %{2}, 0; "
                 "wgmma.mma_async.sync.aligned.m64n{3}k16.f32.f16.f16 {{{4}}}, %{0}, %{1}, p, 1, 1, 0, 0; }}"
                 : {5} : "l"(a), "l"(b), "r"(add));
  }}
)",
                     keys / 2, keys / 2 + 1, keys / 2 + 2, keys, sums.registers, sums.operands);
}

}  // namespace

std::string accumulate_function(int width) {
  const int count = width / 2;
  const hopper::SumList sums(count);
  return fmt::format(R"(  static OCTAVO_INLINE void accumulate(float (&d)[{0}], const u32* a, u64 b) {{
    asm volatile("wgmma.mma_async.sync.aligned.m64n{5}k16.f32.f16.f16 {{{6}}}, {{%{0},%{1},%{2},%{3}}}, %{4}, "
                 "1, 1, 1, 1;" : {7} : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
  }}
)",
                     count, count + 1, count + 2, count + 3, count + 4, width, sums.registers, sums.operands);
}

std::string layer_members(const Problem& problem) {
  std::vector<std::string> stores;
  int shifted = 0;
  for (const Operand& output : problem.layer.outputs) {
    if (is_8bit(output.dtype) && output.zero_point != 0) shifted |= 1 << stores.size();
    stores.emplace_back(device_type(output.dtype));
  }
  return type_alias("Input", device_type(problem.layer.inputs[0].dtype)) +
         type_alias("Stores", fmt::format("Types<{}>", join(stores, ", "))) +
         constant("kShiftedStores", shifted) + constant("kDepth", problem.depth) +
         constant("kWidth", problem.width) + constant("kMask", problem.mask) +
         constant("kDenseMask", problem.dense_mask) + constant("kPacked", problem.layer.starts != kNone) +
         constant("kCausal", problem.attention.causal != Attention::Causal::kNo) +
         constant("kRounded", problem.attention.probabilities.has_value());
}

Source source_of(const Problem& problem, const Tactic& tactic) {
  std::string config = layer_members(problem);
  const char *kernel = "simt", *type = "Simt<Config>";
  if (tactic.engine == Engine::kWgmma) {
    kernel = "wgmma", type = "Wgmma<Config>";
    config += constant("kTeams", tactic.ways) + constant("kTeamSize", tactic.members) +
              constant("kKeys", tactic.keys) + constant("kStages", tactic.stages) +
              constant("kRegisters", claimed_registers(problem, tactic)) +
              constant("kSharedBytes", shared_bytes(problem, tactic)) + score_function(tactic.keys) +
              score_function(kTailKeys) + accumulate_function(static_cast<int>(round_up(problem.width, 16)));
    const int unit = packed_step_unit(tactic.keys);
    for (int step = unit; problem.layer.starts != kNone && step < tactic.keys; step += unit)
      config += score_function(step);
  } else if (tactic.engine == Engine::kMma) {
    kernel = "mma",
    type = tactic.copied ? "Mma<Config, CopiedStream<Config>>" : "Mma<Config, FetchedStream<Config>>";
    config += constant("kWarps", tactic.members) + constant("kTiles", tactic.rows / 16) +
              constant("kSplits", tactic.ways) + constant("kKeys", tactic.keys);
  }
  const std::string entry = fmt::format("attention_{}", kernel);
  return {entry, fmt::format(R"(#include "backends/cuda/attention/kernels/{}.cuh"
namespace octavo::cuda::attention {{
struct Config {{
{}}};
extern "C" __global__ void __launch_bounds__({}, 1) {}(const __grid_constant__ {} p) {{ {}::run(p); }}
}}
)",
                             kernel, config, tactic.threads(), entry,
                             tactic.copied ? "MappedParams" : "Params", type)};
}

}  // namespace octavo::cuda::attention
