// A bounded random sample of the rows that a product multiplies: tokens, or the windows of an image. A row's
// lot is a hash of its sample and its position, and the lowest lots stay, so the samples' order does not
// matter.
#pragma once

#include <bit>
#include <span>

#include "ops/geometry.h"

namespace octavo {

class RowSample {
 public:
  // `window` is empty if a row is one position's channels.
  RowSample(int64_t channels, std::optional<Window> window, int64_t capacity);

  // `input` has its channels last, and `seed` stands for the sample. If `real` is not empty, it says which
  // rows are not padding.
  void add(const Tensor& input, uint64_t seed, const std::vector<bool>& real = {});

  // The rows by their lots, each [tap][channel]. They hold the top halves of floats.
  std::vector<const uint16_t*> rows() const;
  static float widen(uint16_t half) { return std::bit_cast<float>(uint32_t{half} << 16); }

 private:
  // Where to write the row that drew `lot`; null if it is not kept.
  uint16_t* admit(uint64_t lot);

  int64_t channels_, width_, capacity_;
  std::optional<Window> window_;
  std::vector<std::pair<uint64_t, int64_t>> lots_;  // A heap of lots, each with its row's place.
  std::vector<uint16_t> values_;
};

// Products that read the same rows share a sample.
using RowSamples = std::map<NodeId, std::shared_ptr<RowSample>>;

// Empty samples for products with float filters. Together they stay within a fixed amount of memory.
RowSamples make_row_samples(const Graph& graph, const std::vector<NodeId>& products);

// A hash of the values.
uint64_t seed_of(const Batch& inputs);

// Which of the positions of `tokens` [batch, length, channels] are real, if one of the inputs looks like
// their padding mask: [batch, length], with each row ones and then zeros. Otherwise empty.
std::vector<bool> real_tokens(const Batch& inputs, const Tensor& tokens);

}  // namespace octavo
