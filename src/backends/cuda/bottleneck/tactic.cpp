#include "backends/cuda/bottleneck/tactic.h"

#include <algorithm>

#include "base/text.h"

namespace octavo::cuda::bottleneck {
namespace {

constexpr int kSwizzlePeriod = 1024, kMostCopiedRows = 256;
// The head's steps are unrolled, and the others bound the arithmetic on sizes.
constexpr int kMostHeadSteps = 64, kMostWideBlocks = 64, kMostReach = 128;

int reach_of(const Window2D& window, int axis) { return window.pad_before[axis] + window.pad_after[axis]; }

PatchShape patch_of(const Pattern& pattern) {
  if (!pattern.has(kHead)) return {};
  const Window2D& window = pattern.product(kHead).window;
  const int band = kBlock + reach_of(window, 1);
  PatchShape patch{.row_bytes = pattern.depth(kHead) % 2 == 0 ? 2 * kBlock : kBlock,
                   .copies = window.size[0],
                   .copied_rows = band,
                   .band_pitch = static_cast<int>(round_up(band, 8))};
  const Dim& width = pattern.link(kHead).inputs[0].shape[3];
  if (width.is_constant() && width.value() * window.dilation[0] <= band &&
      band + width.value() * reach_of(window, 0) <= kMostCopiedRows) {
    patch.copies = 1;
    patch.copied_rows = static_cast<int>(band + width.value() * reach_of(window, 0));
    patch.band_pitch = static_cast<int>(width.value() * window.dilation[0]);
  }
  const int rows = (patch.copies - 1) * patch.band_pitch + patch.copied_rows;
  patch.plane_bytes = round_up(rows * patch.row_bytes, kSwizzlePeriod);
  patch.bytes = pattern.depth(kHead) * kBlock / patch.row_bytes * patch.plane_bytes;
  return patch;
}

// A thread's registers where it needs most, as ptxas was seen to allot them.
int registers_of(const Pattern& pattern) {
  constexpr int kSums = 32, kCodes = 8, kWorking = 36;
  const int head =
      pattern.blocks(kHead) * kSums + (pattern.has(kHead) ? 2 * pieces_of(pattern).head_steps * kCodes : 0);
  const int rest = (pattern.blocks(kReduce) + 1) * kSums + (pattern.depth(kExpand) + 1) * kCodes;
  return std::max(head, rest) + pattern.depth(kShortcut) * kCodes + kWorking;
}

bool is_within_limits(const Pattern& pattern) {
  if (pattern.head_steps() > kMostHeadSteps || pattern.blocks(kExpand) > kMostWideBlocks) return false;
  if (!pattern.has(kHead)) return true;
  const Window2D& window = pattern.product(kHead).window;
  return std::max(reach_of(window, 0), reach_of(window, 1)) <= kMostReach;
}

}  // namespace

std::string Tactic::name() const {
  return fmt::format("t{}r{}{}{}", teams, slots, streamed ? " streamed" : "", prefetch ? " prefetch" : "");
}

Pieces pieces_of(const Pattern& pattern) {
  constexpr int kMostSteps = 4;  // The operands of two pieces are in registers at once.
  const int blocks = std::max(pattern.depth(kShortcut) + pattern.depth(kExpand) + pattern.blocks(kReduce),
                              pattern.blocks(kHead));
  const int steps = pattern.has(kHead) ? std::min(blocks / pattern.blocks(kHead), kMostSteps) : 1;
  return {.count = static_cast<int>(divide_up(pattern.head_steps(), steps)) + pattern.blocks(kExpand),
          .bytes = blocks * kBlockBytes,
          .head_steps = steps};
}

SharedLayout layout_of(const Pattern& pattern, const Tactic& tactic, const Chip& chip) {
  const Pieces pieces = pieces_of(pattern);
  int columns = 0;
  for (const Role role : kAllRoles) columns += pattern.blocks(role) * kBlockColumnBytes;
  SharedLayout layout{.patch = patch_of(pattern), .stages = pieces.count};
  layout.patches_at = round_up(kColumnsAt + columns, kSwizzlePeriod);
  layout.slots_at = layout.patches_at + tactic.teams * layout.patch.bytes;
  layout.weights_at = layout.slots_at + tactic.teams * tactic.slots * kBlockBytes;
  if (tactic.streamed) {
    layout.stages = std::min(
        {(chip.shared_bytes_per_block - layout.weights_at) / pieces.bytes, pieces.count - 1, kMaxStages});
  }
  layout.bytes = layout.weights_at + layout.stages * pieces.bytes;
  return layout;
}

std::vector<Tactic> valid_tactics(const Pattern& pattern, const Chip& chip) {
  constexpr int kLeastStreamedStages = 3;
  if (!is_within_limits(pattern)) return {};
  std::vector<Tactic> tactics;
  const auto add = [&](const Tactic& tactic) {
    const SharedLayout layout = layout_of(pattern, tactic, chip);
    if (layout.bytes <= chip.shared_bytes_per_block && layout.stages <= kMaxStages &&
        (!tactic.streamed || layout.stages >= kLeastStreamedStages))
      tactics.push_back(tactic);
  };
  for (int teams = kMaxTeams; teams > 0; --teams) {
    if (registers_of(pattern) > std::min(512 / teams / 8 * 8, 255)) continue;
    for (const bool streamed : {false, true}) {
      if (pattern.residual == kNone) {
        add({teams, 0, streamed, false});
        continue;
      }
      for (const int slots : {3, 2})
        for (const bool prefetch : {false, true}) add({teams, slots, streamed, prefetch});
    }
  }
  return tactics;
}

std::vector<Tactic> promising_tactics(const Pattern& pattern, int64_t pixels, const Chip& chip) {
  const std::vector<Tactic> valid = valid_tactics(pattern, chip);
  // Each block streams all the weights in every round. Beyond this, L2 binds it more than DRAM did the
  // layers.
  const Pieces pieces = pieces_of(pattern);
  if (valid.empty() || pieces.count * pieces.bytes > 2 * chip.shared_bytes_per_block) return {};
  const int needed = std::clamp<int64_t>(divide_up(pixels, kBlock * chip.multiprocessors), 1, valid[0].teams);
  // The first has most teams, and stays resident if it can.
  const Tactic best =
      *std::ranges::find_if(valid, [&](const Tactic& tactic) { return tactic.teams <= needed; });
  // All the teams together have enough fetches in flight.
  if (best.slots == 0 || best.teams == kMaxTeams) return {best};
  return {best, {best.teams, best.slots, best.streamed, true}};
}

}  // namespace octavo::cuda::bottleneck
