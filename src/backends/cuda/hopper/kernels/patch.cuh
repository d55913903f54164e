// A convolution that reads each input once per tile rather than once per tap.
//
// A tile is 8 rows of 8 C::kMmas positions. The patch of the input under it goes to shared memory, and each
// tap is an MMA whose operand starts at another pixel of that patch. All weights of the block's column of
// tiles stay in shared memory. Each of C::kTeams warpgroups works alone, and hides the others' latencies.
#pragma once

#include "backends/cuda/hopper/kernels/epilogue.cuh"
#include "backends/cuda/hopper/kernels/packing.cuh"

namespace octavo::cuda::hopper {

struct PatchBarriers {
  Barrier full[kMaxTeams][kMaxPatchStages], weights, constants;

  static OCTAVO_INLINE PatchBarriers& get() { return *reinterpret_cast<PatchBarriers*>(shared_memory); }
};
static_assert(sizeof(PatchBarriers) <= kBarrierBytes);

// The first position of a tile. Its index is not set.
template <class C>
OCTAVO_INLINE Position corner_of(const ProductParams& p, int tile) {
  u32 image = p.reverse ? p.tiles - 1 - tile : tile;
  const int x = split_off(image, p.tiles_x), y = split_off(image, p.tiles_y);
  return {0, int(image), 8 * y, 8 * C::kMmas * x, tile < p.tiles};
}

// Patches that the copy engine brings, several tiles ahead. A patch has a plane for each C::kTileK bytes of
// channels and each remainder of x by the stride, since an operand's rows must be adjacent.
template <class C>
class CopiedPatches {
 public:
  OCTAVO_INLINE CopiedPatches(const ProductParams& p, int warp, int first_tile, int tile_step)
      : p_(p), warp_(warp), tile_step_(tile_step) {
#pragma unroll 1
    for (int stage = 0; stage < p.stages; ++stage) request(first_tile + stage * tile_step, stage);
  }

  // Returns the tile's patch as an operand.
  OCTAVO_INLINE u64 acquire() const {
    PatchBarriers::get().full[warp_ / 4][at_.stage].wait(at_.parity);
    return describe_operand<C::kTileK>(address(at_.stage), C::kStrideY * C::kPatchWidth * C::kTileK);
  }

  // The operand of the `slice`-th 32 bytes of depth, for the first 8 columns of positions.
  static OCTAVO_INLINE u64 operand(u64 patch, int slice) {
    constexpr int kPerChunk = C::kTileK / 32;
    const int chunk = slice / kPerChunk % C::kChunks, tap = slice / kPerChunk / C::kChunks;
    const int x = tap % C::kTapsX * C::kDilationX, y = tap / C::kTapsX % C::kTapsY * C::kDilationY;
    return advance(patch, (chunk * C::kStrideX + x % C::kStrideX) * C::kPlaneBytes +
                              (y * C::kPatchWidth + x / C::kStrideX) * C::kTileK + slice % kPerChunk * 32);
  }
  static constexpr int kPixelBytes = C::kTileK;

  OCTAVO_INLINE void while_multiplying(int) {}

  OCTAVO_INLINE void release(int tile) {
    sync_warpgroup(warp_ / 4);
    request(tile + p_.stages * tile_step_, at_.stage);
    at_.next(p_.stages);
  }

 private:
  static constexpr int kPlanes = C::kChunks * C::kStrideX;

  OCTAVO_INLINE u32 address(int stage) const {
    return shared_address(shared_memory) + p_.inputs_at +
           (stage * C::kTeams + warp_ / 4) * kPlanes * C::kPlaneBytes;
  }

  // Each warpgroup asks from another warp, which spreads that work over the schedulers.
  OCTAVO_INLINE void request(int tile, int stage) const {
    if (warp_ % 4 != warp_ / 4 || tile >= p_.tiles || !elect()) return;
    const Position corner = corner_of<C>(p_, tile);
    Barrier& full = PatchBarriers::get().full[warp_ / 4][stage];
    full.arrive_expecting(kPlanes * C::kPatchHeight * C::kPatchWidth * C::kTileK);
#pragma unroll
    for (int plane = 0; plane < kPlanes; ++plane) {
      copy_patch({address(stage) + plane * C::kPlaneBytes, full}, &p_.input, l2_policy(p_.evict_input),
                 first_input_byte<C>(p_) + plane / C::kStrideX * C::kTileK,
                 corner.x * C::kStrideX + p_.x.start + plane % C::kStrideX,
                 corner.y * C::kStrideY + p_.y.start, corner.image);
    }
  }

