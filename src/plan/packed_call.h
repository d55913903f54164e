// Runs a layer with `starts` on the host, as calls of the same layer without them. The reference and the CPU
// both do, so any of their kernels skips padding.
#pragma once

#include <span>

#include "plan/layer.h"

namespace octavo {

Layer without_starts(const Layer& layer);

// Fills the starts from the mask, as Packing::Kind::kStarts.
void find_starts(const View& mask, float hidden, const View& starts);

// Calls `run` with views of the tokens that count: once if the layer works token by token, and otherwise for
// each sequence. Of a Packing, `run` must copy its input to its output.
void for_each_packed_part(const Layer& layer, std::span<const View> inputs, std::span<const View> outputs,
                          const std::function<void(std::vector<View>, std::vector<View>)>& run);

}  // namespace octavo
