// Resize and Pad, a *line* at a time: all positions of one resampled axis, the rows, by all of one untouched
// axis, the columns. In channels-last memory that is one row of an image.
#include <cstring>

#include "backends/cpu/direct/evaluator.h"
#include "backends/cpu/direct/families.h"
#include "plan/reference.h"

namespace octavo::cpu {
namespace {

// A resampled axis, with its tables at hand.
struct Table {
  int axis, taps;
  const int32_t* positions;
  const float* weights;

  bool fills(int64_t at) const {
    return std::any_of(positions + at * taps, positions + (at + 1) * taps, [](int32_t p) { return p < 0; });
  }
};

// Neighbouring rows that all get the fill value, or none of which do.
struct Stretch {
  Range rows;
  bool fills;
};

class Lines final : public Block {
 public:
  Lines(const Resample& resample, const Call& call) : Block({}), input_(call.inputs[0]) {
    const View& output = call.outputs[0];
    for (const Resample::Axis& axis : resample.axes) {
      outer.push_back({axis.axis, axis.taps, static_cast<const int32_t*>(call.inputs[axis.positions].data),
                       axis.taps > 1 ? static_cast<const float*>(call.inputs[axis.weights].data) : nullptr});
    }
    // The order of the sums is fixed, with the last innermost. Selections commute with everything.
    auto rows = outer.begin();
    for (auto table = outer.begin(); table != outer.end(); ++table) {
      const bool nearer = std::abs(output.strides[table->axis]) < std::abs(output.strides[rows->axis]);
      if (table->taps > 1 || (rows->taps == 1 && nearer)) rows = table;
    }
    inner = *rows;
    outer.erase(rows);
    choose_columns(output);
    extent = {output.shape[inner.axis], column_axis_ == kNone ? 1 : output.shape[column_axis_]};
    shape_ = output.shape;
    shape_[inner.axis] = 1;
    if (column_axis_ != kNone) shape_[column_axis_] = 1;
    for (int64_t row = 0; row < extent.rows; ++row) {
      const bool fills = inner.fills(row);
      if (stretches.empty() || stretches.back().fills != fills) stretches.push_back({{row, row}, fills});
      ++stretches.back().rows.end;
    }
  }

  // Makes this each line of the worker's share in turn.
  template <class Visit>
  void for_each_line(const Worker& worker, Visit visit) {
    const Range share = worker.share(element_count(shape_));
    index.resize(shape_.size());
    for (int64_t axis = std::ssize(shape_) - 1, rest = share.begin; axis >= 0; rest /= shape_[axis--]) {
      index[axis] = rest % shape_[axis];
    }
    for (int64_t line = share.begin; line < share.end; ++line, next_index(index, shape_)) visit();
  }

  bool fills() const {
    return std::ranges::any_of(outer, [&](const Table& table) { return table.fills(index[table.axis]); });
  }

  // In the input, of the axes that are not resampled.
  int64_t untouched_offset() const {
    int64_t offset = offset_of(index, input_.strides);
    for (const Table& table : outer) offset -= index[table.axis] * input_.strides[table.axis];
    return offset;
  }

  int64_t tap_offset(const Table& table, int tap) const {
    return table.positions[index[table.axis] * table.taps + tap] * input_.strides[table.axis];
  }

  Plane plane_at(const View& view, int64_t offset) const {
    return {address_of(view, offset), view.strides[inner.axis],
            column_axis_ == kNone ? 1 : view.strides[column_axis_]};
  }

  Plane plane(const View& view) const override { return plane_at(view, offset_of(index, view.strides)); }

  Table inner{};
  std::vector<Table> outer;
  std::vector<Stretch> stretches;
  Extents index;  // In the output.

