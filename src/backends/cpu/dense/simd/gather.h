// Copies windows into the rows of a block. Size, stride, dilation and padding exist only here.
#pragma once

#include "backends/cpu/dense/simd/vectors.h"

namespace octavo::cpu::dense {

// Appends runs to a row. Each writes whole vectors, and the next overwrites what was too much.
template <class V, bool Widen>
class RowWriter {
  using Bytes = typename V::Bytes;
  using Words = typename V::Words;
  static_assert(V::kBytes <= kOverrun);

 public:
  static constexpr ptrdiff_t kSize = Widen ? 2 : 1;

  RowWriter(const Windows& w, int centre)
      : flip_(spread(w.flip)), centre_(spread(centre)), padding_(spread(Widen ? w.zero - centre : w.zero)) {}

  void start(uint8_t* row) { to_ = row; }

  // `count` is not 0.
  void copy(const uint8_t* from, ptrdiff_t count) {
    ptrdiff_t i = 0;
    do {
      if constexpr (Widen) {
        store(to_ + 2 * i, (V::bytes_as_words(from + i) ^ Words(flip_)) - Words(centre_));
      } else {
        store(to_ + i, load<Bytes>(from + i) ^ flip_);
      }
      i += V::kBytes / kSize;
    } while (i < count);
    to_ += count * kSize;
  }

  void pad(ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count * kSize; i += V::kBytes) store(to_ + i, padding_);
    to_ += count * kSize;
  }

  // Only a guard looks at values whose weights are all zero.
  void end() {
    if (Widen) return;
    OCTAVO_UNROLL for (int i = 0; i < kOverrun; i += V::kBytes) store(to_ + i, centre_);
  }

 private:
  static Bytes spread(int value) {
    return Widen ? Bytes(splat<Words>(static_cast<int16_t>(value)))
                 : splat<Bytes>(static_cast<uint8_t>(value));
  }

  Bytes flip_, centre_, padding_;
  uint8_t* to_ = nullptr;
};

// `taps` of them along a line, all inside the image.
template <class Writer>
[[gnu::always_inline]] static inline void copy_taps(Writer& writer, const Windows& w, const uint8_t* from,
                                                    int64_t taps) {
  const ptrdiff_t step = w.x.dilation * w.pitch;
  if (step == w.tap_bytes) return writer.copy(from, taps * step);
  for (int64_t tap = 0; tap < taps; ++tap) writer.copy(from + tap * step, w.tap_bytes);
}

template <class Writer>
[[gnu::always_inline]] static inline void copy_border_window(Writer& writer, const Windows& w,
                                                             const uint8_t* image, int64_t top,
                                                             int64_t left) {
  int64_t first = 0, end = w.x.taps;
  while (first < end && left + first * w.x.dilation < 0) ++first;
  while (first < end && left + (end - 1) * w.x.dilation >= w.x.input_size) --end;
  for (int64_t tap = 0, y = top; tap < w.y.taps; ++tap, y += w.y.dilation) {
    if (y < 0 || y >= w.y.input_size || first == end) {
      writer.pad(w.x.taps * w.tap_bytes);
      continue;
    }
    writer.pad(first * w.tap_bytes);
    copy_taps(writer, w, image + (y * w.x.input_size + left + first * w.x.dilation) * w.pitch, end - first);
    writer.pad((w.x.taps - end) * w.tap_bytes);
  }
}

// `count` windows of one line, all inside the image. A picture's runs are short, so the windows are the inner
// loop.
template <class Writer>
[[gnu::always_inline]] static inline void copy_inner_windows(Writer& writer, const Windows& w,
                                                             const uint8_t* from, int64_t count, uint8_t* row,
                                                             ptrdiff_t pitch) {
  const ptrdiff_t step = w.x.stride * w.pitch, tap_step = w.x.dilation * w.pitch;
  const int64_t joined = tap_step == w.tap_bytes ? w.x.taps : 1;
  const ptrdiff_t run = joined * w.tap_bytes;
  for (int64_t y = 0; y < w.y.taps; ++y, from += w.y.dilation * w.x.input_size * w.pitch) {
    for (int64_t x = 0; x < w.x.taps; x += joined, row += run * Writer::kSize) {
      for (int64_t i = 0; i < count; ++i) {
        writer.start(row + i * pitch);
        writer.copy(from + x * tap_step + i * step, run);
      }
    }
  }
  for (int64_t i = 0; i < count; ++i) {
    writer.start(row + i * pitch);
    writer.end();
  }
}

template <class V, bool Widen>
static void gather(const Windows& windows, int64_t first, const Block& block) {
  const Windows w = windows;  // A store of bytes could change what a reference points to.
  const ptrdiff_t pitch = block.pitch, line = w.x.input_size * w.pitch;
  uint8_t* row = block.data;
  int64_t rows = block.rows;
  RowWriter<V, Widen> writer(w, block.centre);
  if (w.pointwise) return copy_inner_windows(writer, w, w.input + first * w.pitch, rows, row, pitch);
  const int64_t last_top = w.y.input_size - 1 - (w.y.taps - 1) * w.y.dilation;
  const int64_t last_left = w.x.input_size - 1 - (w.x.taps - 1) * w.x.dilation;
  for (int64_t lines = first / w.x.positions, x = first % w.x.positions; rows > 0; ++lines, x = 0) {
    const uint8_t* image = w.input + lines / w.y.positions * w.y.input_size * line;
    const int64_t top = lines % w.y.positions * w.y.stride + w.y.origin;
    while (x < w.x.positions && rows > 0) {
      const int64_t left = x * w.x.stride + w.x.origin;
      int64_t count = 1;
      if (top >= 0 && top <= last_top && left >= 0 && left <= last_left) {
        count = at_most(at_most((last_left - left) / w.x.stride + 1, w.x.positions - x), rows);
        copy_inner_windows(writer, w, image + top * line + left * w.pitch, count, row, pitch);
      } else {
        writer.start(row);
        copy_border_window(writer, w, image, top, left);
        writer.end();
      }
      x += count, rows -= count, row += count * pitch;
    }
  }
}

}  // namespace octavo::cpu::dense
