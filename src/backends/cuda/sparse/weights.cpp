#include "backends/cuda/sparse/weights.h"

#include <cstring>

#include "backends/cuda/two_of_four.h"

namespace octavo::cuda::sparse {

std::vector<uint8_t> compress(const std::vector<uint8_t>& rows, int element_bytes, const Tactic& tactic,
                              const Tiling& tiling) {
  const size_t row_bytes = size_t{1} * tiling.steps * tactic.k, depths = row_bytes / kSliceDepth;
  const size_t across = tactic.filters() / 64;
  std::vector<uint8_t> slices(tiling.columns * depths * across * kSliceBytes);
  // Even filters past the end need valid places.
  for (size_t at = 0; at < slices.size(); at += kSliceBytes)
    std::memset(&slices[at + kKeptBytes], kFirstPlaces, kSliceBytes - kKeptBytes);
  for (size_t filter = 0; filter < rows.size() / row_bytes; ++filter) {
    const size_t column = filter / 64 / across;
    const int row = row_of_filter(static_cast<int>(filter % 64));
    for (size_t depth = 0; depth < depths; ++depth) {
      const uint8_t* from = &rows[filter * row_bytes + depth * kSliceDepth];
      uint8_t* slice = &slices[((column * depths + depth) * across + filter / 64 % across) * kSliceBytes];
      compress_row(from, element_bytes, row, {slice, slice + kKeptBytes, tactic.held});
    }
  }
  return slices;
}

}  // namespace octavo::cuda::sparse
