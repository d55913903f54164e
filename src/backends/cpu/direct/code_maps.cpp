// Maps from 8-bit tensors to an 8-bit tensor that are done in one pass, with no floats stored between.
#include "backends/cpu/direct/families.h"
#include "backends/cpu/direct/sheets.h"
#include "plan/reference.h"

namespace octavo::cpu {
namespace {

// One piece of a tensor as a dense run: where it lies if it is one, and else in a buffer.
class CodeRun {
 public:
  CodeRun(const Loops& loops, const Sheets& sheets, const Piece& piece, const View& view)
      : loops_(loops),
        extent_(piece.extent),
        plane_(piece.of(sheets.plane(view), view.dtype)),
        buffered_(!is_dense(extent_, plane_)) {}

  uint8_t* data() { return buffered_ ? buffer_ : reinterpret_cast<uint8_t*>(plane_.data); }

  const uint8_t* read() {
    if (buffered_) loops_.copy(1, extent_, plane_, dense_plane(buffer_, extent_.columns));
    return data();
  }

  void write_back() {
    if (buffered_) loops_.copy(1, extent_, dense_plane(buffer_, extent_.columns), plane_);
  }

 private:
  alignas(64) uint8_t buffer_[kPieceElements];
  const Loops& loops_;
  Extent extent_;
  Plane plane_;
  bool buffered_;
};

template <class Visit>
void for_each_piece_of(const Call& call, const Worker& worker, Visit visit) {
  Sheets sheets(call);
  sheets.for_each_block(worker, [&] {
    for_each_piece(sheets.extent, sheets.transposes, kPieceElements,
                   [&](const Piece& piece) { visit(sheets, piece); });
  });
}

// With one input, any steps are a table of 256 codes.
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
    for_each_piece_of(call, worker, [&](const Sheets& sheets, const Piece& piece) {
      CodeRun from(loops_, sheets, piece, call.inputs[0]), to(loops_, sheets, piece, call.outputs[0]);
      loops_.look_up(table_.data(), from.read(), to.data(), piece.size());
      to.write_back();
    });
  }

 private:
  const Loops& loops_;
  std::array<uint8_t, 256> table_{};
};

// Residual sums and squeeze-and-excitation, with the inputs that play each part.
struct Pattern {
  GatedSum sum{};
  int x = kNone, gate = kNone, addend = kNone;
};

class Matcher {
 public:
  explicit Matcher(const Layer& layer) : layer_(layer) {}

  std::optional<Pattern> match() const {
    const Stores stores = stores_of(layer_);
    std::optional<Pattern> found = gated(stores.values[0]);
    for (const auto& [first, second] : both_ways(stores.values[0], Fn::kAdd)) {
      if (found || input_of(second) == kNone) continue;
      found = input_of(first) != kNone ? Pattern{.x = input_of(first)} : gated(first);
      if (found) found->addend = input_of(second);
    }
    if (!found) return {};
    GatedSum& sum = found->sum;
    sum.adds = found->addend != kNone;
    sum.x = decoding_of(layer_.inputs[found->x]);
    if (sum.adds) sum.addend = decoding_of(layer_.inputs[found->addend]);
    sum.result = stores.encodings[0];
    const double bound = largest(found->x) * (largest(found->gate) + 1) + largest(found->addend);
    return bound < 1e30 && bound * std::abs(sum.result.inverse_scale) < 1e9 ? found : std::nullopt;
  }

 private:
  double largest(int input) const {
    return input == kNone ? 0 : 255.0 * std::abs(layer_.inputs[input].scale);
  }

  int input_of(int value) const {
    if (value == 0) return 0;
    const Step& step = layer_.steps[value - 1];
    return step.kind == Step::Kind::kLoad ? step.input : kNone;
  }

