#include "backends/cuda/attention/family.h"

#include "backends/cuda/attention/choice.h"
#include "backends/cuda/attention/kernels/params.h"
#include "backends/cuda/attention/source.h"
#include "backends/cuda/steps.h"

namespace octavo::cuda {
namespace attention {
namespace {

// An axis of one position gets the stride 0, whatever the view says.
Rows rows_of(const View& view) {
  const auto stride = [&](int axis) -> int64_t {
    return view.shape[axis] > 1 ? view.strides[axis] * static_cast<int64_t>(size_of(view.dtype)) : 0;
  };
  return {static_cast<char*>(view.data), stride(0), stride(1), stride(2)};
}

// Of Q, K, V or an output. Packed sequences may begin at any row.
Rows tokens_of(const View& view, bool packed) {
  Rows rows = rows_of(view);
  if (packed) rows.sequence = rows.row = view.strides[2] * static_cast<int64_t>(size_of(view.dtype));
  return rows;
}

// The map ends where the rows and the sequence do, so what lies beyond reads as 0. Of packed tokens, its
// "sequence" n is a window of as many rows as a padded sequence has, which ends before token n.
void map_rows(hopper::TensorMap& map, View view, int box_rows, bool packed) {
  const Rows rows = tokens_of(view, packed);
  if (packed) {
    view.data = rows.data - view.shape[2] * rows.row;
    view.shape[0] = view.shape[0] * view.shape[2] + 1;
  }
  const int64_t strides[] = {rows.row, rows.head, rows.sequence};
  uint64_t extents[4] = {static_cast<uint64_t>(view.shape[3])}, pitches[3];
  for (int i = 0; i < 3; ++i) {
    check(strides[i] >= 0, "attention's copy engine was given a negative stride");
    extents[i + 1] = strides[i] != 0 ? view.shape[2 - i] : 1;
    pitches[i] = strides[i] != 0 ? strides[i] : 16;
  }
  const int panel = panel_of(static_cast<int>(view.shape[3]));
  const uint32_t box[] = {static_cast<uint32_t>(panel), static_cast<uint32_t>(box_rows), 1, 1};
  const uint32_t steps[] = {1, 1, 1, 1};
  driver().encode_tiled(&map, MapType::kFloat16, 4, view.data, extents, pitches, box, steps,
                        MapInterleave::kNone, panel == 64 ? MapSwizzle::k128 : MapSwizzle::k64,
                        MapPromotion::k128, MapFill::kZero);
}

class AttentionKernel : public CudaKernel {
 public:
  AttentionKernel(const Problem& problem, const Tactic& tactic, Function function)
      : problem_(problem), tactic_(tactic), function_(std::move(function)) {}

  void enqueue(const Call& call, Stream& stream) const override {
    Params params = params_of(problem_, call, tactic_.queries());
    params.reverse = stream.take_reverse_turn(call, call.inputs[0]);
    Geometry geometry{.grid = {params.items, 1, 1},
                      .threads = tactic_.threads(),
                      .shared_bytes = shared_bytes(problem_, tactic_, params.keys)};
    if (tactic_.engine == Engine::kSimt) geometry.grid[1] = divide_up(problem_.width, kSimtColumns);
    if (!tactic_.copied) return stream.launch(function_, geometry, params);

    const bool persistent = tactic_.engine == Engine::kWgmma;
    const bool packed = params.starts != nullptr;
    MappedParams mapped{params};
    map_rows(mapped.q_map, call.inputs[0], persistent ? tactic_.rows : tactic_.queries(), packed);
    if (params.keys > 0) {
      map_rows(mapped.k_map, call.inputs[1], tactic_.chunk(), packed);
      map_rows(mapped.v_map, call.inputs[2], tactic_.chunk(), packed);
    }
    if (params.keys > 0 && persistent) {
      map_rows(mapped.k_tail_map, call.inputs[1], kTailKeys, packed);
      map_rows(mapped.v_tail_map, call.inputs[2], kTailKeys, packed);
    }
    if (persistent) geometry.grid[0] = std::min<int64_t>(params.items, stream.chip().multiprocessors);
    stream.launch(function_, geometry, mapped);
  }

