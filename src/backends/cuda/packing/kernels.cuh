// Finds where sequences end, and moves tokens between their padded and their packed places.
#pragma once

#include "backends/cuda/packing/params.h"
#include "backends/cuda/primitives.cuh"

namespace octavo::cuda::packing {

// One block. Each warp measures sequences, and then the first adds up their lengths.
OCTAVO_INLINE void find_starts(const StartsParams& p) {
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  let_next_kernel_start();
  wait_for_previous_kernel();
  for (int sequence = warp; sequence < p.batch; sequence += kStartsThreads / 32) {
    const float* const row = p.mask + sequence * p.sequence_stride;
    int length = 0;
#pragma unroll 4
    for (int token = lane; token < p.length; token += 32)
      length = row[token * p.token_stride] <= p.hidden ? length : token + 1;
#pragma unroll
    for (int apart = 16; apart > 0; apart /= 2) length = max(length, __shfl_xor_sync(~0u, length, apart));
    if (lane == 0) p.starts[sequence + 1] = length > 0 ? length : p.length;
  }
  __syncthreads();
  if (warp > 0) return;
  if (lane == 0) p.starts[0] = 0;
  for (int first = 0, before = 0; first < p.batch; first += 32) {
    const bool exists = first + lane < p.batch;
    int end = exists ? p.starts[first + lane + 1] : 0;
#pragma unroll
    for (int apart = 1; apart < 32; apart *= 2) {
      const int earlier = __shfl_up_sync(~0u, end, apart);
      if (lane >= apart) end += earlier;
    }
    if (exists) p.starts[first + lane + 1] = before + end;
    before += __shfl_sync(~0u, end, 31);
  }
}

OCTAVO_INLINE s64 offset_of(const CopyParams& p, const CopyParams::Side& side, u32 word) {
  s64 offset = 0;
#pragma unroll 1
  for (int loop = 0; loop + 1 < p.loops; ++loop)
    offset += split_off(word, p.extents[loop]) * side.strides[loop];
  return offset + word * side.strides[p.loops - 1];
}

// A warp moves one token, or fills it if it is padding. Its loads come first, so that they overlap.
template <class Word, bool kPacks>
OCTAVO_INLINE void move_token(const CopyParams& p, char* padded, char* packed, bool counts, Word zeros) {
  constexpr int kAtOnce = 6;
  const CopyParams::Side &source = kPacks ? p.padded : p.packed, &target = kPacks ? p.packed : p.padded;
  char *const from = kPacks ? padded : packed, *const to = kPacks ? packed : padded;
#pragma unroll 1
  for (u32 first = threadIdx.x % 32; first < p.words; first += 32 * kAtOnce) {
    Word words[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const u32 word = first + 32 * i;
      words[i] = counts && word < p.words ? *reinterpret_cast<const Word*>(from + offset_of(p, source, word))
                                          : zeros;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i)
      if (const u32 word = first + 32 * i; word < p.words)
        *reinterpret_cast<Word*>(to + offset_of(p, target, word)) = words[i];
  }
}

template <bool kPacks>
OCTAVO_INLINE void copy_tokens(const CopyParams& p) {
  let_next_kernel_start();
  u32 sequence = blockIdx.x * kCopyWarps + threadIdx.x / 32;
  if (sequence >= p.tokens) return;
  const int token = split_off(sequence, p.length), place = p.starts[sequence] + token;
  const bool counts = place < p.starts[sequence + 1];
  if (kPacks && !counts) return;
  char* const padded = p.padded.data + sequence * p.padded.sequence + token * p.padded.token;
  char* const packed = p.packed.data + place * p.packed.token;
  wait_for_previous_kernel();
  if (p.word_bytes == 16) {
    move_token<uint4, kPacks>(p, padded, packed, counts, {p.zeros, p.zeros, p.zeros, p.zeros});
  } else if (p.word_bytes == 4) {
    move_token<u32, kPacks>(p, padded, packed, counts, p.zeros);
  } else {
    move_token<u8, kPacks>(p, padded, packed, counts, p.zeros);
  }
}

}  // namespace octavo::cuda::packing
