// A transposed convolution whose windows do not overlap is a pointwise one with a filter for each *subpixel*
// of a window. With few filters, as in the last layer of a segmentation network, that fills the vectors far
// better.
#pragma once

#include "plan/layer.h"

namespace octavo::cpu::dense {

// That pointwise Product, with filters [row][column][filter], if there is one and it is the quicker.
std::optional<Product> subpixel_product(const Layer& layer);

// Lists the output pixel of each subpixel of `count` input pixels. Returns the pixel from which the list
// counts.
int64_t list_subpixels(const Window2D& window, int64_t input_width, int64_t first, int count,
                       int32_t* pixels);

}  // namespace octavo::cpu::dense
