// With t[c] = 1 / factor[c]^2, and leaving out constants, the error is the sum of
//
//   for each tensor:    max(reach[c]^2 / t[c]) * sum(importance[c] * t[c])
//   for each product:   sum over filters k of importance[k] * max(w[k][c]^2 * t[c]) * sum(variance[c] / t[c])
//
// which is convex in log t. The search starts from the best of SmoothQuant's strengths, and then moves each
// channel on its own, with the maxima softened into high powers.
#include "quantize/factors.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "quantize/filters.h"

namespace octavo {
namespace {

using Vector = std::vector<double>;
using Lanes = float __attribute__((vector_size(16)));
constexpr int64_t kLanes = 4;

constexpr double kLeastT = 1.0 / (1 << 20);  // Factors differ by at most 1024.

// The derivative of the error by log t[c] is the rising terms less the falling ones. They go as the powers
// 1, 8, -1 and -16 of t[c].
struct Slope {
  double rounding = 0, weight_peak = 0, weight_rounding = 0, peak = 0;

  // The multiple of t[c] at which they would cancel, if all other channels stayed.
  double best_move() const {
    double move = 1;
    for (double step = 4; step > 1.005; step = std::sqrt(step)) {
      const double square = move * move, eighth = square * square * square * square;
      const double excess =
          rounding * move + weight_peak * eighth - weight_rounding / move - peak / (eighth * eighth);
      if (excess != 0) move = excess > 0 ? move / step : move * step;
    }
    return move;
  }
};

// One end of a tensor's grid: the largest of the channels' squared reaches.
struct End {
  Vector squares;

  double largest(const double* t) const {
    double result = 0;
    for (size_t c = 0; c < squares.size(); ++c) result = std::max(result, squares[c] / t[c]);
    return result;
  }

  void share_out(double error, const double* t, Slope* slopes) const {
    const double top = largest(t);
    if (top == 0) return;
    Vector shares(squares.size());
    double sum = 0;
    for (size_t c = 0; c < squares.size(); ++c) {
      double share = squares[c] / t[c] / top;
      for (int i = 0; i < 4; ++i) share *= share;
      sum += shares[c] = share;
    }
    for (size_t c = 0; c < squares.size(); ++c) slopes[c].peak += error * shares[c] / sum;
  }
};

struct TensorTerm {
  int64_t first;
  End above, below;  // The same, for a symmetric grid.
  Vector importance;
  double amax;  // In the user's model.

  double error(const double* t, Slope* slopes) const {
    const double high = std::sqrt(above.largest(t)), low = std::sqrt(below.largest(t));
    const double noise = std::pow((high + low) / 255, 2) / 12;
    double sum = 0;
    for (size_t c = 0; c < importance.size(); ++c) {
      sum += noise * importance[c] * t[c];
      slopes[c].rounding += noise * importance[c] * t[c];
    }
    above.share_out(sum * high / (high + low), t, slopes);
    below.share_out(sum * low / (high + low), t, slopes);
    return sum;
  }
};

// One group of a product's filters.
struct WeightTerm {
  int64_t first, pitch;
  std::vector<float> squares;  // [filter][pitch]: the largest of a window, over the largest of the filter.
  Vector importance;           // By filter, times its largest square.
  Vector variances;            // By channel, summed over the taps.

  double error(const double* t, Slope* slopes) const {
    const size_t vectors = pitch / kLanes;
    std::vector<Lanes> scales(vectors), row(vectors), shares(vectors);
    double inputs = 0, steps = 0, total = 0;
    for (size_t c = 0; c < variances.size(); ++c) {
      scales[c / kLanes][c % kLanes] = static_cast<float>(t[c]);
      inputs += variances[c] / t[c];
    }
    for (const double weight : importance) total += weight;
    if (!std::isnormal(total)) return 0;
    for (size_t k = 0; k < importance.size(); ++k) {
      Lanes tops{}, sums{};
      std::memcpy(row.data(), &squares[k * pitch], pitch * sizeof(float));
      for (size_t i = 0; i < vectors; ++i) {
        row[i] *= scales[i];
        tops = row[i] > tops ? row[i] : tops;
      }
      const float top = std::max({tops[0], tops[1], tops[2], tops[3]});
      if (top == 0) continue;
      for (Lanes& share : row) {
        share = share * (1 / top) + 0.01F;  // The floor keeps clear of denormals, which are slow.
        share *= share;
        share *= share;
        sums += share *= share;
      }
      steps += importance[k] * top;
      const auto part =
          static_cast<float>(importance[k] / total * top / (sums[0] + sums[1] + sums[2] + sums[3]));
      for (size_t i = 0; i < vectors; ++i) shares[i] += row[i] * part;
    }
    constexpr double kLeft = kWeightErrorLeft;
    const double noise = kLeft / (127 * 127 * 12);
    for (size_t c = 0; c < variances.size(); ++c) {
      slopes[c].weight_peak += noise * inputs * total * shares[c / kLanes][c % kLanes];
      slopes[c].weight_rounding += noise * steps * variances[c] / t[c];
    }
    return noise * steps * inputs;
  }
};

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
    constexpr double kWorthShifting = 0.85;
    const double before = best_start().second;
    tensors_[0] = centred;
    if (centred.above.largest(Vector(size_, 1).data()) > 0 && best_start().second < kWorthShifting * before)
      return shifts;
    tensors_[0] = plain;
    return {};
  }

  double error(const Vector& t, std::vector<Slope>& slopes) const {
    slopes.assign(size_, {});
    double sum = 0;
    for (const TensorTerm& term : tensors_) sum += term.error(&t[term.first], &slopes[term.first]);
    for (const WeightTerm& term : weights_) sum += term.error(&t[term.first], &slopes[term.first]);
    return sum;
  }

  std::pair<Vector, double> solve() const {
    constexpr double kRounds = 20;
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
                      (filters.inputs + kLanes - 1) / kLanes * kLanes};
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
