// A product as an implicit GEMM: rows are the grid's positions, columns the filters, depth taps x channels.
//
// A block owns one column of tiles (blockIdx.x) and walks down it, so its constants and, when they fit, its
// weights are loaded once. In the first warpgroup one warp loads inputs and one loads weights. The others
// form C::kTeams teams of C::kTeamSize. A team shares a tile, and teams take tiles in turn, so that one
// team's epilogue overlaps the next team's MMAs.
//
// Depth advances in *steps* of C::kTileK bytes. A stage of the pipeline holds a *burst* of C::kBurst steps:
// handing a stage over takes some 250 cycles, which a small tile's single step would not cover.
#pragma once

#include "backends/cuda/hopper/kernels/epilogue.cuh"
#include "backends/cuda/hopper/kernels/split.cuh"

namespace octavo::cuda::hopper {

template <class C>
class Gemm {
 public:
  static OCTAVO_INLINE void run(const ProductParams& p) {
    const int warp = warp_index();
    let_next_kernel_start();
    const int counted_rows = C::kCounted ? *p.token_count : 0;
    if (warp < 4 && elect()) set_up(p, warp);
    __syncthreads();
    if (kPaired || C::kSplit > 1) sync_cluster();
    const Work work{p, C::kCounted ? __shfl_sync(~0u, counted_rows, 0) : 0};

    if (warp < 4) {
      if constexpr (C::kLoaderRegisters != 0) shrink_registers<C::kLoaderRegisters>();
      if (warp == 0 && elect()) load_inputs(p, work);
      if (warp == 1 && elect()) load_weights(p, work);
    } else {
      if constexpr (C::kLoaderRegisters != 0) grow_registers<C::kConsumerRegisters>();
      consume(p, work, warp - 4);
    }
  }

 private:
  static constexpr int kTileM = C::kTeamSize * C::kMmas * 64, kTileK = C::kTileK;
  static constexpr int kInputBytes = kTileM * kTileK, kWeightBytes = C::kTileN * kTileK;  // Of a step.
  static constexpr int kStageInputs = C::kBurst * kInputBytes, kStageWeights = C::kBurst * kWeightBytes;
  static constexpr bool kShareInputs = Pairing(C::kPairing) == Pairing::kInputs;
  static constexpr bool kShareWeights = Pairing(C::kPairing) == Pairing::kWeights;
  static constexpr bool kPaired = kShareInputs || kShareWeights;
  static constexpr int kTeamWarps = 4 * C::kTeamSize;
  static_assert(kTileM <= 256 && C::kTeams <= kMaxTeams, "a copy takes at most 256 rows");
  static_assert(C::kSplit == 1 || (C::kTeams * C::kTeamSize == 1 && !kPaired));

  struct Barriers {
    Barrier full[kMaxStages], empty[kMaxStages], resident[kMaxResidentBursts], turn[kMaxTeams], constants;
    Barrier split[4];
  };
  static_assert(sizeof(Barriers) <= kBarrierBytes);

  // The host knows how many rows there are, unless they are packed tokens. The grid is then that of them all.
  struct Work {
    const ProductParams& p;
    int counted_rows;

    OCTAVO_INLINE int rows() const { return C::kCounted ? counted_rows : p.rows; }
    // As on the host, blocks that share weights get a whole number of pairs.
    OCTAVO_INLINE int tiles() const {
      constexpr u32 kUnit = kShareWeights ? 2 : 1;
      return C::kCounted ? (counted_rows + kUnit * kTileM - 1) / (kUnit * kTileM) * kUnit : p.tiles;
    }
  };

  static OCTAVO_INLINE Barriers& barriers() { return *reinterpret_cast<Barriers*>(shared_memory); }

  static OCTAVO_INLINE void set_up(const ProductParams& p, int warp) {
    Barriers& all = barriers();
    if (warp == 0) init_barriers(all.full, p.stages, C::kResident ? 1 : 2);
    if (warp == 1) init_barriers(all.empty, p.stages, kPaired ? 2 * kTeamWarps : kTeamWarps);
    if (warp == 2 && C::kResident) init_barriers(all.resident, p.bursts, 1);
    if (warp == 2 && C::kSplit > 1) init_barriers(all.split, 4, 1);
    if (warp == 3) {
      prefetch_map(p.input);
      if (C::kTeams > 1) init_barriers(all.turn, C::kTeams, kTeamWarps);
      all.constants.init(1);
    }
    fence_for_async();
  }

