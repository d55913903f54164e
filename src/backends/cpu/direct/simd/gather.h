// Loops that make each result from several rows of the input: pooling windows and interpolation.
#pragma once

#include <type_traits>

#include "backends/cpu/direct/simd/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu {
namespace {

// Fewer than eight channels go one at a time.
constexpr int narrower(int width) { return width > 8 ? width / 2 : 1; }

// A reduction of kWidth channels of T.
template <class T, int kWidth>
struct Maximum {
  using Input = T;
  using Tag = hn::CappedTag<T, kWidth>;
  using Vector = hn::Vec<Tag>;
  using Narrower = Maximum<T, narrower(kWidth)>;

  static HWY_INLINE Vector start() {
    if constexpr (hwy::IsFloat<T>()) {
      return hn::Set(Tag(), -__builtin_inff());
    } else {
      return hn::Set(Tag(), hwy::LowestValue<T>());
    }
  }
  static HWY_INLINE Vector join(Vector most, const T* from) {
    const Vector x = hn::LoadU(Tag(), from);
    if constexpr (hwy::IsFloat<T>()) {
      return hn::IfThenElse(hn::Gt(x, most), x, most);  // NaN never wins.
    } else {
      return hn::Max(most, x);
    }
  }
};

template <class T, int kWidth>
struct Sum {
  using Input = T;
  using Tag = hn::CappedTag<std::conditional_t<hwy::IsFloat<T>(), float, int32_t>, kWidth>;
  using Vector = hn::Vec<Tag>;
  using Narrower = Sum<T, narrower(kWidth)>;

