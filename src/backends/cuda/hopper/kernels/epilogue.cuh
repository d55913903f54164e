// From a thread's sums to its stores: zero points, scale and bias, the layer's steps, conversion. Results go
// straight from registers to global memory.
#pragma once

#include "backends/cuda/hopper/kernels/activations.cuh"
#include "backends/cuda/hopper/kernels/loads.cuh"

namespace octavo::cuda::hopper {

// The first byte of an input pixel that this block's filters read: in a grouped product, not the pixel's
// first.
template <class C>
OCTAVO_INLINE int first_input_byte(const ProductParams& p) {
  return divide(blockIdx.x * block_columns<C>(), p.group_filters) * p.group_bytes & ~15;
}

template <class C>
OCTAVO_INLINE void copy_column_constants(const ProductParams& p, Barrier& done) {
  constexpr int kGroups = C::kTileN / 16;
  done.arrive_expecting(kGroups * sizeof(ColumnGroup));
  copy_bytes({shared_address(shared_memory) + kBarrierBytes, done}, p.columns + blockIdx.x * kGroups,
             kGroups * sizeof(ColumnGroup));
}

// Names how many taps fall into the padding on each side; 0 is none.
OCTAVO_INLINE int border_class(const ProductParams& p, const Position& row) {
  const auto along = [](const GridAxis& axis, int position) {
    const int first = position * axis.stride + axis.start, dilation = axis.dilation.value;
    const int before = divide(max(dilation - 1 - first, 0), axis.dilation);
    const int after = divide(max(first + axis.taps * dilation - axis.input, 0), axis.dilation);
    return min(before, axis.most_before) * (axis.most_after + 1) + min(after, axis.most_after);
  };
  return along(p.y, row.y) * (p.x.most_before + 1) * (p.x.most_after + 1) + along(p.x, row.x);
}

template <class C, int kStore>
OCTAVO_INLINE auto convert_four(const ProductParams& p, const float (&y)[4]) {
  using T = typename C::Steps::Stores::template At<kStore>;
  const Quantizer& given = p.quantizers[kStore];
  constexpr bool kScaled = C::kScaledStores >> kStore & 1, kShifted = C::kShiftedStores >> kStore & 1;
  if (kShifted) __builtin_assume(given.zero_point != 0);
  using Stored = typename Types<T, float>::template At<kSame<T, s32>>;
  return to_stored<Stored, 4>(y, {kScaled ? given.inverse_scale : 1.0f, kShifted ? given.zero_point : 0});
}

// `Locate` is as in loads.cuh.
template <class C, class Locate>
class Epilogue {
 public:
  // Call in all the warps that multiply, in place of wait_for_previous_kernel(), and before making one.
  static OCTAVO_INLINE void await_inputs(const ProductParams& p, int warp) {
    const float factor = C::kGeluCodes ? 0.5f * p.quantizers[0].inverse_scale : 1.0f;
    if (C::kConstantVectors) ChannelVectors<C>::stage(p, warp, factor);
    wait_for_previous_kernel();
    if (!C::kConstantVectors) ChannelVectors<C>::stage(p, warp, factor);
  }

  OCTAVO_INLINE Epilogue(const ProductParams& p, int warp, int first_tile, Locate locate)
      : p_(p), locate_(locate), images_(p, warp, first_tile, locate) {
    if constexpr (C::kZeroPoint) {
      using Code = typename C::Input;
      zero_point_ = p.zero_point_at != nullptr ? *static_cast<const Code*>(p.zero_point_at) : p.zero_point;
    }
  }

  // Call before a tile's MMAs.
  OCTAVO_INLINE void begin(int tile, int next_tile) { images_.before_products(tile, next_tile); }

  OCTAVO_INLINE void finish(int tile, const Sums<C>& sums) {
    Position rows[kRows];
    int borders[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      rows[r] = locate_(tile, r);
      borders[r] = C::kBorders && rows[r].valid ? border_class(p_, rows[r]) : 0;
    }
    for_each_span<C>([&]<int kColumn, int kOwn>() {
      finish_span<kColumn, kOwn>(sums, rows, borders);
      images_.template after_span<kColumn, kOwn>(tile);
    });
  }

 private:
  using Loads = typename C::Steps::Loads;
  using Stores = typename C::Steps::Stores;
  using Images =
      typename Types<ImagesInSlots<C, Locate>, ImagesInRegisters<C, Locate>>::template At<C::kSlotSets == 0>;
  static constexpr int kRows = Sums<C>::kRows;

