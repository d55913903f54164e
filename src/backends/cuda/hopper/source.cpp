#include "backends/cuda/hopper/source.h"

#include "base/text.h"

namespace octavo::cuda::hopper {

SumList::SumList(int count, DType input) {
  for (int i = 0; i < count; ++i) {
    registers += fmt::format("{}%{}", i > 0 ? "," : "", i);
    operands += fmt::format("{}\"+{}\"(d[{}])", i > 0 ? "," : "", input == DType::kFloat16 ? 'f' : 'r', i);
  }
}

std::string mma_function(DType input, int n) {
  const bool halves = input == DType::kFloat16;
  const SumList list(n / 2, input);
  return fmt::format(
      R"(  using Sum = {0};
  static OCTAVO_INLINE void mma(Sum (&d)[{1}], u64 a, u64 b, int accumulate) {{
    asm volatile("{{ .reg .pred p; setp.ne.s32 p, %{3}, 0; "
                 "wgmma.mma_async.sync.aligned.m64n{4}{5} {{{6}}}, %{1}, %{2}, p{7}; }}"
                 : {8} : "l"(a), "l"(b), "r"(accumulate));
  }}
)",
      halves ? "float" : "int", n / 2, n / 2 + 1, n / 2 + 2, n,
      halves ? "k16.f32.f16.f16" : fmt::format("k32.s32.{}.s8", device_type(input)), list.registers,
      halves ? ", 1, 1, 0, 0" : "", list.operands);
}

namespace {

// ptxas checks each MMA against an even split of the registers, whatever setmaxnreg grants later.
int mma_width(const Tactic& tactic) {
  return tactic.n / 2 + 32 > 65536 / tactic.threads() ? tactic.n / 2 : tactic.n;
}

// How a gemm divides the registers.
struct Registers {
  int loaders = 0;  // Or 0 for an even split, which holds unless that leaves the consumers too few.
  int consumers;
  int early_columns;  // See ImagesInRegisters in kernels/loads.cuh.
};

Registers registers_of(const Lowered& problem, const Tactic& tactic) {
  constexpr int kWorking = 48, kMost = 232;
  const int for_span = tactic.direct ? tactic.mmas * problem.span * problem.image_bytes / 8 : 0;
  const int wanted = tactic.sums() + kWorking + for_span * tactic.n / problem.span;
  const int warpgroups = tactic.consumers() + 1, even = 512 / warpgroups / 8 * 8;
  Registers registers{.consumers = std::min(even, kMost)};
  if (tactic.consumers() > 1 && wanted > even) {
    registers.loaders = tactic.consumers() > 2 ? 32 : wanted > kMost ? 24 : 40;
    registers.consumers = (even * warpgroups - registers.loaders) / tactic.consumers() / 8 * 8;
  }
  const int spare = registers.consumers - tactic.sums() - kWorking;
  registers.early_columns = tactic.direct ? std::max(spare / for_span, 1) * problem.span : 0;
  return registers;
}

std::string constants(const Lowered& problem, const Tactic& tactic) {
  const Tiling tiling = tiling_of(problem, tactic);
  std::string text = epilogue_constants(problem, tactic.n);
  const auto define = [&](const char* name, int64_t value) { text += constant(name, value); };
  define("kTeams", tactic.teams), define("kTeamSize", tactic.team_size), define("kMmas", tactic.mmas);
  define("kTileN", tactic.n), define("kTileK", tactic.k), define("kMmaN", mma_width(tactic));
  define("kSlotSets", tiling.slot_sets);
  if (!tactic.patch) {
    define("kCounted", problem.layer.starts != kNone);
    define("kBurst", tactic.burst), define("kResident", tactic.resident);
    define("kPairing", static_cast<int>(tactic.pairing)), define("kIm2col", !problem.pointwise);
    const Registers registers = registers_of(problem, tactic);
    define("kLoaderRegisters", registers.loaders), define("kConsumerRegisters", registers.consumers);
    define("kSplit", tactic.split), define("kEarlyColumns", registers.early_columns);
    return text;
  }

  define("kSteps", tiling.steps), define("kChunks", tiling.chunks);
  define("kTapsY", tiling.taps_y), define("kTapsX", tiling.taps_x);
  define("kStrideY", problem.y.stride), define("kStrideX", problem.x.stride);
  define("kDilationY", problem.y.dilation), define("kDilationX", problem.x.dilation);
  define("kPatchHeight", tiling.patch_height), define("kPatchWidth", tiling.patch_width);
  define("kPlaneBytes", tiling.plane_bytes);
  if (!problem.packed()) return text;

  const Operand& source = problem.layer.inputs[0];
  const auto fixed_stride = [&](int axis) -> int64_t {
    const Dim bytes = source.strides[axis] * static_cast<int64_t>(size_of(source.dtype));
    return bytes.is_constant() && std::abs(bytes.value()) <= INT32_MAX ? bytes.value() : 0;
  };
  define("kChannels", problem.product.channels()), define("kChannelStride", fixed_stride(1));
  define("kRowStride", fixed_stride(2)), define("kColumnStride", fixed_stride(3));
  return text + fmt::format("  using Source = {};\n", device_type(source.dtype));
}

}  // namespace

