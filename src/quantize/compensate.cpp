#include "quantize/compensate.h"

#include <algorithm>
#include <cmath>

#include "base/arrays.h"
#include "base/numerics.h"
#include "quantize/linear_algebra.h"

namespace octavo {
namespace {

// One element of the rows that a product multiplies, in steps of the input's grid.
struct Column {
  int64_t channel, place;  // Its place in a sampled row.
  int64_t weight;          // Where the first filter has its weight.
  double mean = 0, rounded_mean = 0;
  double power = 0;  // Expected, about the mean if the bias takes that.
};

// What multiplies a row. Each tap of a ConvTranspose writes a pixel of its own, and so counts as a filter.
struct Filter {
  int64_t channel, weight;
  float scale;
};

class Compensator {
 public:
  Compensator(const Filters& filters, const SeenInput& input, bool transposed, bool centred)
      : input_(input), rows_(input.sample->rows()), centred_(centred) {
    const int64_t taps = transposed ? 1 : filters.taps;
    for (int64_t channel = 0; channel < filters.all_inputs(); ++channel)
      for (int64_t tap = 0; tap < taps; ++tap)
        columns_.push_back({channel, tap * filters.all_inputs() + channel,
                            filters.offset(channel / filters.inputs, 0, channel % filters.inputs) + tap});
    measure_columns();
  }

  bool has_rows() const { return !rows_.empty(); }
  std::span<Column> columns() { return columns_; }

  // Takes up these columns, and reorders them. False if their covariance is of no use.
  bool start(std::span<Column> block) {
    // The strongest inputs go last here, and so are rounded first, while most others can still make up.
    std::ranges::stable_sort(block, {}, &Column::power);
    block_ = block;
    square_ = covariance(block);
    factor_ = {square_.data(), std::ssize(block), std::ssize(block), std::ssize(block)};
    factor_cholesky(factor_);
    for (int64_t i = 0; i < factor_.rows; ++i)
      if (!(factor_.at(i, i) > 0 && std::isfinite(factor_.at(i, i)))) return false;
    return true;
  }

  // Rounds the weights that read those columns. Returns the power of the error that each filter is left with.
  std::vector<float> round(const std::vector<Filter>& filters, const float* weights, int8_t* codes) {
    const auto size = std::ssize(block_), count = std::ssize(filters);
    std::vector<float> errors(size * count), carried(size * count), left(count);
    errors_ = {errors.data(), size, count, count};
    carried_ = {carried.data(), size, count, count};
    round_range(0, size, [&](int64_t i) {
      const float pivot = factor_.at(i, i), inverse = 1 / pivot;
      for (int64_t k = 0; k < count; ++k) {
        const int64_t place = block_[i].weight + filters[k].weight;
        const float exact = weights[place] / filters[k].scale, wanted = exact + carried_.at(i, k) * inverse;
        const auto code = static_cast<int8_t>(exact == 0 ? 0 : quantize(wanted, 1, 0, -127, 127));
        if (codes != nullptr) codes[place] = code;
        errors_.at(i, k) = exact - code;
        left[k] += (wanted - code) * pivot * (wanted - code) * pivot;
      }
    });
    return left;
  }

  // A filter of few weights is far luckier at some scales than at others.
  void choose_scale(Filter& filter, const float* weights) {
    constexpr int kTrials = 32;
    const auto growth = [](int trial) { return 1 + trial / 256.0F; };
    std::vector<Filter> trials(kTrials, filter);
    for (int i = 0; i < kTrials; ++i) trials[i].scale *= growth(i);
    std::vector<float> left = round(trials, weights, nullptr);
    for (int i = 0; i < kTrials; ++i) left[i] *= growth(i) * growth(i);
    filter = trials[std::ranges::min_element(left) - left.begin()];
  }

 private:
  void measure_columns() {
    const double share = 1.0 / std::max<double>(rows_.size(), 1), step = input_.grid.scale;
    for (const uint16_t* row : rows_) {
      for (Column& column : columns_) {
        const float value = input_.rescaled(row[column.place], column.channel);
        column.mean += value;
        column.rounded_mean += input_.rounded(value);
      }
    }
    for (Column& column : columns_) {
      column.mean *= share / step;
      // A small drift is mostly the sample's own noise, and in a bias it would be the same error at every
      // pixel.
      constexpr double kClearDrift = 0.1;
      const double drift = column.rounded_mean * share - column.mean;
      column.rounded_mean = column.mean + drift * drift * drift / (drift * drift + kClearDrift * kClearDrift);
      column.power = input_.variances[column.channel] * std::pow(input_.factors[column.channel] / step, 2) +
                     (centred_ ? 0 : column.mean * column.mean);
    }
  }

