// From sums to stored values, with the bits of plan/reference.h.
#pragma once

#include "backends/cpu/dense/simd/vectors.h"

namespace octavo::cpu::dense {

// float(code - zero point) in two operations: a byte that is the mantissa of 2^23 is worth itself.
template <class V>
[[gnu::always_inline]] static inline typename V::Floats centred_residual(const Finish& f,
                                                                         const uint8_t* from) {
  constexpr int32_t kBitsOf2To23 = 0x4B000000;
  using Floats = typename V::Floats;
  return Floats(V::bytes_as_ints(from) ^ (kBitsOf2To23 | f.residual_flip)) - (0x1p23f + f.residual_zero);
}

// GELU is max(y, 0) - |y| / P(|y|)^8, for a minimax fit P. It grows without bound, so no argument needs a
// clamp.
template <class V>
[[gnu::always_inline]] static inline typename V::Floats gelu(typename V::Floats y, const float (&fit)[6]) {
  using Floats = typename V::Floats;
  const auto size = Floats(typename V::Ints(y) & INT32_MAX);
  auto divisor = splat<Floats>(fit[0]);
  OCTAVO_UNROLL for (int i = 1; i < 6; ++i) divisor = V::fma(divisor, size, splat<Floats>(fit[i]));
  OCTAVO_UNROLL for (int i = 0; i < 3; ++i) divisor *= divisor;
  return at_least(y, Floats{}) - size / divisor;
}

template <class V, Activation Kind>
[[gnu::always_inline]] static inline typename V::Floats activate(typename V::Floats y, float slope) {
  using Floats = typename V::Floats;
  if constexpr (Kind == Activation::kHardSwish) {
    const Floats gate = V::fma(splat<Floats>(1.0f / 6), y, splat<Floats>(0.5f));
    return y * at_most(at_least(gate, Floats{}), splat<Floats>(1.0f));
  }
  if constexpr (Kind == Activation::kLeakyRelu) return y < 0 ? slope * y : y;
  if constexpr (Kind == Activation::kGelu)
    return gelu<V>(
        y, {0.000769504521f, -0.000877978862f, 0.0120624322f, 0.0471952483f, 0.109123334f, 1.09049559f});
  if constexpr (Kind == Activation::kGeluTanh)
    return gelu<V>(
        y, {0.00142050895f, -0.00333214272f, 0.0153145231f, 0.0451879874f, 0.109554715f, 1.09048164f});
  return y;
}

// Writes `count` bytes of each row, from column `first`. The structs are copies, because a store of bytes
// could change what a reference points to. Quantizing is monotonic, so the clip can come last, on whole
// bytes.
template <class V, bool HasResidual, bool Plain, Activation Then, int Vectors>
[[gnu::always_inline]] static inline void finish_byte_columns(const Finish f, const Sums s, int first,
                                                              int count) {
  using Floats = typename V::Floats;
  using Ints = typename V::Ints;
  using Unsigned = typename V::Unsigned;
  using Bytes = typename V::Bytes;
  const int64_t column = s.first_column + first;
  Floats scale[Vectors], bias[Vectors];
  OCTAVO_UNROLL for (int j = 0; j < Vectors; ++j) {
    scale[j] = load<Floats>(f.scale + column + j * V::kLanes);
    bias[j] = load<Floats>(f.bias + column + j * V::kLanes);
  }
  Floats gains[Vectors] = {};
  if (Then != Activation::kNone && f.gains != nullptr)
    std::memcpy(gains, f.gains + column, count * sizeof(float));
  const int32_t* sums = s.values + sums_offset(first);
  uint8_t* output = static_cast<uint8_t*>(f.output) + s.first_pixel * f.output_pitch + column;
  const uint8_t* residual =
      HasResidual ? static_cast<const uint8_t*>(f.residual) + s.first_pixel * f.residual_pitch + column
                  : nullptr;
  V::each_row(
      s, [&](ptrdiff_t row) __attribute__((always_inline)) {
        const ptrdiff_t pixel = s.pixels[row];
        const uint8_t* residual_row = HasResidual ? residual + pixel * f.residual_pitch : nullptr;
        if (HasResidual) asm("" : "+r"(residual_row));  // Or g++ keeps a register for each vector's address.
        Ints codes[4] = {};
        OCTAVO_UNROLL for (int j = 0; j < Vectors; ++j) {
          auto sum = load<Unsigned>(sums + row * kPanel + sums_offset(j * V::kLanes));
          if (!Plain) sum += load<Unsigned>(s.offsets + first + j * V::kLanes);
          Floats y = V::fma(__builtin_convertvector(Ints(sum), Floats), scale[j], bias[j]);
          if (HasResidual) {
            const uint8_t* from = residual_row + j * V::kLanes;
            const Floats r = Plain ? __builtin_convertvector(V::bytes_as_ints(from), Floats)
                                   : centred_residual<V>(f, from);
            y = V::fma(r, splat<Floats>(f.residual_scale), y);
          }
          y = activate<V, Then>(y, f.slope);
          if (Then != Activation::kNone && f.gains != nullptr) y *= gains[j];
          codes[j] = V::round(Plain ? y : y * f.inverse_scale);
        }
        Bytes bytes = at_most(V::narrow(codes, Plain ? 0 : f.zero), splat<Bytes>(f.highest));
        if (!Plain) bytes = at_least(bytes, splat<Bytes>(f.lowest)) ^ f.flip;
        V::store_first(output + pixel * f.output_pitch, bytes, count);
      });
}

template <class V, bool HasResidual, bool Plain, Activation Then, int Vectors = 4>
static void finish_byte_remainder(const Finish& f, const Sums& s, int first) {
  const int count = s.columns - first;
  if constexpr (Vectors > 1) {
    if (count <= (Vectors - 1) * V::kLanes)
      return finish_byte_remainder<V, HasResidual, Plain, Then, Vectors - 1>(f, s, first);
  }
  finish_byte_columns<V, HasResidual, Plain, Then, Vectors>(f, s, first, count);
}

template <class V, bool HasResidual, bool Plain, Activation Then = Activation::kNone>
static void finish_bytes_as(const Finish& f, const Sums& s) {
  int first = 0;
  for (; first + V::kBytes <= s.columns; first += V::kBytes)
    finish_byte_columns<V, HasResidual, Plain, Then, 4>(f, s, first, V::kBytes);
  if (first < s.columns) finish_byte_remainder<V, HasResidual, Plain, Then>(f, s, first);
}

template <class V>
static void finish_bytes(const Finish& f, const Sums& s) {
  if (f.activation == Activation::kHardSwish)
    return finish_bytes_as<V, false, false, Activation::kHardSwish>(f, s);
  if (f.activation == Activation::kLeakyRelu)
    return finish_bytes_as<V, false, false, Activation::kLeakyRelu>(f, s);
  if (f.activation == Activation::kGelu) return finish_bytes_as<V, false, false, Activation::kGelu>(f, s);
  if (f.activation == Activation::kGeluTanh)
    return finish_bytes_as<V, false, false, Activation::kGeluTanh>(f, s);
  if (f.residual_kind == Residual::kNone)
    return f.plain ? finish_bytes_as<V, false, true>(f, s) : finish_bytes_as<V, false, false>(f, s);
  f.plain ? finish_bytes_as<V, true, true>(f, s) : finish_bytes_as<V, true, false>(f, s);
}

// A row's few lines are too short a stream for the processor to fetch the next row's by itself.
constexpr int kRowsAhead = 4;

// Stores value(sums, pixel, column) for each vector of each row. Elements have 32 bits.
template <class V, class Value>
[[gnu::always_inline]] static inline void store_rows(const Finish& f, const Sums& s, Value value) {
  using Bytes = typename V::Bytes;
  const int whole = s.columns / V::kLanes * V::kLanes, rest = 4 * (s.columns - whole);
  V::each_row(
      s, [&](ptrdiff_t row) __attribute__((always_inline)) {
        const int32_t* sums = s.values + row * kPanel;
        const int64_t pixel = s.first_pixel + s.pixels[row];
        int32_t* to = static_cast<int32_t*>(f.output) + pixel * f.output_pitch + s.first_column;
        OCTAVO_UNROLL for (int column = 0; column < kMaxColumns; column += V::kLanes) {
          if (column >= whole) break;
          if (column % kPanel == 0) __builtin_prefetch(to + kRowsAhead * f.output_pitch + column, 1);
          store(to + column, value(sums + sums_offset(column), pixel, column));
        }
        if (rest > 0) V::store_first(to + whole, Bytes(value(sums + sums_offset(whole), pixel, whole)), rest);
      });
}

template <class V>
static void finish_ints(const Finish& f, const Sums& s) {
  using Unsigned = typename V::Unsigned;
  store_rows<V>(f, s, [&](const int32_t* sums, int64_t /*pixel*/, int column) {
    return load<Unsigned>(sums) + load<Unsigned>(s.offsets + column);
  });
}

template <class V, bool FromInts, Residual Kind>
static void finish_floats_as(const Finish& finish, const Sums& sums) {
  using Floats = typename V::Floats;
  using Unsigned = typename V::Unsigned;
  const Finish f = finish;
  const Sums s = sums;
  store_rows<V>(
      f, s, [&](const int32_t* from, int64_t pixel, int column) __attribute__((always_inline)) {
        const int64_t filter = s.first_column + column, at = pixel * f.residual_pitch + filter;
        auto y = load<Floats>(f.bias + filter);
        if constexpr (FromInts) {
          const auto sum = typename V::Ints(load<Unsigned>(from) + load<Unsigned>(s.offsets + column));
          y = V::fma(__builtin_convertvector(sum, Floats), load<Floats>(f.scale + filter), y);
        } else {
          y += load<Floats>(from);
        }
        if (Kind == Residual::kFloats && column % kPanel == 0)
          __builtin_prefetch(static_cast<const float*>(f.residual) + at + kRowsAhead * f.residual_pitch);
        if constexpr (Kind != Residual::kNone) {
          const Floats r = Kind == Residual::kFloats
                               ? load<Floats>(static_cast<const float*>(f.residual) + at)
                               : centred_residual<V>(f, static_cast<const uint8_t*>(f.residual) + at);
          y = V::fma(r, splat<Floats>(f.residual_scale), y);
        }
        return at_most(at_least(y, splat<Floats>(f.low)), splat<Floats>(f.high));
      });
}

template <class V, bool FromInts>
static void finish_floats(const Finish& f, const Sums& s) {
  switch (f.residual_kind) {
    case Residual::kNone:
      return finish_floats_as<V, FromInts, Residual::kNone>(f, s);
    case Residual::kBytes:
      return finish_floats_as<V, FromInts, Residual::kBytes>(f, s);
    case Residual::kFloats:
      return finish_floats_as<V, FromInts, Residual::kFloats>(f, s);
  }
}

template <class V>
static void remove_weight_zeros(int32_t* sums, int rows, int columns, const int32_t* totals,
                                const int32_t* zeros) {
  using Unsigned = typename V::Unsigned;
  for (int column = 0; column < columns; column += V::kLanes) {
    const auto zero = load<Unsigned>(zeros + column);
    for (ptrdiff_t row = 0; row < rows; ++row) {
      int32_t* at = sums + sums_offset(column) + row * kPanel;
      store(at, load<Unsigned>(at) - zero * static_cast<uint32_t>(totals[row * kPanel]));
    }
  }
}

template <class V>
static constexpr Finishers finishers() {
  return {finish_bytes<V>, finish_ints<V>, finish_floats<V, true>, finish_floats<V, false>,
          remove_weight_zeros<V>};
}

}  // namespace octavo::cpu::dense
