#include "backends/cuda/qkv/source.h"

#include "backends/cuda/attention/source.h"
#include "backends/cuda/config.h"
#include "backends/cuda/hopper/source.h"
#include "backends/cuda/sparse/source.h"
#include "base/text.h"

namespace octavo::cuda::qkv {
namespace {

// d (64 x keys) = a (64 x 16, in registers) * transposed(b (keys x 16)), plus d if `add`.
std::string score_function(int keys) {
  const int count = keys / 2;
  const hopper::SumList sums(count);
  return fmt::format(R"(  static OCTAVO_INLINE void score(float (&d)[{0}], const u32* a, u64 b, int add) {{
    asm volatile("{{ .reg .pred p; setp.ne.s32 p, %{5}, 0; wgmma.mma_async.sync.aligned.m64n{6}k16.f32.f16.f16 "
                 "{{{7}}}, {{%{0},%{1},%{2},%{3}}}, %{4}, p, 1, 1, 0; }}"
                 : {8} : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(add));
  }}
)",
                     count, count + 1, count + 2, count + 3, count + 4, count + 5, keys, sums.registers,
                     sums.operands);
}

}  // namespace

Source source_of(const Problem& problem, const Tactic& tactic, const Chip& chip) {
  const hopper::Lowered product = hopper::lower(problem.projection);
  const Resources resources = resources_of(problem, tactic, chip);
  const DType input = problem.projection.inputs[0].dtype;
  std::string config = attention::layer_members(problem.attending) + type_alias("Code", device_type(input));
  const auto define = [&](std::string_view name, int64_t value) { config += constant(name, value); };
  define("kTokens", tactic.tokens), define("kChunk", tactic.chunk), define("kSplit", tactic.split());
  define("kRagged", problem.tokens != Dim(int64_t{tactic.rows()} * tactic.split()));
  define("kTeams", tactic.teams), define("kTeamSize", tactic.team_size), define("kMmas", tactic.mmas);
  define("kTileN", problem.head_filters()), define("kMmaN", problem.mma_filters()),
      define("kTileK", tactic.k);
  define("kResident", tactic.resident), define("kPaired", tactic.paired),
      define("kZeroPoint", product.zero_point);
  define("kSteps", resources.steps), define("kStages", resources.stages),
      define("kMemories", resources.memories);
  define("kSharedBytes", resources.shared_bytes), define("kSparse", tactic.sparse);
  define("kLoaderRegisters", resources.loader_registers), define("kRegisters", resources.registers);
  config += (tactic.sparse ? sparse::mma_function(input, tactic.tokens, false)
                           : hopper::mma_function(input, problem.mma_filters())) +
            attention::accumulate_function(problem.depth()) + score_function(tactic.chunk);
  if (const int rest = tactic.tokens % tactic.chunk; rest != 0) config += score_function(rest);

  // The bound on the threads is what limits the registers at the start.
  const int most_threads = 65536 / resources.first_registers / 128 * 128;
  return {"qkv_attention", fmt::format(R"(#include "backends/cuda/qkv/kernels/qkv.cuh"
namespace octavo::cuda::qkv {{
{}struct Config {{
  using Steps = qkv::Steps;
{}}};
extern "C" __global__ void __launch_bounds__({}, 1) qkv_attention(const __grid_constant__ Params p) {{
  Qkv<Config>::run(p);
}}
}}
)",
                                       product.steps.text, config, most_threads)};
}

}  // namespace octavo::cuda::qkv
