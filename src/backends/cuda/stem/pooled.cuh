// A convolution over few channels and the maximum pool of stride 2 after it, for sm_90.
//
// A block is one warpgroup, which walks down a *strip* of 8 C::kRun of the convolution's columns, for the
// pooled rows of one *band*. The weights are the MMAs' left operand and stay in registers, and a row of cells
// is the right one. Cells are stored so that each thread gets the sums of two filters at 2 C::kRun adjacent
// positions. It pools those sums, and only then makes codes: the steps never fall, so the bits are the same.
#pragma once

#include "backends/cuda/hopper/kernels/ptx.cuh"
#include "backends/cuda/stem/cell.cuh"
#include "backends/cuda/stem/pairs.cuh"

namespace octavo::cuda::stem {

template <class C>
class PooledStem {
 public:
  OCTAVO_INLINE explicit PooledStem(const PooledParams& p) : p_(p) {
    u32 block = p.reverse ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    strip_ = split_off(block, p.strips);
    first_row_ = split_off(block, p.bands) * p.band_rows;
    image_ = block;
    // Windows of 3 overlap, so all strips but the first lack the start of their first window.
    first_column_ = p.first_column + strip_ * (4 * kRun - kOverlapX);
    top_ = 2 * first_row_ + p.lead.y - kOverlapY, left_ = 2 * first_column_ + p.lead.x;
  }

  OCTAVO_INLINE void run() {
    let_next_kernel_start();
    const int group = blockIdx.y * kBlockFilters / 16 + threadIdx.x / 32;
    const u32* weights = static_cast<const u32*>(p_.filters.weights) + group * kSlices * 128 + lane() * 4;
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) weights_[slice] = load_vector<4>(weights + slice * 128);
    Terms terms(p_.filters, 16 * group + lane() / 4 * 2);
#pragma unroll
    for (int i = 0; i < 2; ++i) flips_[i] = C::kFalling && element(terms.scale, i) < 0 ? ~0 : 0;
    wait_for_previous_kernel();

    constexpr int kFirstRows = kOverlapY + C::kTapsY + 1;
    Cell<C> first[kFirstRows], ahead[2];
    const int rows = min(p_.band_rows, p_.pooled.y - first_row_);
#pragma unroll
    for (int i = 0; i < kFirstRows; ++i) load(first[i], i);
#pragma unroll
    for (int i = 0; i < 2; ++i) load(ahead[i], kFirstRows + i, rows > 1);
    settle(weights_), settle(terms.scale), settle(terms.bias);
    if (C::kInputZero) settle(terms.weight_sum);
#pragma unroll
    for (int i = 0; i < kFirstRows; ++i) store(first[i], i);
    hopper::fence_for_async();
    __syncthreads();

    Maxima most;
#pragma unroll
    for (int& value : most) value = kLowest;
      // One row of the convolution at a time: given two, the compiler overlaps them and runs out of
      // registers.
#pragma unroll 1
    for (int y = 0; y < kOverlapY + 2 * rows; ++y) {
      const int row = (y - kOverlapY) >> 1;
      const bool ends_window = row >= 0 && y % 2 != kOverlapY;
      int sums[4 * kRun] = {};
      start_products(sums, y);
      if (ends_window) {
        if (row > 0) write_row(row - 1);
      } else if (row >= 0 && row + 1 < rows) {
#pragma unroll
        for (int i = 0; i < 2; ++i) store(ahead[i], kFirstRows + 2 * row + i);
        // The fence waits for loads too, so it comes before the next ones.
        hopper::fence_for_async();
        if (row + 2 < rows) {
#pragma unroll
          for (int i = 0; i < 2; ++i) load(ahead[i], kFirstRows + 2 * row + 2 + i);
        }
      }
      finish_products(sums, y);
      if (ends_window) {
        Maxima pooled;
        pool_columns(sums, [&](int i, int a, int b, int c) {
          pooled[i] = max(max(max(most[i], a), b), c);
          most[i] = kOverlapY ? max(max(c, b), a) : kLowest;
        });
        stage_row(row, pooled, terms);
        __syncthreads();
      } else {
        pool_columns(sums, [&](int i, int a, int b, int c) { most[i] = max(max(max(most[i], a), b), c); });
      }
    }
    write_row(rows - 1);
  }

 private:
  static constexpr int kRun = C::kRun, kOverlapY = C::kPoolHeight - 2, kOverlapX = C::kPoolWidth - 2;
  static constexpr int kSlices = C::kTapsY * C::kTapsX / 2, kLowest = -0x7fffffff - 1;
  static constexpr int kRowBytes = (kRun + C::kTapsX - 1) * kGroupPitch, kStageBytes = 4 * kRun * kPixelPitch;
  static constexpr int kColumns = 8 * kRun + C::kTapsX - 1;
  static_assert(kColumns <= kBlockThreads && C::kTapsX - 1 <= kRun && kRun % 2 == 0);
  using Terms = FilterTerms<C, 2>;
  using Maxima = int[2 * kRun];  // By pooled column, then filter.

  static OCTAVO_INLINE int lane() { return threadIdx.x % 32; }
  static OCTAVO_INLINE char* cells(u32 row) { return hopper::shared_memory + row % C::kRing * kRowBytes; }
  static OCTAVO_INLINE char* stage(u32 row) {
    return hopper::shared_memory + C::kRing * kRowBytes + row % 2 * kStageBytes;
  }

