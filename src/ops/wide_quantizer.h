// Quantization that no kernel has: in blocks, or to 16, 4 or 2 bits. It is spelled out as float arithmetic,
// so weights become float constants, and activations are rounded as the model says but stay floats.
#pragma once

#include "ops/import.h"

namespace octavo {

// Each of these finishes the node and returns true, if it is of that kind.
bool spell_wide_quantize(Import& node);
bool spell_wide_dequantize(Import& node);

}  // namespace octavo
