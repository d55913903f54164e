// A Map of any rank and strides, as a stack of rectangles. Their columns run along the first output's memory,
// and their rows along that of an operand which is laid out otherwise, if there is one.
#pragma once

#include "backends/cpu/direct/evaluator.h"
#include "backends/cpu/kernel.h"

namespace octavo::cpu {

// Neighbouring axes that every operand walks as one. `innermost` has their stride.
struct MergedAxis {
  int64_t extent = 1;
  int innermost = kNone;

  int64_t stride(const View& view) const { return innermost == kNone ? 0 : view.strides[innermost]; }
};

// These of the axes, from the innermost in `guide`, merged where all the views allow it. Never none.
std::vector<MergedAxis> merged_axes(const View& guide, std::span<const int> axes,
                                    std::span<const View> inputs, std::span<const View> outputs);
int64_t positions_of(std::span<const MergedAxis> axes);
// Positions count along the innermost axis first.
int64_t offset_at(std::span<const MergedAxis> axes, int64_t position, const View& view);

// Axes 0 and 1 are the columns and rows, and the rest number the sheets.
class Sheets final : public Block {
 public:
  explicit Sheets(const Call& call);

  // Makes this each block of the worker's share in turn.
  template <class Visit>
  void for_each_block(const Worker& worker, Visit visit) {
    const int64_t columns = axes_[0].extent, rows = axes_[1].extent;
    const int64_t sheets = positions_of(std::span(axes_).subspan(2));
    const bool cut_rows = rows >= columns || (!transposes && sheets * rows >= 8 * worker.count);
    const int64_t length = cut_rows ? rows : columns, breadth = cut_rows ? columns : rows;
    // Less than half a piece is not worth another thread's cache misses.
    const int64_t unit = divide_up(kPieceElements / 2, breadth);
    const Range share =
        worker.share(sheets * length, cut_rows && !transposes ? unit : round_up(unit, kMaxLanes));
    for (int64_t at = share.begin; at < share.end;) {
      sheet_ = at / length;
      const int64_t start = at - sheet_ * length, count = std::min(length - start, share.end - at);
      row_ = cut_rows ? start : 0;
      column_ = cut_rows ? 0 : start;
      extent = cut_rows ? Extent{count, columns} : Extent{rows, count};
      visit();
      at += count;
    }
  }

  Plane plane(const View& view) const override;

 private:
  std::vector<MergedAxis> axes_;
  int64_t sheet_ = 0, row_ = 0, column_ = 0;
};

}  // namespace octavo::cpu