  OCTAVO_INLINE void load(Cell<C>& cell, int row, bool wanted = true) const {
    cell.load(p_.source, image_, top_ + row, left_ + threadIdx.x, wanted & (threadIdx.x < kColumns));
  }

  // An operand's rows come in groups of 8. Cell x is row x / kRun of group x % kRun, so the next tap is the
  // next group. The groups past kRun repeat the first cells of the next run.
  OCTAVO_INLINE void store(const Cell<C>& cell, int row) const {
    const int run = threadIdx.x / kRun, within = threadIdx.x % kRun;
    char* to = cells(row) + within * kGroupPitch + run * 16;
    const uint4 codes = cell.codes(p_.source);
    if (run < 8) *reinterpret_cast<uint4*>(to) = codes;
    if (run > 0 && run <= 8 && within < C::kTapsX - 1)
      *reinterpret_cast<uint4*>(to + kRun * kGroupPitch - 16) = codes;
  }

  OCTAVO_INLINE void start_products(int (&sums)[4 * kRun], int row) const {
    hopper::mma_begin();
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const u32 line = hopper::shared_address(cells(row + 2 * slice / C::kTapsX));
      const u64 first = hopper::describe_operand<16>(line, kGroupPitch);
      const u64 taps = hopper::advance(first, 2 * slice % C::kTapsX * kGroupPitch);
      C::mma(sums, weights_[slice].words, hopper::with_second_half(taps, kGroupPitch), slice > 0);
    }
    hopper::mma_commit();
  }

  // Where the sum of one of a thread's positions and filters is.
  static OCTAVO_INLINE int place_of(int x, int filter) { return x % kRun * 4 + 2 * filter + x / kRun; }

  // Makes sure that padding wins no maximum.
  OCTAVO_INLINE void finish_products(int (&sums)[4 * kRun], int row) const {
    const u32 width = u32(top_ + row) < p_.convolved.y ? p_.convolved.x : 0;
    hopper::mma_wait<0>();
#pragma unroll
    for (int& sum : sums) hopper::pin(sum);
    if (left_ >= 0 && left_ + 8 * kRun <= width) return;
    const int first = left_ + lane() % 4 * 2 * kRun;
#pragma unroll
    for (int i = 0; i < 4 * kRun; ++i)
      if (u32(first + i / 2) >= width) sums[place_of(i / 2, i % 2)] = kLowest ^ flips_[i % 2];
  }

  // Calls take(index in Maxima, the sums in that window's columns). The complement of a sum reverses its
  // order, for a filter whose scale is negative.
  template <class Take>
  OCTAVO_INLINE void pool_columns(const int (&sums)[4 * kRun], Take take) const {
#pragma unroll
    for (int filter = 0; filter < 2; ++filter) {
      const auto at = [&](int x) { return sums[place_of(x, filter)] ^ flips_[filter]; };
      const int before = kOverlapX ? __shfl_up_sync(~0u, at(2 * kRun - 1), 1) : 0;
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        const int third = !kOverlapX ? kLowest : i > 0 ? at(2 * i - 1) : lane() % 4 > 0 ? before : kLowest;
        take(2 * i + filter, at(2 * i), at(2 * i + 1), third);
      }
    }
  }

  // A thread's two filters are adjacent channels, so transposing pairs of codes puts the channels last.
  OCTAVO_INLINE void stage_row(int row, const Maxima& most, const Terms& terms) const {
    const int pixel = lane() % 8 / 2 * kRun + lane() % 2;
    const u32 to = hopper::shared_address(stage(row)) + pixel * kPixelPitch + threadIdx.x / 32 * 16;
    const float scale[] = {element(terms.scale, 0), element(terms.scale, 1)};
    const float bias[] = {element(terms.bias, 0), element(terms.bias, 1)};
#pragma unroll
    for (int pair = 0; pair < kRun / 2; ++pair) {
      float sums[4];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        sums[i] = float((most[4 * pair + i] ^ flips_[i % 2]) + terms.offset(i % 2, p_.filters.zero_point, 0));
      asm volatile(
          "stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%0], {%1};" ::"r"(to + 2 * pair * kPixelPitch),
          "r"(paired_codes<typename C::Steps>(sums, scale, bias, p_.constants, p_.quantizer))
          : "memory");
    }
  }

  OCTAVO_INLINE void write_row(int row) const {
    const int channel = blockIdx.y * kBlockFilters + threadIdx.x % 4 * 16;
    const int first = (image_ * p_.pooled.y + first_row_ + row) * p_.pooled.x + first_column_;
#pragma unroll
    for (int round = 0; 32 * round < 4 * kRun; ++round) {
      const int x = 32 * round + threadIdx.x / 4;
      const bool whole = x > 0 || !kOverlapX || strip_ == 0;
      const bool wanted =
          (x < 4 * kRun) & whole & (u32(first_column_ + x) < p_.pooled.x) & (channel < p_.channels);
      const auto codes =
          load_vector<16>(stage(row) + min(x, 4 * kRun - 1) * kPixelPitch + threadIdx.x % 4 * 16);
      hopper::store_if<16, 0>(wanted, address_of<char>(p_.output, first + x, channel), codes.words);
    }
  }

  const PooledParams& p_;
  int image_, strip_, first_row_, first_column_;  // The last two are pooled positions.
  int top_, left_;                                // The block's first cell.
  Vector<u32, 4> weights_[kSlices];
  int flips_[2];
};

}  // namespace octavo::cuda::stem
