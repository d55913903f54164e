// Brings a crew's operands to shared memory, one step of C::kTileK bytes of depth at a time, in a ring of
// C::kStages stages. It runs on into the block's next tile, so memory stays busy during an epilogue.
//
// A stage holds the tile's rows of the input for one tap, swizzled as the host swizzles the weights: bits 7
// and up of an offset flip bits 4 and up, so that the 8 rows of an ldmatrix lie in different banks.
#pragma once

#include "backends/cuda/hopper/kernels/epilogue.cuh"
#include "backends/cuda/mma/kernels/params.h"
#include "backends/cuda/pieces.cuh"

namespace octavo::cuda::warp_mma {

template <class C>
struct Layout {
  static constexpr int kCrewWarps = C::kWarpsM * C::kWarpsN, kCrewThreads = 32 * kCrewWarps;
  static constexpr int kRows = C::kWarpsM * C::kMmas * 16, kColumns = hopper::block_columns<C>();
  // Of a step.
  static constexpr int kInputBytes = kRows * C::kTileK,
                       kWeightBytes = sparse::weight_bytes(kColumns, C::kTileK, C::kSparse);

  static OCTAVO_INLINE u32 crew() { return C::kCrews > 1 ? threadIdx.x / kCrewThreads : 0; }
  static OCTAVO_INLINE u32 member() { return C::kCrews > 1 ? threadIdx.x % kCrewThreads : threadIdx.x; }
  static OCTAVO_INLINE u32 warp_row() { return member() / 32 / C::kWarpsN * C::kMmas * 16; }

  // Offsets in shared memory.
  static OCTAVO_INLINE u32 inputs(const Params& p, u32 stage) {
    return p.inputs_at + (crew() * C::kStages + stage) * kInputBytes;
  }
  static OCTAVO_INLINE u32 weights(const Params& p, u32 slot) {
    return p.weights_at + (crew() * p.weight_slots + slot) * kWeightBytes;
  }
  static OCTAVO_INLINE u32 swizzled(u32 row, u32 piece) {
    return row * C::kTileK + 16 * (piece ^ row * C::kTileK / 128 % (C::kTileK / 16));
  }
};

// The host knows how many rows there are, unless they are packed tokens. The grid is then that of them all.
template <class C>
struct Work {
  const int rows, tiles;
  const bool reverse;

  OCTAVO_INLINE explicit Work(const Params& p)
      : rows(C::kCounted ? *p.token_count : p.rows),
        tiles(C::kCounted ? (rows + Layout<C>::kRows - 1u) / Layout<C>::kRows : p.tiles),
        reverse(p.reverse) {}

  OCTAVO_INLINE u32 first_row(int tile) const {
    return u32(tile + reverse * (tiles - 1 - 2 * tile)) * Layout<C>::kRows;
  }
};

// Where a step lies in shared memory.
template <class C>
struct Place {
  u32 stage, slot;

  OCTAVO_INLINE void next(const Params& p) {
    stage = stage + 1 == C::kStages ? 0 : stage + 1;
    slot = slot + 1 == p.weight_slots ? 0 : slot + 1;
  }
};

template <class C>
class Feed {
 public:
  // Stands on the last step before the block's first tile.
  OCTAVO_INLINE Feed(const Params& p, const Work<C>& work)
      : p_(p),
        work_(work),
        tile_(blockIdx.y - gridDim.y),
        step_(p.bursts - 1),
        at_{C::kStages - 1, p.weight_slots - 1u} {}

  // Requests a step for each stage.
  OCTAVO_INLINE void fill() {
#pragma unroll 1
    for (int stage = 0; stage < C::kStages; ++stage) {
      if (stage > 0) deposit();
      advance();
      request();
    }
  }

  // Returns once the next step has come and the whole crew has read the last, whose stage it then reuses.
  // `meanwhile` runs before the request.
  template <class Body>
  OCTAVO_INLINE void turn(Body meanwhile) {
    deposit();
    advance();
    hopper::wait_for_fetches<C::kStages - 2>();
    L::kCrewWarps == 1 ? __syncwarp() : __syncthreads();
    meanwhile();
    request();
  }

 private:
  using L = Layout<C>;
  static constexpr int kPieces = C::kTileK / 16, kRowsAtOnce = L::kCrewThreads / kPieces;
  static constexpr int kOwnRows = L::kRows / kRowsAtOnce, kRoundBytes = 16 * L::kCrewThreads;
  static constexpr int kWeightRounds = (L::kWeightBytes + kRoundBytes - 1) / kRoundBytes;
  // Before sm_80 a step waits in registers during the previous one's MMAs.
  static constexpr bool kThroughRegisters = __CUDA_ARCH__ < 800;
  static_assert(L::kRows % kRowsAtOnce == 0 && C::kStages >= 2 && (!kThroughRegisters || C::kStages == 2));

  // Where the window of one of this thread's rows begins. The pixel's index may wrap around.
  struct Corner {
    u32 pixel;
    int y, x;
  };

