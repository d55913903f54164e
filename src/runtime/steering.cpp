#include "runtime/steering.h"

#include <bit>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "graph/found.h"
#include "octavo/error.h"
#include "octavo/interruption.h"
#include "ops/control_flow.h"
#include "ops/evaluate.h"
#include "plan/stages.h"
#include "runtime/execution.h"

namespace octavo {
namespace {

// The turns' numbers go to the device so many at a time. The host waits then, so it never runs far ahead.
constexpr int64_t kNumbersAtOnce = 256;

thread_local const SteeringHooks* steering_hooks = nullptr;

size_t dense_bytes(const View& view) { return element_count(view.shape) * size_of(view.dtype); }

bool lies_densely(const View& view) {
  int64_t stride = 1;
  for (size_t axis = view.shape.size(); axis-- > 0; stride *= view.shape[axis])
    if (view.shape[axis] > 1 && view.strides[axis] != stride) return element_count(view.shape) == 0;
  return true;
}

// One body, with its recordings. All views are dense, and lie on the device.
class BodyRunner {
 public:
  BodyRunner(const Executable& outer, const NodeCall& call, size_t index, Queue& queue)
      : call_(call),
        index_(index),
        held_(bodies_of(call.node)[index]),
        plan_(*call.bodies[index]),
        queue_(queue),
        execution_(outer.bodies.at(&plan_), queue) {}

  const HeldGraph& held() const { return held_; }

  // Begins a run of the node. Gives those of its inputs that stand for the body's.
  std::vector<View> enter(const HostWork& work) {
    Bindings outer = work.bindings;
    std::erase_if(outer, [](const auto& size) { return is_found_name(size.first); });
    if (outer != outer_) shapes_.reset();
    outer_ = std::move(outer);
    std::vector<View> inputs;
    for (size_t i = 0; i < plan_.inputs.size(); ++i) {
      const View& input = inputs.emplace_back(work.inputs[call_.inputs[held_.first_input + i]].view);
      check(lies_densely(input) || !reads_elements(*held_.graph, i), "a body's input is not dense");
    }
    return inputs;
  }

  // Enqueues it. `place` gives the memory for an output, once its sizes are known.
  const std::vector<View>& run(const std::vector<View>& inputs,
                               const std::function<void*(size_t output, const View& sized)>& place) {
    if (steering_hooks != nullptr && steering_hooks->watch)
      steering_hooks->watch(call_.node, index_, [&] { return fetched(inputs); });
    bind_sizes(inputs);
    from_.clear();
    to_.clear();
    for (const View& input : inputs) from_.push_back(input.data);
    for (size_t i = 0; i < outputs_.size(); ++i)
      to_.push_back(outputs_[i].data = execution_.finds_size_of(i) ? nullptr : place(i, outputs_[i]));
    execution_.bind(bindings_, from_, to_);
    execution_.launch();
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (!execution_.finds_size_of(i)) continue;
      View& output = outputs_[i];
      output.shape = evaluate(plan_.outputs[i].shape, execution_.found_sizes());
      output.data = place(i, output);
      queue_.copy(output.data, execution_.output(i), dense_bytes(output));
    }
    return outputs_;
  }

  void finish() { execution_.finish(); }
  size_t memory_bytes() const { return execution_.memory_bytes(); }

 private:
  void bind_sizes(const std::vector<View>& inputs) {
    if (shapes_ && std::ranges::equal(*shapes_, inputs, {}, {}, &View::shape)) return;
    shapes_.reset();
    std::map<std::string, Extents> named;
    for (size_t i = 0; i < inputs.size(); ++i) named[plan_.inputs[i].name] = inputs[i].shape;
    bindings_ = bind_shapes(plan_, named, outer_);
    outputs_.clear();
    for (size_t i = 0; i < plan_.outputs.size(); ++i) {
      const Port& port = plan_.outputs[i];
      outputs_.push_back(
          {nullptr, port.dtype, execution_.finds_size_of(i) ? Extents() : evaluate(port.shape, bindings_)});
    }
    shapes_.emplace(inputs.size());
    std::ranges::transform(inputs, shapes_->begin(), &View::shape);
  }

  // An input of which it reads no element may lie anywhere, and comes as zeros.
  Batch fetched(const std::vector<View>& inputs) const {
    Batch batch;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& tensor = batch[plan_.inputs[i].name] = Tensor(plan_.inputs[i].dtype, inputs[i].shape);
      if (reads_elements(*held_.graph, i)) queue_.download(tensor.data(), inputs[i].data, tensor.bytes());
    }
    return batch;
  }

