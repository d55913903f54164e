#include "quantize/row_sample.h"

#include <algorithm>

#include "base/arrays.h"
#include "quantize/filters.h"

namespace octavo {
namespace {

// The finalizer of SplitMix64.
uint64_t mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

void narrow(const float* from, int64_t count, uint16_t* to) {
  for (int64_t i = 0; i < count; ++i) to[i] = (std::bit_cast<uint32_t>(from[i]) + 0x8000) >> 16;
}

int64_t taps_of(const std::optional<Window>& window) {
  return window ? window->size[0] * window->size[1] : 1;
}

// What several products must have in common to share their rows.
std::pair<ValueId, Extents> key_of(ValueId input, const std::optional<Window>& window) {
  Extents numbers;
  if (window)
    for (const Extents& part :
         {window->size, window->strides, window->dilations, window->pad_before, window->pad_after})
      numbers.insert(numbers.end(), part.begin(), part.end());
  return {input, numbers};
}

}  // namespace

RowSample::RowSample(int64_t channels, std::optional<Window> window, int64_t capacity)
    : channels_(channels),
      width_(channels * taps_of(window)),
      capacity_(capacity),
      window_(std::move(window)) {
  values_.reserve(capacity_ * width_);
}

uint16_t* RowSample::admit(uint64_t lot) {
  if (std::ssize(lots_) < capacity_) {
    lots_.emplace_back(lot, values_.size());
    values_.resize(values_.size() + width_);
  } else if (lot < lots_.front().first) {
    std::ranges::pop_heap(lots_);
    lots_.back().first = lot;
  } else {
    return nullptr;
  }
  uint16_t* row = values_.data() + lots_.back().second;
  std::ranges::push_heap(lots_);
  return row;
}

void RowSample::add(const Tensor& input, uint64_t seed, const std::vector<bool>& real) {
  const float* values = input.values<float>().data();
  if (!window_) {
    for (int64_t i = 0; i < input.size() / channels_; ++i)
      if (uint16_t* row = real.empty() || real[i] ? admit(mix(seed + i)) : nullptr)
        narrow(values + i * channels_, channels_, row);
    return;
  }
  const Window& window = *window_;
  const Extents& shape = input.shape();
  const auto last = [&](int axis) {
    return shape[axis + 1] + window.pad_after[axis] - (window.size[axis] - 1) * window.dilations[axis] - 1;
  };
  const int64_t last_top = last(0), last_left = last(1);
  for (int64_t sample = 0; sample < shape[0]; ++sample) {
    for (int64_t top = -window.pad_before[0]; top <= last_top; top += window.strides[0]) {
      for (int64_t left = -window.pad_before[1]; left <= last_left; left += window.strides[1]) {
        uint16_t* row = admit(mix(seed++));
        for (int64_t tap = 0; row != nullptr && tap < width_ / channels_; ++tap) {
          const int64_t y = top + tap / window.size[1] * window.dilations[0],
                        x = left + tap % window.size[1] * window.dilations[1];
          if (y < 0 || y >= shape[1] || x < 0 || x >= shape[2]) {
            std::fill_n(row + tap * channels_, channels_, 0);
          } else {
            narrow(values + ((sample * shape[1] + y) * shape[2] + x) * channels_, channels_,
                   row + tap * channels_);
          }
        }
      }
    }
  }
}

std::vector<const uint16_t*> RowSample::rows() const {
  auto sorted = lots_;
  std::ranges::sort(sorted);
  std::vector<const uint16_t*> result;
  result.reserve(sorted.size());
  for (const auto& [lot, place] : sorted) result.push_back(values_.data() + place);
  return result;
}

RowSamples make_row_samples(const Graph& graph, const std::vector<NodeId>& products) {
  constexpr int64_t kMostValues = 1 << 27;  // 256 MB
  constexpr int64_t kRowsPerWeight = 16, kEnoughRows = 512, kMostRows = 4096, kFewestRows = 64;
  struct Need {
    std::optional<Window> window;
    int64_t channels = 0, rows = 0;
    std::vector<NodeId> products;
  };
  std::map<std::pair<ValueId, Extents>, Need> needs;
  for (const NodeId id : products) {
    const Node& node = graph.node(id);
    const std::optional<Window> window = node.is("Conv") ? window_of(graph, node) : std::nullopt;
    if (node.is("Conv") && !window) continue;
    const Filters filters = filters_of(graph, node);
    Need& need = needs[key_of(node.input(0), window)];
    need.window = window;
    need.channels = filters.all_inputs();
    need.rows = std::max({need.rows, kEnoughRows, kRowsPerWeight * filters.inputs * taps_of(window)});
    need.products.push_back(id);
  }
  const auto values_at = [&](int64_t limit) {
    int64_t values = 0;
    for (const auto& [key, need] : needs)
      values += std::min(need.rows, limit) * need.channels * taps_of(need.window);
    return values;
  };
  int64_t limit = kMostRows;
  while (limit > kFewestRows && values_at(limit) > kMostValues) limit -= kFewestRows;

  RowSamples samples;
  for (const auto& [key, need] : needs) {
    const auto sample = std::make_shared<RowSample>(need.channels, need.window, std::min(need.rows, limit));
    for (const NodeId id : need.products) samples[id] = sample;
  }
  return samples;
}

uint64_t seed_of(const Batch& inputs) {
  uint64_t seed = 0;
  for (const auto& [name, tensor] : inputs)
    seed =
        mix(seed + std::hash<std::string_view>()({static_cast<const char*>(tensor.data()), tensor.bytes()}));
  return seed;
}

std::vector<bool> real_tokens(const Batch& inputs, const Tensor& tokens) {
  if (tokens.rank() != 3) return {};
  const int64_t length = tokens.shape()[1];
  for (const auto& [name, input] : inputs) {
    if (input.shape() != Extents{tokens.shape()[0], length}) continue;
    const std::vector<float> mask = to_floats(input);
    std::vector<bool> real;
    for (size_t i = 0; i < mask.size(); ++i) {
      const bool first = i % length == 0;
      if (mask[i] == 1 ? !first && !real.back() : mask[i] != 0 || first) break;
      real.push_back(mask[i] == 1);
    }
    if (real.size() == mask.size() && std::ranges::count(mask, 0) > 0) return real;
  }
  return {};
}

}  // namespace octavo