 private:
  const Problem problem_;
  const Tactic tactic_;
  const Function function_;
};

Tactic resolve(const Layer& layer, const std::string& name, const Chip& chip) {
  if (layer.as<Attention>() != nullptr)
    if (const std::optional<Tactic> tactic = find_tactic(problem_of(layer), name, chip)) return *tactic;
  refuse_tactic(layer, name);
}

class AttentionFamily : public Family {
 public:
  std::string_view name() const override { return "attention"; }

  Candidates candidates(const Layer& layer, const Bindings& typical, const Chip& chip) const override {
    if (layer.as<Attention>() == nullptr) return {};
    return names_of(promising_tactics(problem_of(layer), typical, chip));
  }

  std::vector<Source> sources(const Layer& layer, const std::string& name, const Chip& chip) const override {
    const Tactic tactic = resolve(layer, name, chip);
    return {source_of(problem_of(layer), tactic)};
  }

  std::unique_ptr<CudaKernel> prepare(const Layer& layer, const std::string& name,
                                      std::vector<Function> functions, const Device& device) const override {
    const Tactic tactic = resolve(layer, name, device.chip());
    return std::make_unique<AttentionKernel>(problem_of(layer), tactic, std::move(functions[0]));
  }
};

}  // namespace

Params params_of(const Problem& problem, const Call& call, int tile_queries) {
  const Layer& layer = problem.layer;
  const Attention& attention = problem.attention;
  const Extents& shape = call.inputs[0].shape;
  const int64_t heads = shape[1], queries = shape[2], keys = call.inputs[1].shape[2];
  const int64_t tiles = divide_up(queries, tile_queries);
  const bool packed = layer.starts != kNone;
  checked_count(layer, queries + keys);
  Params params{
      .q = tokens_of(call.inputs[0], packed),
      .k = tokens_of(call.inputs[1], packed),
      .v = tokens_of(call.inputs[2], packed),
      .queries = static_cast<int>(queries),
      .keys = static_cast<int>(keys),
      .reach = static_cast<int>(attention.causal == Attention::Causal::kFromEnd ? keys - queries + 1 : 1),
      .items = checked_count(layer, shape[0] * heads * tiles),
      .tiles = Divisor::of(tiles),
      .heads = Divisor::of(heads),
      .all_heads = Divisor::of(shape[0] * heads),
      .heads_per_group = Divisor::of(heads / call.inputs[1].shape[1]),
      .scale = attention.scale,
      .zero_empty_rows = attention.zero_empty_rows || keys == 0,
      .evict = layer.inputs[0].last_use && layer.inputs[1].last_use && layer.inputs[2].last_use};
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    params.outputs[i] = tokens_of(call.outputs[i], packed);
    params.quantizers[i] = quantizer_of(layer.outputs[i]);
  }
  if (packed) params.starts = static_cast<const int*>(call.inputs[layer.starts].data);
  if (attention.mask != kNone) {
    const View& view = call.inputs[attention.mask];
    const Rows& mask = params.mask = rows_of(view);
    params.mask_key = view.strides[3] * static_cast<int64_t>(sizeof(float));
    params.mask_pairs =
        keys % 2 == 0 &&
        (reinterpret_cast<intptr_t>(mask.data) | mask.sequence | mask.head | mask.row) % 8 == 0;
  }
  if (const std::optional<Operand>& codes = attention.probabilities) {
    params.step = codes->scale, params.inverse_step = codes->inverse_scale;
    params.most_steps = static_cast<float>((codes->dtype == DType::kInt8 ? 127 : 255) - codes->zero_point);
  }
  return params;
}

}  // namespace attention

const Family& attention_family() {
  static const attention::AttentionFamily family;
  return family;
}

}  // namespace octavo::cuda