  const NodeCall& call_;
  size_t index_;
  HeldGraph held_;
  const Plan& plan_;
  Queue& queue_;
  Execution execution_;
  std::optional<std::vector<Extents>> shapes_;  // Of the inputs that `bindings_` are for.
  Bindings outer_, bindings_;
  std::vector<View> outputs_;
  std::vector<void*> from_, to_;
};

class Steering : public HostLayer {
 public:
  Steering(const Executable& executable, const Layer& layer, Queue& queue)
      : executable_(executable), layer_(layer), call_(*layer.as<NodeCall>()), queue_(queue) {}

  void run(const HostWork& work) final {
    try {
      steer(work);
    } catch (const InputError& error) {
      refuse(call_.node.label() + ": " + error.cause(), error.remedy());
    }
  }

 protected:
  virtual void steer(const HostWork& work) = 0;

  int64_t number_in(const HostWork& work, size_t input) const {
    return to_integers(fetch_operand(work.inputs[call_.inputs[input]], queue_))[0];
  }

  void* memory_of_output(const HostWork& work, size_t output, const Extents& sizes) const {
    const bool found = has_found_size(layer_, layer_.outputs[output]);
    const View place = (found ? work.reserve(output, sizes) : work.outputs[output]).view;
    check(place.shape == sizes, "a body gives another shape than its node");
    return place.data;
  }

  const Executable& executable_;
  const Layer& layer_;
  const NodeCall& call_;
  Queue& queue_;
};

class IfSteering : public Steering {
 public:
  using Steering::Steering;

  size_t memory_bytes() const override {
    size_t bytes = 0;
    for (const std::optional<BodyRunner>& branch : branches_) bytes += branch ? branch->memory_bytes() : 0;
    return bytes;
  }

 private:
  void steer(const HostWork& work) override {
    const size_t side = number_in(work, 0) != 0 ? 0 : 1;
    std::optional<BodyRunner>& branch = branches_[side];
    if (!branch) branch.emplace(executable_, call_, side, queue_);
    branch->run(branch->enter(work), [&](size_t output, const View& sized) {
      return memory_of_output(work, output, sized.shape);
    });
    branch->finish();
  }

  std::array<std::optional<BodyRunner>, 2> branches_;
};

// The rows of a scanned output, one after another.
struct ScannedRows {
  Buffer memory;
  size_t bytes = 0;
  Extents row;
};

// Turns write their results to two sets of buffers in turn, so no carried value is copied until the end.
class LoopSteering : public Steering {
 public:
  LoopSteering(const Executable& executable, const Layer& layer, Queue& queue)
      : Steering(executable, layer, queue),
        body_(executable, call_, 0, queue),
        graph_(*body_.held().graph),
        carried_(body_.held().parameters - kFirstCarried),
        breaks_(!never_breaks(graph_)),
        results_(graph_.outputs().size()),
        scanned_(layer.outputs.size() - carried_) {}

  size_t memory_bytes() const override {
    size_t bytes = body_.memory_bytes() + number_.bytes + numbers_.bytes;
    for (const auto& [even, odd] : results_) bytes += even.bytes + odd.bytes;
    for (const ScannedRows& rows : scanned_) bytes += rows.memory.bytes;
    return bytes;
  }

 private:
  void steer(const HostWork& work) override {
    const int64_t trips = number_in(work, 0);
    const int64_t allowed = steering_hooks != nullptr ? std::min(trips, steering_hooks->most_turns) : trips;
    std::vector<View> state = body_.enter(work);
    state[0] = {room_for(number_, sizeof(int64_t)), DType::kInt64};
    for (ScannedRows& rows : scanned_) rows.bytes = 0;
    int64_t turn = 0;
    for (bool again = number_in(work, 1) != 0; again && turn < allowed; ++turn)
      again = take_turn(turn, state);
    body_.finish();

    for (size_t i = 0; i < carried_; ++i) {
      const View& last = state[kFirstCarried + i];
      queue_.copy(memory_of_output(work, i, last.shape), last.data, dense_bytes(last));
    }
    for (size_t i = 0; i < scanned_.size(); ++i) give_rows(work, i, turn, state);
  }

