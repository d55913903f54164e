// Few tiles of great depth would leave most multiprocessors idle, and the others waiting for L2. So the
// C::kSplit blocks of a cluster each take a share of the depth of the same tile. Warp w of block w % kSplit
// *owns* its rows: the same warp of the other blocks sends it their sums, and it alone runs the epilogue.
#pragma once

#include "backends/cuda/hopper/kernels/tile.cuh"

namespace octavo::cuda::hopper {

template <class C>
class SplitDepth {
 public:
  // `barrier` is this warp's. An owner's tells that all sums have come, and a sender's that they were read.
  OCTAVO_INLINE SplitDepth(const ProductParams& p, int warp, Barrier& barrier)
      : barrier_(barrier),
        owner_(warp % C::kSplit),
        inbox_(shared_memory + p.inboxes_at + warp / C::kSplit * kSenders * kWarpBytes +
               threadIdx.x % 32 * 16) {}

  OCTAVO_INLINE bool owns() const { return C::kSplit == 1 || owner_ == blockIdx.z; }

  // Leaves an owner with the whole sums. After the last tile a sender may be gone, and is not signalled.
  OCTAVO_INLINE void combine(Sums<C>& sums, bool last_tile) {
    if constexpr (C::kSplit > 1) {
      owns() ? receive(sums, last_tile) : send(sums);
      parity_ ^= 1;
    }
  }

 private:
  using Sum = typename C::Sum;
  static constexpr int kSenders = C::kSplit - 1, kFours = C::kMmas * C::kTileN / 8, kWarpBytes = kFours * 512;

  static OCTAVO_INLINE Sum* four(Sums<C>& sums, int i) {
    constexpr int kInPart = C::kMmaN / 8;
    return &sums.parts[i / kInPart / Sums<C>::kParts][i / kInPart % Sums<C>::kParts][i % kInPart * 4];
  }

  OCTAVO_INLINE void send(Sums<C>& sums) const {
    const int sender = (blockIdx.z + kSenders - owner_) % C::kSplit;
    const u32 to = address_in_block(inbox_ + sender * kWarpBytes, owner_),
              done = address_in_block(&barrier_, owner_);
    barrier_.wait(parity_ ^ 1);
#pragma unroll
    for (int i = 0; i < kFours; ++i) send_four(to + i * 512, four(sums, i), done);
  }

  OCTAVO_INLINE void receive(Sums<C>& sums, bool last_tile) const {
    struct alignas(16) Four {
      Sum values[4];
    };
    if (elect()) barrier_.arrive_expecting(kSenders * kWarpBytes);
    barrier_.wait(parity_);
#pragma unroll
    for (int i = 0; i < kSenders * kFours; ++i) {
      const Four sent = *reinterpret_cast<const Four*>(inbox_ + i * 512);
#pragma unroll
      for (int j = 0; j < 4; ++j) four(sums, i % kFours)[j] += sent.values[j];
    }
    if (last_tile) return;
    __syncwarp();
    const int lane = threadIdx.x % 32;
    if (lane < C::kSplit && lane != owner_) barrier_.release_in_block(lane);
  }

  Barrier& barrier_;
  const int owner_;
  const char* const inbox_;
  u32 parity_ = 0;
};

}  // namespace octavo::cuda::hopper
