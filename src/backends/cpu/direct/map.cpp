// A Map of any rank and strides, as a stack of rectangles. Their columns run along the first output's memory,
// and their rows along that of an operand which is laid out otherwise, if there is one.
#include "backends/cpu/direct/evaluator.h"
#include "backends/cpu/direct/families.h"
#include "plan/reference.h"

namespace octavo::cpu {
namespace {

// Neighbouring axes that every operand walks as one. `innermost` has their stride.
struct Axis {
  int64_t extent = 1;
  int innermost = kNone;

  int64_t stride(const View& view) const { return innermost == kNone ? 0 : view.strides[innermost]; }
};

template <class Test>
bool any_operand(const Call& call, Test test) {
  return std::ranges::any_of(call.inputs, test) || std::ranges::any_of(call.outputs, test);
}

// Innermost first, and at least two.
std::vector<Axis> coalesced_axes(const Call& call) {
  const View& output = call.outputs[0];
  std::vector<Axis> axes;
  axes.reserve(output.shape.size() + 2);
  for (int axis = 0; axis < static_cast<int>(output.shape.size()); ++axis) {
    if (output.shape[axis] == 1) continue;
    const auto is_outer = [&](const Axis& other) {
      return std::abs(other.stride(output)) > std::abs(output.strides[axis]);
    };
    axes.insert(std::ranges::find_if(axes, is_outer), {output.shape[axis], axis});
  }
  for (size_t i = 0; i + 1 < axes.size();) {
    const Axis inner = axes[i], outer = axes[i + 1];
    if (any_operand(call, [&](const View& view) {
          return outer.stride(view) != inner.stride(view) * inner.extent;
        })) {
      ++i;
    } else {
      axes[i].extent *= outer.extent;
      axes.erase(axes.begin() + static_cast<ptrdiff_t>(i) + 1);
    }
  }
  if (axes.size() < 2) axes.resize(2);
  return axes;
}

// Axes 0 and 1 are the columns and rows, and the rest number the sheets.
class Sheets final : public Block {
 public:
  explicit Sheets(const Call& call) : Block({}), axes_(coalesced_axes(call)) {
    for (size_t i = 1; i < axes_.size() && !transposes; ++i) {
      transposes = any_operand(call, [&](const View& view) {
        return axes_[i].stride(view) == 1 && std::abs(axes_[0].stride(view)) > 1;
      });
      if (transposes) std::rotate(&axes_[1], &axes_[i], &axes_[i] + 1);
    }
  }

  // Makes this each block of the worker's share in turn.
  template <class Visit>
  void for_each_block(const Worker& worker, Visit visit) {
    const int64_t columns = axes_[0].extent, rows = axes_[1].extent;
    int64_t sheets = 1;
    for (size_t i = 2; i < axes_.size(); ++i) sheets *= axes_[i].extent;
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

  Plane plane(const View& view) const override {
    const int64_t row_stride = axes_[1].stride(view), column_stride = axes_[0].stride(view);
    int64_t offset = row_ * row_stride + column_ * column_stride;
    for (int64_t i = 2, rest = sheet_; rest > 0; rest /= axes_[i++].extent) {
      offset += rest % axes_[i].extent * axes_[i].stride(view);
    }
    return {address_of(view, offset), row_stride, column_stride};
  }

 private:
  std::vector<Axis> axes_;
  int64_t sheet_ = 0, row_ = 0, column_ = 0;
};

class CopyKernel final : public CpuKernel {
 public:
  explicit CopyKernel(Isa isa) : loops_(loops_for(isa)) {}

  void run(const Call& call, Worker& worker) const override {
    const DType dtype = call.inputs[0].dtype;
    Sheets sheets(call);
    sheets.for_each_block(worker, [&] {
      for (const View& output : call.outputs) {
        const Plane from = sheets.plane(call.inputs[0]), to = sheets.plane(output);
        const auto copy = [&](const Piece& piece) {
          loops_.copy(element_bytes(dtype), piece.extent, piece.of(from, dtype), piece.of(to, dtype));
        };
        if (sheets.transposes) {
          for_each_piece(sheets.extent, true, 2 * kPieceElements, copy);
        } else {
          copy({0, 0, sheets.extent});
        }
      }
    });
  }

 private:
  const Loops& loops_;
};

class StepsKernel final : public CpuKernel {
 public:
  StepsKernel(const Layer& layer, Isa isa)
      : evaluator_(layer, isa), decoding_(decoding_of(layer.inputs[0])) {}

  void run(const Call& call, Worker& worker) const override {
    Sheets sheets(call);
    sheets.for_each_block(worker,
                          [&] { evaluator_.run(call, sheets, decoding_, sheets.plane(call.inputs[0])); });
  }

 private:
  Evaluator evaluator_;
  Decoding decoding_;
};

// From one 8-bit tensor to another, any steps are a table of 256 codes.
class TableKernel final : public CpuKernel {
 public:
  TableKernel(const Layer& layer, Isa isa) : loops_(loops_for(isa)) {
    std::array<uint8_t, 256> codes{};
    for (int i = 0; i < 256; ++i) codes[i] = i;
    const View from{codes.data(), layer.inputs[0].dtype, {256}, {1}};
    const View to{table_.data(), layer.outputs[0].dtype, {256}, {1}};
    run_reference(layer, {&from, 1}, {&to, 1});
  }

  void run(const Call& call, Worker& worker) const override {
    Sheets sheets(call);
    sheets.for_each_block(worker, [&] {
      const Plane from = sheets.plane(call.inputs[0]), to = sheets.plane(call.outputs[0]);
      for_each_piece(sheets.extent, sheets.transposes, kPieceElements, [&](const Piece& piece) {
        look_up(piece.extent, piece.of(from, DType::kUInt8), piece.of(to, DType::kUInt8));
      });
    });
  }

 private:
  void look_up(Extent extent, const Plane& from, const Plane& to) const {
    alignas(64) uint8_t codes[kPieceElements];
    const Plane dense = dense_plane(codes, extent.columns);
    const bool gathers = !is_dense(extent, from), scatters = !is_dense(extent, to);
    if (gathers) loops_.copy(1, extent, from, dense);
    loops_.look_up(table_.data(), gathers ? codes : reinterpret_cast<uint8_t*>(from.data),
                   scatters ? codes : reinterpret_cast<uint8_t*>(to.data), extent.rows * extent.columns);
    if (scatters) loops_.copy(1, extent, dense, to);
  }

  const Loops& loops_;
  std::array<uint8_t, 256> table_{};
};

}  // namespace

Tactics map_tactics(const Layer& layer) {
  if (copies_bits(layer)) return {"copy"};
  const bool bytes = layer.inputs.size() == 1 && layer.outputs.size() == 1 &&
                     is_8bit(layer.inputs[0].dtype) && is_8bit(layer.outputs[0].dtype);
  return {bytes ? "table" : "map"};
}

std::unique_ptr<CpuKernel> prepare_map(const Layer& layer, const std::string& tactic, Isa isa) {
  if (tactic == "copy") return std::make_unique<CopyKernel>(isa);
  if (tactic == "table") return std::make_unique<TableKernel>(layer, isa);
  return std::make_unique<StepsKernel>(layer, isa);
}

}  // namespace octavo::cpu