  // The copy engine fills rows past the end far more slowly than it copies. So the last tile moves back to
  // end with the last row, and stores only what is its own.
  static OCTAVO_INLINE Position locate(const ProductParams& p, const Work& work, int tile, int row_in_tile) {
    const u32 own = (p.reverse ? work.tiles() - 1 - tile : tile) * kTileM;
    const u32 index = min(own, u32(max(work.rows() - kTileM, 0))) + row_in_tile;
    u32 image = index;
    const int x = split_off(image, p.x.positions), y = split_off(image, p.y.positions);
    return {int(index), int(image), y, x, index >= own && index < work.rows()};
  }

  // A block that shares its inputs loads half of them, for both blocks of the cluster.
  static OCTAVO_INLINE void load_inputs(const ProductParams& p, const Work& work) {
    const u64 policy = l2_policy(p.evict_input);
    const int half = kShareInputs ? cluster_rank() * kTileM / 2 : 0, first_byte = first_input_byte<C>(p);
    const u32 inputs = shared_address(shared_memory) + p.inputs_at + half * kTileK;
    u32 first_step = C::kSplit > 1 ? blockIdx.z * p.bursts * C::kBurst : 0;
    const int first_chunk = split_off(first_step, p.chunks), first_tap_x = split_off(first_step, p.taps_x);
    const int first_tap_y = split_off(first_step, p.taps_y);
    Cursor at;
    for (int tile = blockIdx.y; tile < work.tiles(); tile += gridDim.y) {
      const Position row = locate(p, work, tile, half);
      const int x = row.x * p.x.stride + p.x.start, y = row.y * p.y.stride + p.y.start;
      if (tile == blockIdx.y) wait_for_previous_kernel();
      int byte = first_chunk * kTileK, tap_x = first_tap_x, tap_y = first_tap_y;
#pragma unroll 1
      for (int burst = 0; burst < p.bursts; ++burst, at.next(p.stages)) {
        Barrier& full = barriers().full[at.stage];
        barriers().empty[at.stage].wait(at.parity ^ 1);
        full.arrive_expecting(C::kBurst * kTileK * p.copied_rows);  // Zero fill and the other half count too.
#pragma unroll
        for (int step = 0; step < C::kBurst; ++step) {
          const Destination to{inputs + at.stage * kStageInputs + step * kInputBytes, full, kShareInputs};
          if (C::kIm2col) {
            copy_im2col(to, &p.input, policy, first_byte + byte, x, y, row.image, tap_x * p.x.dilation.value,
                        tap_y * p.y.dilation.value);
          } else {
            copy_rows(to, &p.input, policy, first_byte + byte, row.index);
          }
          byte += kTileK;
          if ((C::kIm2col || C::kPasses > 1) && byte >= p.depth) byte = 0, ++tap_x;
          if (tap_x == p.x.taps) tap_x = 0, ++tap_y;
          if (C::kPasses > 1 && tap_y == p.y.taps) tap_y = 0;
        }
      }
    }
    // A paired block must stay alive until the other one has signalled its barriers for the last time.
#pragma unroll 1
    for (int i = 0; kPaired && i < p.stages; ++i, at.next(p.stages))
      barriers().empty[at.stage].wait(at.parity ^ 1);
  }

  // Weights are constant, so this warp runs ahead while the previous kernel is still working.
  static OCTAVO_INLINE void load_weights(const ProductParams& p, const Work& work) {
    const int half = kShareWeights ? cluster_rank() * kStageWeights / 2 : 0;
    const u32 weights = shared_address(shared_memory) + p.weights_at + half;
    const u32 share = C::kSplit > 1 ? blockIdx.x * C::kSplit + blockIdx.z : blockIdx.x;
    copy_column_constants<C>(p, barriers().constants);
    Cursor at;
    for (int tile = blockIdx.y; tile < work.tiles(); tile += gridDim.y) {
      const char* from = p.weights + u64(share * p.bursts) * kStageWeights + half;
#pragma unroll 1
      for (int burst = 0; burst < p.bursts; ++burst, from += kStageWeights, at.next(p.stages)) {
        const Destination to{weights + (C::kResident ? burst : at.stage) * kStageWeights,
                             C::kResident ? barriers().resident[burst] : barriers().full[at.stage],
                             kShareWeights};
        if (!C::kResident) barriers().empty[at.stage].wait(at.parity ^ 1);
        to.done.arrive_expecting(kStageWeights);
        copy_bytes(to, from, kShareWeights ? kStageWeights / 2 : kStageWeights, p.evict_weights);
      }
      if (C::kResident) return;
    }
  }