  // The product's result for four channels, as bits if those are to be stored as they are.
  OCTAVO_INLINE void rescale_four(const Sums<C>& sums, int row, int column, int border, float (&y)[4]) const {
    const auto& group = reinterpret_cast<const ColumnGroup*>(
        shared_memory + kBarrierBytes)[warp_column<C>() / 16 + column / 16];
    const auto four = [](const auto* values) { return *reinterpret_cast<const Vector<u32, 4>*>(values); };
    const auto scale = four(group.scale[quarter()]), bias = four(group.bias[quarter()]);
    const auto negated_sum = four(group.negated_sum[quarter()]);
    Vector<u32, 4> padded{};
    if (border != 0)
      padded = four(p_.borders + border * gridDim.x * block_columns<C>() + first_column<C>() + 4 * quarter() +
                    column);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (kSame<typename C::Sum, float>) {
        y[i] = sums.at(row, column, i) + __uint_as_float(bias.words[i]);
      } else {
        const int sum = sums.at(row, column, i) + zero_point_ * (negated_sum.words[i] + padded.words[i]);
        y[i] = kSame<typename Stores::template At<0>, s32>
                   ? __int_as_float(sum)
                   : rescale(sum, __uint_as_float(scale.words[i]), __uint_as_float(bias.words[i]));
      }
    }
  }

  // See Lowered::gelu_codes. The staged gains include the output's scale.
  OCTAVO_INLINE u32 gelu_codes(int column, float (&y)[4]) const {
    const Quantizer& quantizer = p_.quantizers[0];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float half_gain = 0.5f * quantizer.inverse_scale;
      if constexpr (Loads::kCount > 0) half_gain = element(ChannelVectors<C>::template four<0>(column), i);
      y[i] = gelu_steps(GeluCodes(C::kGeluCodes), y[i], half_gain, float(quantizer.zero_point));
    }
    return pack_codes<typename Stores::template At<0>>(y[0], y[1], y[2], y[3]);
  }

  template <int kColumn, int kOwn>
  OCTAVO_INLINE void finish_span(const Sums<C>& sums, const Position (&rows)[kRows],
                                 const int (&borders)[kRows]) const {
    SpanWords<C> fetched;
    u32 results[Stores::kCount][kRows][4];
    images_.template take_span<kColumn, kOwn>(fetched);
    const auto load = [&]<int kLoad>(Index<kLoad>, int row, int i) {
      using T = LoadType<C, kLoad>;
      if constexpr (C::kImageLoads >> kLoad & 1) {
        return element(Vector<T, 4 / sizeof(T)>{fetched[kLoad][row][i * sizeof(T) / 4]}, i % (4 / sizeof(T)));
      } else {
        return element(ChannelVectors<C>::template four<kLoad>(kColumn + i / 4 * 16), i % 4);
      }
    };
#pragma unroll
    for (int first = 0; first < kOwn; first += 4) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        float y[4];
        rescale_four(sums, r, kColumn + 4 * first, borders[r], y);
        if constexpr (C::kGeluCodes != 0) {
          results[0][r][first / 4] = gelu_codes(kColumn + 4 * first, y);
        } else {
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            float loaded[Loads::kCount + 1];
            unroll<Loads::kCount>([&](auto index) { loaded[index.kValue] = load(index, r, first + i); });
            y[i] = C::Steps::apply(y[i], loaded, p_.constants);
          }
          unroll<Stores::kCount>([&]<int kStore>(Index<kStore>) {
            const auto four = convert_four<C, kStore>(p_, y);
#pragma unroll
            for (int i = 0; i < four.kWords; ++i)
              results[kStore][r][first / 4 * four.kWords + i] = four.words[i];
          });
        }
      }
    }
    unroll<Stores::kCount>([&]<int kStore>(Index<kStore>) {
      using T = typename Stores::template At<kStore>;
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const Target to = target_of<C>(p_, rows[r], kColumn, kOwn);
        store_if<kOwn * sizeof(T), kSpanOffset<C, T, kColumn>>(to.valid, to.template in<T>(p_.stores[kStore]),
                                                               results[kStore][r]);
      }
    });
  }

  const ProductParams& p_;
  Locate locate_;
  Images images_;
  int zero_point_ = 0;
};

}  // namespace octavo::cuda::hopper
