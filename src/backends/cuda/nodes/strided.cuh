// Loads and stores of single elements of any type. They convert as cast() in base/arrays.h does.
#pragma once

#include "backends/cuda/convert.cuh"
#include "backends/cuda/nodes/strided_params.h"

namespace octavo::cuda {

// The stored type of an input that is dequantized as it is loaded.
template <class T>
struct Code {
  T value;
};

template <class T>
constexpr bool kIsCode = kSame<T, Code<s8>> || kSame<T, Code<u8>>;
template <class T>
constexpr bool kIsReal = kSame<T, float> || kSame<T, double> || kSame<T, f16> || kIsCode<T>;

// The type in which to compute on what is stored as T, and lose nothing.
template <class T>
using Wide = typename Types<s64, u64, float, double>::template At<(kSame<T, double> ? 3
                                                                   : kIsReal<T>     ? 2
                                                                   : kSame<T, u64>  ? 1
                                                                                    : 0)>;

template <class To, class From>
OCTAVO_INLINE To convert(From x) {
  if constexpr (kSame<From, f16>) {
    return convert<To>(half_to_float(x.bits));
  } else if constexpr (kSame<To, f16>) {
    return {u16(pack_halves(float(x), 0))};
  } else if constexpr (kIsReal<From> && !kIsReal<To> && !kSame<To, bool>) {
    constexpr bool kSigned = To(-1) < To(0);
    constexpr To kHighest = To(~0ull >> (64 - 8 * sizeof(To) + kSigned)), kLowest = To(~kHighest);
    return x != x ? To(0) : x <= From(kLowest) ? kLowest : x >= From(kHighest) ? kHighest : To(x);
  } else {
    return To(x);
  }
}

template <class Stored, class As = float>
OCTAVO_INLINE As load(const Strided& tensor, s64 offset) {
  const Stored x = static_cast<const Stored*>(tensor.data)[offset];
  if constexpr (kIsCode<Stored>) {
    return convert<As>(dequantize(x.value, tensor.scale, tensor.zero_point));
  } else {
    return convert<As>(x);
  }
}

template <class Stored, class From>
OCTAVO_INLINE void store(const Strided& tensor, s64 offset, From y) {
  static_cast<Stored*>(tensor.data)[offset] = convert<Stored>(y);
}

// Of the element with this number in row-major order.
OCTAVO_INLINE s64 offset_of(const Strided& tensor, u32 number) {
  s64 offset = 0;
  for (int axis = tensor.rank - 1; axis > 0; --axis)
    offset += split_off(number, tensor.extents[axis]) * tensor.strides[axis];
  return offset + number * tensor.strides[0];
}

// `fault` is Call::fault.
OCTAVO_INLINE void report_index(long long* fault, s64 index) {
  fault[0] = 1;
  fault[1] = index;
}

}  // namespace octavo::cuda