  // Returns the condition.
  bool take_turn(int64_t turn, std::vector<View>& state) {
    InterruptionScope::poll();
    if (turn > 0 && turn % kNumbersAtOnce == 0) body_.finish();
    if (reads_elements(graph_, 0)) queue_.copy(state[0].data, number_on_device(turn), sizeof(int64_t));
    const std::vector<View>& results = body_.run(state, [this, turn](size_t output, const View& sized) {
      return room_for(results_[output][output <= carried_ ? turn % 2 : 0], dense_bytes(sized));
    });
    for (size_t i = 0; i < carried_; ++i) state[kFirstCarried + i] = results[1 + i];
    for (size_t i = 0; i < scanned_.size(); ++i) {
      const View& row = results[1 + carried_ + i];
      if (turn == 0) scanned_[i].row = row.shape;
      check_scanned(scanned_value(i).name, scanned_[i].row, row.shape);
      append(scanned_[i], row.data, dense_bytes(row));
    }
    if (!breaks_) return true;
    uint8_t again = 0;
    queue_.download(&again, results[0].data, 1);
    body_.finish();
    return again != 0;
  }

  void give_rows(const HostWork& work, size_t index, int64_t turns, const std::vector<View>& state) {
    const ScannedRows& rows = scanned_[index];
    const Operand& output = layer_.outputs[carried_ + index];
    Extents shape = rows.row;
    shape.insert(shape.begin(), turns);
    if (turns == 0) {
      std::vector<Extents> shapes(state.size());
      std::ranges::transform(state, shapes.begin(), &View::shape);
      shape = unscanned_shape(scanned_value(index).shape, bind_body(graph_, shapes));
    }
    // SteeringHooks::most_turns may have left out rows that the plan counts on. The first ones stand for
    // them.
    if (!has_found_size(call_.node, {output.shape[0]})) shape[0] = output.shape[0].evaluate(work.bindings);
    auto* place = static_cast<char*>(memory_of_output(work, carried_ + index, shape));
    const size_t bytes = element_count(shape) * size_of(output.dtype);
    queue_.copy(place, rows.memory.memory.get(), rows.bytes);
    for (size_t filled = rows.bytes; filled > 0 && filled < bytes; filled *= 2)
      queue_.copy(place + filled, place, std::min(filled, bytes - filled));
  }

  const Value& scanned_value(size_t index) const {
    return graph_.value(graph_.outputs()[1 + carried_ + index]);
  }

  // Carried values often grow, and each allocation stalls a GPU.
  void* room_for(Buffer& buffer, size_t bytes) {
    constexpr size_t kLeastRoom = 256;
    const size_t wanted = bytes <= buffer.bytes ? buffer.bytes : buffer.memory ? 2 * bytes : bytes;
    return buffer.at_least(std::max(wanted, kLeastRoom), *executable_.backend, queue_);
  }

  void append(ScannedRows& rows, const void* row, size_t bytes) {
    if (rows.bytes + bytes > rows.memory.bytes) {
      Buffer larger;
      queue_.copy(room_for(larger, std::bit_ceil(rows.bytes + bytes)), rows.memory.memory.get(), rows.bytes);
      queue_.wait();
      rows.memory = std::move(larger);
    }
    queue_.copy(static_cast<char*>(rows.memory.memory.get()) + rows.bytes, row, bytes);
    rows.bytes += bytes;
  }

  const int64_t* number_on_device(int64_t turn) {
    auto* numbers = static_cast<int64_t*>(room_for(numbers_, kNumbersAtOnce * sizeof(int64_t)));
    const int64_t first = turn - turn % kNumbersAtOnce;
    if (first_number_ != first) {
      std::array<int64_t, kNumbersAtOnce> next{};
      std::iota(next.begin(), next.end(), first);
      queue_.upload(numbers, next.data(), sizeof(next));
      first_number_ = first;
    }
    return numbers + (turn - first);
  }

  BodyRunner body_;
  const Graph& graph_;
  size_t carried_;
  bool breaks_;
  std::vector<std::array<Buffer, 2>> results_;  // By output of the body.
  std::vector<ScannedRows> scanned_;
  Buffer number_, numbers_;
  std::optional<int64_t> first_number_;
};

}  // namespace

std::unique_ptr<HostLayer> make_steering(const Executable& executable, const Layer& layer, Queue& queue) {
  if (layer.as<NodeCall>()->node.is("If")) return std::make_unique<IfSteering>(executable, layer, queue);
  return std::make_unique<LoopSteering>(executable, layer, queue);
}

SteeringScope::SteeringScope(SteeringHooks hooks)
    : hooks_(std::move(hooks)), outer_(std::exchange(steering_hooks, &hooks_)) {}

SteeringScope::~SteeringScope() { steering_hooks = outer_; }

}  // namespace octavo
