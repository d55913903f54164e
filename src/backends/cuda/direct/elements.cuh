// Moving vectors and single elements, and sums of bytes.
#pragma once

#include "backends/cuda/convert.cuh"
#include "backends/cuda/direct/walk_params.h"

namespace octavo::cuda {

template <int n, class T>
OCTAVO_INLINE Vector<T, n> load_vector(const T* address) {
  Vector<T, n> vector;
  if constexpr (sizeof(vector) < 8) {
    vector = *reinterpret_cast<const Vector<T, n>*>(address);
  } else if constexpr (sizeof(vector) == 8) {
    const uint2 pair = *reinterpret_cast<const uint2*>(address);
    vector = {{pair.x, pair.y}};
  } else {
    // Through the built-in type, since the compiler may split the copy of a struct into words.
#pragma unroll
    for (int i = 0; i < vector.kWords; i += 4) {
      const uint4 quad = reinterpret_cast<const uint4*>(address)[i / 4];
      vector.words[i] = quad.x, vector.words[i + 1] = quad.y;
      vector.words[i + 2] = quad.z, vector.words[i + 3] = quad.w;
    }
  }
  return vector;
}

template <class T, int n>
OCTAVO_INLINE void store_vector(T* address, const Vector<T, n>& vector) {
  if constexpr (sizeof(vector) < 8) {
    *reinterpret_cast<Vector<T, n>*>(address) = vector;
  } else if constexpr (sizeof(vector) == 8) {
    *reinterpret_cast<uint2*>(address) = make_uint2(vector.words[0], vector.words[1]);
  } else {
#pragma unroll
    for (int i = 0; i < vector.kWords; i += 4)
      reinterpret_cast<uint4*>(address)[i / 4] =
          make_uint4(vector.words[i], vector.words[i + 1], vector.words[i + 2], vector.words[i + 3]);
  }
}

// With `evict`, L2 gives these bytes up before others. Only accesses of 16 bytes take the hint.
template <int n, bool evict, class T>
OCTAVO_INLINE Vector<T, n> load_hinted(const T* address) {
  if constexpr (evict && sizeof(T) * n == 16) {
    Vector<T, n> vector;
    asm volatile("ld.global.cs.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(vector.words[0]), "=r"(vector.words[1]), "=r"(vector.words[2]), "=r"(vector.words[3])
                 : "l"(address)
                 : "memory");
    return vector;
  } else {
    return load_vector<n>(address);
  }
}

template <bool evict, class T, int n>
OCTAVO_INLINE void store_hinted(T* address, const Vector<T, n>& vector) {
  if constexpr (evict && sizeof(vector) == 16) {
    __stcs(reinterpret_cast<uint4*>(address),
           make_uint4(vector.words[0], vector.words[1], vector.words[2], vector.words[3]));
  } else {
    store_vector(address, vector);
  }
}

// Element i of `vector` must be zero before.
template <class T, int n>
OCTAVO_INLINE void insert(Vector<T, n>& vector, int i, const Vector<T, 1>& one) {
#pragma unroll
  for (int w = 0; w < one.kWords; ++w)
    vector.words[i * sizeof(T) / 4 + w] |= u32(one.words[w]) << 8 * (i * sizeof(T) % 4);
}

template <class T, int n>
OCTAVO_INLINE Vector<T, 1> extract(const Vector<T, n>& vector, int i) {
  Vector<T, 1> one;
#pragma unroll
  for (int w = 0; w < one.kWords; ++w)
    one.words[w] = vector.words[i * sizeof(T) / 4 + w] >> 8 * (i * sizeof(T) % 4);
  return one;
}

// What element i stands for: a code is dequantized.
template <class T, int n>
OCTAVO_INLINE float real_value(const Vector<T, n>& vector, int i, const Dequantizer& codes) {
  return kIs8Bit<T> ? element(vector, i, codes.zero_point) * codes.scale : element(vector, i);
}

template <class T, int n>
OCTAVO_INLINE Vector<T, n> repeat_word(u32 word) {
  Vector<T, n> vector;
#pragma unroll
  for (int i = 0; i < vector.kWords; ++i) vector.words[i] = word;
  return vector;
}

OCTAVO_INLINE u32 repeat_byte(int code) { return (code & 0xff) * 0x01010101u; }

// sum + the four products of the codes in `x`, of type T, and the signed bytes in `w`.
template <class T>
OCTAVO_INLINE int dot4(u32 x, u32 w, int sum) {
  if constexpr (kSame<T, u8>) {
    asm("dp4a.u32.s32 %0, %1, %2, %3;" : "=r"(sum) : "r"(x), "r"(w), "r"(sum));
  } else {
    asm("dp4a.s32.s32 %0, %1, %2, %3;" : "=r"(sum) : "r"(x), "r"(w), "r"(sum));
  }
  return sum;
}

// The thread's number in a one-dimensional grid.
template <int threads>
OCTAVO_INLINE u32 thread_number(bool reverse) {
  return (reverse ? gridDim.x - 1 - blockIdx.x : blockIdx.x) * threads + threadIdx.x;
}

}  // namespace octavo::cuda