 private:
  void choose_columns(const View& output) {
    int64_t nearest = std::abs(output.strides[inner.axis]);
    if (output.shape[inner.axis] == 1) nearest = INT64_MAX;
    for (int axis = 0; axis < static_cast<int>(output.shape.size()); ++axis) {
      const bool resampled = axis == inner.axis || std::ranges::count(outer, axis, &Table::axis) > 0;
      if (resampled || output.shape[axis] == 1 || std::abs(output.strides[axis]) > nearest) continue;
      nearest = std::abs(output.strides[axis]);
      column_axis_ = axis;
    }
  }

  const View& input_;
  int column_axis_ = kNone;
  Extents shape_;  // The output's, with 1 for the rows and columns.
};

class SelectKernel final : public CpuKernel {
 public:
  SelectKernel(const Layer& layer, Isa isa) : resample_(*layer.as<Resample>()), loops_(loops_for(isa)) {
    for (const Operand& output : layer.outputs) {
      void* fill = &fills_.emplace_back();
      if (is_8bit(output.dtype)) {
        store_element(output, fill, 0, resample_.fill);
      } else {
        const Tensor value = cast(float_tensor({}, {resample_.fill}), output.dtype);
        std::memcpy(fill, value.data(), value.bytes());
      }
    }
  }

  void run(const Call& call, Worker& worker) const override {
    Lines lines(resample_, call);
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      const View& output = call.outputs[i];
      const int bytes = element_bytes(output.dtype);
      uint64_t value = fills_[i];
      const Plane fill{reinterpret_cast<char*>(&value), 0, 0};
      Plane previous{};
      int64_t previous_offset = 0;
      lines.for_each_line(worker, [&] {
        const Plane to = lines.plane(output);
        if (lines.fills()) return loops_.copy(bytes, lines.extent, fill, to);
        int64_t offset = lines.untouched_offset();
        for (const Table& table : lines.outer) offset += lines.tap_offset(table, 0);
        // Enlarging repeats whole lines, which are quicker to copy than to select again.
        if (previous.data != nullptr && offset == previous_offset)
          return loops_.copy(bytes, lines.extent, previous, to);
        Plane from = lines.plane_at(call.inputs[0], offset);
        for (const auto& [rows, fills] : lines.stretches) {
          const Piece piece{rows.begin, 0, {rows.size(), lines.extent.columns}};
          from.rows = lines.inner.positions + rows.begin;
          loops_.copy(bytes, piece.extent, fills ? fill : from, piece.of(to, output.dtype));
        }
        previous = to;
        previous_offset = offset;
      });
    }
  }

 private:
  const Resample& resample_;
  const Loops& loops_;
  std::vector<uint64_t> fills_;  // Each output's element.
};

// One thread's lines of floats. Those resampled along the inner axis are kept, because the next output line
// mostly needs the same ones.
class Interpolator {
 public:
  Interpolator(const Lines& lines, const View& input, const Decoding& decoding, const Loops& loops,
               Worker& worker)
      : lines_(lines),
        input_(input),
        decoding_(decoding),
        loops_(loops),
        count_(lines.extent.rows * lines.extent.columns),
        pitch_(round_up(count_, kMaxLanes) + kMaxLanes) {
    int64_t kept = 1, partial = 1;
    for (const Table& table : lines.outer) {
      kept *= table.taps;
      // Each tap of an axis needs a sum of its own over the axes after it.
      partial += &table == &lines.outer.back() ? 0 : table.taps;
      taps_.emplace_back(table.taps);
    }
    kept_.resize(kept);
    const int64_t source = input.shape[lines.inner.axis] * lines.extent.columns + kMaxLanes;
    memory_ = reinterpret_cast<float*>(worker.scratch(((kept + partial) * pitch_ + source) * sizeof(float)));
    partial_ = memory_ + kept * pitch_;
    source_ = partial_ + partial * pitch_;
  }

  // The current line. Rows that get the fill value hold anything.
  float* interpolate() { return sum_from(0, lines_.untouched_offset(), partial_, partial_ + pitch_); }

 private:
  struct Kept {
    int64_t offset = 0, last_use = 0;
  };

