#include "backends/cuda/bottleneck/weights.h"

#include <cstring>

#include "backends/cuda/bottleneck/tactic.h"
#include "backends/cuda/hopper/weights.h"

namespace octavo::cuda::bottleneck {
namespace {

// Codes that a thread loaded or made are 16 adjacent channels, which an MMA takes as one word in each 16
// bytes of depth. So a filter's 4 x 4 words are transposed, under the swizzle.
void order_depth_for_registers(const uint8_t* from, uint8_t* to) {
  for (int filter = 0; filter < kBlock; ++filter, from += kBlock, to += kBlock) {
    const int flip = filter / 2 % 4;
    for (int unit = 0; unit < 4; ++unit)
      for (int word = 0; word < 4; ++word)
        std::memcpy(to + 16 * (unit ^ flip) + 4 * word, from + 16 * (word ^ flip) + 4 * unit, 4);
  }
}

// Where a link's block of weights lies among the pieces.
size_t place_of(const Pattern& pattern, const Pieces& pieces, Role role, int block, int step) {
  const auto at = [&](int piece, int within) {
    return size_t{1} * piece * pieces.bytes + size_t{1} * within * kBlockBytes;
  };
  if (role == kHead)
    return at(step / pieces.head_steps, step % pieces.head_steps * pattern.blocks(kHead) + block);
  const int first = pieces.count - pattern.blocks(kExpand);
  if (role == kShortcut) return at(first + block, step);
  if (role == kExpand) return at(first + block, pattern.depth(kShortcut) + step);
  return at(first + step, pattern.depth(kShortcut) + pattern.depth(kExpand) + block);
}

}  // namespace

std::vector<uint8_t> pack_constants(const Pattern& pattern) {
  const hopper::Tactic in_blocks{.teams = 1, .team_size = 1, .mmas = 1, .n = kBlock, .k = kBlock};
  const Pieces pieces = pieces_of(pattern);
  std::vector<uint8_t> bytes(size_t{1} * pieces.count * pieces.bytes);
  for (const Role role : kAllRoles) {
    if (!pattern.has(role)) continue;
    const hopper::PackedConstants link = hopper::pack_constants(hopper::lower(pattern.link(role)), in_blocks);
    const int steps = role == kHead ? static_cast<int>(pattern.head_steps()) : pattern.depth(role);
    const uint8_t* from = link.weights.data();
    for (int i = 0; i < pattern.blocks(role) * steps; ++i, from += kBlockBytes) {
      uint8_t* to = &bytes[place_of(pattern, pieces, role, i / steps, i % steps)];
      if (role == kHead) {
        std::memcpy(to, from, kBlockBytes);
      } else {
        order_depth_for_registers(from, to);
      }
    }
    const auto* columns = reinterpret_cast<const uint8_t*>(link.columns.data());
    bytes.insert(bytes.end(), columns, columns + std::span(link.columns).size_bytes());
  }
  return bytes;
}

}  // namespace octavo::cuda::bottleneck
