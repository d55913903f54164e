// The algebra of layouts. A layout is only ever a set of strides, so a Transpose, a Slice, most Reshapes and
// a Concat whose parts are written in place are all other strides over the same memory.
#pragma once

#include "plan/layer.h"

namespace octavo {

// Axes, from the outermost in memory to the innermost.
using Order = std::vector<int>;

Order row_major(size_t rank);
Order channels_last(size_t rank);

// The innermost axis is padded to a multiple of `unit` elements.
Shape strides_for(const Shape& shape, const Order& order, int64_t unit = 1);
// For judging layouts: one size for all the free dimensions in `dims`. It is `least`, or more if a network's
// strides would leave one of `sizes` at 1 or less.
Bindings ample_sizes(const Shape& dims, const Shape& sizes, int64_t least);
// The order that these strides are nearest to.
Order order_of(const Shape& shape, const Shape& strides);

// The strides that read the same elements in the same order under another shape, if there are any.
std::optional<Shape> reshaped_strides(const Shape& shape, const Shape& strides, const Shape& to);

// `operand` with the strides of an image (see Product), if it is one in this order. Unless `owns_padding`,
// the bytes after its last channel are another's.
std::optional<Operand> as_image(Operand operand, const Order& order, int alignment, bool owns_padding);

// `operand` with aligned rows (see Attention), if it has them.
std::optional<Operand> as_rows(Operand operand, int alignment);

// `operand` under `shape`, with stride 0 along the axes that it lacks.
Operand broadcast(Operand operand, const Shape& shape);

// The same elements at the same addresses.
bool same_place(const Operand& a, const Operand& b);

}  // namespace octavo
