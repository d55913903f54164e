// Which chains kernel.cuh covers.
#pragma once

#include "backends/cuda/separable/params.h"
#include "backends/cuda/stem/cells.h"

namespace octavo::cuda::separable {

struct Problem {
  const Chain& chain;
  const Layer *expansion = nullptr, *depthwise = nullptr, *projection = nullptr;  // One end may be missing.
  std::optional<stem::Cells> cells;  // If the expansion is a network's first convolution.

  Front front() const {
    return expansion == nullptr ? Front::kNothing : cells ? Front::kCells : Front::kPointwise;
  }
  const Window2D& window() const { return depthwise->as<Product>()->window; }
  int groups() const { return static_cast<int>(divide_up(depthwise->as<Product>()->filters(), 16)); }
  // Of the input's tile: its units of 16 bytes in a pixel, and how many of those make one sum.
  int planes() const {
    return cells ? 1 : static_cast<int>(divide_up(chain.links[0].as<Product>()->channels(), 16));
  }
  std::array<int, 2> taps() const { return cells ? cells->taps : std::array{1, 1}; }
  int expansion_slices() const {
    return expansion == nullptr ? 0 : (planes() * taps()[0] * taps()[1] + 1) / 2;
  }
};

std::optional<Problem> problem_of(const Layer& layer);

}  // namespace octavo::cuda::separable
