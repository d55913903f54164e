#include "backends/cuda/hopper/weights.h"

#include <cstring>
#include <numeric>

namespace octavo::cuda::hopper {
namespace {

class Packer {
 public:
  Packer(const Lowered& problem, const Tactic& tactic, bool plain)
      : plain_(plain),
        problem_(problem),
        product_(problem.product),
        tactic_(tactic),
        tiling_(tiling_of(problem, tactic)),
        source_(problem.element_bytes == 2 ? cast(product_.weights, DType::kFloat16) : product_.weights),
        row_(size_t{1} * tiling_.steps * tactic.k) {}

  PackedConstants pack() {
    const size_t filters = size_t{1} * tiling_.columns * tactic_.n;
    result_.weights.resize(filters * row_.size());
    result_.columns.resize(filters / 16);
    if (problem_.borders)
      result_.borders.resize(filters * problem_.y.border_classes() * problem_.x.border_classes());
    for (int column = 0; column < tiling_.columns; ++column)
      for (int place = 0; place < tactic_.n; ++place) pack_filter(column, place);
    return std::move(result_);
  }

 private:
  // `place` is the filter's column within the MMA; see span_at().
  void pack_filter(int column, int place) {
    const int span = span_at(place, tactic_.n, problem_.span), within = place % span, quarter = place % 8 / 2;
    const int lowered =
        column * tactic_.n + place - within + quarter * (span / 4) + within / 8 * 2 + place % 2;
    const int phase = lowered / problem_.phase_filters, filter = lowered % problem_.phase_filters;
    if (lowered >= problem_.filters() || filter >= product_.filters()) return;

    std::ranges::fill(row_, 0);
    tap_sums_.assign(problem_.taps(), 0);
    for (int tap = 0; tap < problem_.taps(); ++tap)
      if (const int source_tap = problem_.source_tap(tap, phase); source_tap != kNone)
        add_tap(column, filter, tap, source_tap);
    if (plain_) {
      std::memcpy(&result_.weights[lowered * row_.size()], row_.data(), row_.size());
    } else {
      scatter_row(column, place);
    }

    const int group = (column * tactic_.n + place) / 16, own = place % 16 / 8 * 2 + place % 2;
    ColumnGroup& constants = result_.columns[group];
    constants.scale[quarter][own] = product_.scale.empty() ? 1 : product_.scale[filter];
    constants.bias[quarter][own] = product_.bias.empty() ? 0 : product_.bias[filter];
    constants.negated_sum[quarter][own] = -std::accumulate(tap_sums_.begin(), tap_sums_.end(), 0);
    if (problem_.gelu_codes != GeluCodes::kNo) {
      const double sum =
          1.0 * multiplied_input(problem_.layer).zero_point * constants.negated_sum[quarter][own];
      constants.bias[quarter][own] += static_cast<float>(sum * constants.scale[quarter][own]);
    }
    if (problem_.borders) sum_borders(16 * group + 4 * quarter + own);
  }

  // Where in a filter's row of the first pass a byte of a tap's channels lies.
  size_t offset_of(int tap, int byte) const {
    if (!problem_.packed()) return size_t{1} * tap * tiling_.chunks * tactic_.k + byte;
    const LoweredAxis &y = problem_.y, &x = problem_.x;
    const int down = tap / x.taps * y.dilation, across = tap % x.taps * x.dilation;
    byte += (down % y.stride * x.stride + across % x.stride) * product_.channels() * problem_.element_bytes;
    return ((byte / 16 * tiling_.taps_y + down / y.stride) * tiling_.taps_x + across / x.stride) * 16 +
           byte % 16;
  }

  void add_tap(int column, int filter, int tap, int source_tap) {
    const int bytes = product_.group_channels() * problem_.element_bytes;
    const int64_t source_taps = product_.window.size[0] * product_.window.size[1];
    const int8_t* from =
        static_cast<const int8_t*>(source_.data()) + (filter * source_taps + source_tap) * bytes;
    const int first =
        filter / (product_.filters() / product_.groups) * bytes - first_byte_of(problem_, tactic_, column);
    const int zero = product_.weight_zero.empty() ? 0 : product_.weight_zero[filter];
    if (problem_.zero_point) tap_sums_[tap] = std::accumulate(from, from + bytes, -zero * bytes);
    if (zero == 0 && !problem_.packed()) {
      std::memcpy(&row_[offset_of(tap, first)], from, bytes);
      return;
    }
    for (int byte = 0; byte < bytes; ++byte) {
      int rest = from[byte] - zero;
      for (size_t at = offset_of(tap, first + byte); rest != 0; at += row_.size() / problem_.passes) {
        row_[at] = static_cast<int8_t>(std::clamp(rest, -128, 127));
        rest -= row_[at];
      }
    }
  }

  // The swizzle is the copy engine's: bits 7 and up of an address flip bits 4 and up.
  void scatter_row(int column, int place) {
    const int flip = place * tactic_.k / 128 % (tactic_.k / 16) * 16;
    for (int step = 0; step < tiling_.steps; ++step) {
      uint8_t* to =
          &result_.weights[((size_t{1} * column * tiling_.steps + step) * tactic_.n + place) * tactic_.k];
      for (int byte = 0; byte < tactic_.k; byte += 16)
        std::memcpy(to + (byte ^ flip), &row_[size_t{1} * step * tactic_.k + byte], 16);
    }
  }

  // The classes are those of border_class() in kernels/epilogue.cuh.
  void sum_borders(size_t at) {
    const LoweredAxis &y = problem_.y, &x = problem_.x;
    const auto is_cut = [](const LoweredAxis& axis, int border, int tap) {
      return tap < border / (axis.most_after + 1) || tap >= axis.taps - border % (axis.most_after + 1);
    };
    for (int border_y = 0; border_y < y.border_classes(); ++border_y) {
      for (int border_x = 0; border_x < x.border_classes(); ++border_x, at += 16 * result_.columns.size()) {
        for (int tap = 0; tap < problem_.taps(); ++tap)
          if (is_cut(y, border_y, tap / x.taps) || is_cut(x, border_x, tap % x.taps))
            result_.borders[at] += tap_sums_[tap];
      }
    }
  }

  const bool plain_;
  const Lowered& problem_;
  const Product& product_;
  const Tactic& tactic_;
  const Tiling tiling_;
  const Tensor source_;
  std::vector<int8_t> row_;  // One filter: [pass][tap][bytes].
  std::vector<int> tap_sums_;
  PackedConstants result_;
};

}  // namespace

PackedConstants pack_constants(const Lowered& problem, const Tactic& tactic) {
  return Packer(problem, tactic, false).pack();
}

// A tile of 16 filters has its constants in their own order.
PackedConstants plain_constants(const Lowered& problem, int k) {
  return Packer(problem, {.teams = 1, .team_size = 1, .mmas = 1, .n = 16, .k = k}, true).pack();
}

}  // namespace octavo::cuda::hopper
