// IEEE binary16 as a storage type. Arithmetic on it goes through float.
#pragma once

#include <cstdint>

namespace octavo {

uint16_t float_to_half_bits(float value);  // Rounds to nearest even.
float half_bits_to_float(uint16_t bits);

struct Half {
  uint16_t bits = 0;

  Half() = default;
  explicit Half(float value) : bits(float_to_half_bits(value)) {}
  operator float() const { return half_bits_to_float(bits); }
};

}  // namespace octavo
