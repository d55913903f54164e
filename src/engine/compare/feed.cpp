#include "engine/compare/feed.h"

#include <numeric>
#include <utility>

#include "base/arrays.h"
#include "base/batches.h"
#include "base/numerics.h"
#include "base/text.h"
#include "engine/fit.h"
#include "engine/samples.h"
#include "plan/stages.h"

namespace octavo {
namespace {

Tensor move_channels(const Tensor& tensor, bool to_end) {
  Extents order(tensor.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, to_end ? order.begin() + 2 : order.end() - 1, order.end());
  return transposed(tensor, order);
}

Tensor as_port_takes(Tensor tensor, const Port& port) {
  if (port.channels_last) tensor = move_channels(tensor, /*to_end=*/true);
  if (port.quantized) {
    const int lowest = port.dtype == DType::kInt8 ? -128 : 0;
    tensor = cast(tensor, DType::kFloat32).clone();
    for (float& x : tensor.values<float>())
      x = static_cast<float>(quantize(x, 1 / port.scale, port.zero_point, lowest, lowest + 255));
  }
  return cast(tensor, port.dtype);
}

Tensor as_model_gives(Tensor tensor, const Port& port) {
  if (port.channels_last) tensor = move_channels(tensor, /*to_end=*/false);
  if (!port.quantized) return tensor;
  tensor = cast(tensor, DType::kFloat32);
  for (float& x : tensor.values<float>()) x = dequantize(static_cast<int>(x), port.scale, port.zero_point);
  return tensor;
}

void check_numbers(const Batch& inputs) {
  for (const auto& [name, array] : inputs) {
    if (has_nan(array))
      refuse(fmt::format("input {} has a NaN", quote(name)),
             "check the preprocessing, or leave that sample out");
  }
}

// The zeros of skipped tokens would count as errors, and the other tokens' results are the same either way.
std::shared_ptr<const Executable> with_all_tokens(const Engine::State& engine) {
  PlanOptions options = engine.file.manifest.options;
  if (!std::exchange(options.skip_padding, false)) return engine.executable();
  return make_untuned(stored_graph(engine.file), engine.backend, options);
}

}  // namespace

Feed::Feed(const Engine::State& engine, const Graph& model, DataSource& data, bool keep_batches)
    : engine_(engine),
      inputs_(expected_inputs(model, engine.file.manifest.options.shapes)),
      pieces_(data, inputs_),
      runner_(with_all_tokens(engine)) {
  if (const TensorInfo* lead = leading_input(inputs_)) {
    const std::set<std::string> names = names_with_samples(inputs_);
    const bool separable = why_inseparable(model, names).empty(), fixed = !lead->shape[0].is_free();
    const bool bounded = lead->range && !lead->range->max.empty();
    const int64_t least = std::max<int64_t>(bounded ? lead->range->min[0] : lead->shape[0].size, 1);
    const bool signal = takes_only_vectors(inputs_);
    PieceSize size{.least = least, .most = least};
    if (!fixed && (signal || (keep_batches && !separable)))
      size.most = bounded ? lead->range->max[0] : PieceSize{}.most;
    pieces_.set_size(size);
    shrinks_ = separable && fixed && least > 1 && for_one_sample(model, names);
    splits_ = shrinks_ || (separable && !fixed && !signal);
  }
  model_ = make_untuned(fitted(model), engine.backend);
}

Graph Feed::fitted(Graph graph) const {
  if (!shrinks_) return graph;
  return again_for_one_sample(graph, names_with_samples(inputs_));
}

double Feed::work(const Batch& inputs) const {
  // Small networks spend their time on storing elements, and the smallest on starting layers.
  constexpr double kPerElement = 30, kPerLayer = 1e5;
  const Bindings bindings =
      with_typical_found_sizes(*model_->plan, bind_shapes(*model_->plan, batch_shapes(inputs)));
  double total = kPerLayer;
  for (const Layer& layer : model_->plan->layers) {
    if (layer.as<Alias>() != nullptr) continue;
    total += kPerLayer + static_cast<double>(multiply_adds(layer, bindings)) +
             kPerElement * static_cast<double>(product(layer.outputs[0].shape).evaluate(bindings));
  }
  return total;
}

Batch Feed::run_engine(const Batch& inputs) {
  Batch given;
  for (const Port& port : engine_.plan->inputs) given[port.name] = as_port_takes(inputs.at(port.name), port);
  Batch outputs = runner_.run(given);
  for (const Port& port : engine_.plan->outputs)
    outputs[port.name] = as_model_gives(outputs[port.name], port);
  return outputs;
}

void Feed::for_each(const std::function<void(const PairedRun&)>& receive) {
  Runner model(model_);
  while (const std::optional<Batch> piece = pieces_.next()) {
    PairedRun whole{.inputs = *piece, .samples = pieces_.real_samples(), .filled = pieces_.filled_samples()};
    try {
      check_numbers(*piece);
      whole.engine = run_engine(*piece);
    } catch (const InputError& error) {
      refuse(fmt::format("{}: {}", pieces_.origin(), error.cause()), error.remedy());
    }
    const bool split = splits_ && whole.filled > 1;
    for (int64_t i = 0; i < (split ? whole.samples : 1); ++i) {
      PairedRun run = whole;
      if (split) {
        run.samples = run.filled = 1;
        for (const auto& [input, has_samples] : inputs_)
          if (has_samples) run.inputs[input.name] = piece->at(input.name).rows(i, i + 1).clone();
        for (auto& [name, output] : run.engine) output = output.rows(i, i + 1);
      }
      run.fp32 = model.run(run.inputs);
      receive(run);
    }
  }
}

}  // namespace octavo
