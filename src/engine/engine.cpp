#include "base/text.h"
#include "engine/describe.h"
#include "engine/state.h"
#include "graph/found.h"
#include "octavo/serialize.h"
#include "onnx/writer.h"
#include "plan/stages.h"
#include "quantize/quantize.h"
#include "runtime/devices.h"
#include "runtime/roofline.h"

namespace octavo {
namespace {

Description describe_engine(const Engine::State& engine, const Plan& plan) {
  const Manifest& manifest = engine.file.manifest;
  Description description = describe_plan(plan, manifest.user_nodes);
  if (manifest.options.sparsity) describe_sparsity(plan, *engine.backend, description);
  description.device = engine.backend->traits().name;
  description.built_for = manifest.built_for;
  description.precision = manifest.precision;
  description.file_bytes = engine_file_bytes(engine.file);
  description.accuracy = manifest.accuracy;
  description.search = manifest.search;
  description.timing_only = manifest.timing_only;
  return description;
}

Engine open_engine(EngineFile file, const LoadOptions& options) {
  warn_if_timing_only(file.manifest.timing_only, options.observer);
  std::shared_ptr<Backend> backend =
      open_backend(options.device, options.threads, options.observer, file.manifest.built_for);
  Plan plan = make_plan(stored_graph(file), *backend, file.manifest.options, options.observer);
  const std::string &device = backend->traits().name, &built_for = file.manifest.built_for;
  // Even where no layer has a choice of kernels, which of them merge was timed for the other device.
  const bool moved = backend->traits().runnable && device != built_for;
  if (apply_cache(plan, *backend, file.tactics) > 0 || moved) {
    const std::string cause = device == built_for
                                  ? "its kernels were not timed with this chip, thread count and release"
                                  : "it was built for " + printable(built_for);
    warn(options.observer,
         fmt::format("the engine is not tuned for {}: {}; build it here for full speed", device, cause));
  }
  return Engine(std::make_shared<Engine::State>(std::move(file), std::move(backend), std::move(plan)));
}

}  // namespace

std::string_view version() { return OCTAVO_VERSION; }

Engine::State::State(EngineFile contents, std::shared_ptr<Backend> device, Plan tuned)
    : file(std::move(contents)), backend(std::move(device)) {
  add_assumptions(tuned, file.manifest.assumptions);
  plan = std::make_shared<Plan>(std::move(tuned));
  for (const Port& port : plan->inputs) inputs.push_back(describe_port(port));
  for (const Port& port : plan->outputs) outputs.push_back(describe_port(port));
}

std::shared_ptr<const Executable> Engine::State::executable() const {
  const std::lock_guard lock(mutex_);
  if (!executable_) {
    backend->adopt(file.binaries);
    executable_ = make_executable(backend, plan);
  }
  return executable_;
}

Engine::Engine(std::shared_ptr<const State> state) : state_(std::move(state)) {}

const std::vector<TensorInfo>& Engine::inputs() const { return state_->inputs; }

const std::vector<TensorInfo>& Engine::outputs() const { return state_->outputs; }

Shapes Engine::output_shapes(const Shapes& input_shapes) const {
  const Bindings bindings = bind_shapes(*state_->plan, input_shapes);
  Shapes shapes;
  for (const Port& port : state_->plan->outputs) {
    Extents& shape = shapes[port.name];
    for (const Dim& size : port.shape) shape.push_back(is_from_data(size) ? -1 : size.evaluate(bindings));
  }
  return shapes;
}

Description Engine::describe() const { return describe_engine(*state_, *state_->plan); }

Description Engine::describe_at(const Shapes& input_shapes) const {
  Plan plan = *state_->plan;
  plan.typical = with_typical_found_sizes(plan, bind_shapes(plan, completed_shapes(plan, input_shapes)));
  return describe_engine(*state_, plan);
}

Roofline Engine::roofline() const { return roofline_of(*state_->backend); }

void Engine::save(const std::filesystem::path& path) const {
  protect_sources(state_->sources, path, "engine");
  write_engine_file(state_->file, path);
}

void Engine::export_model(const std::filesystem::path& path) const {
  constexpr size_t kProtobufLimit = 2'000'000'000;
  const EngineFile& file = state_->file;
  const Graph graph = stored_graph(file);
  if (file.model.bytes.size() + file.weights.bytes.size() <= kProtobufLimit)
    return write_file(path, write_onnx(graph).model, "model");
  write_split_model(graph, path, state_->sources);
}

void Engine::export_ranges(const std::filesystem::path& path, const Observer& observer) const {
  if (const Precision precision = state_->file.manifest.precision; precision != Precision::kInt8)
    refuse(fmt::format("the engine was built for {}, so it has no ranges", name_of(precision)),
           "build it with --calib");
  write_ranges(stored_graph(state_->file), path, observer, state_->file.manifest.rescalings);
}

void warn_if_timing_only(const std::string& reason, const Observer& observer) {
  if (!reason.empty())
    warn(observer, "the engine is for timing only, and its outputs mean nothing: " + printable(reason));
}

Engine load(const std::filesystem::path& path, const LoadOptions& options) {
  return open_engine(read_engine_file(path), options);
}

Engine load_from_bytes(std::string_view engine, const LoadOptions& options) {
  return open_engine(decode_engine_file(engine, "<bytes>"), options);
}

std::string to_bytes(const Engine& engine) { return encode_engine_file(engine.state().file); }

}  // namespace octavo
