#include "backends/cpu/dense/weights.h"

#include <numeric>

#include "backends/cpu/dense/simd/vectors.h"
#include "backends/cpu/memory.h"

namespace octavo::cpu::dense {
namespace {

using Quad = VectorTypes<16>::Unsigned;

// 16 bytes of a row in the panel's format: one lane for each of four steps.
template <WeightFormat Format>
Quad load_lanes(const uint8_t* from) {
  if constexpr (Format == WeightFormat::kInt16) {
    using Eight = int8_t __attribute__((vector_size(8)));
    return Quad(__builtin_convertvector(load<Eight>(from), VectorTypes<16>::Words));
  }
  return load<Quad>(from) ^ (Format == WeightFormat::kInt8Plus128 ? 0x80808080 : 0);
}

void store_transposed(const Quad (&rows)[4], int64_t steps, uint8_t* to) {
  const Quad a = __builtin_shufflevector(rows[0], rows[1], 0, 4, 1, 5),
             b = __builtin_shufflevector(rows[0], rows[1], 2, 6, 3, 7);
  const Quad c = __builtin_shufflevector(rows[2], rows[3], 0, 4, 1, 5),
             d = __builtin_shufflevector(rows[2], rows[3], 2, 6, 3, 7);
  const Quad columns[4] = {
      __builtin_shufflevector(a, c, 0, 1, 4, 5), __builtin_shufflevector(a, c, 2, 3, 6, 7),
      __builtin_shufflevector(b, d, 0, 1, 4, 5), __builtin_shufflevector(b, d, 2, 3, 6, 7)};
  OCTAVO_UNROLL for (int64_t step = 0; step < 4; ++step) if (step < steps)
      store(to + step * kStepBytes, columns[step]);
}

// Four filters by four steps at a time.
template <WeightFormat Format>
void pack_rows(const uint8_t* rows, int64_t row_bytes, int64_t filters, int64_t steps, uint8_t* panel) {
  constexpr int64_t kStepSource = Format == WeightFormat::kInt16 ? 2 : 4, kSource = 4 * kStepSource;
  for (int64_t step = 0; step < steps; step += 4) {
    const int64_t start = step * kStepSource, left = row_bytes - start;
    for (int64_t first = 0; first < kPanel; first += 4) {
      Quad lanes[4];
      if (left >= kSource && first + 4 <= filters) [[likely]] {
        OCTAVO_UNROLL for (int i = 0; i < 4; ++i) lanes[i] =
            load_lanes<Format>(rows + (first + i) * row_bytes + start);
      } else {
        OCTAVO_UNROLL for (int i = 0; i < 4; ++i) {
          uint8_t padded[kSource] = {};
          if (left > 0 && first + i < filters)
            std::memcpy(padded, rows + (first + i) * row_bytes + start, std::min(left, kSource));
          lanes[i] = load_lanes<Format>(padded);
        }
      }
      store_transposed(lanes, steps - step, panel + step * kStepBytes + first * 4);
    }
  }
}

}  // namespace

Selection every_tap(const Product& product) {
  Selection selection;
  for (int axis = 0; axis < 2; ++axis) {
    selection.taps[axis].resize(product.window.size[axis]);
    std::iota(selection.taps[axis].begin(), selection.taps[axis].end(), 0);
  }
  return selection;
}

Tensor select_weights(const Product& product, const Selection& selection) {
  const Tensor& all = product.weights;
  const int64_t channels =
      round_up(int64_t{product.group_channels()} * selection.merged_groups, selection.channel_multiple);
  if (channels == product.group_channels() && selection.taps == every_tap(product).taps) return all;

  const auto& [rows, columns] = selection.taps;
  Tensor selected(all.dtype(), {product.filters(), std::ssize(rows), std::ssize(columns), channels});
  const size_t element = size_of(all.dtype()), run = product.group_channels() * element,
               tap_bytes = channels * element;
  const auto [height, width] = product.window.size;
  auto* to = static_cast<uint8_t*>(selected.data());
  for (int64_t filter = 0; filter < product.filters(); ++filter) {
    const int64_t place = filter / (product.filters() / product.groups) % selection.merged_groups;
    if (!product.weight_zero.empty())
      std::memset(to, product.weight_zero[filter], rows.size() * columns.size() * tap_bytes);
    for (const int row : rows) {
      for (const int column : columns) {
        const int64_t tap = (filter * height + row) * width + column;
        if (row >= 0 && column >= 0)
          std::memcpy(to + place * run, static_cast<const uint8_t*>(all.data()) + tap * run, run);
        to += tap_bytes;
      }
    }
  }
  return selected;
}

std::vector<int32_t> weight_sums(const Tensor& weights, const std::vector<int32_t>& zeros) {
  const int64_t filters = weights.shape()[0], depth = weights.size() / filters;
  std::vector<int32_t> sums(filters + kMaxColumns);
  for (int64_t filter = 0; filter < filters; ++filter) {
    const int8_t* row = static_cast<const int8_t*>(weights.data()) + filter * depth;
    const uint32_t zero = zeros.empty() ? 0 : zeros[filter];
    sums[filter] = static_cast<int32_t>(std::accumulate(row, row + depth, 0U) - zero * depth);
  }
  return sums;
}

void pack_panel(const Tensor& weights, int64_t first, int64_t filters, WeightFormat format, int64_t depth,
                uint8_t* panel) {
  const auto row_bytes = static_cast<int64_t>(weights.bytes()) / weights.shape()[0];
  const auto pack = format == WeightFormat::kInt16 ? pack_rows<WeightFormat::kInt16>
                    : format == WeightFormat::kInt8Plus128
                        ? pack_rows<WeightFormat::kInt8Plus128>
                        : pack_rows<WeightFormat::kInt8>;  // A float is four bytes too.
  pack(static_cast<const uint8_t*>(weights.data()) + first * row_bytes, row_bytes, filters,
       depth * bytes_of(format) / 4, panel);
}

Panels::Panels(const Tensor& weights, int groups, const Multiplier& multiplier, int64_t depth)
    : per_group_(divide_up(weights.shape()[0] / groups, kPanel)),
      panel_bytes_(depth * bytes_of(multiplier.format) * kPanel),
      group_limits_(multiplier.find_limits ? limit_count(depth) : 0),
      limits_(groups * group_limits_),
      memory_(allocate_memory(groups * per_group_ * panel_bytes_)) {
  const int64_t filters = weights.shape()[0] / groups;
  for (int64_t group = 0; group < groups; ++group) {
    uint8_t* panels = static_cast<uint8_t*>(memory_.get()) + group * per_group_ * panel_bytes_;
    for (int64_t first = 0; first < filters; first += kPanel)
      pack_panel(weights, group * filters + first, std::min<int64_t>(kPanel, filters - first),
                 multiplier.format, depth, panels + first / kPanel * panel_bytes_);
    if (multiplier.find_limits)
      multiplier.find_limits(panels, panel_bytes_, per_group_, &limits_[group * group_limits_]);
  }
}

}  // namespace octavo::cpu::dense
