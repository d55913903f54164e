// The pixels of one stride x stride square of an input with few channels make a *cell* of 16 codes. That
// turns a strided convolution into one of stride 1 over cells, which is deep enough for the tensor cores.
#pragma once

#include "backends/cuda/hopper/kernels/packing.cuh"
#include "backends/cuda/stem/params.h"

namespace octavo::cuda::stem {

template <class C>
class Cell {
 public:
  // Only loads: whatever used a value here would wait for it. A cell that is not wanted is padding.
  OCTAVO_INLINE void load(const CellSource& p, int image, int row, int column, bool wanted) {
    const int y = row * C::kStrideY + p.origin.y, x = column * C::kStrideX + p.origin.x;
    // A stride that is known when compiling costs no instruction.
    const auto stride = [&](int axis, s64 fixed) { return fixed != 0 ? fixed : p.strides[axis]; };
    const s64 down = stride(2, C::kRowStride), across = stride(3, C::kColumnStride);
    const char* first = p.data + image * p.strides[0] + y * down + x * across;
    unroll<kValues>([&]<int i>(Index<i>) {
      constexpr int kChannel = i % C::kChannels, kX = i / C::kChannels % C::kStrideX;
      constexpr int kY = i / C::kChannels / C::kStrideX;
      const bool inside = wanted & (u32(y + kY) < p.size.y) & (u32(x + kX) < p.size.x);
      const char* from = first + (kChannel * stride(1, C::kChannelStride) + kY * down + kX * across);
      if constexpr (!C::kPairs) {
        values_[i] =
            inside ? *reinterpret_cast<const Value*>(from) : hopper::padding_of<Source>(p.source_zero);
      } else if constexpr (kX == 0) {
        const uint2 pair = inside ? *reinterpret_cast<const uint2*>(from) : make_uint2(0, 0);
        values_[i] = {pair.x}, values_[i + C::kChannels] = {pair.y};
      }
    });
  }

  OCTAVO_INLINE uint4 codes(const CellSource& p) const {
    float real[16] = {};
#pragma unroll
    for (int i = 0; i < kValues; ++i) real[i] = element(values_[i], 0);
    CellSource known = p;
    if (!C::kInputZero) known.packing.zero_point = 0;
    const auto packed = hopper::pack_values<Source, typename C::Input>(known, real);
    const auto word = [&](int i) { return 4 * i < kValues ? packed.words[i] : 0; };
    return make_uint4(word(0), word(1), word(2), word(3));
  }

 private:
  using Source = typename C::Source;
  using Value = Vector<Source, 1>;
  static constexpr int kValues = C::kStrideY * C::kStrideX * C::kChannels;
  static_assert(kValues <= 16);

  Value values_[kValues];
};

}  // namespace octavo::cuda::stem