  static OCTAVO_INLINE void multiply_tile(const ProductParams& p, int team, int member, bool first_tile,
                                          Cursor& at, Sums<C>& sums) {
    const u32 base = shared_address(shared_memory);
    const u64 inputs = describe_operand<kTileK>(base + p.inputs_at + member * C::kMmas * 64 * kTileK);
    const u64 weights = describe_operand<kTileK>(base + p.weights_at);
    const auto issue = [&](int burst, bool first) {
      const int stage = at.stage;
      const u64 a = advance(inputs, stage * kStageInputs);
      const u64 b = advance(weights, (C::kResident ? burst : stage) * kStageWeights);
      if (C::kResident && first_tile) barriers().resident[burst].wait(0);
      barriers().full[stage].wait(at.parity);
      mma_begin();
#pragma unroll
      for (int depth = 0; depth < C::kBurst * kTileK; depth += 32) {
        const int step = depth / kTileK, k = depth % kTileK;
#pragma unroll
        for (int m = 0; m < C::kMmas; ++m) {
          sums.multiply(m, advance(a, step * kInputBytes + m * 64 * kTileK + k),
                        advance(b, step * kWeightBytes + k), !first || depth > 0);
        }
      }
      mma_commit();
      at.next(p.stages);
      return stage;
    };
    const auto release = [&](int stage) {
      if (!elect()) return;
      barriers().empty[stage].arrive();
      if (kPaired) barriers().empty[stage].arrive_in_other_block();
    };
    // Peeled so that ptxas sees the old sums die. Otherwise they stay live and the epilogue spills.
    int previous = issue(0, true);
#pragma unroll 1
    for (int burst = 1; burst < p.bursts; ++burst) {
      const int stage = issue(burst, false);
      mma_wait<1>();
      release(previous);
      previous = stage;
    }
    if (C::kTeams > 1 && elect()) barriers().turn[team + 1 == C::kTeams ? 0 : team + 1].arrive();
    sums.wait();
    release(previous);
  }

  static OCTAVO_INLINE void consume(const ProductParams& p, const Work& work, int warp) {
    const int team = warp / kTeamWarps, member = warp % kTeamWarps / 4;
    const int first_tile = blockIdx.y + team * gridDim.y, tile_step = C::kTeams * gridDim.y;
    const int first_row = member * C::kMmas * 64 + warp % 4 * 16 + threadIdx.x % 32 / 4;
    SplitDepth<C> split(p, warp, barriers().split[warp % 4]);
    const auto locate_row = [&](int tile, int r) {
      Position row = locate(p, work, tile, first_row + r / 2 * 64 + r % 2 * 8);
      row.valid = row.valid && split.owns();
      return row;
    };
    Cursor at;
    at.skip(team * p.bursts, p.stages);
    using Finisher = Epilogue<C, decltype(locate_row)>;
    barriers().constants.wait(0);
    Finisher::await_inputs(p, warp);
    Finisher epilogue(p, warp, first_tile, locate_row);

    u32 turn = team == 0;
    for (int tile = first_tile; tile < work.tiles(); tile += tile_step, turn ^= 1) {
      epilogue.begin(tile, tile + tile_step);
      // Without turns a team could wait a whole lap ahead of the ring, where parity means the wrong lap.
      if (C::kTeams > 1) barriers().turn[team].wait(turn);
      Sums<C> sums;
      multiply_tile(p, team, member, tile == blockIdx.y, at, sums);
      split.combine(sums, tile + tile_step >= work.tiles());
      if (split.owns()) epilogue.finish(tile, sums);
      at.skip((C::kTeams - 1) * p.bursts, p.stages);
    }
  }
};

}  // namespace octavo::cuda::hopper
