// The head's input under one team's tile.
//
// Since input and output have one size, a tap reads 64 successive pixels, as the tile is. So a patch is a
// *band* of pixels for each row of taps, which the copy engine brings without regard to the image's edges. In
// a narrow image the bands overlap, and come as one. Where a tap falls outside the image, the lane that
// addresses that row points at a pixel of padding instead. Tiles thus have no waste at any width.
#pragma once

#include "backends/cuda/bottleneck/kernels/rows.cuh"
#include "backends/cuda/bottleneck/kernels/weights.cuh"

namespace octavo::cuda::bottleneck {

template <class C>
class Patch {
 public:
  // For one warp.
  static OCTAVO_INLINE void start(const ChainParams& p) {
    reinterpret_cast<u32*>(shared_memory + kPaddingAt)[threadIdx.x % 32] =
        (p.links[kHead].zero_point & 255) * 0x01010101u;
    if (!elect()) return;
    prefetch_map(p.patches);
    init_barriers(Barriers::get().patches, kMaxTeams, 1);
    fence_for_async();
  }

  OCTAVO_INLINE explicit Patch(int warp) : warp_(warp) {}

  // Each team asks from another warp, which spreads that work over the schedulers. Even at its last use the
  // input must stay in L2, since other blocks read the same bands.
  OCTAVO_INLINE void request(const ChainParams& p, int tile) const {
    if (warp_ % 4 != warp_ / 4 || !is_tile(p, tile) || !elect()) return;
    const int width = p.width.value, first = tile - C::kPadY * width - C::kPadX;
    Barrier& full = Barriers::get().patches[warp_ / 4];
    full.arrive_expecting(kPlanes * C::kCopies * C::kCopiedRows * C::kRowBytes);
#pragma unroll
    for (int i = 0; i < kPlanes * C::kCopies; ++i) {
      const int plane = i / C::kCopies, band = i % C::kCopies;
      copy_rows({address(plane) + band * C::kBandPitch * C::kRowBytes, full}, &p.patches, l2_policy(false),
                plane * C::kRowBytes, first + band * C::kDilationY * width);
    }
  }

  OCTAVO_INLINE void acquire(const ChainParams& p, int tile) {
    u32 image = tile + warp_ % 4 * 16 + threadIdx.x % 16;
    // If the compiler saw that the row never changes, it would keep every tap's address in registers.
    asm volatile("" : "+r"(image));
    row_ = image % kBlock;
    x_ = split_off(image, p.width) - C::kPadX;
    y_ = split_off(image, p.height) - C::kPadY;
    Barriers::get().patches[warp_ / 4].wait(parity_);
    parity_ ^= 1;
  }

  // Steps count through each tap's blocks of channels.
  OCTAVO_INLINE Codes load(const ChainParams& p, int step) const {
    const int tap = step / C::Head::kDepth, byte = step % C::Head::kDepth * kBlock;
    const int down = tap / C::kTapsX, across = tap % C::kTapsX * C::kDilationX;
    const bool inside = (down * C::kDilationY == C::kPadY || y_ + down * C::kDilationY < p.height.value) &&
                        (across == C::kPadX || x_ + across < p.width.value);
    u32 offset = (row_ + down * C::kBandPitch + across) * C::kRowBytes + threadIdx.x % 32 / 16 * 16;
    offset ^= offset >> 3 & C::kRowBytes - 16;  // The copy engine's swizzle.
    const u32 from =
        inside ? address(byte / C::kRowBytes) + offset : shared_address(shared_memory) + kPaddingAt;
    Codes codes;
#pragma unroll
    for (int word = 0; word < 4; word += 2) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(codes.words[0][word]), "=r"(codes.words[1][word]), "=r"(codes.words[0][word + 1]),
                     "=r"(codes.words[1][word + 1])
                   : "r"(from ^ (byte % C::kRowBytes + 16 * word))
                   : "memory");
    }
    return codes;
  }

  // The next patch has all of the other links' time to arrive.
  OCTAVO_INLINE void release(const ChainParams& p, int next_tile) const {
    sync_warpgroup(warp_ / 4);
    request(p, next_tile);
    __syncwarp();
  }

 private:
  static constexpr int kPlanes = C::Head::kDepth * kBlock / C::kRowBytes;

  OCTAVO_INLINE u32 address(int plane) const {
    return shared_address(shared_memory) + C::kPatchesAt + (warp_ / 4 * kPlanes + plane) * C::kPlaneBytes;
  }

  const int warp_;
  u32 row_;    // Of the tile: the one whose address this lane gives to ldmatrix.
  u32 x_, y_;  // Of the window's first tap. They wrap around in the padding before the image.
  u32 parity_ = 0;
};

}  // namespace octavo::cuda::bottleneck
