#include "backends/cuda/sparse/source.h"

#include "backends/cuda/hopper/source.h"
#include "base/text.h"

namespace octavo::cuda::sparse {
namespace {

// With a last 0, since an array cannot be empty.
std::string constant_array(std::string_view name, const std::vector<int>& values) {
  std::string text = fmt::format("  static constexpr int {}[] = {{", name);
  for (const int value : values) text += fmt::format("{}, ", value);
  return text + "0};\n";
}

std::string constants(const Lowered& problem, const Tactic& tactic, const Tiling& tiling) {
  return hopper::arithmetic_constants(problem) + constant("kImageBytes", problem.image_bytes) +
         constant("kIm2col", !problem.pointwise) + constant("kCounted", problem.layer.starts != kNone) +
         constant("kWarpgroups", tactic.warpgroups) + constant("kMmas", tactic.mmas) +
         constant("kRows", tactic.rows) + constant("kTileK", tactic.k) + constant("kBurst", tactic.burst) +
         constant("kHeldBursts", tactic.held ? tiling.bursts : 0) +
         constant("kPairing", static_cast<int>(tactic.pairing)) +
         constant("kLoaderRegisters", tactic.loader_registers()) +
         constant("kConsumerRegisters", tactic.consumer_registers()) + constant("kChunk", tactic.chunk) +
         constant("kSlotBytes", tiling.slot_bytes) + constant_array("kLoadsAt", tiling.loads_at) +
         constant_array("kStoresAt", tiling.stores_at);
}

}  // namespace

std::string mma_function(DType input, int rows, bool held) {
  const bool halves = input == DType::kFloat16;
  const int sums = rows / 2;
  const hopper::SumList list(sums, input);
  const int a = sums + 3;
  return fmt::format(
      R"(  using Sum = {};
  static OCTAVO_INLINE void mma(Sum (&d)[{}], {} a, u64 b, u32 places, int accumulate) {{
    asm volatile("{{ .reg .pred p; setp.ne.s32 p, %{}, 0; "
                 "wgmma.mma_async.sp.sync.aligned.m64n{}{} {{{}}}, {}, %{}, %{}, 0, p{}; }}"
                 : {} : "l"(b), "r"(places), "r"(accumulate), {});
  }}
)",
      halves ? "float" : "int", sums, held ? "const u32*" : "u64", sums + 2, rows,
      halves ? "k32.f32.f16.f16" : fmt::format("k64.s32.s8.{}", device_type(input)), list.registers,
      held ? fmt::format("{{%{},%{},%{},%{}}}", a, a + 1, a + 2, a + 3) : fmt::format("%{}", a), sums,
      sums + 1,
      !halves ? ""
      : held  ? ", 1, 1, 0"
              : ", 1, 1, 0, 0",
      list.operands, held ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))" : R"("l"(a))");
}

Source source_of(const Lowered& problem, const Tactic& tactic, const Tiling& tiling) {
  const DType input = problem.layer.inputs[0].dtype;
  return {"sparse_gemm",
          fmt::format(R"(#include "backends/cuda/sparse/kernels/gemm.cuh"
namespace octavo::cuda::sparse {{
{}struct Config {{
  using Steps = sparse::Steps;
  using Input = {};
{}{}}};
extern "C" __global__ void __launch_bounds__({}, 1) sparse_gemm(const __grid_constant__ Params p) {{ Gemm<Config>::run(p); }}
}}
)",
                      problem.steps.text, device_type(input), constants(problem, tactic, tiling),
                      mma_function(input, tactic.rows, tactic.held), tactic.threads())};
}

}  // namespace octavo::cuda::sparse
