// How NonMaxSuppression compares boxes. Like numerics.h, this compiles as C++ and under NVRTC, so every
// device keeps the same boxes.
#pragma once

#include "base/numerics.h"

namespace octavo {

struct alignas(16) Box {
  float left, top, right, bottom;
};

// From two opposite corners, or from a centre and two sizes. Which axis comes first changes no overlap.
OCTAVO_INLINE Box box_from(float a, float b, float c, float d, bool centred) {
  if (centred) return {a - c / 2, b - d / 2, a + c / 2, b + d / 2};
  return {a < c ? a : c, b < d ? b : d, a < c ? c : a, b < d ? d : b};
}

// Whether their intersection over their union is above `threshold`. A box without area overlaps none.
OCTAVO_INLINE bool overlap_exceeds(const Box& a, const Box& b, float threshold) {
  const float width = (a.right < b.right ? a.right : b.right) - (a.left > b.left ? a.left : b.left);
  const float height = (a.bottom < b.bottom ? a.bottom : b.bottom) - (a.top > b.top ? a.top : b.top);
  if (!(width > 0 && height > 0)) return false;
  const float both = width * height;
  const float either =
      (a.right - a.left) * (a.bottom - a.top) + (b.right - b.left) * (b.bottom - b.top) - both;
  return both / either > threshold;
}

}  // namespace octavo
