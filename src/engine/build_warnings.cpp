#include "engine/build_warnings.h"

#include <algorithm>

#include "base/text.h"
#include "engine/stopwatch.h"
#include "graph/operator.h"
#include "ops/control_flow.h"
#include "plan/bodies.h"
#include "runtime/devices.h"

namespace octavo {
namespace {

// `backend` supplies the queues and the memory. It takes the kernels that both have.
Laps race_on(const std::shared_ptr<Backend>& backend, Executable int8, Executable floats,
             const Batch& sample) {
  int8.backend = floats.backend = backend;
  Stopwatch first(std::make_shared<Executable>(std::move(int8)), sample);
  Stopwatch second(std::make_shared<Executable>(std::move(floats)), sample);
  return race(first, second);
}

bool rounds_asymmetrically(const Graph& graph, const Node& node) {
  if (node.op->role != QuantRole::kQuantizer) return false;
  const ValueId codes = node.is("DequantizeLinear") ? node.input(0) : node.output();
  const Tensor zeros = graph.constant(node.input(2));
  const bool shifted = zeros && std::ranges::count(to_integers(zeros), 0) != zeros.size();
  return shifted || graph.value(codes).dtype == DType::kUInt8;
}

}  // namespace

void warn_if_all_float(const Plan& plan, const Observer& observer) {
  const Layer* first = nullptr;
  for (const Plan* part : with_bodies(plan)) {
    for (const Layer& layer : part->layers) {
      const NodeCall* call = layer.as<NodeCall>();
      if (!layer.as<Product>() && !(call && call->node.op->role == QuantRole::kProduct)) continue;
      if (layer.precision == Precision::kInt8) return;
      if (first == nullptr) first = &layer;
    }
  }
  const std::string cause =
      first ? fmt::format("the first, {}, stays float: {}", quote(first->name), printable(first->why))
            : "the model has none";
  warn(observer, "no convolution or matrix product runs in INT8; " + cause);
}

void warn_of_asymmetry(const Graph& graph, const Observer& observer) {
  std::optional<std::string> first;
  visit_graphs(graph, [&](const Graph& part) {
    for (const NodeId id : part.order())
      if (const Node& node = part.node(id); !first && rounds_asymmetrically(part, node))
        first = part.value(node.input(0)).name;
  });
  if (!first) return;
  warn(observer, fmt::format("--symmetric leaves the model's own roundings and a uint8 --io-format "
                             "as they are, so {} stays unsigned or shifted",
                             quote(*first)));
}

void warn_if_inaccurate(const Accuracy& accuracy, const Observer& observer) {
  constexpr double kLowDb = 20;
  const auto worst =
      std::ranges::min_element(accuracy.sqnr_db, {}, [](const auto& entry) { return entry.second; });
  if (worst == accuracy.sqnr_db.end() || worst->second >= kLowDb) return;
  warn(observer,
       fmt::format("the output {} has a low SQNR, {:.1f} dB, on the calibration data; `octavo compare` "
                   "finds the layers at fault, and --min-sqnr moves them to float",
                   quote(worst->first), worst->second));
}

void warn_if_slower_than_float(const std::shared_ptr<const Executable>& engine, const Graph& model,
                               const Batch& sample, const Target& target, const Observer& observer) {
  Laps laps;
  try {
    const auto rival = make_untuned(model, target.device, without_codes(target.options));
    laps = race_on(target.device, *engine, *rival, sample);
    // On a busy machine a pool's threads can share one core for the whole race, which slows only that plan.
    if (target.device->traits().host_memory && int8_is_slower(laps) &&
        !int8_is_slower(race_on(open_backend("cpu", 1), *engine, *rival, sample)))
      return detail(observer, "INT8 trailed float, but not on one thread");
  } catch (const Error& error) {
    // The float model may not fit the device, which is no fault of this engine.
    return detail(observer, "the engine was not timed against float: " + error.cause());
  }
  const std::string_view type =
      name_of(target.device->traits().fp16 ? target.options.float_type : Precision::kFp32);
  const std::string times =
      fmt::format("{:.3g} ms against {:.3g} ms", std::ranges::min(laps.int8), std::ranges::min(laps.floats));
  detail(observer, fmt::format("INT8 and {} take {}", type, times));
  if (int8_is_slower(laps))
    warn(observer,
         fmt::format("the INT8 engine is slower than the {0} one, {1}; `octavo bench --profile` shows "
                     "where the time goes, and --precision {0} builds the other",
                     type, times));
}

}  // namespace octavo
