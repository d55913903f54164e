// From the depthwise results in shared memory to the outputs.
#pragma once

#include "backends/cuda/direct/filters.cuh"
#include "backends/cuda/direct/mma.cuh"
#include "backends/cuda/separable/tile.cuh"

namespace octavo::cuda::separable {

// Reads 32 channels of this slab and the next. Lane i gets 8 adjacent channels of pixel i / 4: in words 0 and
// 2 for the first slab, and in 1 and 3 for the second. That is an MMA's left operand.
template <class C>
OCTAVO_INLINE void read_slabs(u32 (&words)[4], const Params& p, const Tile<C>& tile, int slab, int slice) {
  const int pair = lane() % 8 / 2 * 4 + lane() / 16 * 2 + lane() % 2;
  read_transposed(words, hopper::shared_address(shared_memory) + p.slabs_at +
                             min(slab + lane() / 8 % 2, tile.slabs() - 1) * Tile<C>::kSlabBytes +
                             (pair ^ pair / 8 * 2) * 16 + slice * 2 * kGroupBytes);
}

// Where the depthwise convolution is the last link.
template <class C>
OCTAVO_INLINE void store_slabs(const Params& p, const Tile<C>& tile, int warp) {
  constexpr int kSlices = (C::kBlockGroups + 1) / 2;
#pragma unroll 2
  for (u32 task = warp; task < (tile.slabs() + 1) / 2 * kSlices; task += C::kThreads / 32) {
    const int slab = task / kSlices * 2, slice = task % kSlices;
    const int channel = 16 * C::kBlockGroups * blockIdx.y + 32 * slice + 8 * quarter();
    u32 words[4];
    read_slabs(words, p, tile, slab, slice);
    int pixels[2];
    tile.find_pixels(p, slab, channel < p.epilogue.channels, pixels);
#pragma unroll
    for (int i = 0; i < 2; ++i)
      if (pixels[i] >= 0)
        store_vector(address_of<u8>(p.epilogue.stores[0], pixels[i], channel),
                     Vector<u8, 8>{words[i], words[i + 2]});
  }
}

// One warp's task: 2 P::kMmas slabs by P::kFilters filters. No other warp of the block may want the same
// weights, so they go straight to registers, P::kAhead slices before their turn.
template <class C>
class Projection {
  using P = typename C::Projection;
  using Steps = typename P::Steps;
  static constexpr int kSlices = (C::kBlockGroups + 1) / 2, kOwn = P::kFilters / 4;

 public:
  static OCTAVO_INLINE int tasks(const Tile<C>& tile) {
    return u32(tile.slabs() + 2 * P::kMmas - 1) / (2 * P::kMmas) * P::kColumns;
  }

  // Loads only constants.
  OCTAVO_INLINE Projection(const Params& p, const Tile<C>& tile, u32 task)
      : slab_(task / P::kColumns * 2 * P::kMmas),
        channel_(task % P::kColumns * P::kFilters + quarter() * kOwn),
        weights_(static_cast<const u32*>(p.projection.weights) +
                 (task % P::kColumns * kSlices * 32 + lane()) * kOwn),
        terms_(p.projection, channel_) {
#pragma unroll
    for (int slice = 0; slice < P::kAhead; ++slice) load_weights(slice);
    tile.find_pixels(p, slab_, channel_ < p.epilogue.channels, pixels_);
  }

  OCTAVO_INLINE void load_residuals(const Params& p) {
    const int channel = channel_ < p.epilogue.channels ? channel_ : 0;
#pragma unroll
    for (int i = 0; Steps::Loads::kCount > 0 && i < 2 * P::kMmas; ++i)
      residuals_[i] =
          load_vector<kOwn>(address_of<Residual>(p.epilogue.loads[0], max(pixels_[i], 0), channel));
  }

  OCTAVO_INLINE void run(const Params& p, const Tile<C>& tile) {
    int sums[P::kMmas][kOwn / 2][4] = {};
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      // Only a small tile has the registers to hold these from the start.
      if (C::kRows == 0 && slice == kSlices - P::kAhead + min(P::kAhead - 1, 2))
        terms_ = {p.projection, channel_};
      const u32* weights = ahead_[slice % P::kAhead].words;
#pragma unroll
      for (int m = 0; m < P::kMmas; ++m) {
        u32 codes[4];
        read_slabs(codes, p, tile, slab_ + 2 * m, slice);
#pragma unroll
        for (int n = 0; n < kOwn / 2; ++n)
          mma<typename P::Input, s8>(sums[m][n], codes, weights[2 * n], weights[2 * n + 1]);
      }
      if (slice + P::kAhead < kSlices) load_weights(slice + P::kAhead);
    }
#pragma unroll
    for (int i = 0; i < 2 * P::kMmas; ++i) {
      float y[kOwn];
#pragma unroll
      for (int c = 0; c < kOwn; ++c) {
        const int sum = sums[i / 2][c / 2][i % 2 * 2 + c % 2] + terms_.offset(c, p.projection.zero_point, 0);
        const float residual = Steps::Loads::kCount > 0 ? element(residuals_[i], c) : 0;
        y[c] = Steps::apply(rescale(sum, element(terms_.scale, c), element(terms_.bias, c)), &residual,
                            p.epilogue.constants);
      }
      unroll<Steps::Stores::kCount>([&]<int k>(Index<k>) {
        using T = typename Steps::Stores::template At<k>;
        const auto stored = to_stored<T, kOwn>(y, Steps::quantizer(k, p.epilogue.quantizers[k]));
        T* to = address_of<T>(p.epilogue.stores[k], pixels_[i], channel_);
        hopper::store_if<stored.kBytes, 0>(pixels_[i] >= 0, reinterpret_cast<char*>(to), stored.words);
      });
    }
  }

 private:
  using Residual = typename P::Residual;

  OCTAVO_INLINE void load_weights(int slice) {
    ahead_[slice % P::kAhead] = load_vector<kOwn>(weights_ + slice * 32 * kOwn);
  }

  int slab_, channel_, pixels_[2 * P::kMmas];
  const u32* weights_;
  FilterTerms<P, kOwn> terms_;
  Vector<u32, kOwn> ahead_[P::kAhead];
  Vector<Residual, kOwn> residuals_[2 * P::kMmas];
};

}  // namespace octavo::cuda::separable
