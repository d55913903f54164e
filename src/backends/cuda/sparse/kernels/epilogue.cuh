// From a thread's sums to its warpgroup's slots, with the arithmetic of hopper/kernels/epilogue.cuh. A thread
// keeps its filters for the whole kernel, so all their constants stay in registers.
#pragma once

#include "backends/cuda/hopper/kernels/epilogue.cuh"
#include "backends/cuda/sparse/kernels/staging.cuh"

namespace octavo::cuda::sparse {

// Of each 8 rows, an MMA leaves a thread rows 2 q and 2 q + 1 of its first filter, and then of its second.
template <class C>
using TileSums = typename C::Sum[C::kMmas][C::kRows / 2];

template <class C>
class Finisher {
 public:
  // Waits for the previous kernel.
  OCTAVO_INLINE Finisher(const Params& p, int warpgroup) : p_(p), warpgroup_(warpgroup) {
    const ProductParams& product = p.product;
#pragma unroll
    for (int i = 0; i < kFilters; ++i) {
      const int filter = padded_filter(i / 2) + i % 2;
      const ColumnGroup& group = product.columns[filter / 16];
      scale_[i] = group.scale[filter % 16 / 4][filter % 4];
      bias_[i] = group.bias[filter % 16 / 4][filter % 4];
      shift_[i] = C::kZeroPoint ? group.negated_sum[filter % 16 / 4][filter % 4] : 0;
    }
    wait_for_previous_kernel();
    if constexpr (C::kZeroPoint) {
      const auto* given = static_cast<const typename C::Input*>(product.zero_point_at);
      zero_point_ = given != nullptr ? *given : product.zero_point;
    }
    const float factor = C::kGeluCodes ? 0.5f * product.quantizers[0].inverse_scale : 1.0f;
#pragma unroll
    for (int i = 0; i < kFilters; ++i) {
      shift_[i] *= zero_point_;
      vectors_[i][0] = factor;
      const int channel = min(padded_filter(i / 2) + i % 2, product.filters - 1);
      unroll<Loads::kCount>([&]<int kLoad>(Index<kLoad>) {
        if constexpr ((C::kImageLoads >> kLoad & 1) == 0) {
          const char* from = product.loads[kLoad].data + s64(channel) * product.loads[kLoad].pitch;
          vectors_[i][kLoad] =
              factor * element(*reinterpret_cast<const Vector<LoadType<C, kLoad>, 1>*>(from), 0);
        }
      });
    }
  }

  OCTAVO_INLINE void finish(int tile_row, TileSums<C>& sums) {
#pragma unroll
    for (int chunk = 0; chunk < C::kRows; chunk += C::kChunk) {
      const u32 slot = slot_address<C>(p_, warpgroup_, at_.stage);
      barriers().ready[warpgroup_][at_.stage].wait(at_.parity);
#pragma unroll
      for (int row = 0; row < C::kChunk; row += 32) {
        if constexpr (C::kBorders) add_borders(tile_row, chunk + row, sums);
#pragma unroll
        for (int mma = 0; mma < C::kMmas; ++mma) finish_rows(slot, mma, row, sums[mma] + (chunk + row) / 2);
      }
      fence_for_async();
      __syncwarp();
      if (elect()) barriers().staged[warpgroup_][at_.stage].arrive();
      at_.next(p_.slots);
    }
  }

 private:
  using Loads = typename C::Steps::Loads;
  using Stores = typename C::Steps::Stores;
  using Sum = typename C::Sum;
  static constexpr int kFilters = 2 * C::kMmas;

  // The first of this thread's two. Those past the end are not stored, so any constants do for them.
  OCTAVO_INLINE int padded_filter(int mma) const {
    return min(first_filter<C>(warpgroup_) + 64 * mma + int(threadIdx.x % 128 / 4 * 2),
               p_.padded_filters - 2);
  }

  // Each lane finds the border class of one of 32 rows.
  OCTAVO_INLINE void add_borders(int tile_row, int first_row, TileSums<C>& sums) const {
    const ProductParams& product = p_.product;
    const Position row = locate(product, tile_row + first_row + threadIdx.x % 32);
    const int own = row.valid ? border_class(product, row) : 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int border = __shfl_sync(~0u, own, i / 2 * 8 + 2 * quarter() + i % 2);
#pragma unroll
      for (int mma = 0; mma < C::kMmas; ++mma) {
        const int2 padded =
            *reinterpret_cast<const int2*>(product.borders + border * p_.padded_filters + padded_filter(mma));
        Sum* pair = sums[mma] + first_row / 2 + i / 2 * 4 + i % 2;
        pair[0] += u32(zero_point_) * padded.x, pair[2] += u32(zero_point_) * padded.y;
      }
    }
  }

  OCTAVO_INLINE float rescaled(Sum sum, int filter) const {
    if constexpr (kSame<Sum, float>) {
      return sum + bias_[filter];
    } else if constexpr (kSame<typename Stores::template At<0>, s32>) {
      return __int_as_float(sum + shift_[filter]);
    } else {
      return rescale(int(sum + shift_[filter]), scale_[filter], bias_[filter]);
    }
  }

  // 32 rows of one MMA.
  OCTAVO_INLINE void finish_rows(u32 slot, int mma, int row, const Sum* sums) const {
    const ProductParams& product = p_.product;
    float loaded[16][Loads::kCount + 1], y[4][4];
    unroll<Loads::kCount>([&]<int kLoad>(Index<kLoad>) {
      if constexpr (C::kImageLoads >> kLoad & 1) {
        constexpr int kAt = C::kLoadsAt[kLoad];
        Vector<LoadType<C, kLoad>, 4> quads[4];
        Panels<C, LoadType<C, kLoad>>::read(slot + kAt, mma, row, quads);
#pragma unroll
        for (int i = 0; i < 16; ++i) loaded[i][kLoad] = element(quads[i / 4], i % 4);
      } else {
#pragma unroll
        for (int i = 0; i < 16; ++i) loaded[i][kLoad] = vectors_[2 * mma + i % 2][kLoad];
      }
    });
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const int filter = 2 * mma + i % 2;
      const float result = rescaled(sums[i / 4 * 4 + i % 2 * 2 + i % 4 / 2], filter);
      y[i / 4][i % 4] = C::kGeluCodes != 0 ? gelu_steps(GeluCodes(C::kGeluCodes), result, vectors_[filter][0],
                                                        float(product.quantizers[0].zero_point))
                                           : C::Steps::apply(result, loaded[i], product.constants);
    }
    unroll<Stores::kCount>([&]<int kStore>(Index<kStore>) {
      using T = typename Stores::template At<kStore>;
      constexpr int kAt = C::kStoresAt[kStore];
      decltype(convert_four<C, kStore>(product, y[0])) quads[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if constexpr (C::kGeluCodes != 0) {
          quads[i].words[0] = pack_codes<T>(y[i][0], y[i][1], y[i][2], y[i][3]);
        } else {
          quads[i] = convert_four<C, kStore>(product, y[i]);
        }
      }
      Panels<C, T>::write(slot + kAt, mma, row, quads);
    });
  }

  const Params& p_;
  const int warpgroup_;
  Cursor at_;
  int zero_point_ = 0;
  float scale_[kFilters], bias_[kFilters];
  u32 shift_[kFilters];  // What the input's zero point adds to a sum.
  // With GELU codes the first is half the gain, which includes the output's scale.
  float vectors_[kFilters][Loads::kCount + 1];
};

}  // namespace octavo::cuda::sparse
