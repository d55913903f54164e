#include "plan/lanes.h"

#include "base/files.h"
#include "base/text.h"
#include "plan/memory.h"

namespace octavo {
namespace {

// A layer waits for all that are this far before it. Tensors stay alive while any lane may need them, so a
// branch that ran far ahead or behind would cost much memory.
constexpr size_t kReach = 16;

constexpr Progress kNothing = {kNone, kNone, kNone, kNone};

void include(Progress& progress, const Progress& other) {
  for (size_t lane = 0; lane < progress.size(); ++lane)
    progress[lane] = std::max(progress[lane], other[lane]);
}

// Follows the layers in order, and knows what each must wait for.
class Tracker {
 public:
  explicit Tracker(const Plan& plan)
      : written_(plan.storages.size(), kNothing), read_(written_), vacated_(written_) {
    lanes_.fill(kNothing);
  }

  // The parts of a Concat share a storage but no byte, so their writers need no order. But once
  // one part has overwritten another Concat's, the other parts will too.
  Progress needs(const Layer& layer) const {
    if (!needs_kernel(layer)) return everything_;
    Progress progress = barrier_;
    for (const Operand& input : layer.inputs) include(progress, written_[input.storage]);
    if (works_in_place(layer)) include(progress, read_[layer.outputs[0].storage]);
    for (const Operand& output : layer.outputs) include(progress, vacated_[output.storage]);
    if (history_.size() >= kReach) include(progress, history_[history_.size() - kReach]);
    return progress;
  }

  int last_in(int lane) const { return lanes_[lane][lane]; }

  // Returns what has ended when it starts.
  Progress add(const Layer& layer, int index) {
    Progress before = needs(layer);
    if (layer.as<Alias>() != nullptr) return before;
    if (works_in_place(layer)) vacated_[layer.outputs[0].storage] = before;
    include(before, lanes_[layer.lane]);
    Progress& after = lanes_[layer.lane] = before;
    after[layer.lane] = index;
    for (const Operand& input : layer.inputs) include(read_[input.storage], after);
    for (const Operand& output : layer.outputs) include(written_[output.storage], after);
    include(everything_, after);
    history_.push_back(everything_);
    if (!needs_kernel(layer)) barrier_ = everything_;
    return before;
  }

 private:
  std::vector<Progress> written_, read_;  // By storage.
  std::vector<Progress> vacated_;  // What must end before nothing needs the tensor that it held earlier.
  std::array<Progress, kMostLanes> lanes_;
  Progress everything_ = kNothing, barrier_ = kNothing;
  std::vector<Progress> history_;  // `everything_` after each layer.
};

}  // namespace

bool assign_lanes(Plan& plan, int lanes) {
  lanes = std::min(lanes, kMostLanes);
  Tracker tracker(plan);
  bool branched = false;
  for (int i = 0; i < std::ssize(plan.layers); ++i) {
    Layer& layer = plan.layers[i];
    // The first lane that would not hold it up, or else the one that has been left alone for longest.
    const Progress needs = tracker.needs(layer);
    layer.lane = 0;
    for (int lane = 0; lane < lanes; ++lane) {
      const bool free = tracker.last_in(lane) <= needs[lane];
      if (free || tracker.last_in(lane) < tracker.last_in(layer.lane)) layer.lane = lane;
      if (free) break;
    }
    tracker.add(layer, i);
    branched = branched || layer.lane > 0;
  }
  return branched;
}

std::vector<Progress> progress_before(const Plan& plan) {
  std::vector<Progress> progress;
  if (std::ranges::all_of(plan.layers, [](const Layer& layer) { return layer.lane == 0; })) return progress;
  Tracker tracker(plan);
  for (int i = 0; i < std::ssize(plan.layers); ++i) progress.push_back(tracker.add(plan.layers[i], i));
  return progress;
}

std::vector<int> last_concurrent(const Plan& plan) {
  const std::vector<Progress> progress = progress_before(plan);
  std::vector<int> last(plan.layers.size());
  for (int i = 0; i < std::ssize(last); ++i) {
    last[i] = i;
    if (plan.layers[i].as<Alias>() != nullptr) continue;
    size_t passed = 0;
    for (int later = i + 1; later < std::ssize(progress) && passed < kReach; ++later) {
      if (plan.layers[later].as<Alias>() != nullptr) continue;
      ++passed;
      if (progress[later][plan.layers[i].lane] < i) last[i] = later;
    }
  }
  return last;
}

std::string lanes_key(const Plan& plan, const Backend& backend) {
  std::string text = backend.traits().fingerprint;
  for (const Layer& layer : plan.layers)
    for (const Operand& output : layer.outputs)
      text += fmt::format(";{} {}{}", layer.tactic, output.storage,
                          shape_text(evaluate(output.shape, plan.typical)));
  return "lanes " + content_hash(text);
}

void apply_lanes(Plan& plan, const Backend& backend, const TimingCache& cache) {
  const auto decision = cache.find(lanes_key(plan, backend));
  if (decision == cache.end() || decision->second != kOverlapped) return;
  plan.decisions.insert(*decision);
  assign_lanes(plan, backend.traits().lanes);
}

}  // namespace octavo
