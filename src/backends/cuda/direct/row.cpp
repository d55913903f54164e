#include <algorithm>

#include "backends/cuda/direct/direct.h"
#include "backends/cuda/direct/row_tactic.h"
#include "backends/cuda/packing/family.h"

namespace octavo::cuda {
namespace {

// The tactic itself, and then what stands in for it where its runs do not suit a call.
std::vector<RowTactic> variants_of(const RowProblem& problem, const std::string& name) {
  const RowTactic tactic = parse_row_tactic(problem, name);
  if (tactic.run == 1) return {tactic};
  return {tactic, single_elements(problem, tactic)};
}

Source source_for(const RowProblem& problem, const RowTactic& tactic) {
  const Layer& layer = problem.layer;
  const KeptInputs kept = kept_inputs(problem, tactic);
  const int64_t length = problem.constant_length();
  const bool stores_codes =
      std::ranges::any_of(layer.outputs, [](const Operand& output) { return is_8bit(output.dtype); });
  const std::string config =
      walk_config(layer, problem.steps.loads, {problem.loops, tactic.run}) +
      type_alias("Input", device_type(layer.inputs[0].dtype)) +
      constant("kInputAccess", access_of(layer.inputs[0], problem.loops[0])) +
      constant("kKind", static_cast<int>(problem.row.kind)) + constant("kAlong", problem.along) +
      constant("kLength", length <= tactic.chunk() ? length : 0) + constant("kLanes", tactic.lanes) +
      constant("kPieces", tactic.pieces) + constant("kRows", tactic.rows) +
      constant("kAcross", tactic.across) + constant("kPersistent", kept.resident_blocks > 0) +
      constants("kKept", kept.flags) + constant("kEvictsInput", tactic.evicts) +
      constant("kEvictsFloats", tactic.evicts && stores_codes) + constant("kCounted", layer.starts != kNone);
  Source source = instantiate(
      {"row", "row", "RowParams", tactic.threads(), config, problem.steps.text, kept.resident_blocks});
  source.prefers_cache = tactic.large_cache;
  return source;
}

class RowKernel : public CudaKernel {
 public:
  RowKernel(const Layer& layer, const std::string& name, std::vector<Function> functions) : problem_(layer) {
    for (const RowTactic& tactic : variants_of(problem_, name))
      variants_.push_back(
          {tactic, kept_inputs(problem_, tactic).resident_blocks, std::move(functions[variants_.size()])});
    walk_ = {problem_.loops, variants_[0].tactic.run};
  }

  void enqueue(const Call& call, Stream& stream) const override {
    const Layer& layer = problem_.layer;
    RowParams params{.reverse = stream.take_reverse_turn(call, call.inputs[0]),
                     .epsilon = problem_.row.epsilon,
                     .codes = dequantizer_of(layer.inputs[0]),
                     .input = bind_operand(walk_, call.inputs[0]),
                     .constants = problem_.steps.constants};
    int64_t length = 1, rows = 1;
    for (int loop = 0; loop < std::ssize(walk_.loops); ++loop) {
      const int64_t extent = checked_count(layer, extent_of(walk_.loops[loop], call.inputs[0].shape));
      params.extents[loop] = Divisor::of(std::max<int64_t>(extent, 1));
      (loop < problem_.along ? length : rows) *= extent;
    }
    params.length = checked_count(layer, length);
    params.rows = checked_count(layer, rows);
    params.token_count = token_count(layer, call);
    if (layer.starts != kNone) params.token_rows = rows / (call.inputs[0].shape[0] * call.inputs[0].shape[1]);
    params.inverse_length = 1 / static_cast<float>(std::max<int64_t>(length, 1));
    bind_stores(layer, walk_, call, params.stores, params.quantizers);
    bind_loads(walk_, problem_.steps.loads, call, params.loads);

    const Variant& variant = runs_suit(params) ? variants_.front() : variants_.back();
    int64_t blocks = divide_up(rows, variant.tactic.rows);
    // One wave, in which all blocks take about as many turns.
    if (const int wave = variant.resident_blocks * stream.chip().multiprocessors; wave > 0)
      blocks = divide_up(blocks, divide_up(blocks, wave));
    stream.launch(variant.function, {.grid = {blocks, 1, 1}, .threads = variant.tactic.threads()}, params);
  }

 private:
  struct Variant {
    RowTactic tactic;
    int resident_blocks;
    Function function;
  };

  bool runs_suit(const RowParams& params) const {
    if (params.extents[0].value % walk_.run != 0 || !params.input.aligned) return false;
    const auto suits = [](const Walked& operand) { return operand.aligned || operand.strides[0] == 0; };
    return problem_.row.reduces() ||
           (std::ranges::all_of(params.stores, suits) && std::ranges::all_of(params.loads, suits));
  }

  RowProblem problem_;
  std::vector<Variant> variants_;
  Walk walk_;
};

class RowFamily : public Family {
  std::string_view name() const override { return "row"; }

  Candidates candidates(const Layer& layer, const Bindings& typical, const Chip& chip) const override {
    if (layer.as<Row>() == nullptr) return {};
    Candidates listed = names_of(row_tactics(RowProblem(layer), typical, chip));
    if (listed.tactics.empty()) listed.why_none = why_too_wide();
    return listed;
  }

  std::vector<Source> sources(const Layer& layer, const std::string& name,
                              const Chip& /*chip*/) const override {
    if (layer.as<Row>() == nullptr) refuse_tactic(layer, name);
    const RowProblem problem(layer);
    std::vector<Source> sources;
    for (const RowTactic& tactic : variants_of(problem, name)) sources.push_back(source_for(problem, tactic));
    return sources;
  }

  std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& name,
                                      std::vector<Function> functions,
                                      const Device& /*device*/) const override {
    return std::make_unique<RowKernel>(layer, name, std::move(functions));
  }
};

}  // namespace

const Family& row_family() {
  static const RowFamily family;
  return family;
}

}  // namespace octavo::cuda
