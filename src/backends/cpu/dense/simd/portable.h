// The vector operations in plain C++. This is also their definition.
#pragma once

#include <cmath>

#include "backends/cpu/dense/simd/vectors.h"

namespace octavo::cpu::dense {
namespace {

struct Portable : VectorTypes<16> {
  static Floats fma(Floats a, Floats b, Floats c) {
    for (int i = 0; i < kLanes; ++i) c[i] = std::fma(a[i], b[i], c[i]);
    return c;
  }

  // To the nearest even integer, which must fit.
  static Ints round(Floats x) {
    for (int i = 0; i < kLanes; ++i) x[i] = std::rint(x[i]);
    return __builtin_convertvector(x, Ints);
  }

  static Ints bytes_as_ints(const uint8_t* from) {
    Ints ints = {};
    for (int i = 0; i < kLanes; ++i) ints[i] = from[i];
    return ints;
  }

  static Words bytes_as_words(const uint8_t* from) {
    Words words = {};
    for (int i = 0; i < 2 * kLanes; ++i) words[i] = from[i];
    return words;
  }

  // Each value plus `zero`, saturated to [0, 255].
  static Bytes narrow(const Ints (&ints)[4], int zero) {
    Bytes bytes = {};
    for (int i = 0; i < kBytes; ++i)
      bytes[i] = at_most(at_least(ints[i / kLanes][i % kLanes], -zero), 255 - zero) + zero;
    return bytes;
  }

  // `count` is from 1 to kBytes.
  static void store_first(void* to, Bytes bytes, int count) { std::memcpy(to, &bytes, count); }

  // A hint to hold the vector in a register from here on.
  static void pin(Ints& /*vector*/) {}
};

}  // namespace
}  // namespace octavo::cpu::dense