  // With few rows for its size, a covariance shows likenesses that are only chance. The diagonal grows to
  // match, and by a floor for the inputs that calibration found quiet.
  std::vector<float> covariance(std::span<const Column> block) const {
    constexpr int64_t kChunk = 256;
    const auto size = std::ssize(block), count = std::ssize(rows_);
    std::vector<float> result(size * size), chunk(kChunk * size);
    const Matrix square{result.data(), size, size, size};
    const float inverse_step = 1 / input_.grid.scale;
    for (int64_t first = 0; first < count; first += kChunk) {
      const Matrix part{chunk.data(), std::min(kChunk, count - first), size, size};
      for (int64_t row = 0; row < part.rows; ++row)
        for (int64_t i = 0; i < size; ++i)
          part.at(row, i) =
              input_.rescaled(rows_[first + row][block[i].place], block[i].channel) * inverse_step -
              static_cast<float>(centred_ ? block[i].mean : 0);
      add_product(square, 1.0F / count, part.transposed(), part, Entries::kUpper);
    }
    constexpr double kDoubt = 0.25;
    constexpr double kFloor = 0.001;

    const double typical = block[size / 2].power;
    for (int64_t i = 0; i < size; ++i) {
      const double own = square.at(i, i), expected = std::max(own, block[i].power);
      square.at(i, i) = static_cast<float>(std::max(own, expected / 2) +
                                           kDoubt * std::pow(1.0 * size / count, 2) * expected +
                                           kFloor * typical + 1.0 / 12);
    }
    return result;
  }

  // Rounds rows `end - 1` down to `first`, to which the errors of all later ones have been carried.
  template <class RoundRow>
  void round_range(int64_t first, int64_t end, const RoundRow& round_row) {
    if (end - first == 1) return round_row(first);
    const int64_t middle = (first + end) / 2, count = errors_.columns;
    round_range(middle, end, round_row);
    add_product(carried_.part(first, middle, 0, count), 1, factor_.part(first, middle, middle, end),
                errors_.part(middle, end, 0, count));
    round_range(first, middle, round_row);
  }

  const SeenInput& input_;
  std::vector<const uint16_t*> rows_;
  bool centred_;
  std::vector<Column> columns_;
  // Of the block that is being rounded:
  std::span<Column> block_;
  std::vector<float> square_;
  Matrix factor_{}, errors_{}, carried_{};
};

}  // namespace

float SeenInput::rounded(float value) const {
  return static_cast<float>(quantize(value, 1 / grid.scale, grid.zero_point, grid.lowest(), grid.highest()) -
                            grid.zero_point);
}

std::vector<double> compensate(const Filters& filters, const Tensor& weights, std::vector<float>& scales,
                               const SeenInput& input, bool transposed, bool centred, const Tensor& codes) {
  // The work for each weight grows with the block in which errors are carried.
  constexpr int64_t kLargestBlock = 2304;
  constexpr int64_t kFewWeights = 64;
  Compensator compensator(filters, input, transposed, centred);
  if (!compensator.has_rows()) return {};
  const float* exact = weights.values<float>().data();
  int8_t* rounded = codes.values<int8_t>().data();
  const int64_t depth = std::ssize(compensator.columns()) / filters.groups;
  const int64_t block = divide_up(depth, divide_up(depth, kLargestBlock));
  std::vector<double> corrections(centred ? filters.all_outputs() : 0);
  for (int64_t group = 0; group < filters.groups; ++group) {
    std::vector<Filter> own;
    for (int64_t k = 0; k < filters.outputs; ++k) {
      const int64_t channel = group * filters.outputs + k;
      for (int64_t tap = 0; tap < (transposed ? filters.taps : 1); ++tap)
        own.push_back({channel, filters.offset(0, k, 0) + tap, scales[channel % scales.size()]});
    }
    const std::span<Column> columns = compensator.columns().subspan(group * depth, depth);
    for (int64_t first = 0; first < depth; first += block) {
      if (!compensator.start(columns.subspan(first, std::min(block, depth - first)))) continue;
      for (size_t k = 0; k < own.size() && depth <= kFewWeights && !transposed; ++k) {
        compensator.choose_scale(own[k], exact);
        scales[own[k].channel] = own[k].scale;
      }
      compensator.round(own, exact, rounded);
    }
    if (!centred) continue;
    for (const Column& column : columns) {
      for (const Filter& filter : own) {
        const int64_t place = column.weight + filter.weight;
        corrections[filter.channel] +=
            input.grid.scale *
            (exact[place] * column.mean - rounded[place] * filter.scale * column.rounded_mean);
      }
    }
  }
  return corrections;
}

}  // namespace octavo
