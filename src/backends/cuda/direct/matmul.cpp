#include <algorithm>
#include <array>

#include "backends/cuda/direct/direct.h"
#include "backends/cuda/direct/walk.h"
#include "backends/cuda/steps.h"
#include "base/text.h"

namespace octavo::cuda {
namespace {

struct MatMulTile {
  int rows, columns;

  int threads() const { return rows * columns / 32; }
  std::string name() const { return fmt::format("{}x{}", rows, columns); }
};

std::vector<MatMulTile> all_tiles() { return {{64, 64}, {128, 64}, {32, 32}}; }

// A MatMul layer as its kernel sees it.
struct Problem {
  explicit Problem(const Layer& layer) : steps(generate_steps(layer)) {
    const int columns = static_cast<int>(layer.outputs[0].shape.size()) - 1, rows = columns - 1;
    Operands operands;
    size_t widest = 1;
    for (const Operand& output : layer.outputs) {
      operands.push_back(&output);
      widest = std::max(widest, size_of(output.dtype));
    }
    for (const int input : steps.loads) operands.push_back(&layer.inputs[input]);
    operands.insert(operands.end(), {layer.inputs.data(), &layer.inputs[1]});
    results = {.loops = {{columns}, {rows}}, .run = widest > 2 ? 4 : 8};
    for (Axes& axes : merge_axes(first_axes(rows), operands)) results.loops.push_back(std::move(axes));

    const bool halves = layer.precision == Precision::kFp16 && layer.inputs[0].dtype == DType::kFloat16 &&
                        layer.inputs[1].dtype == DType::kFloat16;
    in_floats = layer.precision != Precision::kInt8 && !halves;
    for (int i = 0; i < 2; ++i) {
      const Operand& input = layer.inputs[i];
      const int depth = i == 0 ? columns : rows, outer = i == 0 ? rows : columns;
      const auto has_runs = [&](int axis) { return input.strides[axis] == 1 && input.shape[axis] != 1; };
      along_depth[i] = has_runs(depth) || !has_runs(outer);
      factors[i] = {.loops = results.loops, .run = in_floats ? 4 : halves ? 8 : 16};
      factors[i].loops[0] = {along_depth[i] ? depth : outer};
      factors[i].loops[1] = {along_depth[i] ? outer : depth};
    }
  }

  bool fits() const {
    return results.loops.size() <= Loops::kMost && steps.loads.size() <= MapParams::kMostLoads;
  }

  StepCode steps;
  Walk results;
  std::array<Walk, 2> factors;
  std::array<bool, 2> along_depth{};  // Whether that factor's runs lie along the depth.
  bool in_floats = false;
};

class MatMulKernel : public CudaKernel {
 public:
  MatMulKernel(const Layer& layer, MatMulTile tile, Function function)
      : layer_(layer), problem_(layer), tile_(tile), function_(std::move(function)) {}

  void enqueue(const Call& call, Stream& stream) const override {
    const Walk& walk = problem_.results;
    MatMulParams params{{.loops = {.reverse = stream.take_reverse_turn(call, call.inputs[0])},
                         .constants = problem_.steps.constants}};
    Extents extents;
    for (const Axes& axes : walk.loops) extents.push_back(extent_of(axes, call.outputs[0].shape));
    const auto factor = [&](int i, int64_t outer) -> MatMulParams::Factor {
      return {bind_operand(problem_.factors[i], call.inputs[i]), dequantizer_of(layer_.inputs[i]),
              static_cast<int>(checked_count(layer_, outer))};
    };
    params.left = factor(0, extents[1]);
    params.right = factor(1, extents[0]);
    params.depth = static_cast<int>(checked_count(layer_, call.inputs[0].shape.back()));
    extents[0] = divide_up(extents[0], tile_.columns);
    extents[1] = divide_up(extents[1], tile_.rows);
    const int64_t blocks = checked_count(layer_, element_count(extents));
    std::ranges::transform(extents, params.loops.extents, Divisor::of);
    bind_stores(layer_, walk, call, params.stores, params.quantizers);
    bind_loads(walk, problem_.steps.loads, call, params.loads);
    stream.launch(function_, {.grid = {blocks, 1, 1}, .threads = tile_.threads()}, params);
  }

 private:
  const Layer& layer_;
  Problem problem_;
  MatMulTile tile_;
  Function function_;
};

class MatMulFamily : public Family {
  std::string_view name() const override { return "matmul"; }

  Candidates candidates(const Layer& layer, const Bindings& typical, const Chip& /*chip*/) const override {
    if (layer.as<MatMul>() == nullptr) return {};
    if (!Problem(layer).fits()) return {.why_none = why_too_wide()};
    const Extents shape = evaluate(layer.outputs[0].shape, typical);
    const int64_t rows = shape[shape.size() - 2], columns = shape.back();
    std::vector<MatMulTile> tiles = all_tiles();
    if (std::min(rows, columns) <= 32) std::swap(tiles.front(), tiles.back());
    std::erase_if(tiles,
                  [&](const MatMulTile& tile) { return tile.rows > std::max<int64_t>(2 * rows - 1, 64); });
    return names_of(tiles);
  }

  std::vector<Source> sources(const Layer& layer, const std::string& tactic,
                              const Chip& /*chip*/) const override {
    if (layer.as<MatMul>() == nullptr || !Problem(layer).fits()) refuse_tactic(layer, tactic);
    const MatMulTile tile = find_tactic(layer, tactic, all_tiles());
    const Problem problem(layer);
    const auto has_zero = [&](int i) {
      return layer.precision == Precision::kInt8 && layer.inputs[i].zero_point != 0;
    };
    const auto is_contiguous = [&](int i) {
      return access_of(layer.inputs[i], problem.factors[i].loops[0]) == kContiguous;
    };
    const std::string config =
        walk_config(layer, problem.steps.loads, problem.results) + constant("kRows", tile.rows) +
        constant("kColumns", tile.columns) + type_alias("Left", device_type(layer.inputs[0].dtype)) +
        type_alias("Right", device_type(layer.inputs[1].dtype)) + constant("kInFloats", problem.in_floats) +
        constant("kLeftHasZero", has_zero(0)) + constant("kRightHasZero", has_zero(1)) +
        constants("kAlongDepth", {problem.along_depth[0], problem.along_depth[1]}) +
        constants("kContiguousRuns", {is_contiguous(0), is_contiguous(1)});
    return {instantiate({"matmul", "matmul", "MatMulParams", tile.threads(), config, problem.steps.text})};
  }

  std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& tactic,
                                      std::vector<Function> functions,
                                      const Device& /*device*/) const override {
    return std::make_unique<MatMulKernel>(layer, find_tactic(layer, tactic, all_tiles()),
                                          std::move(functions[0]));
  }
};

}  // namespace

const Family& matmul_family() {
  static const MatMulFamily family;
  return family;
}

}  // namespace octavo::cuda
