// Weights without their zeros, as the sparse MMAs of mma.sync and wgmma read them.
//
// An MMA takes 64 bytes of depth, of which each row *keeps* 32. For 16 rows, each thread of a warp has 16 of
// those bytes, and a word of *places* that says where kept weights belong.
#pragma once

#include <cstdint>
#include <vector>

namespace octavo::cuda {

struct SparseRows {
  uint8_t* kept;    // 32 bytes for each row.
  uint8_t* places;  // 8 bytes for each row.
  // The kept bytes are in the order of the threads. If not, they are swizzled as wgmma reads shared memory.
  bool for_registers;
};

// A byte of places that is valid for rows of zeros.
constexpr uint8_t kFirstPlaces = 0x44;

// Writes one row from 64 bytes that have the 2:4 pattern. `to.places` must start as kFirstPlaces.
void compress_row(const uint8_t* from, int element_bytes, int row, const SparseRows& to);

// From the weights of hopper::pack_constants(), whose steps are `n` filters by `k` bytes. A step becomes [64
// bytes of depth][group of `rows`][kept bytes, places]. Groups of 16 are for registers, and groups of 64 for
// wgmma.
std::vector<uint8_t> without_zeros(const std::vector<uint8_t>& dense, int element_bytes, int n, int k,
                                   int rows);

}  // namespace octavo::cuda