  const ProductParams& p_;
  const int warp_, tile_step_;
  Cursor at_;
};

// Patches that the threads gather from an input of few channels and any layout, and convert. The pixels of
// one stride x stride square make a *cell*, which turns the convolution into one of stride 1 over cells, with
// C::kTapsY x C::kTapsX taps. A patch has a plane for each 16 bytes of a cell.
template <class C>
class PackedPatches {
 public:
  OCTAVO_INLINE PackedPatches(const ProductParams& p, int warp, int first_tile, int tile_step)
      : p_(p), warpgroup_(warp / 4), tile_step_(tile_step) {
    gather_ahead(first_tile);
    while_multiplying(first_tile);
  }

  OCTAVO_INLINE u64 acquire() const {
    sync_warpgroup(warpgroup_);
    return describe_operand<16>(shared_address(buffer()), C::kPatchWidth * 16);
  }

  static OCTAVO_INLINE u64 operand(u64 patch, int slice) {
    constexpr int kUnits = C::kChunks * C::kTapsY * C::kTapsX;
    const auto offset = [](int unit) {
      const int tap = unit % (C::kTapsY * C::kTapsX), plane = unit / (C::kTapsY * C::kTapsX);
      return plane * C::kPlaneBytes + (tap / C::kTapsX * C::kPatchWidth + tap % C::kTapsX) * 16;
    };
    // An odd last unit is paired with itself, and with weights of 0.
    const int first = slice % ((kUnits + 1) / 2) * 2, second = first + 1 < kUnits ? first + 1 : first;
    return with_second_half(advance(patch, offset(first)), offset(second) - offset(first));
  }
  static constexpr int kPixelBytes = 16;

  // Fills the other buffer, whose MMAs all warps had finished when they met in acquire().
  OCTAVO_INLINE void while_multiplying(int next_tile) {
    if (next_tile >= p_.tiles) return;
    buffer_ ^= 1;
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const int cell = cell_of(round);
      if (cell >= kCells) break;
      if (!kGathersAhead) gather(next_tile, round, values_[0]);
#pragma unroll
      for (int plane = 0; plane < C::kChunks; ++plane)
        reinterpret_cast<Packed*>(buffer() + plane * C::kPlaneBytes)[cell] =
            convert(values_[kGathersAhead ? round : 0], plane);
    }
    fence_for_async();
    gather_ahead(next_tile + tile_step_);
  }

  OCTAVO_INLINE void release(int) const {}

 private:
  using Source = typename C::Source;
  using Input = typename C::Input;
  using Packed = Vector<Input, 16 / sizeof(Input)>;
  static constexpr int kCells = C::kPatchHeight * C::kPatchWidth, kRounds = (kCells + 127) / 128;
  static constexpr int kCellValues = C::kStrideY * C::kStrideX * C::kChannels;
  static constexpr bool kGathersAhead = kRounds * kCellValues <= 32;

  OCTAVO_INLINE char* buffer() const {
    return shared_memory + p_.inputs_at + (buffer_ * C::kTeams + warpgroup_) * C::kChunks * C::kPlaneBytes;
  }

  OCTAVO_INLINE void gather_ahead(int tile) {
#pragma unroll
    for (int round = 0; kGathersAhead && round < kRounds; ++round) gather(tile, round, values_[round]);
  }

  // The last round is ragged. Each warpgroup gives it to other warps, and so to other schedulers.
  OCTAVO_INLINE int cell_of(int round) const { return round * 128 + (threadIdx.x + 32 * warpgroup_) % 128; }

  // A stride that is known when compiling costs no instruction.
  OCTAVO_INLINE s64 stride(int axis, s64 fixed) const { return fixed != 0 ? fixed : p_.source_strides[axis]; }

