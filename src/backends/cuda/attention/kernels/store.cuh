// Stores a warp's 16 rows of results. A lane holds pairs of columns, which shuffles gather into runs of 16
// bytes.
#pragma once

#include "backends/cuda/attention/kernels/work.cuh"
#include "backends/cuda/convert.cuh"

namespace octavo::cuda::attention {

// Afterwards words[i] of lane q of each four is what words[q] of lane i was.
OCTAVO_INLINE void transpose_in_quad(u32 (&words)[4]) {
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    const int bit = step < 2 ? 1 : 2, low = step % 2 * (3 - bit);
    const bool upper = threadIdx.x & bit;
    const u32 received = __shfl_xor_sync(~0u, upper ? words[low] : words[low + bit], bit);
    words[low] = upper ? received : words[low];
    words[low + bit] = upper ? words[low + bit] : received;
  }
}

// The first kBytes of `words`, which are fewer than 16, to an address that is aligned for a larger access.
template <int kBytes>
OCTAVO_INLINE void store_part(char* to, const u32* words) {
  if constexpr (kBytes & 8) *reinterpret_cast<uint2*>(to) = {words[0], words[1]};
  if constexpr (kBytes & 4) *reinterpret_cast<u32*>(to + (kBytes & 8)) = words[kBytes / 8 * 2];
  if constexpr (kBytes & 2) *reinterpret_cast<u16*>(to + (kBytes & 12)) = words[kBytes / 4];
  if constexpr (kBytes & 1) to[kBytes - 1] = words[kBytes / 4] >> 8 * (kBytes & 2);
}

// What follows a row is not ours to write, so its last run may be cut short.
template <int kRowBytes, int kWords>
OCTAVO_INLINE void store_run(char* row, int at, const u32* words) {
  constexpr int kRest = kRowBytes % (4 * kWords);
  if (at < kRowBytes - kRest) {
    if constexpr (kWords == 4)
      *reinterpret_cast<uint4*>(row + at) = {words[0], words[1], words[2], words[3]};
    else
      store_part<4 * kWords>(row + at, words);
  } else if (at < kRowBytes) {
    store_part<kRest>(row + at, words);
  }
}

// This lane's four bytes of a run of 16. `y` is its first element there.
template <class T>
OCTAVO_INLINE u32 pack_word(const float* y, float factor, const Quantizer& quantizer) {
  if constexpr (kIs8Bit<T>) {
    const float four[] = {y[0], y[1], y[4], y[5]};
    return to_stored<T, 4>(four, {factor * quantizer.inverse_scale, quantizer.zero_point}).words[0];
  } else {
    return pack_halves(y[0] * factor, y[1] * factor);
  }
}

template <class T, int kWidth, int kCount>
OCTAVO_INLINE void store_as(char* upper_row, s64 pitch, int rows_left, int first_column,
                            const float (&y)[kCount], float2 factors, const Quantizer& quantizer) {
  constexpr int kRowBytes = kWidth * sizeof(T);
  const int first_byte = first_column * sizeof(T);
  if constexpr (kSame<T, float>) {
#pragma unroll
    for (int i = 0; i < kCount; i += 2) {
      const int half = i / 2 % 2;
      const float factor = half == 0 ? factors.x : factors.y;
      const u32 pair[] = {__float_as_uint(y[i] * factor), __float_as_uint(y[i + 1] * factor)};
      if (8 * half < rows_left)
        store_run<kRowBytes, 2>(upper_row + 8 * half * pitch, first_byte + 4 * (column_of(i) + lane_column()),
                                pair);
    }
  } else {
    // Runs are counted through the upper row and then the lower, and each lane of four ends up with one.
    constexpr int kRuns = 2 * kCount * sizeof(T) / 16;
#pragma unroll
    for (int first = 0; first < 2 * kRuns; first += 4) {
      u32 words[4] = {};
#pragma unroll
      for (int run = first; run < first + 4 && run < 2 * kRuns; ++run)
        words[run - first] = pack_word<T>(y + run % kRuns * (kCount / kRuns) + run / kRuns * 2,
                                          run < kRuns ? factors.x : factors.y, quantizer);
      transpose_in_quad(words);
      const u32 codes[] = {__byte_perm(words[0], words[1], 0x5410), __byte_perm(words[2], words[3], 0x5410),
                           __byte_perm(words[0], words[1], 0x7632), __byte_perm(words[2], words[3], 0x7632)};
      const u32 run = first + threadIdx.x % 4;
      const int row = run / kRuns * 8;
      if (run < 2 * kRuns && row < rows_left)
        store_run<kRowBytes, 4>(upper_row + row * pitch, first_byte + run % kRuns * 16,
                                kIs8Bit<T> ? codes : words);
    }
  }
}

// Writes y, times its row's factor, to each output.
template <class Config, int kCount>
OCTAVO_INLINE void store(const Params& p, const Item& item, int first_query, int first_column,
                         const float (&y)[kCount], float2 factors) {
  const int query = first_query + lane_row();
  unroll<Config::Stores::kCount>([&](auto index) {
    constexpr int i = index.kValue;
    const Quantizer quantizer{p.quantizers[i].inverse_scale,
                              Config::kShiftedStores >> i & 1 ? p.quantizers[i].zero_point : 0};
    store_as<typename Config::Stores::template At<i>, Config::kWidth>(
        row_of(p.outputs[i], item.sequence, item.head, query), p.outputs[i].row, p.queries - query,
        first_column, y, factors, quantizer);
  });
}

}  // namespace octavo::cuda::attention
