#include "runtime/schedule.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <numeric>
#include <utility>

namespace octavo {
namespace {

constexpr int64_t kAlignment = 256;

// A CPU kernel's last vector reads past its tensor. If another thread wrote there, that would be a data race.
int64_t gap_on(const Backend& backend) { return backend.traits().host_memory ? kSlackBytes : 0; }

}  // namespace

Schedule::Schedule(const Executable& executable, const Stage& stage, std::span<const Progress> progress,
                   Queue& queue, const Faults& faults, const Bindings& bindings, Spares spares)
    : executable_(executable),
      plan_(*executable.plan),
      stage_(stage),
      queue_(queue),
      faults_(faults),
      bindings_(bindings),
      arena_(lay_out_arena(plan_, stage.tenants, bindings, gap_on(*executable.backend))),
      table_memory_(std::move(spares.tables)) {
  for (size_t i = stage.first; i < stage.end; ++i) {
    const Layer& layer = plan_.layers[i];
    if (layer.as<Alias>() != nullptr) continue;
    Call call{.kernel = executable.kernels[i].get(), .fault = faults.slot(i), .lane = layer.lane};
    for (const Operand& operand : layer.outputs)
      call.outputs.push_back(has_found_size(layer, operand) ? View{} : view_of(operand, bindings));
    if (!finds_sizes(layer) &&
        std::ranges::all_of(call.outputs, [](const View& view) { return element_count(view.shape) == 0; }))
      continue;
    const bool on_host = call.kernel == nullptr;
    for (const Operand& operand : layer.inputs) {
      call.inputs.push_back(view_of(operand, bindings));
      const Storage& storage = plan_.storages[operand.storage];
      if (storage.kind != Storage::Kind::kBound) continue;
      Table& table = tables_[operand.storage];
      if (!table.host) table.host = storage.compute(bindings);
      if (!on_host) table.offset = 0;
    }
    if (!on_host) {
      size_t& bytes = workspaces_[layer.lane + 1];
      bytes = std::max<size_t>(
          bytes, round_up(call.kernel->workspace_bytes(call.inputs, call.outputs) + kSlackBytes, kAlignment));
    }
    if (on_host || segments_.empty() || segments_.back().on_host) segments_.push_back({on_host});
    segments_.back().layers.push_back(i);
    segments_.back().calls.push_back(std::move(call));
  }
  workspaces_[0] = arena_.bytes;
  std::partial_sum(workspaces_.begin(), workspaces_.end(), workspaces_.begin());
  order_lanes(progress);
  upload_tables();
  auto spare = spares.sequences.begin();
  for (Segment& segment : segments_)
    if (!segment.on_host && spare != spares.sequences.end()) segment.sequence = std::move(*spare++);
}

Schedule::Spares Schedule::take_apart() {
  Spares spares{std::move(table_memory_)};
  for (Segment& segment : segments_)
    if (segment.sequence) spares.sequences.push_back(std::move(segment.sequence));
  return spares;
}

// A layer with empty outputs has no call, so a call waits for the last one that there is before it.
void Schedule::order_lanes(std::span<const Progress> progress) {
  if (progress.empty()) return;
  for (Segment& segment : segments_) {
    std::array<std::vector<size_t>, kMostLanes> lanes;
    std::array<std::array<size_t, kMostLanes>, kMostLanes> awaited{};  // How many of the second lane's calls.
    for (size_t i = 0; i < segment.calls.size(); ++i) {
      Call& call = segment.calls[i];
      for (int other = 0; other < kMostLanes; ++other) {
        const std::vector<size_t>& calls = lanes[other];
        size_t& count = awaited[call.lane][other];
        const size_t known = count;
        const int needed = progress[segment.layers[i]][other];
        while (count < calls.size() && std::cmp_less_equal(segment.layers[calls[count]], needed)) ++count;
        if (count > known && other != call.lane) call.after.push_back(calls[count - 1]);
      }
      lanes[call.lane].push_back(i);
    }
  }
}

// In one piece, since each allocation and each copy to a GPU costs as much as recording many layers.
void Schedule::upload_tables() {
  size_t bytes = 0;
  for (auto& [storage, table] : tables_)
    if (table.offset)
      table.offset = std::exchange(bytes, bytes + round_up(table.host.bytes() + 1, kAlignment));
  if (bytes == 0) return;
  std::vector<char> joined(bytes);
  for (const auto& [storage, table] : tables_)
    if (table.offset)
      std::copy_n(static_cast<const char*>(table.host.data()), table.host.bytes(), &joined[*table.offset]);
  queue_.upload(table_memory_.at_least(std::bit_ceil(bytes), *executable_.backend, queue_), joined.data(),
                bytes);
}

void* Schedule::base_of(int id, bool for_host) const {
  const Storage& storage = plan_.storages[id];
  if (storage.kind == Storage::Kind::kConstant)
    return for_host ? storage.constant.data() : executable_.constants[id].get();
  if (storage.kind == Storage::Kind::kBound) {
    if (for_host) return tables_.at(id).host.data();
    return static_cast<char*>(table_memory_.memory.get()) + tables_.at(id).offset.value_or(0);
  }
  const auto borrowed = std::ranges::lower_bound(stage_.borrowed, id);
  if (borrowed != stage_.borrowed.end() && *borrowed == id)
    return addresses_->borrowed[borrowed - stage_.borrowed.begin()];
  return static_cast<char*>(addresses_->arena) + arena_.offsets[id];
}

void Schedule::point_at(const Locations& addresses) {
  if (addresses_ == addresses) return;
  addresses_ = addresses;
  try {
    for (Segment& segment : segments_) {
      bool moved = false;
      const auto point = [&](const std::vector<Operand>& operands, std::vector<View>& views) {
        for (size_t i = 0; i < views.size(); ++i) {
          if (views[i].shape.size() != operands[i].shape.size()) continue;  // Its size is yet to be found.
          const int64_t offset =
              operands[i].offset.evaluate(bindings_) * static_cast<int64_t>(size_of(operands[i].dtype));
          void* data = static_cast<char*>(base_of(operands[i].storage, segment.on_host)) + offset;
          moved = std::exchange(views[i].data, data) != data || moved;
        }
      };
      for (size_t i = 0; i < segment.calls.size(); ++i) {
        void* workspace = static_cast<char*>(addresses.arena) + workspaces_[segment.calls[i].lane];
        segment.calls[i].bindings = &bindings_;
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

void Schedule::run_on_host(const Segment& segment, const HostRunner& host, std::span<double> times) {
  const Layer& layer = plan_.layers[segment.layers[0]];
  const auto locate = [&](const std::vector<Operand>& operands, const std::vector<View>& views) {
    std::vector<HostOperand> located;
    for (size_t i = 0; i < views.size(); ++i) {
      const Storage::Kind kind = plan_.storages[operands[i].storage].kind;
      const bool known_to_host = kind == Storage::Kind::kConstant || kind == Storage::Kind::kBound ||
                                 std::ranges::binary_search(stage_.messages, operands[i].storage);
      located.push_back({views[i], !known_to_host && !executable_.backend->traits().host_memory});
    }
    return located;
  };
  if (!times.empty()) queue_.wait();
  const auto start = std::chrono::steady_clock::now();
  host(segment.layers[0], locate(layer.inputs, segment.calls[0].inputs),
       locate(layer.outputs, segment.calls[0].outputs));
  if (times.empty()) return;
  queue_.wait();
  times[segment.layers[0]] =
      std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

void Schedule::launch(const HostRunner& host, size_t first, size_t end, std::span<double> times) {
  for (const Segment& segment : segments_) {
    if (segment.layers[0] < first || segment.layers[0] >= end) continue;
    if (segment.on_host) {
      run_on_host(segment, host, times);
    } else {
      segment.sequence->launch();
    }
  }
}

void Schedule::profile(const HostRunner& host, std::span<double> times) {
  for (const Segment& segment : segments_) {
    if (segment.on_host) {
      if (host) run_on_host(segment, host, times);
      continue;
    }
    const std::vector<double> measured = queue_.profile(segment.calls);
    for (size_t i = 0; i < measured.size(); ++i) times[segment.layers[i]] = measured[i];
    // A call that was repeated on its own result may have made bad indices out of good ones.
    faults_.forget();
  }
}

}  // namespace octavo
