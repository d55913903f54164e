// Norms, softmax and reductions. A few rows at a time are brought into a buffer that stays in the first-level
// cache, and go from there through the evaluator.
#include <numeric>

#include "backends/cpu/direct/families.h"
#include "backends/cpu/direct/row_loops.h"
#include "backends/cpu/direct/sheets.h"

namespace octavo::cpu {
namespace {

// Some neighbouring rows. Where a row's axes do not merge into one, it has several *segments*, and the block
// covers one of them.
class RowBlock final : public Block {
 public:
  RowBlock(const Row& row, const Call& call) : Block({}) {
    const View& input = call.inputs[0];
    std::vector<int> others;
    for (int axis = 0; axis < static_cast<int>(input.shape.size()); ++axis)
      if (std::ranges::count(row.axes, axis) == 0) others.push_back(axis);
    across_ = merged_axes(input, others, call.inputs, call.outputs);
    along_ = row.reduces() ? merged_axes(input, row.axes, {&input, 1}, {})
                           : merged_axes(input, row.axes, call.inputs, call.outputs);
    transposes = across_[0].stride(input) == 1 && along_[0].stride(input) != 1;
  }

  int64_t all_rows() const { return positions_of(across_); }
  int64_t length() const { return positions_of(along_); }
  int64_t segments() const { return positions_of(std::span(along_).subspan(1)); }

  // Takes the rows from `first`, or as many of them as lie at one pitch.
  void take_rows(int64_t first, int64_t count) {
    first_ = first;
    extent = {std::min(count, across_[0].extent - first % across_[0].extent), along_[0].extent};
    segment = 0;
  }

  Plane plane(const View& view) const override {
    const int64_t offset =
        offset_at(across_, first_, view) + offset_at(along_, segment * extent.columns, view);
    return {address_of(view, offset), across_[0].stride(view), along_[0].stride(view)};
  }

  int64_t segment = 0;

 private:
  std::vector<MergedAxis> across_, along_;
  int64_t first_ = 0;
};

class RowKernel final : public CpuKernel {
 public:
  RowKernel(const Layer& layer, Isa isa)
      : row_(*layer.as<Row>()),
        evaluator_(layer, isa),
        loops_(row_loops_for(isa)),
        decoding_(decoding_of(layer.inputs[0])) {}

  void run(const Call& call, Worker& worker) const override {
    RowBlock block(row_, call);
    const int64_t length = block.length(), counted = std::max<int64_t>(length, 1);
    const int64_t least = block.transposes ? kMaxLanes : 1;
    const Range share =
        worker.share(block.all_rows(), round_up(divide_up(kPieceElements / 2, counted), least));
    if (share.empty()) return;
    const int64_t most = std::min(share.size(), std::max(least, kPieceElements / counted / least * least));
    const int64_t room = round_up(most * counted, kMaxLanes) + kMaxLanes;
    auto* buffer =
        reinterpret_cast<float*>(worker.scratch((room + round_up(most, kMaxLanes)) * sizeof(float)));
    for (int64_t first = share.begin; first < share.end; first += block.extent.rows) {
      block.take_rows(first, std::min(most, share.end - first));
      const FloatRows rows = fetch(block, call.inputs[0], buffer);
      if (row_.reduces()) {
        reduce(rows, buffer + room);
        block.extent.columns = 1;
        block.segment = 0;
        evaluator_.run(call, block, {}, dense_plane(buffer + room, 1));
        continue;
      }
      transform(rows, buffer);
      for (block.segment = 0; block.segment < block.segments(); ++block.segment)
        evaluator_.run(call, block, {}, dense_plane(buffer + block.segment * block.extent.columns, length));
    }
  }

 private:
  FloatRows fetch(RowBlock& block, const View& input, float* buffer) const {
    const auto [rows, columns] = block.extent;
    const int64_t length = block.length();
    const FloatRows buffered{buffer, length, {rows, length}};
    if (length == 0) return buffered;
    if (length == columns) {
      const Plane from = block.plane(input);
      if (input.dtype == DType::kFloat32 && from.column_stride == 1)
        return {reinterpret_cast<const float*>(from.data), from.row_stride, block.extent};
    }
    for (; block.segment < block.segments(); ++block.segment) {
      load_rows(evaluator_.loops(), decoding_, block.extent, block.plane(input),
                buffer + block.segment * columns, length);
    }
    return buffered;
  }

  void transform(const FloatRows& rows, float* to) const {
    using Kind = Row::Kind;
    if (row_.kind <= Kind::kRmsNorm)
      return loops_.normalize(rows, row_.kind == Kind::kLayerNorm, row_.epsilon, to);
    if (row_.kind <= Kind::kLogSoftmax) return loops_.softmax(rows, row_.kind == Kind::kLogSoftmax, to);
    for (int64_t r = 0; r < rows.extent.rows; ++r) {
      const float* row = rows.data + r * rows.pitch;
      to = std::partial_sum(row, row + rows.extent.columns, to);
    }
  }

  void reduce(const FloatRows& rows, float* to) const {
    const Reduction reduction = row_.kind == Row::Kind::kMax   ? Reduction::kMax
                                : row_.kind == Row::Kind::kMin ? Reduction::kMin
                                                               : Reduction::kSum;
    loops_.reduce(rows, reduction, to);
    if (row_.kind != Row::Kind::kMean) return;
    for (int64_t r = 0; r < rows.extent.rows; ++r) to[r] /= static_cast<float>(rows.extent.columns);
  }

  const Row& row_;
  Evaluator evaluator_;
  const RowLoops& loops_;
  Decoding decoding_;
};

}  // namespace

std::unique_ptr<CpuKernel> prepare_row(const Layer& layer, Isa isa) {
  return std::make_unique<RowKernel>(layer, isa);
}

}  // namespace octavo::cpu
