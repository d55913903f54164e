// From a picture's planes of floats to its pixels of codes, with the bits of base/numerics.h.
#pragma once

#include <utility>

#include "backends/cpu/dense/simd/vectors.h"

namespace octavo::cpu::dense {

// Keeps the first `Planes` bytes of every four.
template <int Planes, class Bytes, size_t... I>
[[gnu::always_inline]] static inline Bytes close_up(Bytes bytes, std::index_sequence<I...> /*places*/) {
  return __builtin_shufflevector(bytes, bytes, (I / Planes * 4 + I % Planes) % sizeof...(I)...);
}

template <class V, int Planes>
[[gnu::always_inline]] static inline typename V::Bytes quantize_pixels(const float* from, ptrdiff_t plane,
                                                                       const Quantization& q) {
  using Floats = typename V::Floats;
  using Unsigned = typename V::Unsigned;
  Unsigned pixels = {};
  OCTAVO_UNROLL for (int i = 0; i < Planes; ++i) {
    Floats steps = load<Floats>(from + i * plane) * q.inverse_scale;
    steps = steps == steps ? steps : Floats{};  // NOLINT(misc-redundant-expression): false for NaN.
    steps = at_most(at_least(steps, splat<Floats>(q.low)), splat<Floats>(q.high));
    pixels |= Unsigned((V::round(steps) + q.zero) & 0xFF) << 8 * i;
  }
  return close_up<Planes>(typename V::Bytes(pixels), std::make_index_sequence<V::kBytes>());
}

template <class V, int Planes = kMaxPlanes>
static void quantize_planes(const float* from, ptrdiff_t plane, int planes, int64_t count,
                            const Quantization& quantization, uint8_t* to) {
  if constexpr (Planes > 1) {
    if (planes < Planes) return quantize_planes<V, Planes - 1>(from, plane, planes, count, quantization, to);
  }
  const Quantization q = quantization;
  int64_t x = 0;
  for (; x + V::kLanes <= count; x += V::kLanes)
    V::store_first(to + x * Planes, quantize_pixels<V, Planes>(from + x, plane, q), V::kLanes * Planes);
  if (x == count) return;
  float last[Planes][V::kLanes] = {};  // The caller's memory may end with the plane.
  for (int i = 0; i < Planes; ++i) std::memcpy(last[i], from + i * plane + x, (count - x) * sizeof(float));
  V::store_first(to + x * Planes, quantize_pixels<V, Planes>(last[0], V::kLanes, q),
                 static_cast<int>(count - x) * Planes);
}

}  // namespace octavo::cpu::dense
