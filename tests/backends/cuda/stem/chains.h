// Chains for the kernels that fuse a stem with its pool, and the convolutions around a depthwise one.
#pragma once

#include "backends/cuda/chips.h"
#include "support/layers.h"

namespace octavo::testing {

// The GPU that is present, or else a described H100.
Backend& any_gpu();

// Also binds the width of with_free_width().
Bindings at_batch(int64_t batch);

std::vector<std::string> tactics_of(const Layer& layer, int64_t batch, const Backend& backend);

// Each link reads the previous one's result, and a step that adds an image like the first input adds that.
Layer chain_of(std::vector<Layer> links, bool keep_inner = false);

struct PooledStemSpec {
  ProductSpec stem;
  Window2D pool = square_window(3, 2);
  bool ceil_mode = false;
};
std::vector<Layer> links_of(const PooledStemSpec& spec);

struct SeparableSpec {
  int height = 14, width = 14;
  int channels = 24, wide = 48, filters = 24;  // With no channels or no filters, that link is left out.
  Window2D window = square_window(3);
  bool residual = false;
  Window2D expansion;  // If it is not 1x1, the input is FP32 pictures.
  Format narrow = {DType::kInt8}, inner = {DType::kUInt8};
};
std::vector<Layer> links_of(const SeparableSpec& spec);

// The same links for an input of any width. They have no other inputs.
std::vector<Layer> with_free_width(std::vector<Layer> links);

struct ChainCase {
  std::string name;
  std::vector<Layer> links;
  int64_t typical_batch;
  Fill fill = Fill::kRandom;
};

// Compiles each one's first tactic.
void expect_to_compile(Backend& backend, std::span<const ChainCase> cases,
                       const std::vector<std::string>& names);

}  // namespace octavo::testing
