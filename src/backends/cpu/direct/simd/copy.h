// Copies between any two planes: rows of bytes, broadcasts, transposes, and one element at a time for the
// rest.
#pragma once

#include "backends/cpu/direct/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu {
namespace {

template <class Move>
HWY_INLINE void for_each_row(int64_t rows, int element_bytes, const Plane& from, const Plane& to, Move move) {
  // Copies, because a store of bytes could change the originals as far as the compiler knows.
  const Plane source = from, target = to;
  const int64_t from_step = source.row_stride * element_bytes, to_step = target.row_stride * element_bytes;
  if (!source.rows && !target.rows) {
    for (int64_t r = 0; r < rows; ++r) move(source.data + r * from_step, target.data + r * to_step);
    return;
  }
  for (int64_t r = 0; r < rows; ++r) {
    move(source.data + (source.rows ? source.rows[r] : r) * from_step,
         target.data + (target.rows ? target.rows[r] : r) * to_step);
  }
}

// Rows of 1 to 2 * kBytes bytes.
template <int kBytes>
void copy_short_rows(int64_t rows, int64_t bytes, int element_bytes, const Plane& from, const Plane& to) {
  if (bytes == kBytes) {
    for_each_row(rows, element_bytes, from, to,
                 [](const char* source, char* target) HWY_ATTR { __builtin_memcpy(target, source, kBytes); });
  } else if (bytes > kBytes) {
    for_each_row(rows, element_bytes, from, to, [bytes](const char* source, char* target) HWY_ATTR {
      move_ends<kBytes>(source, target, bytes);
    });
  } else if constexpr (kBytes > 1) {
    copy_short_rows<kBytes / 2>(rows, bytes, element_bytes, from, to);
  }
}

inline void copy_rows(int64_t rows, int64_t bytes, int element_bytes, const Plane& from, const Plane& to) {
  constexpr hn::CappedTag<uint8_t, 32> kPiece;
  constexpr int64_t kPieceBytes = hn::MaxLanes(kPiece);
  // Beyond this the C library's copy repays its call.
  constexpr int64_t kLongRow = 16 * kPieceBytes;
  if (bytes <= 32) return copy_short_rows<16>(rows, bytes, element_bytes, from, to);
  for_each_row(rows, element_bytes, from, to, [=](const char* source, char* target) HWY_ATTR {
    const auto move = [&](int64_t i) HWY_ATTR {
      hn::StoreU(hn::LoadU(kPiece, reinterpret_cast<const uint8_t*>(source + i)), kPiece,
                 reinterpret_cast<uint8_t*>(target + i));
    };
    if (bytes > kLongRow) {
      __builtin_memcpy(target, source, bytes);
      return;
    }
    for (int64_t i = 0; i < bytes - kPieceBytes; i += kPieceBytes) move(i);
    move(bytes - kPieceBytes);
  });
}

// Calls visit(i) at multiples of `piece`, but moves the last one back to end at `count`, which is no smaller.
template <class Visit>
HWY_INLINE void cover(int64_t count, int64_t piece, Visit visit) {
  for (int64_t i = 0; i < count; i += piece) visit(smaller(i, count - piece));
}

#if HWY_TARGET != HWY_SCALAR

// Interleaving the upper half of the rows with the lower half log2(n) times transposes n rows.
template <class T>
HWY_INLINE void transpose_square(const T* from, int64_t from_stride, T* to, int64_t to_stride) {
  constexpr hn::Full128<T> kRow;
  constexpr int kSide = 16 / sizeof(T);
  hn::Vec<decltype(kRow)> rows[kSide], mixed[kSide];
  OCTAVO_UNROLL for (int i = 0; i < kSide; ++i) rows[i] = hn::LoadU(kRow, from + i * from_stride);
  OCTAVO_UNROLL for (int done = 1; done < kSide; done *= 2) {
    OCTAVO_UNROLL for (int i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(kRow, rows[i], rows[i + kSide / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(kRow, rows[i], rows[i + kSide / 2]);
    }
    OCTAVO_UNROLL for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
  OCTAVO_UNROLL for (int i = 0; i < kSide; ++i) hn::StoreU(rows[i], kRow, to + i * to_stride);
}

template <class T>
using Strand = hn::CappedTag<T, 32 / sizeof(T)>;

// Two to four planes into dense pixels.
template <class T>
void interleave(const T* from, int64_t stride, int64_t planes, T* to, int64_t pixels) {
  constexpr Strand<T> kTag;
  cover(pixels, hn::MaxLanes(kTag), [&](int64_t i) HWY_ATTR {
    const auto plane = [&](int p) HWY_ATTR { return hn::LoadU(kTag, from + p * stride + i); };
    if (planes == 2) hn::StoreInterleaved2(plane(0), plane(1), kTag, to + 2 * i);
    if (planes == 3) hn::StoreInterleaved3(plane(0), plane(1), plane(2), kTag, to + 3 * i);
    if (planes == 4) hn::StoreInterleaved4(plane(0), plane(1), plane(2), plane(3), kTag, to + 4 * i);
  });
}

template <class T>
void deinterleave(const T* from, int64_t planes, T* to, int64_t stride, int64_t pixels) {
  constexpr Strand<T> kTag;
  cover(pixels, hn::MaxLanes(kTag), [&](int64_t i) HWY_ATTR {
    auto a = hn::Zero(kTag), b = a, c = a, d = a;
    if (planes == 2) hn::LoadInterleaved2(kTag, from + 2 * i, a, b);
    if (planes == 3) hn::LoadInterleaved3(kTag, from + 3 * i, a, b, c);
    if (planes == 4) hn::LoadInterleaved4(kTag, from + 4 * i, a, b, c, d);
    hn::StoreU(a, kTag, to + i);
    hn::StoreU(b, kTag, to + stride + i);
    if (planes > 2) hn::StoreU(c, kTag, to + 2 * stride + i);
    if (planes > 3) hn::StoreU(d, kTag, to + 3 * stride + i);
  });
}

// to[r * to_stride + c] = from[c * from_stride + r], or false for a shape too thin for vectors.
template <class T>
bool transpose(Extent extent, const T* from, int64_t from_stride, T* to, int64_t to_stride) {
  constexpr int64_t kSide = 16 / sizeof(T), kStrand = hn::MaxLanes(Strand<T>());
  if (extent.columns <= 4 && to_stride == extent.columns && extent.rows >= kStrand) {
    interleave(from, from_stride, extent.columns, to, extent.rows);
  } else if (extent.rows <= 4 && from_stride == extent.rows && extent.columns >= kStrand) {
    deinterleave(from, extent.rows, to, to_stride, extent.columns);
  } else if (extent.rows >= kSide && extent.columns >= kSide) {
    cover(extent.rows, kSide, [&](int64_t r) HWY_ATTR {
      cover(extent.columns, kSide, [&](int64_t c) HWY_ATTR {
        transpose_square(from + c * from_stride + r, from_stride, to + r * to_stride + c, to_stride);
      });
    });
  } else {
    return false;
  }
  return true;
}

#else

template <class T>
bool transpose(Extent /*extent*/, const T* /*from*/, int64_t /*from_stride*/, T* /*to*/,
               int64_t /*to_stride*/) {
  return false;
}

#endif

template <class T>
void copy_elements(Extent extent, const Plane& from, const Plane& to) {
  constexpr hn::CappedTag<T, 32 / sizeof(T)> kTag;
  constexpr int64_t kPiece = hn::MaxLanes(kTag);
  const int64_t columns = extent.columns, from_stride = from.column_stride, to_stride = to.column_stride;
  if (from_stride == 0 && to_stride == 1 && columns >= kPiece) {
    return for_each_row(extent.rows, sizeof(T), from, to, [=](const char* source, char* target) HWY_ATTR {
      T value;
      __builtin_memcpy(&value, source, sizeof(T));
      const auto values = hn::Set(kTag, value);
      cover(columns, kPiece,
            [&](int64_t c) HWY_ATTR { hn::StoreU(values, kTag, reinterpret_cast<T*>(target) + c); });
    });
  }
  if constexpr (sizeof(T) == 1 || sizeof(T) == 4) {
    if (from.row_stride == 1 && to_stride == 1 && extent.rows > 1 && !from.rows && !to.rows &&
        transpose(extent, reinterpret_cast<const T*>(from.data), from_stride, reinterpret_cast<T*>(to.data),
                  to.row_stride)) {
      return;
    }
  }
  for_each_row(extent.rows, sizeof(T), from, to, [=](const char* source, char* target) HWY_ATTR {
    for (int64_t c = 0; c < columns; ++c) {
      __builtin_memcpy(target + c * to_stride * int64_t{sizeof(T)},
                       source + c * from_stride * int64_t{sizeof(T)}, sizeof(T));
    }
  });
}

inline void copy_upright(int element_bytes, Extent extent, const Plane& from, const Plane& to) {
  if (extent.columns == 1 || (from.column_stride == 1 && to.column_stride == 1)) {
    return copy_rows(extent.rows, extent.columns * element_bytes, element_bytes, from, to);
  }
  switch (element_bytes) {
    case 1:
      return copy_elements<uint8_t>(extent, from, to);
    case 2:
      return copy_elements<uint16_t>(extent, from, to);
    case 4:
      return copy_elements<uint32_t>(extent, from, to);
    default:
      return copy_elements<uint64_t>(extent, from, to);
  }
}

HWY_INLINE bool is_one_run(Extent extent, const Plane& plane) {
  return extent.columns == 1 || plane.row_stride == extent.columns * plane.column_stride;
}

inline void copy_plane(int element_bytes, Extent extent, const Plane& from, const Plane& to) {
  if (from.rows || to.rows) return copy_upright(element_bytes, extent, from, to);
  if (extent.columns > 1 && is_one_run(extent, from) && is_one_run(extent, to)) {
    return copy_upright(element_bytes, {1, extent.rows * extent.columns}, from, to);
  }
  if (extent.columns == 1 || (extent.rows > 1 && to.column_stride != 1 && to.row_stride == 1)) {
    return copy_upright(element_bytes, {extent.columns, extent.rows},
                        {from.data, from.column_stride, from.row_stride},
                        {to.data, to.column_stride, to.row_stride});
  }
  copy_upright(element_bytes, extent, from, to);
}

}  // namespace
}  // namespace octavo::cpu
HWY_AFTER_NAMESPACE();