  OCTAVO_INLINE void advance() {
    at_.next(p_);
    byte_ += C::kTileK;
    if ((C::kIm2col || C::kPasses > 1) && byte_ >= p_.depth) byte_ = 0, ++tap_x_;
    if (tap_x_ == p_.x.taps) tap_x_ = 0, ++tap_y_;
    if (C::kPasses > 1 && tap_y_ == p_.y.taps) tap_y_ = 0;
    if (++step_ == p_.bursts) begin_tile();
  }

  // Rows past the end repeat the last one.
  OCTAVO_INLINE void begin_tile() {
    tile_ += gridDim.y, step_ = 0;
    u32 first_step = L::crew() * p_.bursts;
    byte_ = split_off(first_step, p_.chunks) * C::kTileK;
    tap_x_ = split_off(first_step, p_.taps_x), tap_y_ = split_off(first_step, p_.taps_y);
    if (tile_ >= work_.tiles) return;
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      u32 index = min(work_.first_row(tile_) + L::member() / kPieces + i * kRowsAtOnce, work_.rows - 1u);
      if constexpr (C::kIm2col) {
        corners_[i].x = split_off(index, p_.x.positions) * p_.x.stride + p_.x.start;
        corners_[i].y = split_off(index, p_.y.positions) * p_.y.stride + p_.y.start;
        index = (index * p_.y.input + corners_[i].y) * p_.x.input + corners_[i].x;
      }
      corners_[i].pixel = index;
    }
  }

  OCTAVO_INLINE int own_byte() const {
    return hopper::first_input_byte<C>(p_) + 16 * (threadIdx.x % kPieces) + byte_;
  }

  // What follows a pixel's last channel meets weights of 0, which silence any code but not a NaN.
  OCTAVO_INLINE int own_size() const { return C::kCutsPieces ? min(p_.pixel_bytes - own_byte(), 16) : 16; }

  OCTAVO_INLINE char* input_place(int i) const {
    // Swizzles repeat every 8 rows.
    const int rows = i * kRowsAtOnce;
    return hopper::shared_memory + L::inputs(p_, at_.stage) + rows / 8 * 8 * C::kTileK +
           L::swizzled(L::member() / kPieces + rows % 8, threadIdx.x % kPieces);
  }

  OCTAVO_INLINE char* weight_place(int round) const {
    return hopper::shared_memory + L::weights(p_, at_.slot) + 16 * L::member() + round * kRoundBytes;
  }

  OCTAVO_INLINE bool wants_weights(int round) const {
    const bool whole = (round + 1) * kRoundBytes <= L::kWeightBytes;
    return tile_ < (p_.resident ? gridDim.y : work_.tiles) &&
           (whole || round * kRoundBytes + 16 * L::member() < L::kWeightBytes);
  }

  OCTAVO_INLINE void request() {
    const int down = tap_y_ * p_.y.dilation.value, across = tap_x_ * p_.x.dilation.value;
    const u32 tap = C::kIm2col ? u32(down) * p_.x.input + across : 0;
    const char* channels = p_.pixels + own_byte();
    const bool wanted = tile_ < work_.tiles, has_channels = own_byte() < p_.pixel_bytes;
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      const Corner& corner = corners_[i];
      const bool inside =
          has_channels &
          (!C::kIm2col | (u32(corner.y + down) < p_.y.input & u32(corner.x + across) < p_.x.input));
      const char* from = channels + u64(corner.pixel + tap) * u32(p_.pitch);
      if constexpr (kThroughRegisters) {
        held_[i] = load_piece<C::kCached>(wanted & inside, from);
      } else {
        fetch_piece<C::kCached>(input_place(i), from, inside ? own_size() : 0, wanted);
      }
    }
    const u32 step = (blockIdx.x * C::kCrews + L::crew()) * p_.bursts + step_;
    const char* weights = p_.weights + 16 * L::member() + u64(step) * L::kWeightBytes;
#pragma unroll
    for (int round = 0; round < kWeightRounds; ++round) {
      if constexpr (kThroughRegisters) {
        held_[kOwnRows + round] = load_piece<false>(wants_weights(round), weights + round * kRoundBytes);
      } else {
        fetch_piece(weight_place(round), weights + round * kRoundBytes, 16, wants_weights(round));
      }
    }
    hopper::commit_fetches();
  }

  OCTAVO_INLINE void deposit() const {
    if constexpr (kThroughRegisters) {
#pragma unroll
      for (int i = 0; i < kOwnRows; ++i)
        *reinterpret_cast<uint4*>(input_place(i)) = first_bytes(held_[i], own_size());
#pragma unroll
      for (int round = 0; round < kWeightRounds; ++round)
        if (wants_weights(round)) *reinterpret_cast<uint4*>(weight_place(round)) = held_[kOwnRows + round];
    }
  }

  const Params& p_;
  const Work<C> work_;
  int tile_, step_, byte_ = 0, tap_x_ = 0, tap_y_ = 0;
  Place<C> at_;
  Corner corners_[kOwnRows] = {};
  uint4 held_[kOwnRows + kWeightRounds] = {};
};

}  // namespace octavo::cuda::warp_mma
