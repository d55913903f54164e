// Threads take directions and samples, which never meet. Those that are left over share the hidden units of
// each round. A piece of a round, some samples by some units, goes through the cell's steps as flat arrays.
#include "backends/cpu/nodes/recurrence.h"

#include "backends/cpu/direct/evaluator.h"
#include "backends/cpu/direct/row_loops.h"
#include "backends/cpu/nodes/lockstep.h"
#include "ops/recurrent.h"
#include "plan/reference.h"

namespace octavo::cpu {
namespace {

// Weights are packed as [direction][gate][panel][depth][kPanelUnits].
constexpr int64_t kPanelUnits = 64;
constexpr int64_t kCellSamples = 12, kCellPiece = kCellSamples * kPanelUnits;
constexpr int kMostSharers = 64;

class RecurrenceKernel final : public CpuKernel {
 public:
  RecurrenceKernel(const Layer& layer, Isa isa)
      : layer_(layer),
        node_(*layer.as<NodeCall>()),
        cells_(Recurrence::cells(node_.node)),
        loops_(loops_for(isa)),
        row_loops_(row_loops_for(isa)),
        directions_(std::ssize(cells_)),
        gates_(cells_[0].gates()),
        units_(operand(Recurrence::kWeights).shape[2].value()),
        panels_(divide_up(units_, kPanelUnits)) {
    for (const Cell& cell : cells_)
      for (const Cell::Round& round : cell.rounds)
        slots_ = std::max(slots_, Cell::kFirstStep + std::ssize(round.steps));
    if (!node_.node.attributes.has(Recurrence::kConstantWeights)) return;
    const Tensor weights = cast(node_.node.attributes.tensor(Recurrence::kConstantWeights), DType::kFloat32);
    packed_ = Tensor(DType::kFloat32, {all_panels() * panel_size()});
    pack(view_of(weights), {}, {0, all_panels()}, packed_.values<float>().data());
  }

  // Setting up, the steps, and storing the last states.
  int phases() const override { return 3; }

  size_t workspace_bytes(std::span<const View> /*inputs*/, std::span<const View> outputs) const override {
    const int64_t floats = 3 * element_count(outputs[1].shape) + (packed_ ? 0 : all_panels() * panel_size());
    return kMostSharers * sizeof(Progress) + floats * sizeof(float);
  }

  void run(const Call& call, Worker& worker) const override {
    if (worker.phase == 1) return run_steps(call, worker);
    const int64_t batch = call.outputs[1].shape[1];
    const Range rows = worker.share(directions_ * batch);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      if (worker.phase == 0) {
        load_states(call, row / batch, row % batch);
      } else {
        store_states(call, row / batch, row % batch);
      }
    }
    if (worker.phase != 0) return;
    if (worker.index == 0)
      std::uninitialized_value_construct_n(static_cast<Progress*>(call.workspace), kMostSharers);
    if (!packed_) {
      pack(view(call, Recurrence::kWeights), decoding_of(operand(Recurrence::kWeights)),
           worker.share(all_panels()), weights_of(call));
    }
  }

 private:
  // Rounds multiply states 0 and 1 in turn, and write the other.
  static constexpr int kKeptState = 2;

  struct Part {
    int64_t direction, round;  // Rounds count through all steps.
    Range samples, units;
  };

  bool has(size_t input) const { return node_.node.input(input) != kNone; }
  const Operand& operand(size_t input) const { return layer_.inputs[node_.inputs[input]]; }
  const View& view(const Call& call, size_t input) const { return call.inputs[node_.inputs[input]]; }
  int64_t all_panels() const { return directions_ * gates_ * panels_; }
  int64_t panel_size() const { return units_ * kPanelUnits; }
  int64_t rounds_of(const Call& call) const {
    return call.outputs[0].shape[0] * std::ssize(cells_[0].rounds);
  }

  // The workspace holds the slices' progress, then weights that come at run time, then the states.
  static float* floats_of(const Call& call) {
    return reinterpret_cast<float*>(static_cast<Progress*>(call.workspace) + kMostSharers);
  }
  float* weights_of(const Call& call) const {
    return packed_ ? packed_.values<float>().data() : floats_of(call);
  }
  float* state(const Call& call, int64_t which, int64_t direction, int64_t sample) const {
    return floats_of(call) + (packed_ ? 0 : all_panels() * panel_size()) +
           ((which * directions_ + direction) * call.outputs[1].shape[1] + sample) * units_;
  }

  void pack(const View& weights, const Decoding& decoding, Range panels, float* to) const {
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const int64_t first = panel % panels_ * kPanelUnits, row = panel / panels_ % gates_ * units_ + first;
      const Plane from{address_of(weights, offset_of({panel / panels_ / gates_, row, 0}, weights.strides)),
                       weights.strides[2], weights.strides[1]};
      std::fill_n(to + panel * panel_size(), panel_size(), 0.0f);
      load_rows(loops_, decoding, {units_, std::min(kPanelUnits, units_ - first)}, from,
                to + panel * panel_size(), kPanelUnits);
    }
  }