  static HWY_INLINE Vector start() { return hn::Zero(Tag()); }
  static HWY_INLINE Vector join(Vector sum, const T* from) {
    if constexpr (sizeof(T) == 1) {
      return sum + hn::PromoteTo(Tag(), hn::LoadU(hn::Rebind<T, Tag>(), from));
    } else {
      return sum + hn::LoadU(Tag(), from);
    }
  }
};

// kVectors vectors of channels for each window. kSide is a square window's side, or 0 for any window.
template <class Reduction, int kVectors, int kSide>
HWY_INLINE void reduce_channels(const WindowRun run, const char* input, char* output, int64_t channel) {
  using Input = typename Reduction::Input;
  constexpr typename Reduction::Tag kTag;
  constexpr int64_t kWidth = hn::MaxLanes(kTag);
  typename Reduction::Vector results[kVectors];
  OCTAVO_UNROLL for (auto& result : results) result = Reduction::start();
  const auto join = [&](const char* pixel) HWY_ATTR {
    const Input* tap = reinterpret_cast<const Input*>(pixel) + channel;
    OCTAVO_UNROLL for (int v = 0; v < kVectors; ++v) results[v] =
        Reduction::join(results[v], tap + v * kWidth);
  };
  if constexpr (kSide > 0) {
    OCTAVO_UNROLL for (int tap = 0; tap < kSide * kSide; ++tap) {
      join(input + tap / kSide * run.row_step + tap % kSide * run.column_step);
    }
  } else {
    for (int64_t r = 0; r < run.rows; ++r) {
      for (int64_t c = 0; c < run.columns; ++c) join(input + r * run.row_step + c * run.column_step);
    }
  }
  auto* to = reinterpret_cast<hn::TFromD<typename Reduction::Tag>*>(output) + channel;
  OCTAVO_UNROLL for (int v = 0; v < kVectors; ++v) hn::StoreU(results[v], kTag, to + v * kWidth);
}

// The last vector of channels overlaps the one before it, so fewer channels need narrower vectors.
template <class Reduction, int kSide = 0>
void reduce_windows(const WindowRun& given) {
  constexpr int64_t kWidth = hn::MaxLanes(typename Reduction::Tag());
  const WindowRun run = given;
  if constexpr (kWidth > 1) {
    if (run.channels < kWidth)
      return reduce_windows<typename Reduction::Narrower, (kWidth > 16 ? kSide : 0)>(given);
  }
  for (int64_t p = 0; p < run.pixels; ++p) {
    const char* input = run.input + p * run.pixel_step;
    char* output = run.output + p * run.output_step;
    int64_t c = 0;
    if constexpr (kSide == 0 && kWidth > 1) {
      for (; c + 4 * kWidth <= run.channels; c += 4 * kWidth)
        reduce_channels<Reduction, 4, 0>(run, input, output, c);
    }
    for (; c < run.channels; c += kWidth) {
      reduce_channels<Reduction, 1, kSide>(run, input, output, smaller(c, run.channels - kWidth));
    }
  }
}

template <class T>
void maximum_of(const WindowRun& run) {
  using Widest = Maximum<T, kVectorBytes / sizeof(T)>;
  if (run.rows == 2 && run.columns == 2) return reduce_windows<Widest, 2>(run);
  if (run.rows == 3 && run.columns == 3) return reduce_windows<Widest, 3>(run);
  reduce_windows<Widest>(run);
}

inline void window_maximum(DType dtype, const WindowRun& run) {
  if (dtype == DType::kUInt8) return maximum_of<uint8_t>(run);
  if (dtype == DType::kInt8) return maximum_of<int8_t>(run);
  maximum_of<float>(run);
}

inline void window_sum(DType dtype, const WindowRun& run) {
  if (dtype == DType::kUInt8) return reduce_windows<Sum<uint8_t, kLanes>>(run);
  if (dtype == DType::kInt8) return reduce_windows<Sum<int8_t, kLanes>>(run);
  if (dtype == DType::kInt32) return reduce_windows<Sum<int32_t, kLanes>>(run);
  reduce_windows<Sum<float, kLanes>>(run);
}

// kTaps is 0 for any number. A row's last vector spills into the next row, which is written later.
template <int kTaps>
void blend_with(const RowBlend blend) {
  const int64_t taps = kTaps > 0 ? kTaps : blend.taps, columns = blend.extent.columns;
  for (int64_t r = 0; r < blend.extent.rows; ++r) {
    const int32_t* positions = blend.positions + r * taps;
    const float* weights = blend.weights + r * taps;
    const auto row = [&](int64_t t)
                         HWY_ATTR { return blend.input + (positions[t] < 0 ? 0 : positions[t]) * columns; };
    float* to = blend.output + r * columns;
    if (columns == 1) {
      float sum = 0;
      for (int64_t t = 0; t < taps; ++t) sum = __builtin_fmaf(weights[t], *row(t), sum);
      *to = sum;
    } else if constexpr (kTaps == 2) {
      const float *first = row(0), *second = row(1);
      const Floats first_weight = splat(weights[0]), second_weight = splat(weights[1]);
      for (int64_t c = 0; c < columns; c += kLanes) {
        const Floats sum = fused(first_weight, load_floats(first + c), splat(0));
        store_floats(fused(second_weight, load_floats(second + c), sum), to + c);
      }
    } else {
      for (int64_t c = 0; c < columns; c += kLanes) {
        Floats sum = splat(0);
        for (int64_t t = 0; t < taps; ++t) sum = fused(splat(weights[t]), load_floats(row(t) + c), sum);
        store_floats(sum, to + c);
      }
    }
  }
}

inline void blend_rows(const RowBlend& blend) {
  blend.taps == 2 ? blend_with<2>(blend) : blend_with<0>(blend);
}

inline void weighted_sum(const float* const* lines, const float* weights, int taps, float* to,
                         int64_t count) {
  const float *first = lines[0], *second = lines[1];
  const Floats first_weight = splat(weights[0]), second_weight = splat(weights[1]);
  for (int64_t i = 0; i < count; i += kLanes) {
    Floats sum = fused(first_weight, load_floats(first + i), splat(0));
    sum = fused(second_weight, load_floats(second + i), sum);
    for (int t = 2; t < taps; ++t) sum = fused(splat(weights[t]), load_floats(lines[t] + i), sum);
    store_floats(sum, to + i);
  }
}

}  // namespace
}  // namespace octavo::cpu
HWY_AFTER_NAMESPACE();
