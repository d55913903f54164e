// The general epilogue: applies any Layer::steps to a tile of FP32 results, and does the layer's stores.
//
// Each step is one vector loop over a block that stays in the first-level cache, so that choosing the loop
// costs little beside running it. The last activation is fused with the store.
#pragma once

#include "backends/cpu/isa.h"
#include "plan/backend.h"
#include "plan/gained_step.h"

namespace octavo::cpu {

// Results of a Product, bias included: `rows` pixels by `channels` channels. Tiles of 256 values or more,
// with a multiple of 16 channels and pitch == channels, are the quickest.
struct ResultTile {
  const float* values = nullptr;  // 64 bytes may be read past the end of each row.
  int64_t pitch = 0;              // In floats, from one row to the next.
  int64_t rows = 0;
  int64_t first_channel = 0, channels = 0;
  // Pixels are counted over the whole batch. Row r is pixel first_pixel + r, or if there is a list,
  // first_pixel + pixels[r].
  int64_t first_pixel = 0;
  const int32_t* pixels = nullptr;
};

// gained_step(), if its gains are none or a dense vector of FP32.
std::optional<GainedStep> densely_gained_step(const Layer& layer);
// Gains are known only at the call, and a single pass takes just those that are numbers up to some size.
bool gains_within(const View& gains, int count, float largest);

class Steps {
 public:
  // Refers to `layer`, whose outputs are not INT32 sums.
  Steps(const Layer& layer, Isa isa);
  Steps(const Steps&) = delete;
  Steps& operator=(const Steps&) = delete;
  ~Steps();

  // Writes just the tile's own elements. Any number of threads may call it at once; it allocates nothing.
  void finish(const Call& call, const ResultTile& tile) const;

 private:
  struct State;
  std::unique_ptr<const State> state_;
};

}  // namespace octavo::cpu