  int64_t length_of(const Call& call, int64_t sample) const {
    if (!has(Recurrence::kLengths)) return call.outputs[0].shape[0];
    const View& lengths = view(call, Recurrence::kLengths);
    return static_cast<const int32_t*>(lengths.data)[sample * lengths.strides[0]];
  }

  // Rows along the input's last axis: one for each sample, or else the same again. An omitted input gives
  // zeros.
  void load(const Call& call, size_t input, std::array<int64_t, 3> first, bool by_sample, Extent extent,
            float* to, int64_t pitch) const {
    if (!has(input)) {
      std::fill_n(to, extent.rows * pitch, 0.0f);
      return;
    }
    const View& from = view(call, input);
    const int64_t offset =
        first[0] * from.strides[0] + first[1] * from.strides[1] + first[2] * from.strides.back();
    load_rows(loops_, decoding_of(operand(input)), extent,
              {address_of(from, offset), by_sample ? from.strides[1] : 0, from.strides.back()}, to, pitch);
  }

  void store(const Call& call, size_t output, int64_t offset, Extent extent, const float* from,
             int64_t pitch) const {
    const View& to = call.outputs[output];
    const int64_t row_stride = to.strides[to.strides.size() - 2], column_stride = to.strides.back();
    if (to.dtype == DType::kFloat32)
      return loops_.copy(sizeof(float), extent, dense_plane(from, pitch),
                         {address_of(to, offset), row_stride, column_stride});
    for (int64_t r = 0; r < extent.rows; ++r)
      for (int64_t c = 0; c < extent.columns; ++c)
        store_element(layer_.outputs[output], to.data, offset + r * row_stride + c * column_stride,
                      from[r * pitch + c]);
  }

  void load_states(const Call& call, int64_t direction, int64_t sample) const {
    const int64_t length = length_of(call, sample);
    if (direction == 0 && sample == 0) report_bad_length(call);
    for (const int which : {0, kKeptState}) {
      float* to = state(call, which, direction, sample);
      load(call, which == 0 ? Recurrence::kInitialHidden : Recurrence::kInitialKept, {direction, sample, 0},
           true, {1, units_}, to, units_);
      if (length == 0) std::fill_n(to, units_, 0.0f);
    }
  }

  void report_bad_length(const Call& call) const {
    for (int64_t sample = 0; sample < call.outputs[1].shape[1]; ++sample)
      if (const int64_t length = length_of(call, sample); length < 0 || length > call.outputs[0].shape[0])
        *call.fault = {1, length};
  }

  void store_states(const Call& call, int64_t direction, int64_t sample) const {
    for (size_t output = 1; output < call.outputs.size(); ++output) {
      store(call, output, offset_of({direction, sample, 0}, call.outputs[output].strides), {1, units_},
            state(call, output == 1 ? rounds_of(call) % 2 : kKeptState, direction, sample), units_);
    }
  }

  void run_steps(const Call& call, Worker& worker) const {
    // Fewer samples than this leave a thread waiting for weights, and fewer products do not repay a meeting.
    constexpr int64_t kLeastSamples = 4, kLeastProducts = 1 << 16;
    const int64_t batch = call.outputs[1].shape[1];
    const int64_t threads = std::max<int64_t>(std::min(worker.count, kMostSharers) / directions_, 1);
    int64_t groups = std::clamp<int64_t>(batch / kLeastSamples, 1, threads);
    const int64_t products = batch / groups * gates_ * units_ * units_;
    int64_t slices = std::clamp<int64_t>(products / kLeastProducts, 1, std::min(threads / groups, panels_));
    slices = divide_up(panels_, divide_up(panels_, slices));
    if (slices == 1) groups = std::min(threads, batch);

    const int64_t tasks = directions_ * groups * slices;
    if (worker.index >= tasks) return;
    auto* slots = reinterpret_cast<float*>(worker.scratch(slots_ * kCellPiece * sizeof(float)));
    std::fill_n(slots, slots_ * kCellPiece, 0.0f);
    for (int64_t task = worker.index; task < tasks; task += worker.count) {
      const int64_t team = task / slices;
      const Range samples = Range{0, batch}.part(team % groups, groups);
      const std::span progress(static_cast<Progress*>(call.workspace) + team * slices, slices);
      run_in_lockstep(
          progress, static_cast<int>(task % slices), rounds_of(call), [&](int64_t round, int slice) {
            run_part(call, {team / groups, round, samples, Range{0, units_}.part(slice, slices, kPanelUnits)},
                     slots);
          });
    }
  }

  // The samples are innermost, so that they share the weights while those are in the cache.
  void run_part(const Call& call, const Part& part, float* slots) const {
    const int64_t height = std::min(kCellSamples, part.samples.size());
    const int64_t width = kCellPiece / height / kPanelUnits * kPanelUnits;
    for (int64_t unit = part.units.begin; unit < part.units.end; unit += width) {
      for (int64_t sample = part.samples.begin; sample < part.samples.end; sample += height) {
        run_piece(call,
                  {part.direction,
                   part.round,
                   {sample, std::min(sample + height, part.samples.end)},
                   {unit, std::min(unit + width, part.units.end)}},
                  slots);
      }
    }
  }

