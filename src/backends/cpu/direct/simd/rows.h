// The table of row_loops.h for the instruction set at hand.
#pragma once

#include "backends/cpu/direct/row_loops.h"
#include "backends/cpu/direct/simd/float_product.h"
#include "backends/cpu/direct/simd/functions.h"

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu {
namespace {

// Joins term(x) over a row. Four chains hide the latency, and keep the rounding of a long sum small.
template <class Term, class Join>
HWY_INLINE float fold_row(const float* row, int64_t count, float identity, Term term, Join join) {
  Floats parts[4] = {splat(identity), splat(identity), splat(identity), splat(identity)};
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    OCTAVO_UNROLL for (int p = 0; p < 4; ++p) {
      parts[p] = join(parts[p], term(load_floats(row + i + p * kLanes)));
    }
  }
  for (; i + kLanes <= count; i += kLanes) parts[0] = join(parts[0], term(load_floats(row + i)));
  if (i < count) {
    const Floats last = term(load_floats(Padded<float>(row + i, count - i).values));
    parts[1] = join(parts[1], hn::IfThenElse(hn::FirstN(kFloats, count - i), last, splat(identity)));
  }
  Floats all = join(join(parts[0], parts[1]), join(parts[2], parts[3]));
  // Joining each lane with its mirror image, in ever wider groups, reaches them all.
  if constexpr (kLanes >= 2) all = join(all, hn::Reverse2(kFloats, all));
  if constexpr (kLanes >= 4) all = join(all, hn::Reverse4(kFloats, all));
  if constexpr (kLanes >= 8) all = join(all, hn::Reverse8(kFloats, all));
  if constexpr (kLanes >= 16) all = join(all, hn::Reverse(kFloats, all));
  return hn::GetLane(all);
}

template <class Value>
HWY_INLINE void map_row(const float* row, int64_t count, float* to, Value value) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store_floats(value(load_floats(row + i)), to + i);
  if (i < count)
    store_first(value(load_floats(Padded<float>(row + i, count - i).values)), kFloats, to + i, count - i);
}

template <class Term>
HWY_INLINE float sum_row(const float* row, int64_t count, Term term) {
  return fold_row(row, count, 0, term, [](Floats a, Floats b) HWY_ATTR { return a + b; });
}

inline float reduce_row(const float* row, int64_t count, Reduction reduction) {
  const auto same = [](Floats x) HWY_ATTR { return x; };
  const auto larger = [](Floats a, Floats b) HWY_ATTR { return maximum(a, b); };
  if (reduction == Reduction::kSum) return sum_row(row, count, same);
  if (reduction == Reduction::kMax) return fold_row(row, count, -kInfinity, same, larger);
  const auto negated = [](Floats x) HWY_ATTR { return hn::Neg(x); };
  return -fold_row(row, count, -kInfinity, negated, larger);
}

inline void reduce_rows(const FloatRows& rows, Reduction reduction, float* to) {
  for (int64_t r = 0; r < rows.extent.rows; ++r)
    to[r] = reduce_row(rows.data + r * rows.pitch, rows.extent.columns, reduction);
}

inline void normalize_rows(const FloatRows& rows, bool centred, float epsilon, float* to) {
  const int64_t count = rows.extent.columns;
  const auto length = static_cast<float>(count);
  for (int64_t r = 0; r < rows.extent.rows; ++r, to += count) {
    const float* row = rows.data + r * rows.pitch;
    const Floats mean = splat(centred ? reduce_row(row, count, Reduction::kSum) / length : 0);
    const float squares = sum_row(row, count, [=](Floats x) HWY_ATTR { return (x - mean) * (x - mean); });
    const Floats factor = splat(1 / __builtin_sqrtf(squares / length + epsilon));
    map_row(row, count, to, [=](Floats x) HWY_ATTR { return (x - mean) * factor; });
  }
}

inline void softmax_rows(const FloatRows& rows, bool logarithm, float* to) {
  const int64_t count = rows.extent.columns;
  for (int64_t r = 0; r < rows.extent.rows; ++r, to += count) {
    const float* row = rows.data + r * rows.pitch;
    const Floats most = splat(reduce_row(row, count, Reduction::kMax));
    const auto weight = [=](Floats x) HWY_ATTR { return exponential(x - most); };
    if (logarithm) {
      const Floats shift = splat(__builtin_logf(sum_row(row, count, weight)));
      map_row(row, count, to, [=](Floats x) HWY_ATTR { return x - most - shift; });
    } else {
      map_row(row, count, to, weight);
      const Floats factor = splat(1 / reduce_row(to, count, Reduction::kSum));
      map_row(to, count, to, [=](Floats x) HWY_ATTR { return x * factor; });
    }
  }
}

// exp(x) for x <= 0. Weights too small to show in any sum are 0, because subnormal products are slow.
HWY_INLINE Floats score_weight(Floats x) {
  Floats shifted;
  const Floats fraction = exp_fraction<1>(x, shifted);
  return hn::IfThenZeroElse(hn::Lt(x, splat(-64)), fraction * power_of_two(shifted));
}

// Scales and masks one vector of queries, and returns their largest scores.
HWY_INLINE Floats mask_scores(const ScoreBlock block, int64_t column) {
  const Floats scale = splat(block.scale), queries = hn::Iota(kFloats, 0);
  Floats most = load_floats(block.most + column);
  float* scores = block.scores + column;
  const float* mask = block.mask + (block.mask_varies ? column : 0);
  for (int64_t key = 0; key < block.extent.rows; ++key, scores += block.pitch, mask += block.mask_pitch) {
    Floats score = load_floats(scores) * scale + (block.mask_varies ? load_floats(mask) : splat(*mask));
    if (const int64_t blind = key - column - block.diagonal; blind > 0)
      score = hn::IfThenElse(hn::Lt(queries, splat(static_cast<float>(blind))), splat(-kInfinity), score);
    store_floats(score, scores);
    most = hn::Max(most, score);
  }
  return most;
}

inline void weigh_scores(const ScoreBlock& block) {
  const int64_t keys = block.extent.rows, pitch = block.pitch;
  for (int64_t column = 0; column < block.extent.columns; column += kLanes) {
    const Floats most = mask_scores(block, column);
    // A query that has seen no key yet gets weights of 0, not NaN.
    const Floats shift = hn::IfThenZeroElse(hn::Eq(most, splat(-kInfinity)), most);
    const Floats decay = score_weight(load_floats(block.most + column) - shift);
    Floats total = splat(0);
    float* scores = block.scores + column;
    for (int64_t key = 0; key < keys; ++key, scores += pitch) {
      const Floats weight = score_weight(load_floats(scores) - shift);
      store_floats(weight, scores);
      total = total + weight;
    }
    store_floats(hn::MulAdd(load_floats(block.total + column), decay, total), block.total + column);
    store_floats(most, block.most + column);
    store_floats(decay, block.decay + column);
  }
}

constexpr RowLoops kTheseRowLoops{.normalize = normalize_rows,
                                  .softmax = softmax_rows,
                                  .reduce = reduce_rows,
                                  .multiply = multiply_floats,
                                  .weigh_scores = weigh_scores};

}  // namespace
}  // namespace octavo::cpu
HWY_AFTER_NAMESPACE();
