// The error (error_terms.h) is convex in log t. The search starts from the best of SmoothQuant's strengths,
// and then moves each channel on its own.
#include "quantize/factors.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/arrays.h"
#include "quantize/error_terms.h"
#include "quantize/filters.h"

namespace octavo {
namespace {

using Vector = std::vector<double>;

constexpr double kLeastT = 1.0 / (1 << 20);  // Factors differ by at most 1024.

constexpr double kWorthShifting = 0.85, kWorthTurning = 0.95;

class Problem {
 public:
  Problem(const Graph& graph, const Evidence& evidence, const Family& family)
      : graph_(graph), evidence_(evidence), family_(family), size_(family.pinned.size()), signs_(size_, 1) {
    for (const Member& member : family.members) {
      const ValueId id = member.channels.value;
      if (!evidence.freedoms.contains(id)) continue;
      if (!evidence.statistics.contains(id) ||
          member.channels.axes != std::vector{evidence.observations.at(id).channel_axis}) {
        tensors_.clear();
        return;
      }
      add_tensor(member);
      for (const NodeId reader : member.takers)
        if (has_float_filters(graph, graph.node(reader))) add_weights(member, reader);
    }
  }

  bool solvable() const { return !tensors_.empty(); }

  // Centres the shiftable tensors, if that narrows them by enough to be worth a step.
  std::vector<float> take_shifts() {
    const Member& seed = family_.members[0];
    if (!seed.shiftable || !evidence_.freedoms.contains(seed.channels.value) || tensors_.size() != 1)
      return {};
    const TensorTerm plain = tensors_[0];
    TensorTerm centred = plain;
    std::vector<float> shifts;
    for (const ChannelStatistics& channel : evidence_.statistics.at(seed.channels.value)) {
      const size_t c = shifts.size();
      shifts.push_back(static_cast<float>((channel.reach.low + channel.reach.high) / 2));
      centred.above.squares[c] = centred.below.squares[c] =
          std::pow((channel.reach.high - channel.reach.low) / 2, 2);
    }

    const double before = best_start().second;
    tensors_[0] = centred;
    if (centred.above.largest(Vector(size_, 1).data()) > 0 && best_start().second < kWorthShifting * before)
      return shifts;
    tensors_[0] = plain;
    return {};
  }

  // Turns the channels so that they all lean to the positive side, where a zero point can make use of that.
  void take_signs() {
    Vector lean(size_);
    for (const Member& member : family_.members) {
      if (!evidence_.freedoms.contains(member.channels.value)) continue;
      const auto& channels = evidence_.statistics.at(member.channels.value);
      for (size_t c = 0; c < channels.size(); ++c)
        lean[member.channels.first + c] +=
            (channels[c].reach.high + channels[c].reach.low) / (channels[c].reach.amax() + 1e-30);
    }
    const double before = best_start().second;
    const std::vector<TensorTerm> plain = std::exchange(tensors_, {});
    for (size_t c = 0; c < size_; ++c) signs_[c] = lean[c] < 0 && !family_.pinned[c] ? -1 : 1;
    for (const Member& member : family_.members)
      if (evidence_.freedoms.contains(member.channels.value)) add_tensor(member);
    if (best_start().second < kWorthTurning * before) return;
    tensors_ = plain;
    signs_.assign(size_, 1);
  }

  double error(const Vector& t, std::vector<Slope>& slopes) const {
    slopes.assign(size_, {});
    double sum = 0;
    for (const TensorTerm& term : tensors_) sum += term.error(&t[term.first], &slopes[term.first]);
    for (const WeightTerm& term : weights_) sum += term.error(&t[term.first], &slopes[term.first]);
    return sum;
  }

  std::pair<Vector, double> solve() const {
    constexpr int kRounds = 20;
    auto best = best_start();
    Vector t = best.first;
    std::vector<Slope> slopes;
    for (int round = 0; round < kRounds; ++round) {
      if (const double now = error(t, slopes); now < best.second) best = {t, now};
      for (size_t c = 0; c < size_; ++c) t[c] *= std::pow(slopes[c].best_move(), 0.75);
      limit(t);
    }
    return best;
  }

  std::vector<float> factors(const Vector& t) const {
    double growth = 0;
    for (const TensorTerm& term : tensors_) {
      const double* own = &t[term.first];
      growth =
          std::max(growth, term.amax / std::sqrt(std::max(term.above.largest(own), term.below.largest(own))));
    }
    std::vector<float> result;
    for (size_t c = 0; c < size_; ++c)
      result.push_back(
          family_.pinned[c] ? 1 : static_cast<float>(signs_[c] * (anchored_ ? 1 : growth) / std::sqrt(t[c])));
    return result;
  }

