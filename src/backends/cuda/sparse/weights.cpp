#include "backends/cuda/sparse/weights.h"

#include <array>
#include <bit>
#include <cstring>

#include "base/check.h"

namespace octavo::cuda::sparse {
namespace {

// Where a slice has one of the 32 bytes that a row keeps: in the registers of the thread that holds it, or
// swizzled as an MMA reads it from shared memory.
int kept_at(int row, int byte, bool held) {
  if (!held) return row * 32 + (byte ^ row / 4 % 2 * 16);
  const int thread = row / 16 * 32 + row % 8 * 4 + byte % 16 / 4;
  return thread * 16 + byte / 16 * 8 + row % 16 / 8 * 4 + byte % 4;
}

// Which four bits of a slice's words say where a row's two weights of this group of four belong. Four threads
// share rows g and g + 8. In INT8 each has half of one row. In FP16 the first two have half of both.
int places_at(int row, int group, int element_bytes) {
  const int first_thread = row / 16 * 32 + row % 8 * 4, lower = row % 16 / 8;
  return element_bytes == 1 ? (first_thread + group / 8 * 2 + lower) * 8 + group % 8
                            : (first_thread + group / 4) * 8 + lower * 4 + group % 4;
}

template <class Bits>
void compress_row(const uint8_t* from, int row, bool held, uint8_t* slice) {
  constexpr int kSize = sizeof(Bits);
  constexpr Bits kMagnitude = kSize == 2 ? 0x7fff : 0xff;  // A float's zero may be negative.
  for (int group = 0; group < kSliceDepth / kSize / 4; ++group) {
    std::array<Bits, 4> four;
    std::memcpy(four.data(), from + sizeof(four) * group, sizeof(four));
    unsigned kept = 0;
    for (int i = 0; i < 4; ++i) kept |= (four[i] & kMagnitude) != 0 ? 1U << i : 0;
    // Zeros make up the two.
    while ((kept & (kept - 1)) == 0) kept |= kept + 1;
    const int first = std::countr_zero(kept), second = static_cast<int>(std::bit_width(kept)) - 1;
    check(kept == (1U << first | 1U << second), "sparse weights do not have the 2:4 pattern");
    const std::array<Bits, 2> two{four[first], four[second]};
    std::memcpy(slice + kept_at(row, group * 2 * kSize, held), two.data(), sizeof(two));
    const int nibble = places_at(row, group, kSize);
    uint8_t& places = slice[kKeptBytes + nibble / 2];
    places =
        nibble % 2 == 0 ? (places & 0xf0) | first | second << 2 : (places & 0x0f) | first << 4 | second << 6;
  }
}

}  // namespace

std::vector<uint8_t> compress(const std::vector<uint8_t>& rows, int element_bytes, const Tactic& tactic,
                              const Tiling& tiling) {
  const size_t row_bytes = size_t{1} * tiling.steps * tactic.k, depths = row_bytes / kSliceDepth;
  const size_t across = tactic.filters() / 64;
  std::vector<uint8_t> slices(tiling.columns * depths * across * kSliceBytes);
  // Even filters past the end need valid places: these are 0 and 1.
  for (size_t at = 0; at < slices.size(); at += kSliceBytes)
    std::memset(&slices[at + kKeptBytes], 0x44, kSliceBytes - kKeptBytes);
  for (size_t filter = 0; filter < rows.size() / row_bytes; ++filter) {
    const size_t column = filter / 64 / across;
    const int row = row_of_filter(static_cast<int>(filter % 64));
    for (size_t depth = 0; depth < depths; ++depth) {
      const uint8_t* from = &rows[filter * row_bytes + depth * kSliceDepth];
      uint8_t* slice = &slices[((column * depths + depth) * across + filter / 64 % across) * kSliceBytes];
      element_bytes == 1 ? compress_row<uint8_t>(from, row, tactic.held, slice)
                         : compress_row<uint16_t>(from, row, tactic.held, slice);
    }
  }
  return slices;
}

}  // namespace octavo::cuda::sparse
