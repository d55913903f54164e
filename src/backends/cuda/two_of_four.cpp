#include "backends/cuda/two_of_four.h"

#include <array>
#include <bit>
#include <cstring>

#include "base/check.h"

namespace octavo::cuda {
namespace {

int kept_at(int row, int byte, bool for_registers) {
  if (!for_registers) return row * 32 + (byte ^ row / 4 % 2 * 16);
  const int thread = row / 16 * 32 + row % 8 * 4 + byte % 16 / 4;
  return thread * 16 + byte / 16 * 8 + row % 16 / 8 * 4 + byte % 4;
}

// Which four bits of the places say where a row's two weights of this group of four belong. Four threads
// share rows g and g + 8. In INT8 each has half of one row. In FP16 the first two have half of both.
int places_at(int row, int group, int element_bytes) {
  const int first_thread = row / 16 * 32 + row % 8 * 4, lower = row % 16 / 8;
  return element_bytes == 1 ? (first_thread + group / 8 * 2 + lower) * 8 + group % 8
                            : (first_thread + group / 4) * 8 + lower * 4 + group % 4;
}

template <class Bits>
void compress_elements(const uint8_t* from, int row, const SparseRows& to) {
  constexpr int kSize = sizeof(Bits);
  constexpr Bits kMagnitude = kSize == 2 ? 0x7fff : 0xff;  // A float's zero may be negative.
  for (int group = 0; group < 64 / kSize / 4; ++group) {
    std::array<Bits, 4> four;
    std::memcpy(four.data(), from + sizeof(four) * group, sizeof(four));
    unsigned kept = 0;
    for (int i = 0; i < 4; ++i) kept |= (four[i] & kMagnitude) != 0 ? 1U << i : 0;
    // Zeros make up the two.
    while ((kept & (kept - 1)) == 0) kept |= kept + 1;
    const int first = std::countr_zero(kept), second = static_cast<int>(std::bit_width(kept)) - 1;
    check(kept == (1U << first | 1U << second), "sparse weights do not have the 2:4 pattern");
    const std::array<Bits, 2> two{four[first], four[second]};
    std::memcpy(to.kept + kept_at(row, group * 2 * kSize, to.for_registers), two.data(), sizeof(two));
    const int nibble = places_at(row, group, kSize);
    uint8_t& places = to.places[nibble / 2];
    places =
        nibble % 2 == 0 ? (places & 0xf0) | first | second << 2 : (places & 0x0f) | first << 4 | second << 6;
  }
}

}  // namespace

void compress_row(const uint8_t* from, int element_bytes, int row, const SparseRows& to) {
  element_bytes == 1 ? compress_elements<uint8_t>(from, row, to) : compress_elements<uint16_t>(from, row, to);
}

std::vector<uint8_t> without_zeros(const std::vector<uint8_t>& dense, int element_bytes, int n, int k,
                                   int rows) {
  constexpr size_t kKept = 32, kRowBytes = kKept + 8;
  std::vector<uint8_t> sparse(dense.size() / 64 * kRowBytes, kFirstPlaces);
  for (size_t line = 0; line < dense.size() / k; ++line) {
    const int filter = static_cast<int>(line % n), flip = filter * k / 128 % (k / 16) * 16;
    for (int depth = 0; depth < k; depth += 64) {
      std::array<uint8_t, 64> bytes;
      for (int byte = 0; byte < 64; byte += 16)
        std::memcpy(&bytes[byte], &dense[line * k + ((depth + byte) ^ flip)], 16);
      uint8_t* group = &sparse[((line / n * k + depth) / 64 * n + filter - filter % rows) * kRowBytes];
      compress_row(bytes.data(), element_bytes, filter % rows, {group, group + rows * kKept, rows == 16});
    }
  }
  return sparse;
}

}  // namespace octavo::cuda
