// The host's side of cell.cuh and pairs.cuh.
#pragma once

#include "backends/cuda/stem/params.h"
#include "plan/backend.h"

namespace octavo::cuda::stem {

// An INT8 convolution whose weights and input zero point the tensor cores can take as they are.
bool is_plain_convolution(const Layer& layer);

// Whether the first input of a link is the whole of the previous link's one output, which has 8 bits and goes
// nowhere else.
bool follows_directly(const Chain& chain, size_t link);

// A convolution as one of stride 1 over cells.
struct Cells {
  std::array<int, 2> taps;    // An MMA takes two cells side by side, so taps[1] is even.
  std::array<int, 2> origin;  // See CellSource.

  int depth() const { return 16 * taps[0] * taps[1]; }
};
// Empty unless the layer is a plain convolution and its cells fit 16 bytes.
std::optional<Cells> cells_of(const Layer& layer);

// The members of Config that cell.cuh reads, but for Input and kInputZero.
std::string cell_config(const Layer& layer, const Cells& cells);
CellSource cell_source(const Layer& layer, const Cells& cells, const View& input);

// [filter][Cells::depth()]
std::vector<int8_t> cell_weights(const Product& product, const Cells& cells);

// From [filter][depth] to [16 filters][32 bytes of depth][lane][word], filled up with zeros to `filters`.
std::vector<uint32_t> pack_left_operand(std::span<const int8_t> weights, int depth, int filters);

}  // namespace octavo::cuda::stem
