// Kernel arguments that several families use. Like every *params.h, this compiles as C++ and under NVRTC.
#pragma once

namespace octavo::cuda {

// The numbers in a layer's steps that differ from layer to layer. As arguments, they let layers share code.
struct StepConstants {
  static constexpr int kCapacity = 16;
  float values[kCapacity];
};

// How a value becomes an 8-bit code.
struct Quantizer {
  float inverse_scale;
  int zero_point;
};

// Divides numbers below 2^31 by a multiplication and a shift: see divide() in primitives.cuh.
struct Divisor {
  unsigned value = 1, multiplier = 1, shift = 0;

#ifndef __CUDACC_RTC__
  static Divisor of(long long value) {
    unsigned shift = 0;
    while ((1LL << shift) < value) ++shift;
    return {static_cast<unsigned>(value), static_cast<unsigned>((((1LL << shift) - value) << 32) / value + 1),
            shift};
  }
#endif
};

}  // namespace octavo::cuda
