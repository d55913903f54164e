#include "octavo/context.h"

#include "base/text.h"
#include "engine/describe.h"
#include "engine/fit.h"
#include "engine/pieces.h"
#include "engine/run_pieces.h"
#include "engine/state.h"
#include "plan/stages.h"
#include "runtime/timing_inputs.h"

namespace octavo {
namespace {

constexpr uintptr_t kBufferAlignment = 16;
// Data with more samples than this is taken for a data set, not for a batch, if the engine sets no bound.
constexpr int64_t kLargestTimedBatch = 256;

std::vector<void*> in_port_order(const Addresses& addresses, const std::vector<Port>& ports,
                                 const std::vector<TensorInfo>& described, const Bindings& bindings,
                                 std::string_view role) {
  std::vector<void*> ordered;
  for (const Port& port : ports) {
    const auto found = addresses.find(port.name);
    void* address = found == addresses.end() ? nullptr : found->second;
    const bool from_data = std::ranges::any_of(described[ordered.size()].shape, &Dimension::from_data);
    if (address && from_data)
      refuse(
          fmt::format("the data decides the shape of {} {}, so it cannot be bound", role, quote(port.name)),
          "leave it out, and ask the context for it after the launch");
    if (!address && !from_data && product(port.shape).evaluate(bindings) > 0)
      refuse(fmt::format("{} {} has no address", role, quote(port.name)), "bind every input and output");
    if (reinterpret_cast<uintptr_t>(address) % kBufferAlignment != 0)
      refuse(fmt::format("{} {} is not aligned to {} bytes", role, quote(port.name), kBufferAlignment),
             "give it an allocation of its own");
    ordered.push_back(address);
  }
  return ordered;
}

bool is_one_batch(int64_t samples, const TensorInfo& lead) {
  if (!lead.shape[0].is_free() || samples == 0) return false;
  if (!lead.range || lead.range->max.empty()) return samples <= kLargestTimedBatch;
  return samples >= lead.range->min[0] && samples <= lead.range->max[0];
}

Batch timing_piece(DataSource& data, const std::vector<TensorInfo>& inputs, const Shapes& asked,
                   const Shapes& completed) {
  const std::vector<ExpectedInput> expected = expected_inputs(inputs);
  Pieces pieces(data, expected);
  if (const TensorInfo* lead = leading_input(expected)) {
    const bool whole = asked.empty() && is_one_batch(pieces.samples(), *lead);
    const int64_t batch = whole ? pieces.samples() : completed.at(lead->name)[0];
    pieces.set_size({.least = batch, .most = batch});
  }
  const std::optional<Batch> piece = pieces.next();
  if (!piece) refuse("the data has no samples", "give --inputs at least one, or leave it out");
  Batch kept;
  for (const auto& [name, array] : *piece) {
    if (asked.contains(name) && asked.at(name) != array.shape())
      refuse(fmt::format("--shape gives input {} the shape {}, but the data makes it {}", quote(name),
                         shape_text(asked.at(name)), shape_text(array.shape())),
             "with --inputs, use --shape to change only the batch");
    kept[name] = array.clone();
  }
  return kept;
}

void try_random_inputs(Runner& runner) {
  try {
    runner.launch();
  } catch (const InputError& error) {
    refuse("on random inputs, " + error.cause(),
           "their values decide shapes, so give real ones with --inputs");
  }
}

void check_count(int count) {
  if (count < 1) refuse(fmt::format("cannot time {} inferences", count), "ask for at least one");
}

}  // namespace

struct Context::State {
  explicit State(std::shared_ptr<const Engine::State> of)
      : engine(std::move(of)), runner(engine->executable()) {}

  Runner& bound_runner() {
    if (!bound) refuse("the context has nothing bound", "call bind() or stage() first");
    return runner;
  }

  size_t output_index(const std::string& name) const {
    const auto found = std::ranges::find(engine->outputs, name, &TensorInfo::name);
    if (found == engine->outputs.end())
      refuse("the model has no output " + quote(name), "name one of its outputs");
    return found - engine->outputs.begin();
  }