  // The arguments in either order, if the value is that function's.
  std::vector<std::array<int, 2>> both_ways(int value, Fn fn) const {
    if (value == 0) return {};
    const Step& step = layer_.steps[value - 1];
    if (step.kind != Step::Kind::kApply || step.fn != fn) return {};
    return {{step.arguments[0], step.arguments[1]}, {step.arguments[1], step.arguments[0]}};
  }

  // With the given x if there is one. Otherwise the factor that broadcasts is the gate.
  std::optional<Pattern> product(int value, int x) const {
    std::optional<Pattern> found;
    for (const auto& [first, second] : both_ways(value, Fn::kMul)) {
      const Pattern pattern{{Gating::kProduct}, input_of(first), input_of(second)};
      if (pattern.x == kNone || pattern.gate == kNone || (x != kNone && pattern.x != x)) continue;
      if (!found || broadcasts(pattern.gate) > broadcasts(found->gate)) found = pattern;
    }
    return found;
  }

  std::optional<Pattern> gated(int value) const {
    for (const auto& [first, second] : both_ways(value, Fn::kAdd)) {
      if (input_of(second) == kNone) continue;
      if (std::optional<Pattern> found = product(first, input_of(second))) {
        found->sum.gating = Gating::kProductPlusX;
        return found;
      }
    }
    return product(value, kNone);
  }

  int64_t broadcasts(int input) const { return std::ranges::count(layer_.inputs[input].strides, Dim(0)); }

  const Layer& layer_;
};

class SumKernel final : public CpuKernel {
 public:
  SumKernel(const Layer& layer, const Pattern& pattern, Isa isa)
      : loops_(loops_for(isa)),
        pattern_(pattern),
        gate_(pattern.gate == kNone ? Decoding{} : decoding_of(layer.inputs[pattern.gate])) {}

  void run(const Call& call, Worker& worker) const override {
    // A gate that is the same for all rows is converted once, and serves piece after piece.
    alignas(64) float gates[kPieceElements + kMaxLanes];
    const char* held = nullptr;
    Extent held_extent{};
    for_each_piece_of(call, worker, [&](const Sheets& sheets, const Piece& piece) {
      if (pattern_.gate != kNone) {
        const Plane plane = piece.of(sheets.plane(call.inputs[pattern_.gate]), gate_.dtype);
        const bool reusable = plane.row_stride == 0 && plane.data == held &&
                              piece.extent.columns == held_extent.columns &&
                              piece.extent.rows <= held_extent.rows;
        if (!reusable) {
          load_plane(loops_, gate_, piece.extent, plane, gates);
          held = plane.data;
          held_extent = piece.extent;
        }
      }
      CodeRun x(loops_, sheets, piece, call.inputs[pattern_.x]), to(loops_, sheets, piece, call.outputs[0]);
      CodeRun addend(loops_, sheets, piece, call.inputs[pattern_.sum.adds ? pattern_.addend : pattern_.x]);
      loops_.gated_sum(pattern_.sum, x.read(), gates, pattern_.sum.adds ? addend.read() : nullptr, to.data(),
                       piece.size());
      to.write_back();
    });
  }

 private:
  const Loops& loops_;
  Pattern pattern_;
  Decoding gate_;
};

}  // namespace

std::optional<std::string> code_map_tactic(const Layer& layer) {
  const auto codes = [](const Operand& operand) { return is_8bit(operand.dtype); };
  if (layer.outputs.size() > 1 || !codes(layer.outputs[0]) || !std::ranges::all_of(layer.inputs, codes))
    return {};
  if (layer.inputs.size() == 1) return "table";
  if (Matcher(layer).match()) return "sum";
  return {};
}

std::unique_ptr<CpuKernel> prepare_code_map(const Layer& layer, Isa isa) {
  if (layer.inputs.size() == 1) return std::make_unique<TableKernel>(layer, isa);
  return std::make_unique<SumKernel>(layer, Matcher(layer).match().value(), isa);
}

}  // namespace octavo::cpu