 private:
  void add_tensor(const Member& member) {
    const ValueId id = member.channels.value;
    std::vector<ChannelStatistics> channels = evidence_.statistics.at(id);
    for (size_t c = 0; c < channels.size(); ++c)
      if (signs_[member.channels.first + c] < 0)
        channels[c].reach = {-channels[c].reach.high, -channels[c].reach.low};
    Range whole;
    for (const ChannelStatistics& channel : channels) whole = whole.joined(channel.reach);
    if (whole.amax() == 0) return;
    const bool symmetric = grid_for(whole, evidence_.freedoms.at(id)).dtype == DType::kInt8;
    TensorTerm term{member.channels.first, {}, {}, evidence_.importance.of_rounding.at(id), whole.amax()};
    for (size_t c = 0; c < channels.size(); ++c) {
      const Range reach = channels[c].reach.joined({});
      term.above.squares.push_back(std::pow(symmetric ? reach.amax() : reach.high, 2));
      term.below.squares.push_back(std::pow(symmetric ? reach.amax() : reach.low, 2));
      term.importance[c] *= channels[c].active;
      anchored_ = anchored_ || family_.pinned[term.first + c];
    }
    tensors_.push_back(std::move(term));
  }

  // A filter that reads one channel has a scale that follows the factor, and loses nothing.
  void add_weights(const Member& member, NodeId product) {
    const Node& node = graph_.node(product);
    const Filters filters = filters_of(graph_, node);
    if (filters.inputs == 1 || filters.all_inputs() != member.count) return;
    const Tensor tensor = graph_.constant(node.input(1));
    const float* weights = tensor.values<float>().data();
    const std::vector<ChannelStatistics>& channels = evidence_.statistics.at(member.channels.value);
    for (int64_t group = 0; group < filters.groups; ++group) {
      WeightTerm term{member.channels.first + group * filters.inputs,
                      round_up(filters.inputs, WeightTerm::kLanes)};
      term.squares.resize(filters.outputs * term.pitch);
      for (int64_t c = 0; c < filters.inputs; ++c)
        term.variances.push_back(filters.taps * channels[group * filters.inputs + c].variance);
      for (int64_t k = 0; k < filters.outputs; ++k) {
        float* row = &term.squares[k * term.pitch];
        for (int64_t c = 0; c < filters.inputs; ++c)
          for (int64_t tap = 0; tap < filters.taps; ++tap)
            row[c] = std::max(row[c], std::abs(weights[filters.offset(group, k, c) + tap]));
        const float top = *std::max_element(row, row + filters.inputs);
        for (int64_t c = 0; c < filters.inputs && top > 0; ++c) row[c] = (row[c] / top) * (row[c] / top);
        term.importance.push_back(evidence_.importance.of_result.at(product)[group * filters.outputs + k] *
                                  top * top);
      }
      weights_.push_back(std::move(term));
    }
  }

  void limit(Vector& t) const {
    const double top = anchored_ ? 1 : std::ranges::max(t);
    for (size_t c = 0; c < size_; ++c) t[c] = family_.pinned[c] ? 1 : std::clamp(t[c] / top, kLeastT, 1.0);
  }

  std::pair<Vector, double> best_start() const {
    Vector reaches(size_);
    for (const TensorTerm& term : tensors_)
      for (size_t c = 0; c < term.importance.size(); ++c)
        reaches[term.first + c] =
            std::max({reaches[term.first + c], term.above.squares[c] / (term.amax * term.amax),
                      term.below.squares[c] / (term.amax * term.amax)});
    const double top = std::ranges::max(reaches);
    std::pair<Vector, double> best{Vector(size_, 1), INFINITY};
    std::vector<Slope> slopes;
    for (const double strength : {0.0, 0.5, 0.75, 1.0}) {
      Vector t(size_);
      for (size_t c = 0; c < size_; ++c) t[c] = reaches[c] > 0 ? std::pow(reaches[c] / top, strength) : 1;
      limit(t);
      if (const double now = error(t, slopes); now < best.second) best = {t, now};
    }
    return best;
  }

  const Graph& graph_;
  const Evidence& evidence_;
  const Family& family_;
  size_t size_;
  Vector signs_;
  std::vector<TensorTerm> tensors_;
  std::vector<WeightTerm> weights_;
  bool anchored_ = false;  // A rounded channel is pinned, so the factors cannot all grow together.
};

}  // namespace

double choose_factors(const Graph& graph, const Evidence& evidence, Family& family) {
  Problem problem(graph, evidence, family);
  if (!problem.solvable()) return 0;
  std::vector<Slope> slopes;
  const double before = problem.error(Vector(family.pinned.size(), 1), slopes);
  std::vector<float> shifts = problem.take_shifts();
  if (shifts.empty() && family.linear) problem.take_signs();
  const auto [t, after] = problem.solve();
  const double gain = 10 * std::log10(before / after);
  constexpr double kLeastGain = 0.5;
  constexpr double kLeastGainOfAStep = 1.5;
  const bool steps = std::ranges::count(family.members, Member::Source::kAppended, &Member::source) > 0;
  if (!std::isfinite(gain) || gain < (steps ? kLeastGainOfAStep : kLeastGain)) return 0;
  family.factors = problem.factors(t);
  family.shifts = std::move(shifts);
  return gain;
}

}  // namespace octavo