  void run_piece(const Call& call, const Part& piece, float* slots) const {
    const auto& [direction, count, samples, units] = piece;
    const Cell& cell = cells_[direction];
    const int64_t turn = count / std::ssize(cell.rounds), index = count % std::ssize(cell.rounds);
    const int64_t step = cell.reverse ? call.outputs[0].shape[0] - 1 - turn : turn;
    const Cell::Round& round = cell.rounds[index];
    const Extent extent{samples.size(), units.size()};
    const int64_t pitch = round_up(extent.columns, kMaxLanes), size = extent.rows * pitch;
    const auto slot = [&](int value) { return slots + value * size; };
    const auto own = [&](int64_t which) {
      return dense_plane(state(call, which, piece.direction, piece.samples.begin) + piece.units.begin,
                         units_);
    };

    for (int gate = 0; gate < round.gates; ++gate) {
      const int64_t row = (round.first_gate + gate) * units_ + units.begin;
      load(call, Recurrence::kProjected, {step, samples.begin, direction * gates_ * units_ + row}, true,
           extent, slot(Cell::kProjected + gate), pitch);
      load(call, Recurrence::kBias, {direction, 0, row}, false, extent, slot(Cell::kRecurrent + gate), pitch);
      multiply(call, piece, round.first_gate + gate, slot(Cell::kRecurrent + gate), pitch);
    }
    for (int gate = 0; has(Recurrence::kPeepholes) && gate < 3; ++gate) {
      load(call, Recurrence::kPeepholes, {direction, 0, gate * units_ + units.begin}, false, extent,
           slot(Cell::kPeepholes + gate), pitch);
    }
    loops_.copy(sizeof(float), extent, own((count - index) % 2), dense_plane(slot(Cell::kHidden), pitch));
    loops_.copy(sizeof(float), extent, own(kKeptState), dense_plane(slot(Cell::kKept), pitch));
    apply_steps(round, slots, size);

    // A sample that has ended, or not yet begun, keeps its states and gives zeros.
    const auto for_each_idle = [&](auto visit) {
      for (int64_t r = 0; r < extent.rows; ++r)
        if (step >= length_of(call, piece.samples.begin + r)) visit(r * pitch);
    };
    for_each_idle([&](int64_t at) {
      std::copy_n(slot(Cell::kHidden) + at, pitch, slot(round.passed) + at);
      if (round.kept != Cell::kKept) std::copy_n(slot(Cell::kKept) + at, pitch, slot(round.kept) + at);
    });
    loops_.copy(sizeof(float), extent, dense_plane(slot(round.passed), pitch), own((count + 1) % 2));
    loops_.copy(sizeof(float), extent, dense_plane(slot(round.kept), pitch), own(kKeptState));
    if (&round != &cell.rounds.back()) return;
    for_each_idle([&](int64_t at) { std::fill_n(slot(round.passed) + at, pitch, 0.0f); });
    const Extents& strides = call.outputs[0].strides;
    store(call, 0,
          step * strides[0] + direction * strides[1] + samples.begin * strides[2] + units.begin * strides[3],
          extent, slot(round.passed), pitch);
  }

  void multiply(const Call& call, const Part& piece, int64_t gate, float* sums, int64_t pitch) const {
    const float* weights = weights_of(call) + (piece.direction * gates_ + gate) * panels_ * panel_size();
    for (int64_t unit = piece.units.begin; unit < piece.units.end; unit += kPanelUnits) {
      row_loops_.multiply({.left = state(call, piece.round % 2, piece.direction, piece.samples.begin),
                           .left_row_stride = units_,
                           .left_depth_stride = 1,
                           .right = weights + unit * units_,
                           .right_pitch = kPanelUnits,
                           .sums = sums + (unit - piece.units.begin),
                           .sums_pitch = pitch,
                           .extent = {piece.samples.size(), std::min(kPanelUnits, piece.units.end - unit)},
                           .depth = units_,
                           .accumulates = true});
    }
  }

  void apply_steps(const Cell::Round& round, float* slots, int64_t size) const {
    float* to = slots + Cell::kFirstStep * size;
    for (const auto& [fn, from, alpha, beta] : round.steps) {
      const Argument arguments[] = {
          {slots + from[0] * size}, {slots + from[1] * size}, {slots + from[2] * size}};
      if (fn) {
        loops_.apply(*fn, arguments, alpha, beta, to, size);
      } else {
        std::fill_n(to, size, alpha);
      }
      to += size;
    }
  }

  const Layer& layer_;
  const NodeCall& node_;
  const std::vector<Cell> cells_;
  const Loops& loops_;
  const RowLoops& row_loops_;
  const int64_t directions_, gates_, units_, panels_;
  int64_t slots_ = 0;  // One for each of a round's values.
  Tensor packed_;      // Empty if the weights come at run time.
};

}  // namespace

bool is_recurrence(const Layer& layer) { return layer.as<NodeCall>()->node.is(Recurrence::kName); }

std::unique_ptr<CpuKernel> prepare_recurrence(const Layer& layer, Isa isa) {
  return std::make_unique<RecurrenceKernel>(layer, isa);
}

}  // namespace octavo::cpu
