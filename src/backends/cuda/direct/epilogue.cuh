// The end of a kernel on images: the steps and the stores, for n adjacent channels of one pixel.
// `channel` is a multiple of n. A pixel is padded to 16 bytes, so a vector may overhang its last channel.
#pragma once

#include "backends/cuda/direct/elements.cuh"
#include "backends/cuda/direct/image_params.h"

namespace octavo::cuda {

// from + count * pitch, in one instruction. Given the plain sum, the compiler takes five for each access.
template <class T>
OCTAVO_INLINE T* advance(T* from, int count, int pitch) {
  size_t address = __cvta_generic_to_global(from);
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(address) : "r"(count), "r"(pitch * int(sizeof(T))));
  return static_cast<T*>(__cvta_global_to_generic(address));
}

template <class T>
OCTAVO_INLINE T* address_of(const Pixels& pixels, int pixel, int channel) {
  return advance(static_cast<T*>(pixels.data) + channel, pixel, pixels.pitch);
}

template <class Steps, int n>
OCTAVO_INLINE void store_values(const Epilogue& epilogue, int pixel, int channel, const float (&y)[n]) {
  unroll<Steps::Stores::kCount>([&]<int k>(Index<k>) {
    using T = typename Steps::Stores::template At<k>;
    constexpr int kPiece = n * sizeof(T) > 16 ? 16 / sizeof(T) : n;
#pragma unroll
    for (int i = 0; i < n; i += kPiece) {
      if (i > 0 && channel + i >= epilogue.channels) break;
      store_vector(address_of<T>(epilogue.stores[k], pixel, channel + i),
                   to_stored<T, kPiece>(y + i, Steps::quantizer(k, epilogue.quantizers[k])));
    }
  });
}

template <class Steps, class T, int n>
OCTAVO_INLINE void store_bits(const Epilogue& epilogue, int pixel, int channel, const Vector<T, n>& bits) {
#pragma unroll
  for (int k = 0; k < Steps::Stores::kCount; ++k)
    store_vector(address_of<T>(epilogue.stores[k], pixel, channel), bits);
}

template <class Config, class Steps, int n>
OCTAVO_INLINE void finish(const Epilogue& epilogue, int pixel, int channel, float (&y)[n]) {
  float loaded[n][Steps::Loads::kCount + 1];
  unroll<Steps::Loads::kCount>([&]<int k>(Index<k>) {
    using T = typename Steps::Loads::template At<k>;
    const Pixels& from = epilogue.loads[k];
    if constexpr (Config::kLoadsImage[k] != 0) {
      const Vector<T, n> vector = load_vector<n>(address_of<T>(from, pixel, channel));
#pragma unroll
      for (int i = 0; i < n; ++i) loaded[i][k] = element(vector, i);
    } else {
#pragma unroll
      for (int i = 0; i < n; ++i)
        loaded[i][k] =
            element(load_vector<1>(address_of<T>(from, min(channel + i, epilogue.channels - 1), 0)), 0);
    }
  });
#pragma unroll
  for (int i = 0; i < n; ++i) y[i] = Steps::apply(y[i], loaded[i], epilogue.constants);
  store_values<Steps>(epilogue, pixel, channel, y);
}

}  // namespace octavo::cuda
