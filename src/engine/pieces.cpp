#include "engine/pieces.h"

#include <cstring>
#include <utility>

#include "base/arrays.h"
#include "base/text.h"
#include "engine/fit.h"

namespace octavo {

Pieces::Pieces(DataSource& source, std::vector<ExpectedInput> inputs)
    : source_(source), inputs_(std::move(inputs)) {
  source_.expect(inputs_);
}

std::optional<Batch> Pieces::next() {
  std::vector<Batch> parts;
  int64_t count = 0, wanted = 1;
  while (count < wanted && refill()) {
    if (!parts.empty() && !continues(parts[0])) break;
    if (parts.empty()) {
      origin_ = held_origin_;
      first_ = taken_from_origin_;
      if (held_samples_.value_or(0) == 0) {
        real_ = filled_ = 1;
        return std::exchange(held_, {});
      }
      wanted = wanted_samples();
    }
    const int64_t samples = std::min(wanted - count, held_samples_.value_or(0) - taken_);
    count += samples;
    // The source may write its next batch over this one.
    parts.push_back(take(samples, /*copy=*/count < wanted));
  }
  if (parts.empty()) return {};
  real_ = count;
  filled_ = std::max(count, size_.least);
  return parts.size() == 1 && real_ == filled_ ? parts[0] : joined(parts);
}

std::string Pieces::origin() const {
  if (real_ > 1) return fmt::format("the {} samples from number {} of {}", real_, first_, origin_);
  return first_ == 0 ? origin_ : fmt::format("sample {} of {}", first_, origin_);
}

bool Pieces::refill() {
  while (!held_ && !ended_) {
    const std::optional<Batch> batch = source_.next();
    ended_ = !batch;
    if (!batch) break;
    if (std::exchange(held_origin_, source_.origin()) != source_.origin()) taken_from_origin_ = 0;
    held_ = fit_batch(*batch, inputs_, held_origin_);
    held_samples_ = count_samples();
    taken_ = 0;
    if (held_samples_ == 0 && size_.least > 0) held_.reset();
  }
  return held_.has_value();
}

std::optional<int64_t> Pieces::count_samples() const {
  const TensorInfo* lead = leading_input(inputs_);
  if (!lead) return {};
  const int64_t count = held_->at(lead->name).shape()[0];
  for (const auto& [input, has_samples] : inputs_) {
    if (!has_samples) continue;
    const int64_t own = held_->at(input.name).shape()[0];
    if (own == count) continue;
    if (input.shape[0] != lead->shape[0]) return {};  // The model lets them differ, so they are not samples.
    refuse(fmt::format("{} has {} samples for input {} but {} for {}", held_origin_, count, quote(lead->name),
                       own, quote(input.name)),
           "give every input the same number of samples along axis 0");
  }
  return count;
}

int64_t Pieces::wanted_samples() const {
  size_t sample_bytes = 1;
  for (const auto& [input, has_samples] : inputs_)
    if (has_samples) sample_bytes += held_->at(input.name).rows(0, 1).bytes();
  const auto affordable = static_cast<int64_t>(std::min<size_t>(size_.bytes / sample_bytes, size_.most));
  return std::max({affordable, size_.least, int64_t{1}});
}

bool Pieces::continues(const Batch& part) const {
  return held_samples_ && std::ranges::all_of(inputs_, [&](const ExpectedInput& input) {
           const Tensor &a = part.at(input.tensor.name), &b = held_->at(input.tensor.name);
           return input.has_samples ? a.rows(0, 0).shape() == b.rows(0, 0).shape() : identical(a, b);
         });
}

Batch Pieces::take(int64_t samples, bool copy) {
  Batch part;
  for (const auto& [input, has_samples] : inputs_) {
    const Tensor& array = held_->at(input.name);
    const Tensor rows = has_samples ? array.rows(taken_, taken_ + samples) : array;
    part[input.name] = copy ? rows.clone() : rows;
  }
  taken_ += samples;
  taken_from_origin_ += samples;
  if (taken_ == held_samples_) held_.reset();
  return part;
}

Batch Pieces::joined(const std::vector<Batch>& parts) const {
  Batch piece = parts[0];
  for (const auto& [input, has_samples] : inputs_) {
    if (!has_samples) continue;
    Extents shape = piece[input.name].shape();
    shape[0] = filled_;
    const Tensor whole(input.dtype, shape);
    for (size_t i = 0, offset = 0; offset < whole.bytes(); ++i) {
      const Tensor& part = parts[i % parts.size()].at(input.name);
      const size_t bytes = std::min(part.bytes(), whole.bytes() - offset);
      std::memcpy(static_cast<char*>(whole.data()) + offset, part.data(), bytes);
      offset += bytes;
    }
    piece[input.name] = whole;
  }
  return piece;
}

}  // namespace octavo
