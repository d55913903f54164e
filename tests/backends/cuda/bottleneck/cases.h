// Chains of convolutions, as the planner would make them.
#pragma once

#include "support/kernel_tester.h"

namespace octavo::testing {

// The links are those of bottleneck/kernels/chain.cuh.
struct ChainSpec {
  int height = 9, width = 11;
  int channels = 64;  // Of the head's input.
  int narrow = 64, wide = 256;
  int reduced = 64;  // Or 0 for no such link.
  std::optional<Window2D> head;
  int shortcut = 0, shortcut_stride = 1;  // The channels of its input, or 0 for none.
  bool residual = true;
  bool shortcut_first = false;  // It precedes the head.
  bool free_width = false;      // The width is the free dimension "width". Only without a strided shortcut.
  bool leaky = false;           // LeakyRelu in place of Relu.
  Format format;                // Of every tensor but the shortcut's result.
  Format shortcut_format{DType::kUInt8, 131};
  enum class Stores { kWideAndLast, kLast, kAll } stores = Stores::kWideAndLast;
  std::array<int, 2> sample{1, 1};  // The steps between the pixels of the wide tensor that are stored.
  Fill fill = Fill::kRandom;
};

std::vector<Layer> make_links(const ChainSpec& spec, const Backend& backend);
Layer make_bottleneck(const ChainSpec& spec, const Backend& backend);

struct ChainCase {
  std::string name;
  ChainSpec spec;
  std::vector<int64_t> batches = {1, 3};
  int64_t typical_batch = 2000;
};
const std::vector<ChainCase>& chain_cases();

}  // namespace octavo::testing
