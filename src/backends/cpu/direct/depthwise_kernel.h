// Cuts a depthwise convolution into blocks of pixels and panels of channels. The methods in depthwise.cpp
// multiply each.
#pragma once

#include <array>
#include <optional>

#include "backends/cpu/direct/depthwise_loops.h"
#include "backends/cpu/direct/evaluator.h"
#include "backends/cpu/kernel.h"

namespace octavo::cpu {

struct DepthwiseTactic {
  Isa isa;
  // Threads that divide the rows find their input in their own cache, but few rows divide unevenly.
  bool divides_channels;
  bool quads = false;

  std::string name() const {
    return std::string("depthwise_") + isa_name(isa) + (quads ? "_quads" : "") +
           (divides_channels ? "_channels" : "_rows");
  }
};

// The input that holds the gains, if the steps are HardSwish and those, and give codes.
int fusable_gains(const Layer& layer);
// The steps and store, if the loops can do them.
std::optional<PanelOutput> fused_finish(const Layer& layer, bool codes);

class DepthwiseKernel : public CpuKernel {
 public:
  DepthwiseKernel(const Layer& layer, const DepthwiseTactic& tactic);
  void run(const Call& call, Worker& worker) const override;

 protected:
  // What one thread's blocks have in common.
  struct Job {
    const Call& call;
    Image in, out;
    int zero;
    Extent block;
    char* scratch;  // The method's own.
    bool by_steps;  // The evaluator finishes the results.
    // For the evaluator: a block's results, and its pixels counted from the first.
    char* results;
    int32_t* pixels;
  };

  // Which entry of weights holds a tap, and in INT8 which half of the lane, or which byte of a quad.
  struct Seat {
    int64_t entry, half;
  };

  virtual Extent block_size(Extent all) const = 0;
  virtual int64_t scratch_bytes(const Job& job) const = 0;
  virtual void fill_scratch(const Job& job) const = 0;
  virtual void convolve(const Job& job, const PanelInput& input, const PanelOutput& output) const = 0;

  // `seats` has the taps in the weights' order.
  void pack_constants(int64_t entries, const std::vector<Seat>& seats);

  const Layer& layer_;
  const Product& product_;
  const Window2D& window_;
  const DepthwiseLoops& loops_;
  bool codes_, quads_;
  int64_t panel_, entry_bytes_;

 private:
  int zero_of(const Call& call) const;
  void run_lines(const Job& job, Range share, Range channels) const;
  void run_block(const Job& job, int64_t image, const Piece& block, Range channels) const;
  // Null where the block's pixels follow one another.
  static const int32_t* list_pixels(const Job& job, Extent extent);

  bool divides_channels_;
  std::array<uint8_t, 4 * kMaxLanes> lanes_{};  // The place of each of a panel's channels in an entry.
  int gains_ = kNone;
  float largest_gain_ = 0;
  std::optional<PanelOutput> fused_;
  std::optional<Evaluator> evaluator_;  // For steps that the loops cannot do.
  std::shared_ptr<void> constants_;
  int64_t constant_bytes_ = 0;  // Of one panel.
};

}  // namespace octavo::cpu
