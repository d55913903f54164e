#include "runtime/schedule.h"

#include <chrono>
#include <utility>

#include "runtime/host_layer.h"

namespace octavo {

Schedule::Schedule(const Executable& executable, Queue& queue, const Bindings& bindings)
    : executable_(executable),
      plan_(*executable.plan),
      queue_(queue),
      bindings_(bindings),
      arena_(lay_out_arena(plan_, bindings)) {
  for (size_t i = 0; i < plan_.layers.size(); ++i) {
    const Layer& layer = plan_.layers[i];
    if (layer.as<Alias>() != nullptr) continue;
    Call call{executable.kernels[i].get()};
    for (const Operand& operand : layer.outputs) call.outputs.push_back(view_of(operand, bindings));
    if (std::ranges::all_of(call.outputs, [](const View& view) { return element_count(view.shape) == 0; }))
      continue;
    const bool on_host = call.kernel == nullptr;
    for (const Operand& operand : layer.inputs) {
      call.inputs.push_back(view_of(operand, bindings));
      const Storage& storage = plan_.storages[operand.storage];
      if (storage.kind != Storage::Kind::kBound) continue;
      auto& [host, device] = tables_[operand.storage];
      if (!host) host = storage.compute(bindings);
      if (!on_host && !device) device = upload(*executable.backend, queue, host);
    }
    if (!on_host)
      workspace_bytes_ =
          std::max(workspace_bytes_, call.kernel->workspace_bytes(call.inputs, call.outputs) + kSlackBytes);
    if (on_host || segments_.empty() || segments_.back().on_host) segments_.push_back({on_host});
    segments_.back().layers.push_back(i);
    segments_.back().calls.push_back(std::move(call));
  }
}

void* Schedule::base_of(int id, bool for_host) const {
  const Storage& storage = plan_.storages[id];
  switch (storage.kind) {
    case Storage::Kind::kArena:
      return static_cast<char*>(addresses_->arena) + arena_.offsets[id];
    case Storage::Kind::kInput:
      return addresses_->inputs[storage.port];
    case Storage::Kind::kOutput:
      return addresses_->outputs[storage.port];
    case Storage::Kind::kConstant:
      return for_host ? storage.constant.data() : executable_.constants[id].get();
    case Storage::Kind::kBound:
      return for_host ? tables_.at(id).first.data() : tables_.at(id).second.get();
  }
  return nullptr;
}

void Schedule::point_at(const Addresses& addresses) {
  if (addresses_ == addresses) return;
  addresses_ = addresses;
  try {
    for (Segment& segment : segments_) {
      bool moved = false;
      const auto point = [&](const std::vector<Operand>& operands, std::vector<View>& views) {
        for (size_t i = 0; i < views.size(); ++i) {
          const int64_t offset =
              operands[i].offset.evaluate(bindings_) * static_cast<int64_t>(size_of(operands[i].dtype));
          void* data = static_cast<char*>(base_of(operands[i].storage, segment.on_host)) + offset;
          moved = std::exchange(views[i].data, data) != data || moved;
        }
      };
      void* workspace = static_cast<char*>(addresses.arena) + arena_.bytes;
      for (size_t i = 0; i < segment.calls.size(); ++i) {
        point(plan_.layers[segment.layers[i]].inputs, segment.calls[i].inputs);
        point(plan_.layers[segment.layers[i]].outputs, segment.calls[i].outputs);
        moved = std::exchange(segment.calls[i].workspace, workspace) != workspace || moved;
      }
      if (segment.sequence && moved) segment.sequence->update(segment.calls);
      if (!segment.sequence && !segment.on_host) segment.sequence = queue_.record(segment.calls);
    }
  } catch (...) {
    addresses_.reset();
    for (Segment& segment : segments_) segment.sequence.reset();
    throw;
  }
}

void Schedule::run_on_host(const Segment& segment) {
  const Layer& layer = plan_.layers[segment.layers[0]];
  const auto locate = [&](const std::vector<Operand>& operands, const std::vector<View>& views) {
    std::vector<HostOperand> located;
    for (size_t i = 0; i < views.size(); ++i) {
      const Storage::Kind kind = plan_.storages[operands[i].storage].kind;
      const bool known_to_host = kind == Storage::Kind::kConstant || kind == Storage::Kind::kBound;
      located.push_back({views[i], !known_to_host && !executable_.backend->traits().host_memory});
    }
    return located;
  };
  run_host_layer(layer, locate(layer.inputs, segment.calls[0].inputs),
                 locate(layer.outputs, segment.calls[0].outputs), queue_);
}

void Schedule::launch() {
  for (const Segment& segment : segments_)
    segment.on_host ? run_on_host(segment) : segment.sequence->launch();
}

std::vector<double> Schedule::profile() {
  std::vector<double> times(plan_.layers.size());
  for (const Segment& segment : segments_) {
    if (segment.on_host) {
      queue_.wait();
      const auto start = std::chrono::steady_clock::now();
      run_on_host(segment);
      times[segment.layers[0]] =
          std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
      continue;
    }
    const std::vector<double> measured = queue_.profile(segment.calls);
    for (size_t i = 0; i < measured.size(); ++i) times[segment.layers[i]] = measured[i];
  }
  return times;
}

}  // namespace octavo
