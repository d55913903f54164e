// The two threads that feed a block's pipeline. A stage holds one step: C::kTileK bytes of depth.
#pragma once

#include "backends/cuda/qkv/kernels/block.cuh"

namespace octavo::cuda::qkv {

// The blocks of a pair take two heads of the same tokens, and each loads half of those for both. Rows past
// the sequence's end keep whatever the stage held.
template <class C>
OCTAVO_INLINE void load_inputs(const Params& p) {
  using B = Block<C>;
  constexpr int kPiece = C::kPaired ? B::kRows / 2 : B::kRows;
  B& block = B::get();
  const int row = C::kPaired ? hopper::cluster_rank() * kPiece : 0, token = B::first_token() + row;
  const int tokens = p.attending.queries, rows = max(min(tokens - B::first_token(), B::kRows), 0);
  const hopper::TensorMap& map = token + kPiece <= tokens ? p.whole_piece : p.last_piece;
  const u64 policy = hopper::l2_policy(p.evict_input);
  if (token < tokens) hopper::prefetch_map(map);
  wait_for_previous_kernel();

  hopper::Cursor at;
#pragma unroll 1
  for (int index = blockIdx.y; index < p.sequences; index += gridDim.y) {
#pragma unroll 1
    for (int step = 0; step < C::kSteps; ++step, at.next(C::kStages)) {
      const hopper::Destination to{hopper::shared_address(block.inputs[at.stage] + row * C::kTileK),
                                   block.full[at.stage], C::kPaired};
      block.empty[at.stage].wait(at.parity ^ 1);
      to.done.arrive_expecting(rows * C::kTileK);
      if (token < tokens)
        hopper::copy_patch(to, &map, policy, step * C::kTileK, token, B::sequence_at(p, index), 0);
    }
  }
  // A paired block must outlive the other one's last signals.
#pragma unroll 1
  for (int left = C::kPaired ? C::kStages : 0; left > 0; --left, at.next(C::kStages))
    block.empty[at.stage].wait(at.parity ^ 1);
}

// This runs ahead while the previous kernel is still working.
template <class C>
OCTAVO_INLINE void load_weights(const Params& p) {
  using B = Block<C>;

  B& block = B::get();
  block.constants.arrive_expecting(sizeof(block.columns));
  hopper::copy_bytes({hopper::shared_address(block.columns), block.constants},
                     p.columns + B::head() * (C::kTileN / 16), sizeof(block.columns));

  const char* const weights = p.weights + u64(B::head()) * C::kSteps * B::kWeightBytes;
  const auto copy = [&](int step, int slot, Barrier& done) {
    done.arrive_expecting(B::kWeightBytes);
    hopper::copy_bytes({hopper::shared_address(block.weights[slot]), done}, weights + step * B::kWeightBytes,
                       B::kWeightBytes, p.evict_weights);
  };
  if constexpr (C::kResident) {
#pragma unroll 1
    for (int step = 0; step < C::kSteps; ++step) copy(step, step, block.resident[step]);
  } else {
    hopper::Cursor at;
#pragma unroll 1
    for (int index = blockIdx.y; index < p.sequences; index += gridDim.y) {
#pragma unroll 1
      for (int step = 0; step < C::kSteps; ++step, at.next(C::kStages)) {
        block.empty[at.stage].wait(at.parity ^ 1);
        copy(step, at.stage, block.full[at.stage]);
      }
    }
  }
}

}  // namespace octavo::cuda::qkv
