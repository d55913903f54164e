// A Product's weights in the panels of routines.h.
#pragma once

#include "backends/cpu/dense/routines.h"
#include "plan/layer.h"

namespace octavo::cpu::dense {

// Which of a Product's weights a kernel multiplies, and in what order.
struct Selection {
  std::array<std::vector<int>, 2>
      taps;  // Rows and columns of the window. At -1 the weights count for nothing.
  // So many neighbouring groups become one, with weights that count for nothing between them.
  int merged_groups = 1;
  int channel_multiple = 1;
};

Selection every_tap(const Product& product);
// [filters][rows][columns][channels]. It shares the Product's own weights if nothing moves.
Tensor select_weights(const Product& product, const Selection& selection);

// For each filter the sum of (w - zw), modulo 2^32, followed by kMaxColumns zeros.
std::vector<int32_t> weight_sums(const Tensor& weights, const std::vector<int32_t>& zeros);

// Writes `filters` rows of INT8 or FP32 weights, from row `first`, as one panel of `depth` values. The rest
// are 0.
void pack_panel(const Tensor& weights, int64_t first, int64_t filters, WeightFormat format, int64_t depth,
                uint8_t* panel);

class Panels {
 public:
  Panels() = default;
  // Each of the `groups` starts a new panel.
  Panels(const Tensor& weights, int groups, const Multiplier& multiplier, int64_t depth);

  // For the columns of a group from `first`, a multiple of kPanel.
  Multiplication multiplication(const Block& block, int64_t group, int64_t first, int columns,
                                int32_t* sums) const {
    const uint8_t* weights = data() + (group * per_group_ + first / kPanel) * panel_bytes_;
    return {&block, weights, panel_bytes_, columns, sums, kPanelSums};
  }

  const uint8_t* data() const { return static_cast<const uint8_t*>(memory_.get()); }
  const int16_t* limits(int64_t group) const { return limits_.data() + group * group_limits_; }

 private:
  int64_t per_group_ = 0, panel_bytes_ = 0, group_limits_ = 0;
  std::vector<int16_t> limits_;
  std::shared_ptr<void> memory_;
};

constexpr int bytes_of(WeightFormat format) {
  return format == WeightFormat::kFloat ? 4 : format == WeightFormat::kInt16 ? 2 : 1;
}

}  // namespace octavo::cpu::dense