  // Only loads: whatever used a value here would wait for it.
  OCTAVO_INLINE void gather(int tile, int round, Vector<Source, 1> (&values)[kCellValues]) const {
    const Position corner = corner_of<C>(p_, tile);
    const int cell = cell_of(round);
    const int y = (corner.y + cell / C::kPatchWidth) * C::kStrideY + p_.y.start;
    const int x = (corner.x + cell % C::kPatchWidth) * C::kStrideX + p_.x.start;
    const s64 strides[] = {p_.source_strides[0], stride(1, C::kChannelStride), stride(2, C::kRowStride),
                           stride(3, C::kColumnStride)};
    const char* first = p_.source + corner.image * strides[0] + y * strides[2] + x * strides[3];
    const Vector<Source, 1> padding = padding_of<Source>(p_.source_zero);
#pragma unroll
    for (int i = 0; i < kCellValues; ++i) {
      const int channel = i % C::kChannels, dx = i / C::kChannels % C::kStrideX,
                dy = i / C::kChannels / C::kStrideX;
      const bool inside =
          corner.valid && cell < kCells && u32(y + dy) < p_.y.input && u32(x + dx) < p_.x.input;
      const char* from = first + (channel * strides[1] + dy * strides[2] + dx * strides[3]);
      values[i] = inside ? *reinterpret_cast<const Vector<Source, 1>*>(from) : padding;
    }
  }

  OCTAVO_INLINE Packed convert(const Vector<Source, 1> (&values)[kCellValues], int plane) const {
    constexpr int kCount = 16 / sizeof(Input);
    float real[kCount] = {};
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      if (plane * kCount + i < kCellValues) real[i] = element(values[plane * kCount + i], 0);
    return pack_values<Source, Input>(p_, real);
  }

  const ProductParams& p_;
  const int warpgroup_, tile_step_;

  int buffer_ = 0;
  Vector<Source, 1> values_[kGathersAhead ? kRounds : 1][kCellValues];
};

template <class C, class Patches>
OCTAVO_INLINE void convolve_patches(const ProductParams& p) {
  static_assert(C::kTeams <= kMaxTeams && C::kTeamSize == 1);
  constexpr int kStepBytes = C::kTileN * C::kTileK, kWeightBytes = C::kSteps * kStepBytes;
  PatchBarriers& barriers = PatchBarriers::get();
  const u32 weights_at = shared_address(shared_memory) + p.weights_at;
  const int warp = warp_index();
  let_next_kernel_start();
  if (warp % 4 == 0 && p.source == nullptr && elect()) {
    prefetch_map(p.input);
    init_barriers(barriers.full[warp / 4], kMaxPatchStages, 1);
    fence_for_async();
  }
  if (warp == 3 && elect()) {
    barriers.weights.init(1), barriers.constants.init(1);
    fence_for_async();
    barriers.weights.arrive_expecting(kWeightBytes);
    copy_bytes({weights_at, barriers.weights}, p.weights + u64(blockIdx.x) * kWeightBytes, kWeightBytes);
    copy_column_constants<C>(p, barriers.constants);
  }
  __syncthreads();

  const int first_tile = blockIdx.y + warp / 4 * gridDim.y, tile_step = C::kTeams * gridDim.y;
  const auto locate_row = [&](int tile, int r) {
    Position at = corner_of<C>(p, tile);
    at.y += warp % 4 * 2 + r % 2, at.x += r / 2 * 8 + threadIdx.x % 32 / 4;
    at.index = (at.image * p.y.positions.value + at.y) * p.x.positions.value + at.x;
    at.valid = at.valid && at.y < p.y.positions.value && at.x < p.x.positions.value;
    return at;
  };
  using Finisher = Epilogue<C, decltype(locate_row)>;
  Finisher::await_inputs(p, warp);
  Patches patches(p, warp, first_tile, tile_step);
  Finisher epilogue(p, warp, first_tile, locate_row);
  barriers.weights.wait(0), barriers.constants.wait(0);

  const u64 weights = describe_operand<C::kTileK>(weights_at);
  for (int tile = first_tile; tile < p.tiles; tile += tile_step) {
    epilogue.begin(tile, tile + tile_step);
    const u64 patch = patches.acquire();
    Sums<C> sums;
    mma_begin();
#pragma unroll
    for (int slice = 0; slice < C::kSteps * C::kTileK / 32; ++slice) {
      const u64 b = advance(weights, slice * 32 / C::kTileK * kStepBytes + slice * 32 % C::kTileK);
#pragma unroll
      for (int m = 0; m < C::kMmas; ++m)
        sums.multiply(m, advance(Patches::operand(patch, slice), 8 * m * Patches::kPixelBytes), b, slice > 0);
    }
    mma_commit();
    patches.while_multiplying(tile + tile_step);
    sums.wait();
    patches.release(tile);
    epilogue.finish(tile, sums);
  }
}

}  // namespace octavo::cuda::hopper
