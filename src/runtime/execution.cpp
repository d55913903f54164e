#include "runtime/execution.h"

#include <bit>

#include "graph/found.h"
#include "ops/evaluate.h"

namespace octavo {
namespace {

// Of each stage. Each holds a CUDA graph. A server with more shapes than this records the rarest again.
constexpr size_t kMostSchedules = 32;
// A framework's allocator hands out a few addresses in turn, and patching a graph takes longer than running a
// small one. So a GPU keeps this many schedules of one shape, each at other addresses.
constexpr int kMostPlacements = 8;

// Found sizes creep upwards, and each allocation stalls a GPU and moves what later stages have recorded.
size_t with_room_to_grow(size_t bytes) {
  const size_t step = std::max<size_t>(std::bit_floor(bytes) / 4, 4096);
  return (bytes + step - 1) / step * step;
}

}  // namespace

Execution::Execution(std::shared_ptr<const Executable> executable, Queue& queue)
    : executable_(std::move(executable)),
      plan_(*executable_->plan),
      queue_(queue),
      faults_(plan_, *executable_->backend),
      stages_(stages_of(plan_)),
      first_closing_(first_closing_layer(plan_, stages_)),
      progress_(progress_before(plan_)),
      found_outputs_(found_outputs(plan_)),
      input_storages_(plan_.inputs.size()),
      output_storages_(plan_.outputs.size()),
      host_layers_(plan_.layers.size()),
      host_runner_([this](size_t layer, std::vector<HostOperand> inputs, std::vector<HostOperand> outputs) {
        run_on_host(layer, std::move(inputs), std::move(outputs));
      }),
      arenas_(stages_.size()),
      bases_(plan_.storages.size()),
      schedules_(stages_.size()) {
  for (int id = 0; id < std::ssize(plan_.storages); ++id) {
    const Storage& storage = plan_.storages[id];
    if (storage.kind == Storage::Kind::kInput) input_storages_[storage.port] = id;
    if (storage.kind == Storage::Kind::kOutput) output_storages_[storage.port] = id;
  }
  place_messages();
}

void Execution::place_messages() {
  constexpr size_t kPitch = 256;  // As Backend::allocate() aligns.
  static_assert(kMostMessageBytes <= kPitch);
  std::set<int> storages;
  for (const Stage& stage : stages_) storages.insert(stage.messages.begin(), stage.messages.end());
  if (storages.empty()) return;
  messages_ = executable_->backend->allocate_shared(storages.size() * kPitch + kSlackBytes);
  size_t place = 0;
  for (const int storage : storages) bases_[storage] = static_cast<char*>(messages_.get()) + kPitch * place++;
}

void Execution::bind(const Bindings& bindings, const std::vector<void*>& inputs,
                     const std::vector<void*>& outputs) {
  check(inputs.size() == input_storages_.size() && outputs.size() == output_storages_.size(),
        "a port has no address");
  outputs_ = Outputs::kUnknown;
  if (given_ != bindings) bindings_ = given_ = bindings;
  for (size_t i = 0; i < inputs.size(); ++i) bases_[input_storages_[i]] = inputs[i];
  for (size_t i = 0; i < outputs.size(); ++i) bases_[output_storages_[i]] = outputs[i];
  prepare(0);
  if (stages_.size() == 1) outputs_ = Outputs::kKnown;
}

// Brings to the front the schedule that is there already, a new one, or the stalest of those sizes.
Schedule& Execution::choose_schedule(size_t stage, const Bindings& sizes,
                                     const std::vector<void*>& borrowed) {
  std::list<Schedule>& known = schedules_[stage];
  auto chosen = known.end();
  int placements = 0;
  for (auto entry = known.begin(); entry != known.end(); ++entry) {
    if (entry->bindings() != sizes) continue;
    chosen = entry;
    const std::optional<Locations>& at = entry->addresses();
    placements = !at || at->borrowed == borrowed ? kMostPlacements : placements + 1;
    if (placements == kMostPlacements) break;
  }
  const bool has_room = !executable_->backend->traits().host_memory && placements < kMostPlacements &&
                        known.size() < kMostSchedules;
  if (placements > 0 && !has_room) {
    known.splice(known.begin(), known, chosen);
    return known.front();
  }
  if (stage > 0) check_found_sizes(plan_, stages_[stage], sizes);
  // A new schedule takes over the recordings and the memory of the one that it displaces.
  Schedule::Spares spares;
  if (known.size() == kMostSchedules) {
    queue_.wait();
    spares = known.back().take_apart();
    known.pop_back();
  }
  return known.emplace_front(*executable_, stages_[stage], progress_, queue_, faults_, sizes,
                             std::move(spares));
}

Schedule& Execution::prepare(size_t index) {
  const Stage& stage = stages_[index];
  Bindings with_found;
  if (index > 0) with_found = given_;
  for (const std::string& name : stage.sizes) with_found[name] = bindings_.at(name);
  for (const int storage : stage.sized) own_memory(storage);
  Locations addresses;
  addresses.borrowed.reserve(stage.borrowed.size());
  for (const int storage : stage.borrowed) addresses.borrowed.push_back(bases_[storage]);
  Schedule& schedule = choose_schedule(index, index > 0 ? with_found : given_, addresses.borrowed);
  // A Loop's body is given found sizes, such as the length of a cache.
  const bool creeps = index > 0 || std::ranges::any_of(given_, is_found_name, &Bindings::value_type::first);
  const size_t bytes = creeps ? with_room_to_grow(schedule.arena_bytes()) : schedule.arena_bytes();
  addresses.arena = arenas_[stage.arena].at_least(bytes, *executable_->backend, queue_);
  schedule.point_at(addresses);
  for (const int storage : stage.lent) bases_[storage] = schedule.base_of(storage, /*for_host=*/false);
  return schedule;
}

void* Execution::own_memory(int storage) {
  const int64_t bytes = std::max<int64_t>(plan_.storages[storage].bytes.evaluate(bindings_), 0);
  return bases_[storage] = own_[storage].at_least(with_room_to_grow(bytes), *executable_->backend, queue_);
}

void Execution::run_on_host(size_t index, std::vector<HostOperand> inputs, std::vector<HostOperand> outputs) {
  // What follows from a bad index is noise, which the host layer might refuse in its stead.
  finish();
  const Layer& layer = plan_.layers[index];
  const auto reserve = [this, &layer](size_t output, const Extents& sizes) {
    const Operand& operand = layer.outputs[output];
    bind_found_sizes(layer.as<NodeCall>()->node, operand.shape, sizes, bindings_);
    HostOperand place{view_of(operand, bindings_), !executable_->backend->traits().host_memory};
    place.view.data = own_memory(operand.storage);
    return place;
  };
  if (!host_layers_[index]) host_layers_[index] = make_host_layer(*executable_, index, queue_);
  try {
    host_layers_[index]->run({std::move(inputs), std::move(outputs), bindings_, reserve});
  } catch (...) {
    // A Loop that was cut short may hold all the memory there is, and bad indices that it has not reported.
    queue_.wait();
    host_layers_[index].reset();
    throw;
  }
}

void Execution::run_stages(size_t end, std::span<double> host_times) {
  if (stages_.size() > 1) outputs_ = Outputs::kUnknown;
  for (stages_begun_ = 0; stages_begun_ < stages_.size();) {
    Schedule& schedule = stages_begun_ == 0 ? schedules_[0].front() : prepare(stages_begun_);
    ++stages_begun_;
    schedule.launch(host_runner_, 0, end, host_times);
  }
  outputs_ = end < plan_.layers.size() ? Outputs::kUncounted : Outputs::kKnown;
}

void Execution::launch() { run_stages(first_closing_, {}); }

const Bindings& Execution::found_sizes() {
  if (outputs_ != Outputs::kUncounted) return bindings_;
  schedules_[plan_.layers[first_closing_].stage].front().launch(host_runner_, first_closing_,
                                                                plan_.layers.size());
  outputs_ = Outputs::kKnown;
  return bindings_;
}

void Execution::finish() {
  queue_.wait();
  faults_.raise(bindings_);
}

// Profiling repeats kernels on their own results, from which the host would find other sizes. So where it
// finds any, its layers are timed in a true run, and the kernels afterwards at the sizes of that run.
void Execution::profile(std::span<double> times) {
  if (stages_.size() == 1) return schedules_[0].front().profile(host_runner_, times);
  const auto profile_kernels = [&] {
    for (size_t stage = 0; stage < stages_begun_; ++stage) prepare(stage).profile({}, times);
  };
  try {
    run_stages(plan_.layers.size(), times);
  } catch (const InputError&) {
    profile_kernels();
    throw;
  }
  profile_kernels();
}

size_t Execution::memory_bytes() const {
  size_t bytes = 0;
  for (const Buffer& arena : arenas_) bytes += arena.bytes;
  for (const auto& [storage, buffer] : own_) bytes += buffer.bytes;
  for (const std::unique_ptr<HostLayer>& layer : host_layers_) bytes += layer ? layer->memory_bytes() : 0;
  return bytes;
}

void Execution::replace_kernels(std::shared_ptr<const Executable> executable) {
  check(executable->plan == executable_->plan, "kernels were replaced by those of another plan");
  if (outputs_ == Outputs::kUncounted) outputs_ = Outputs::kUnknown;
  for (std::list<Schedule>& known : schedules_) known.clear();
  for (std::unique_ptr<HostLayer>& layer : host_layers_) layer.reset();
  executable_ = std::move(executable);
  prepare(0);
}

}  // namespace octavo