  // Returns `to` or a kept line. `spare` is followed by room for the deeper sums.
  float* sum_from(size_t level, int64_t offset, float* to, float* spare) {
    if (level == lines_.outer.size()) return resampled(offset);
    const Table& table = lines_.outer[level];
    if (table.taps == 1) return sum_from(level + 1, offset + lines_.tap_offset(table, 0), to, spare);
    for (int tap = 0; tap < table.taps; ++tap) {
      taps_[level][tap] = sum_from(level + 1, offset + lines_.tap_offset(table, tap), spare + tap * pitch_,
                                   spare + table.taps * pitch_);
    }
    loops_.weighted_sum(taps_[level].data(), table.weights + lines_.index[table.axis] * table.taps,
                        table.taps, to, count_);
    return to;
  }

  // As many are kept as one output line reads, so the one longest unused is none of those.
  float* resampled(int64_t offset) {
    auto entry =
        std::ranges::find_if(kept_, [&](const Kept& k) { return k.last_use > 0 && k.offset == offset; });
    const bool known = entry != kept_.end();
    if (!known) entry = std::ranges::min_element(kept_, {}, &Kept::last_use);
    *entry = {offset, ++clock_};
    float* line = memory_ + (entry - kept_.begin()) * pitch_;
    if (!known) resample(lines_.plane_at(input_, offset), line);
    return line;
  }

  void resample(const Plane& from, float* line) const {
    const Table& table = lines_.inner;
    const int64_t columns = lines_.extent.columns;
    if (input_.shape[table.axis] == 0) return;
    load_plane(loops_, decoding_, {input_.shape[table.axis], columns}, from, source_);
    if (table.taps > 1) {
      return loops_.blend_rows({source_, table.positions, table.weights, table.taps, lines_.extent, line});
    }
    for (const auto& [rows, fills] : lines_.stretches) {
      if (fills) continue;
      loops_.copy(sizeof(float), {rows.size(), columns},
                  {reinterpret_cast<char*>(source_), columns, 1, table.positions + rows.begin},
                  dense_plane(line + rows.begin * columns, columns));
    }
  }

  const Lines& lines_;
  const View& input_;
  const Decoding& decoding_;
  const Loops& loops_;
  int64_t count_, pitch_, clock_ = 0;
  std::vector<Kept> kept_;
  std::vector<std::vector<const float*>> taps_;
  float *memory_, *partial_, *source_;
};

class InterpolateKernel final : public CpuKernel {
 public:
  InterpolateKernel(const Layer& layer, Isa isa)
      : resample_(*layer.as<Resample>()), evaluator_(layer, isa), decoding_(decoding_of(layer.inputs[0])) {}

  void run(const Call& call, Worker& worker) const override {
    Lines lines(resample_, call);
    Interpolator interpolator(lines, call.inputs[0], decoding_, evaluator_.loops(), worker);
    float fill = resample_.fill;
    const int64_t columns = lines.extent.columns;
    lines.for_each_line(worker, [&] {
      if (lines.fills()) return evaluator_.run(call, lines, {}, {reinterpret_cast<char*>(&fill), 0, 0});
      float* line = interpolator.interpolate();
      for (const auto& [rows, fills] : lines.stretches) {
        if (fills) std::fill(line + rows.begin * columns, line + rows.end * columns, fill);
      }
      evaluator_.run(call, lines, {}, dense_plane(line, columns));
    });
  }

 private:
  const Resample& resample_;
  Evaluator evaluator_;
  Decoding decoding_;
};

}  // namespace

std::unique_ptr<CpuKernel> prepare_resample(const Layer& layer, Isa isa) {
  if (layer.as<Resample>()->axes.empty()) return prepare_map(layer, isa);
  if (copies_bits(layer)) return std::make_unique<SelectKernel>(layer, isa);
  return std::make_unique<InterpolateKernel>(layer, isa);
}

}  // namespace octavo::cpu