std::string arithmetic_constants(const Lowered& problem) {
  int scaled = 0, shifted = 0;
  for (size_t i = 0; i < problem.layer.outputs.size(); ++i) {
    const Operand& output = problem.layer.outputs[i];
    if (is_8bit(output.dtype) && output.inverse_scale != 1) scaled |= 1 << i;
    if (is_8bit(output.dtype) && output.zero_point != 0) shifted |= 1 << i;
  }
  return constant("kPasses", problem.passes) + constant("kGeluCodes", static_cast<int>(problem.gelu_codes)) +
         constant("kZeroPoint", problem.zero_point && problem.gelu_codes == GeluCodes::kNo) +
         constant("kBorders", problem.borders) + constant("kImageLoads", problem.image_loads) +
         constant("kScaledStores", scaled) + constant("kShiftedStores", shifted);
}

std::string epilogue_constants(const Lowered& problem, int n) {
  const bool constant_vectors = std::ranges::all_of(problem.steps.loads, [&](int input) {
    const Operand& load = problem.layer.inputs[input];
    return load.constant || spread_of(problem.layer, load) == Spread::kImage;
  });
  return arithmetic_constants(problem) + constant("kSpan", problem.span) +
         constant("kPhased", problem.phased()) + constant("kImageBytes", problem.image_bytes) +
         constant("kRagged", problem.filters() % n != 0) + constant("kConstantVectors", constant_vectors);
}

Source source_of(const Lowered& problem, const Tactic& tactic) {
  const DType input = multiplied_input(problem.layer).dtype;
  const char* kernel = tactic.patch ? "patch" : "gemm";
  const char* body = !tactic.patch      ? "Gemm<Config>::run"
                     : problem.packed() ? "convolve_patches<Config, PackedPatches<Config>>"
                                        : "convolve_patches<Config, CopiedPatches<Config>>";
  const std::string entry = fmt::format("wgmma_{}", kernel);
  return {entry,
          fmt::format(R"(#include "backends/cuda/hopper/kernels/{}.cuh"
namespace octavo::cuda::hopper {{
{}struct Config {{
  using Steps = hopper::Steps;
  using Input = {};
{}{}}};
extern "C" __global__ void __launch_bounds__({}, 1) {}(const __grid_constant__ ProductParams p) {{ {}(p); }}
}}
)",
                      kernel, problem.steps.text, device_type(input), constants(problem, tactic),
                      mma_function(input, mma_width(tactic)), tactic.threads(), entry, body),
          tactic.cached};
}

}  // namespace octavo::cuda::hopper
