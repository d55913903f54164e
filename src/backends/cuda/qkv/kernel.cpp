#include "backends/cuda/qkv/kernel.h"

#include <cstring>

#include "backends/cuda/attention/family.h"
#include "backends/cuda/hopper/arguments.h"
#include "backends/cuda/hopper/weights.h"
#include "backends/cuda/two_of_four.h"

namespace octavo::cuda::qkv {
namespace {

// As for a product whose columns of tiles are the heads.
hopper::PackedConstants pack_heads(const Problem& problem, const Tactic& tactic,
                                   const std::vector<int>& filters) {
  const Product& source = *problem.projection.as<Product>();
  Layer layer = problem.projection;
  auto& product = std::get<Product>(layer.main);
  product.weights = Tensor(source.weights.dtype(), {std::ssize(filters), 1, 1, source.channels()});
  product.scale.clear(), product.bias.clear();
  const size_t bytes = source.weights.bytes() / source.filters();
  for (size_t i = 0; i < filters.size(); ++i) {
    std::memcpy(static_cast<char*>(product.weights.data()) + i * bytes,
                static_cast<const char*>(source.weights.data()) + filters[i] * bytes, bytes);
    if (!source.scale.empty()) product.scale.push_back(source.scale[filters[i]]);
    if (!source.bias.empty()) product.bias.push_back(source.bias[filters[i]]);
  }
  hopper::Lowered lowered = hopper::lower(layer);
  lowered.span = 8;  // Which leaves the filters in their order.
  hopper::PackedConstants constants = hopper::pack_constants(
      lowered, {.teams = 1, .team_size = 1, .mmas = 1, .n = problem.head_filters(), .k = tactic.k});
  if (tactic.sparse)
    constants.weights =
        without_zeros(constants.weights, lowered.element_bytes, problem.head_filters(), tactic.k, 64);
  return constants;
}

class QkvKernel : public CudaKernel {
 public:
  QkvKernel(const Problem& problem, const Tactic& tactic, Function function, SeparateKernels separate,
            const Device& device)
      : problem_(problem),
        tactic_(tactic),
        chip_(device.chip()),
        shared_bytes_(resources_of(problem, tactic, chip_).shared_bytes),
        steps_(hopper::lower(problem.projection).steps),
        function_(std::move(function)),
        separate_(std::move(separate)) {
    const std::vector<int> filters = problem.filters();
    const hopper::PackedConstants constants = pack_heads(problem, tactic, filters);
    weights_ = device.upload(constants.weights);
    columns_ = device.upload(constants.columns);
    if (!steps_.loads.empty()) filters_ = device.upload(filters);
  }

  size_t workspace_bytes(std::span<const View> /*inputs*/, std::span<const View> outputs) const override {
    const Extents& shape = outputs[0].shape;
    if (fuses(shape[0], shape[2])) return 0;
    const Shape& strides = problem_.projection.outputs[0].strides;
    return shape[0] * shape[2] * strides[strides.size() - 2].value() * sizeof(Half) + kSlackBytes;
  }

  void enqueue(const Call& call, Stream& stream) const override {
    const Call projection = call_of_link(call, 0), attending = call_of_link(call, 1);
    const int64_t sequences = call.outputs[0].shape[0], tokens = call.outputs[0].shape[2];
    if (!fuses(sequences, tokens)) {
      separate_.product->enqueue(projection, stream);
      separate_.attention->enqueue(attending, stream);
      return;
    }
    const int64_t walkers = walkers_of(problem_, tactic_, sequences, chip_);
    Params params{.attending = attention::params_of(problem_.attending, attending, tactic_.tokens),
                  .sequences = static_cast<int>(sequences),
                  .evict_input = problem_.projection.inputs[0].last_use,
                  .evict_weights = tactic_.resident || walkers == sequences};
    params.attending.reverse = stream.take_reverse_turn(call, projection.inputs[0]);
    map_input(projection.inputs[0], params);
    describe_product(projection, params);
    stream.launch(function_,
                  {.grid = {int64_t{problem_.heads} * tactic_.split(), walkers, 1},
                   .threads = tactic_.threads(),
                   .shared_bytes = shared_bytes_,
                   .cluster = {tactic_.paired ? 2 : tactic_.split(), 1, 1}},
                  params);
  }

