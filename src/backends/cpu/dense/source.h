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

// The part of a loop nest that finds its input.
class SourcedKernel : public CpuKernel {
 public:
  int phases() const final { return staged_ ? 2 : 1; }
  size_t workspace_bytes(std::span<const View> inputs, std::span<const View> outputs) const final;
  void run(const Call& call, Worker& worker) const final;

 protected:
  // `overruns` says that the kernel reads past the last channel.
  SourcedKernel(const Layer& layer, const InputRoutines& routines, bool overruns);

  virtual void compute(const Call& call, const Activations& input, Worker& worker) const = 0;

  const Layer& layer_;
  const InputRoutines& routines_;

 private:
  void copy_pixels(const View& input, uint8_t* to, const Worker& worker) const;
  void pack_lines(const View& input, uint8_t* to, const Worker& worker) const;
  void pack_line(const View& input, int64_t offset, uint8_t* to) const;
  Activations activations(const Call& call) const;

  const Operand& multiplied_;
  ptrdiff_t element_bytes_;
  bool packed_, staged_;
};

}  // namespace octavo::cpu::dense
