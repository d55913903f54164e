// Pools. A thread reduces 16 bytes of adjacent channels: over one window, or over a share of a whole image.
#pragma once

#include "backends/cuda/direct/epilogue.cuh"

namespace octavo::cuda {

constexpr u32 kMinusInfinity = 0xff800000;

template <class T>
OCTAVO_INLINE u32 max_of_halfwords(u32 a, u32 b) {
#if __CUDA_ARCH__ >= 900
  if constexpr (kSame<T, u8>) {
    asm("max.u16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  } else {
    asm("max.s16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  }
  return a;
#else
  return kSame<T, u8> ? __vmaxu2(a, b) : __vmaxs2(a, b);
#endif
}

template <class Config>
struct Reducer {
  using T = typename Config::Input;
  static constexpr int n = 16 / sizeof(T);
  static constexpr bool kAverage = Config::kAverage, kPacked = kIs8Bit<T> && !kAverage;
  using Value = typename Types<float, int>::template At<kIs8Bit<T> && kAverage>;

  // A word of elements that change nothing.
  static constexpr u32 kNeutral = kAverage || kSame<T, u8> ? 0
                                  : kSame<T, s8>           ? 0x80808080
                                  : kSame<T, f16>          ? 0xfc00fc00
                                                           : kMinusInfinity;

  // No instruction takes the maximum of bytes. That of halfwords gets their high bytes right, so the even
  // bytes are moved up and kept apart.
  u32 odd[4], even[4];
  Value values[n];

  OCTAVO_INLINE Reducer() {
#pragma unroll
    for (int w = 0; w < 4; ++w) odd[w] = even[w] = kNeutral;
#pragma unroll
    for (int i = 0; i < n; ++i) values[i] = kAverage ? 0 : __uint_as_float(kMinusInfinity);
  }

  static OCTAVO_INLINE Value combine(Value a, Value b) {
    if constexpr (kAverage) return a + b;
    return fmaxf(a, b);
  }

  OCTAVO_INLINE void add(const Vector<T, n>& x) {
    if constexpr (kPacked) {
#pragma unroll
      for (int w = 0; w < 4; ++w) {
        odd[w] = max_of_halfwords<T>(odd[w], x.words[w]);
        even[w] = max_of_halfwords<T>(even[w], x.words[w] << 8);
      }
    } else {
#pragma unroll
      for (int i = 0; i < n; ++i) {
        if constexpr (kIs8Bit<T>) {
          values[i] = dot4<T>(x.words[i / 4], 1 << 8 * (i % 4), values[i]);
        } else {
          values[i] = combine(values[i], element(x, i));
        }
      }
    }
  }

  OCTAVO_INLINE Vector<T, n> codes() const {
    Vector<T, n> most;
#pragma unroll
    for (int w = 0; w < 4; ++w) most.words[w] = __byte_perm(even[w], odd[w], 0x7351);
    return most;
  }

  OCTAVO_INLINE Value value(int i) const {
    if constexpr (kPacked) return element(codes(), i);
    return values[i];
  }

  // From the value over `read` elements to the pool's result.
  static OCTAVO_INLINE float result(const PoolParams& p, Value value, int read, int counted) {
    if constexpr (kPacked) {
      return read == 0 ? __uint_as_float(kMinusInfinity) : (value - float(p.zero_point)) * p.scale;
    } else if constexpr (kIs8Bit<T>) {
      return average(value - read * p.zero_point, p.scale, counted);
    } else {
      return kAverage ? value / float(counted) : value;
    }
  }
};

template <class Config, class Steps>
OCTAVO_INLINE void run_pool(const PoolParams& p) {
  using R = Reducer<Config>;
  using T = typename Config::Input;
  let_next_kernel_start();
  const Windowing& w = p.window;
  u32 index = thread_number<Config::kThreads>(p.reverse);
  if (index >= p.threads) return;
  const int channel = split_off(index, p.vectors) * R::n, pixel = index;
  const int left = split_off(index, p.columns) * w.stride.x - w.pad_before.x;
  const int top = split_off(index, p.rows) * w.stride.y - w.pad_before.y;
  const int first_row = index * w.input_size.y;

  // Loads come in batches, so that they are in flight together.
  constexpr int kTaps = Config::kHeight * Config::kWidth, kBatch = kTaps <= 9 ? kTaps : 5;
  R reducer;
  int read = 0, counted = 0;
  wait_for_previous_kernel();
#pragma unroll(kTaps <= 25 ? 5 : 1)
  for (int first = 0; first < kTaps; first += kBatch) {
    Vector<T, R::n> taps[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int tap = first + i;
      const int y = top + tap / Config::kWidth * w.dilation.y, x = left + tap % Config::kWidth * w.dilation.x;
      const bool inside = tap < kTaps && u32(y) < w.input_size.y && u32(x) < w.input_size.x;
      taps[i] = repeat_word<T, R::n>(R::kNeutral);
      if (inside)
        taps[i] = load_vector<R::n>(address_of<T>(w.input, (first_row + y) * w.input_size.x + x, channel));
      read += inside;
      counted += tap < kTaps && y < w.input_size.y + w.pad_after.y && x < w.input_size.x + w.pad_after.x;
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) reducer.add(taps[i]);
  }

  if constexpr (R::kPacked && Config::kCopiesBits) {
    store_bits<Steps>(p.epilogue, pixel, channel, reducer.codes());
  } else {
    float y[R::n];
#pragma unroll
    for (int i = 0; i < R::n; ++i)
      y[i] = R::result(p, reducer.value(i), read, p.count_padding ? counted : read);
    store_values<Steps>(p.epilogue, pixel, channel, y);
  }
}

// A block reduces Config::kLanes vectors of one image. Each lane's pixels are dealt out to several threads.
template <class Config, class Steps>
OCTAVO_INLINE void run_global_pool(const PoolParams& p) {
  using R = Reducer<Config>;
  using T = typename Config::Input;
  constexpr int kLanes = Config::kLanes, kShares = Config::kThreads / kLanes, kWarps = Config::kThreads / 32;
  constexpr int kBatch = 8;
  static_assert(kLanes <= 32 && kLanes * R::n / 4 <= Config::kThreads);
  __shared__ typename R::Value partial[kWarps][R::n][kLanes + 1];
  let_next_kernel_start();
  u32 image = p.reverse ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const int first_channel = split_off(image, p.vectors) * kLanes * R::n;
  const int lane = threadIdx.x % kLanes, channel = first_channel + lane * R::n;
  const int pixels = p.window.input_size.y * p.window.input_size.x;

  R reducer;
  wait_for_previous_kernel();
  for (u32 first = threadIdx.x / kLanes; first < pixels && channel < p.epilogue.channels;
       first += kShares * kBatch) {
    Vector<T, R::n> taps[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const u32 pixel = first + i * kShares;
      taps[i] = repeat_word<T, R::n>(R::kNeutral);
      if (pixel < pixels)
        taps[i] = load_vector<R::n>(address_of<T>(p.window.input, image * pixels + pixel, channel));
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) reducer.add(taps[i]);
  }
#pragma unroll
  for (int i = 0; i < R::n; ++i) {
    typename R::Value value = reducer.value(i);
#pragma unroll
    for (int distance = kLanes; distance < 32; distance *= 2)
      value = R::combine(value, __shfl_xor_sync(~0u, value, distance));
    if (threadIdx.x % 32 < kLanes) partial[threadIdx.x / 32][i][lane] = value;
  }
  __syncthreads();

  const int quad = 4 * threadIdx.x;
  if (quad >= kLanes * R::n || first_channel + quad >= p.epilogue.channels) return;
  float y[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    typename R::Value value = partial[0][quad % R::n + i][quad / R::n];
#pragma unroll
    for (int warp = 1; warp < kWarps; ++warp)
      value = R::combine(value, partial[warp][quad % R::n + i][quad / R::n]);
    y[i] = R::result(p, value, pixels, pixels);
  }
  store_values<Steps>(p.epilogue, image, first_channel + quad, y);
}

}  // namespace octavo::cuda
