#include "engine/diff/times.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include "base/text.h"
#include "engine/diff/changes.h"
#include "octavo/context.h"
#include "octavo/error.h"

namespace octavo {
namespace {

using Kind = Change::Kind;

constexpr int kLeastRounds = 7, kMostRounds = 60;
constexpr double kRoundMs = 10, kMostRoundRuns = 50;
constexpr double kWholeShare = 0.02, kLayerShare = 0.1, kLayerShareOfWhole = 0.002, kClockMs = 0.0005;

// Those of `tuned`, with the channels where `taker` has them. Empty if `taker` cannot run at them.
std::optional<Shapes> shapes_for(const Plan& taker, const Plan& tuned) {
  Shapes shapes;
  for (const Port& port : tuned.inputs) {
    Extents& shape = shapes[port.name] = evaluate(port.shape, tuned.typical);
    const auto own = std::ranges::find(taker.inputs, port.name, &Port::name);
    if (own == taker.inputs.end()) return {};
    if (own->channels_last != port.channels_last && shape.size() > 2)
      std::rotate(shape.begin() + 1, own->channels_last ? shape.begin() + 2 : shape.end() - 1, shape.end());
  }
  try {
    bind_shapes(taker, shapes);
  } catch (const InputError&) {
    return {};
  }
  return shapes;
}

std::array<Shapes, 2> timed_shapes(const Match& match, DiffNotes& notes) {
  const Plan &a = *match.a.side->state().plan, &b = *match.b.side->state().plan;
  for (const Plan* tuned : {&a, &b}) {
    const std::optional<Shapes> for_a = shapes_for(a, *tuned), for_b = shapes_for(b, *tuned);
    if (!for_a || !for_b) continue;
    if (for_a != shapes_for(a, a) || for_b != shapes_for(b, b))
      notes.push_back(
          fmt::format("Both were timed at the shapes that {} is tuned for.", tuned == &a ? "A" : "B"));
    return {*for_a, *for_b};
  }
  notes.emplace_back("Neither takes the other's inputs, so each was timed at its own shapes.");
  return {};
}

class Racer {
 public:
  Racer(const MatchedSide& own, const Shapes& shapes) : own_(own), context_(own.side->engine) {
    context_.stage(shapes);
    const double rough_ms = std::ranges::min(context_.time(2));
    runs_ = static_cast<int>(std::clamp(kRoundMs / std::max(rough_ms, kClockMs), 1.0, kMostRoundRuns));
  }

  void run(std::vector<double> Rounds::*own, Rounds& whole, std::vector<Rounds>& groups) {
    (whole.*own).push_back(std::ranges::min(context_.time(runs_)));
    for (Rounds& group : groups) (group.*own).push_back(0);
    const std::vector<double> layers = context_.profile();
    for (size_t i = 0; i < layers.size(); ++i) (groups[own_.layer_groups[i]].*own).back() += layers[i];
  }

 private:
  const MatchedSide& own_;
  Context context_;
  int runs_ = 1;
};

// Whether the layers run other code, or on other sizes or types.
bool works_differently(const LayerDiff& group) {
  if (has_change(group.changes,
                 {Kind::kModel, Kind::kPrecision, Kind::kFusion, Kind::kReformat, Kind::kTactic}))
    return true;
  const auto same_format = [](const TensorInfo& a, const TensorInfo& b) {
    return a.dtype == b.dtype && a.layout == b.layout && a.shape == b.shape;
  };
  return !std::ranges::equal(group.a, group.b, [&](const LayerInfo& a, const LayerInfo& b) {
    return std::ranges::equal(a.inputs, b.inputs, same_format) &&
           std::ranges::equal(a.outputs, b.outputs, same_format);
  });
}

TimePair race(Match& match, const std::vector<Change>& general, const DiffOptions& options,
              DiffNotes& notes) {
  const std::array<Shapes, 2> shapes = timed_shapes(match, notes);
  Racer a(match.a, shapes[0]), b(match.b, shapes[1]);
  Rounds whole;
  std::vector<Rounds> groups(match.groups.size());
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(options.seconds);
  for (int round = 0;
       round < kLeastRounds || (round < kMostRounds && std::chrono::steady_clock::now() < deadline);
       ++round) {
    progress(options.observer, "timing", round + 1, 0);
    // Neither always follows the other.
    if (round % 2 == 0) a.run(&Rounds::a, whole, groups);
    b.run(&Rounds::b, whole, groups);
    if (round % 2 == 1) a.run(&Rounds::a, whole, groups);
  }
  progress(options.observer, "timing", std::ssize(whole.a), std::ssize(whole.a));

  TimePair time = judge_rounds(whole, kWholeShare, kClockMs);
  const double least_ms = std::max(kLayerShareOfWhole * std::min(time.a_ms, time.b_ms), kClockMs);
  const bool all_differ = has_change(general, {Kind::kDevice}) || shapes[0].empty();
  bool any_differs = has_change(general, {Kind::kTactic});
  double explained_ms = 0;
  for (size_t i = 0; i < groups.size(); ++i) {
    const bool may_differ = all_differ || works_differently(match.groups[i]);
    TimePair& own = match.groups[i].time.emplace(judge_rounds(groups[i], kLayerShare, least_ms));
    own.differs = own.differs && may_differ;
    any_differs = any_differs || may_differ;
    if (own.differs) explained_ms += own.b_ms - own.a_ms;
  }
  // A busy machine interrupts most whole runs but few layers, so these can confirm what the best runs show.
  const double gap_ms = time.b_ms - time.a_ms;
  const bool explained =
      std::abs(gap_ms) > kWholeShare * std::min(time.a_ms, time.b_ms) && explained_ms / gap_ms > 0.5;
  time.differs = (time.differs && any_differs) || explained;
  return time;
}

}  // namespace

TimePair judge_rounds(const Rounds& rounds, double least_share, double least_ms) {
  constexpr double kLostShare = 0.8;
  TimePair time{std::ranges::min(rounds.a), std::ranges::min(rounds.b)};
  const std::vector<double>&fast = time.a_ms < time.b_ms ? rounds.a : rounds.b,
        &slow = time.a_ms < time.b_ms ? rounds.b : rounds.a;
  const double fast_ms = std::min(time.a_ms, time.b_ms), slow_ms = std::max(time.a_ms, time.b_ms);
  double lost = 0, ahead = 0;
  for (size_t round = 0; round < fast.size(); ++round) {
    lost += slow[round] > fast[round] ? 1 : 0;
    ahead += fast[round] < slow_ms ? 1 : 0;
  }
  const auto count = static_cast<double>(fast.size());
  time.differs = slow_ms - fast_ms > std::max(least_share * fast_ms, least_ms) &&
                 lost >= kLostShare * count && 2 * ahead > count;
  return time;
}

std::optional<TimePair> take_times(Match& match, const std::vector<Change>& general,
                                   const DiffOptions& options, DiffNotes& notes) {
  if (options.seconds == 0) return {};
  for (const Side* side : {match.a.side, match.b.side}) {
    if (side->runnable()) continue;
    notes.push_back(fmt::format("No times were taken: this machine has no {}.", side->description.device));
    return {};
  }
  try {
    return race(match, general, options, notes);
  } catch (const InputError& error) {
    notes.push_back(fmt::format("No times were taken: {}.", error.cause()));
    return {};
  }
}

}  // namespace octavo
