#include "backends/cuda/bottleneck/source.h"

#include <algorithm>
#include <cmath>

#include "backends/cuda/hopper/source.h"
#include "base/text.h"

namespace octavo::cuda::bottleneck {
namespace {

// One multiply-add of finite numbers may overflow, but no more. Nor can a second, or a clip.
bool is_never_nan(const Layer& link) {
  const auto finite = [](float value) { return std::isfinite(value); };
  const Product& product = *link.as<Product>();
  const std::optional<LinearSteps> steps = linear_steps(link);
  return steps && finite(steps->residual_scale) && steps->low <= steps->high &&
         std::isnormal(link.outputs[0].inverse_scale) && std::ranges::all_of(product.scale, finite) &&
         std::ranges::all_of(product.bias, finite);
}

// `first_block` is where its columns' constants begin among those of all links.
std::string link_members(const Pattern& pattern, Role role, int first_block) {
  std::string text = constant("kRole", role) + constant("kBlocks", pattern.blocks(role)) +
                     constant("kDepth", pattern.depth(role)) + constant("kFirstBlock", first_block);
  if (!pattern.has(role)) return text;
  const Layer& link = pattern.link(role);
  const hopper::Lowered problem = hopper::lower(link);
  text += constant("kZeroPoint", problem.zero_point) + constant("kShifted", link.outputs[0].zero_point != 0);
  text += constant("kNeverNan", is_never_nan(link));
  text += constant("kStored", pattern.output(role) != kNone);
  text += constant("kRagged", problem.product.filters() % kBlock != 0);
  const std::array sample = role == kExpand ? pattern.sample : std::array{1, 1};
  text += constant("kSampleY", sample[0]) + constant("kSampleX", sample[1]);
  text += constant("kStrideY", problem.y.stride) + constant("kStrideX", problem.x.stride);
  return text + fmt::format("  using Input = {};\n", device_type(link.inputs[0].dtype)) + steps_of(link).text;
}

std::string patch_constants(const Window2D& window, const PatchShape& patch) {
  return constant("kTapsY", window.size[0]) + constant("kTapsX", window.size[1]) +
         constant("kDilationY", window.dilation[0]) + constant("kDilationX", window.dilation[1]) +
         constant("kPadY", window.pad_before[0]) + constant("kPadX", window.pad_before[1]) +
         constant("kRowBytes", patch.row_bytes) + constant("kPlaneBytes", patch.plane_bytes) +
         constant("kCopies", patch.copies) + constant("kCopiedRows", patch.copied_rows) +
         constant("kBandPitch", patch.band_pitch);
}

}  // namespace

Source source_of(const Pattern& pattern, const Tactic& tactic, const Chip& chip) {
  constexpr std::array<std::string_view, kRoles> kNames = {"Head", "Shortcut", "Expand", "Reduce"};
  const SharedLayout layout = layout_of(pattern, tactic, chip);
  const Pieces pieces = pieces_of(pattern);
  std::string members;
  int first_block = 0;
  for (const Role role : kAllRoles) {
    members += fmt::format("struct {} {{\n{}}};\n", kNames[role], link_members(pattern, role, first_block));
    first_block += pattern.blocks(role);
  }
  members += constant("kTeams", tactic.teams) + constant("kSlots", tactic.slots) +
             constant("kPrefetch", tactic.prefetch) + constant("kStages", layout.stages);
  members += constant("kPieces", pieces.count) + constant("kPieceBytes", pieces.bytes) +
             constant("kPieceSteps", pieces.head_steps);
  members += constant("kWeightsAt", layout.weights_at) + constant("kPatchesAt", layout.patches_at) +
             constant("kSlotsAt", layout.slots_at);
  members += patch_constants(pattern.has(kHead) ? pattern.product(kHead).window : Window2D{}, layout.patch);
  return {"bottleneck_chain", fmt::format(R"(#include "backends/cuda/bottleneck/kernels/chain.cuh"
namespace octavo::cuda::bottleneck {{
struct Config {{
{}}};
extern "C" __global__ void __launch_bounds__({}, 1) bottleneck_chain(const __grid_constant__ ChainParams p) {{
  Team<Config>::run(p);
}}
}}
)",
                                          members, 128 * tactic.teams)};
}

}  // namespace octavo::cuda::bottleneck