 private:
  // The fused kernel takes as long for a short sequence as for its longest, which tells once the chip is
  // full.
  bool fuses(int64_t sequences, int64_t tokens) const {
    if (!tactic_.falls_back()) return true;
    return tokens <= tactic_.tokens &&
           (2 * tokens > tactic_.tokens || walkers_of(problem_, tactic_, sequences, chip_) == sequences);
  }

  // As the link would be called alone, with the product's result in the workspace.
  Call call_of_link(const Call& call, size_t link) const {
    const Chain& chain = problem_.chain;
    const Layer& layer = chain.links[link];
    const auto inner = [&](const Operand& operand, int64_t offset) {
      View view = view_of(operand, *call.bindings);
      if (call.workspace != nullptr) view.data = static_cast<Half*>(call.workspace) + offset;
      return view;
    };
    Call own{.bindings = call.bindings};
    for (size_t i = 0; i < layer.inputs.size(); ++i) {
      const Chain::Feed& feed = chain.feeds[link][i];
      own.inputs.push_back(feed.link == kNone ? call.inputs[feed.input]
                                              : inner(layer.inputs[i], feed.offset));
    }
    own.outputs = link == 0 ? std::vector{inner(layer.outputs[0], 0)} : call.outputs;
    return own;
  }

  // A block loads a piece of a sequence in one copy; see load_inputs() in kernels/loaders.cuh.
  void map_input(const View& input, Params& params) const {
    const uint64_t pitch = image_of(problem_.projection, input).pitch * size_of(input.dtype);
    const uint64_t tokens = params.attending.queries, sequences = params.sequences;
    const uint64_t extents[] = {static_cast<uint64_t>(problem_.input_bytes()), tokens, sequences, 1};
    const uint64_t pitches[] = {problem_.tokens_outermost ? sequences * pitch : pitch,
                                problem_.tokens_outermost ? pitch : tokens * pitch, pitch};
    const auto map = [&](hopper::TensorMap& to, uint32_t rows) {
      const uint32_t box[] = {static_cast<uint32_t>(tactic_.k), rows, 1, 1}, steps[] = {1, 1, 1, 1};
      driver().encode_tiled(&to, MapType::kUInt8, 4, input.data, extents, pitches, box, steps,
                            MapInterleave::kNone, hopper::swizzle_of(tactic_.k), MapPromotion::k128,
                            MapFill::kZero);
    };
    const uint32_t piece = tactic_.rows() / (tactic_.paired ? 2 : 1);
    if (tokens >= piece) map(params.whole_piece, piece);
    if (tokens % piece != 0) map(params.last_piece, tokens % piece);
  }

  void describe_product(const Call& call, Params& params) const {
    const Layer& layer = problem_.projection;
    params.weights = static_cast<const char*>(weights_.get());
    params.columns = static_cast<const hopper::ColumnGroup*>(columns_.get());
    params.filters = static_cast<const int*>(filters_.get());
    for (size_t i = 0; i < steps_.loads.size(); ++i) {
      const View& view = call.inputs[steps_.loads[i]];
      params.vectors[i] = {static_cast<char*>(view.data),
                           static_cast<int>(view.strides.back() * size_of(view.dtype))};
    }
    params.constants = steps_.constants;
    params.zero_point = layer.inputs[0].zero_point;
    if (const int input = layer.as<Product>()->zero_point_input; input != kNone)
      params.zero_point_at = call.inputs[input].data;
  }

  const Problem problem_;
  const Tactic tactic_;
  const Chip& chip_;
  const int shared_bytes_;
  const StepCode steps_;
  const Function function_;
  const SeparateKernels separate_;
  std::shared_ptr<void> weights_, columns_, filters_;
};

}  // namespace

std::unique_ptr<CudaKernel> make_kernel(const Problem& problem, const Tactic& tactic, Function function,
                                        SeparateKernels separate, const Device& device) {
  return std::make_unique<QkvKernel>(problem, tactic, std::move(function), std::move(separate), device);
}

}  // namespace octavo::cuda::qkv
