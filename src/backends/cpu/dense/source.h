// Where a Product's activations come from. Most are read where they lie. A packed input, or the caller's own
// memory, past which nothing may be read, is first *staged*: copied to the workspace in a phase of its own.
#pragma once

#include "backends/cpu/dense/routines.h"
#include "backends/cpu/kernel.h"

namespace octavo::cpu::dense {

inline uint8_t flip_of(const Operand& operand) { return operand.dtype == DType::kInt8 ? 0x80 : 0; }

inline uint8_t flipped_zero(const Operand& operand) {
  return is_8bit(operand.dtype) ? operand.zero_point + flip_of(operand) : 0;
}

struct Activations {
  const uint8_t* data;
  Image image;
  ptrdiff_t pitch_bytes;
  uint8_t flip, zero;  // The zero point is flipped.
};

class Source {
 public:
  // `overruns` says that the kernel reads past the last channel.
  Source(const Layer& layer, const InputRoutines& routines, bool overruns);

  int phases() const { return staged_ ? 2 : 1; }
  size_t workspace_bytes(const View& input) const;
  // Does the worker's share of the staging, if this is its phase, and says whether it was.
  bool stage(const Call& call, const Worker& worker) const;
  Activations activations(const Call& call) const;

 private:
  void copy_pixels(const View& input, uint8_t* to, const Worker& worker) const;
  void pack_line(const View& input, int64_t offset, uint8_t* to) const;

  const Layer& layer_;
  const Product& product_;
  const Operand& multiplied_;
  const InputRoutines& routines_;
  ptrdiff_t element_bytes_;
  bool staged_;
};

}  // namespace octavo::cpu::dense