  std::shared_ptr<const Engine::State> engine;
  Runner runner;
  bool bound = false;
  // Those of the last bind(). Checking shapes visits every layer, which takes longer than a launch.
  std::optional<Shapes> shapes;
  Bindings bindings;
};

Context::Context(const Engine& engine) : state_(std::make_unique<State>(engine.state_)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

Batch Context::run(const Batch& inputs) {
  state_->bound = false;
  return state_->runner.run(inputs);
}

void Context::run(DataSource& data, const std::function<void(const Batch&)>& receive,
                  const Observer& observer) {
  state_->bound = false;
  const Engine::State& engine = *state_->engine;
  run_pieces(state_->runner, engine.file, *engine.plan, engine.inputs, data, receive, observer);
}

void Context::bind(const Shapes& input_shapes, const Addresses& inputs, const Addresses& outputs) {
  const Plan& plan = *state_->engine->plan;
  state_->bound = false;
  if (state_->shapes != input_shapes) {
    state_->bindings = bind_shapes(plan, input_shapes);
    state_->shapes = input_shapes;
  }
  const Bindings& bindings = state_->bindings;
  state_->runner.bind(bindings, in_port_order(inputs, plan.inputs, state_->engine->inputs, bindings, "input"),
                      in_port_order(outputs, plan.outputs, state_->engine->outputs, bindings, "output"));
  state_->bound = true;
}

void Context::launch() { state_->bound_runner().launch(); }

void Context::launch(CudaStream stream) { state_->bound_runner().launch(stream); }

void Context::wait() { state_->runner.wait(); }

DeviceArray Context::output(const std::string& name) const {
  View place = state_->bound_runner().output(state_->output_index(name));
  return {place.data, std::move(place.shape)};
}

void Context::copy_output(const std::string& name, void* to) {
  state_->bound_runner().copy_output(state_->output_index(name), to);
}

void Context::copy_output(const std::string& name, void* to, CudaStream stream) {
  state_->bound_runner().copy_output(state_->output_index(name), to, stream);
}

Shapes Context::stage(const Shapes& shapes, DataSource* data) {
  const Plan& plan = *state_->engine->plan;
  state_->bound = false;
  Shapes staged = completed_shapes(plan, shapes);
  const Bindings bindings = data && shapes.empty() ? plan.typical : bind_shapes(plan, staged);
  const Batch inputs =
      data ? timing_piece(*data, state_->engine->inputs, shapes, staged) : timing_inputs(plan, bindings);
  state_->runner.stage(inputs);
  if (!data && has_stages(plan)) try_random_inputs(state_->runner);
  state_->bound = true;
  for (const auto& [name, array] : inputs) staged[name] = array.shape();
  return staged;
}

Batch Context::random_inputs(const Shapes& shapes) const {
  const Plan& plan = *state_->engine->plan;
  return timing_inputs(plan, bind_shapes(plan, completed_shapes(plan, shapes)));
}

void Context::stage_inputs(const Batch& inputs) {
  state_->bound = false;
  state_->runner.stage(inputs);
  state_->bound = true;
}

std::vector<double> Context::time(int count) {
  check_count(count);
  std::vector<double> times = state_->bound_runner().time(count);
  state_->runner.wait();
  return times;
}

std::vector<Latency> Context::time_with_copies(int count) {
  check_count(count);
  std::vector<Latency> times = state_->bound_runner().time_with_copies(count);
  state_->runner.wait();
  return times;
}

std::vector<Latency> Context::time_without_copies(int count) {
  check_count(count);
  std::vector<Latency> times = state_->bound_runner().time_without_copies(count);
  state_->runner.wait();
  return times;
}

size_t Context::memory_bytes() const { return state_->runner.memory_bytes(); }

std::vector<double> Context::profile() { return state_->bound_runner().profile(); }

}  // namespace octavo
