#include "ops/resampling.h"

#include <cmath>

#include "ops/arithmetic.h"

namespace octavo {
namespace {

// Copies bytes, so that it is exact for every type.
void select_along(const AxisTable& table, int axis, const Tensor& input, const Tensor& fill,
                  const Tensor& output) {
  const Lanes from = lanes_of(input.shape(), axis, axis + 1);
  const size_t width = size_of(input.dtype());
  const Tensor filled = broadcast_to(fill, {from.inner});
  auto* to = static_cast<char*>(output.data());
  for (int64_t outer = 0; outer < from.outer; ++outer) {
    for (const int32_t position : table.positions) {
      const char* row = position < 0
                            ? static_cast<const char*>(filled.data())
                            : static_cast<const char*>(input.data()) + from.at(outer, position, 0) * width;
      to = std::copy_n(row, from.inner * width, to);
    }
  }
}

// All three tensors are FP64.
void blend_along(const AxisTable& table, int axis, const Tensor& input, const Tensor& fill,
                 const Tensor& output) {
  const Lanes from = lanes_of(input.shape(), axis, axis + 1);
  const Lanes to = lanes_of(output.shape(), axis, axis + 1);
  const std::span<const double> x = input.values<double>();
  const std::span<double> y = output.values<double>();
  for (int64_t outer = 0; outer < from.outer; ++outer) {
    for (int64_t entry = 0; entry < to.length * table.taps; ++entry) {
      const std::span<double> row = y.subspan(to.at(outer, entry / table.taps, 0), to.inner);
      const int32_t position = table.positions[entry];
      if (position < 0) {
        std::ranges::fill(row, fill.values<double>()[0]);
        continue;
      }
      for (int64_t i = 0; i < to.inner; ++i) row[i] += table.weights[entry] * x[from.at(outer, position, i)];
    }
  }
}

}  // namespace

void resample(const std::vector<Resampling::Axis>& axes, const Tensor& input, const Tensor& fill,
              const Tensor& output) {
  const bool blends = std::ranges::any_of(axes, [](const Resampling::Axis& axis) { return axis.taps > 1; });
  Tensor result = blends ? cast(input, DType::kFloat64) : input;
  for (const Resampling::Axis& axis : axes) {
    Extents shape = result.shape();
    const AxisTable table = axis.table(shape[axis.axis], output.shape()[axis.axis]);
    shape[axis.axis] = output.shape()[axis.axis];
    const Tensor next(result.dtype(), shape);
    (table.taps > 1 ? blend_along : select_along)(table, axis.axis, result, cast(fill, result.dtype()), next);
    result = next;
  }
  if (blends && !is_float(output.dtype())) {
    for (double& element : result.values<double>()) element = std::nearbyint(element);
  }
  store(result, output);
}

std::optional<Resampling> resampling_of(const Graph& graph, const Node& node) {
  return node.is("Pad") ? pad_resampling(graph, node) : resize_resampling(graph, node);
}

}  // namespace octavo
