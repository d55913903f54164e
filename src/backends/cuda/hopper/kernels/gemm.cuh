// A product as an implicit GEMM: rows are the grid's positions, columns the filters, depth taps x channels.
//
// A block owns one column of tiles (blockIdx.x) and walks down it, so its constants and, when they fit, its
// weights are loaded once. In the first warpgroup one warp loads inputs and one loads weights. The others
// form C::kTeams teams of C::kTeamSize. A team shares a tile, and teams take tiles in turn, so that one
// team's epilogue overlaps the next team's MMAs.
#pragma once

#include "backends/cuda/hopper/kernels/epilogue.cuh"

namespace octavo::cuda::hopper {

template <class C>
class Gemm {
 public:
  static OCTAVO_INLINE void run(const ProductParams& p) {
    const int warp = warp_index();
    let_next_kernel_start();
    if (warp == 0) init_barriers(p);
    if (warp == 1 && elect()) prefetch_map(p.input);
    __syncthreads();
    if (p.pairing != Pairing::kNone) sync_cluster();

    if (warp < 4) {
      if constexpr (kMoveRegisters) shrink_registers<kLoaderRegisters>();
      if (warp == 0 && elect()) load_inputs(p);
      if (warp == 1 && elect()) load_weights(p);
    } else {
      if constexpr (kMoveRegisters) grow_registers<kConsumerRegisters>();
      consume(p, warp - 4);
    }
  }

 private:
  static constexpr int kTileM = C::kTeamSize * C::kMmas * 64, kTileK = C::kTileK;
  static constexpr int kInputBytes = kTileM * kTileK, kWeightBytes = C::kTileN * kTileK;
  static constexpr int kConsumers = C::kTeams * C::kTeamSize, kTeamWarps = 4 * C::kTeamSize;
  static_assert(kTileM <= 256 && C::kTeams <= kMaxTeams, "a copy takes at most 256 rows");

  // Registers move from the loaders to the consumers only when an even split leaves too few.
  static constexpr int kEvenRegisters = 512 / (kConsumers + 1) / 8 * 8;
  static constexpr bool kMoveRegisters = kConsumers > 1 && C::kMmas* C::kTileN / 2 + 48 > kEvenRegisters;
  static constexpr int kLoaderRegisters = kConsumers == 2 ? 40 : 32;
  static constexpr int kConsumerRegisters =
      (kEvenRegisters * (kConsumers + 1) - kLoaderRegisters) / kConsumers / 8 * 8;

  struct Barriers {
    Barrier full[kMaxStages], empty[kMaxStages], resident[kMaxResidentSteps], turn[kMaxTeams], constants;
  };
  static_assert(sizeof(Barriers) <= kBarrierBytes);

  static OCTAVO_INLINE Barriers& barriers() { return *reinterpret_cast<Barriers*>(shared_memory); }

  static OCTAVO_INLINE void init_barriers(const ProductParams& p) {
    const int i = threadIdx.x;
    if (i < kMaxStages) {
      barriers().full[i].init(p.resident_weights ? 1 : 2);
      barriers().empty[i].init(p.pairing == Pairing::kNone ? kTeamWarps : 2 * kTeamWarps);
    }
    static_assert(kMaxResidentSteps == 64);
    if (p.resident_weights) barriers().resident[i].init(1), barriers().resident[i + 32].init(1);
    if (C::kTeams > 1 && i < C::kTeams) barriers().turn[i].init(kTeamWarps);
    if (i == 0) barriers().constants.init(1);
    fence_for_async();
  }

  static OCTAVO_INLINE Position locate(const ProductParams& p, int tile, int row_in_tile) {
    const int index = (p.reverse ? p.tiles - 1 - tile : tile) * kTileM + row_in_tile;
    u32 image = index;
    const int x = split_off(image, p.x.positions), y = split_off(image, p.y.positions);
    return {index, int(image), y, x, u32(index) < u32(p.rows)};
  }

  // Issuing a copy is a serial chain that can outlast a small tile's MMAs, so the loaders' modes are template
  // arguments. kSplit: load half of the tile, for both blocks of the cluster.
  template <bool kIm2col, bool kSplit>
  static OCTAVO_INLINE void stream_inputs(const ProductParams& p) {
    const u64 policy = l2_policy(p.evict_input);
    const int half = kSplit ? cluster_rank() * kTileM / 2 : 0, first_byte = first_input_byte<C>(p);
    const u32 inputs = shared_address(shared_memory) + p.inputs_at + half * kTileK;
    Cursor at;
    for (int tile = blockIdx.y; tile < p.tiles; tile += gridDim.y) {
      const Position row = locate(p, tile, half);
      const int x = row.x * p.x.stride + p.x.start, y = row.y * p.y.stride + p.y.start;
      if (tile == blockIdx.y) wait_for_previous_kernel();
      int byte = 0, tap_x = 0, tap_y = 0;
#pragma unroll 1
      for (int step = 0; step < p.steps; ++step, at.next(p.stages)) {
        const Destination to{inputs + at.stage * kInputBytes, barriers().full[at.stage], kSplit};
        barriers().empty[at.stage].wait(at.parity ^ 1);
        to.done.arrive_expecting(kInputBytes);  // Zero fill and the other block's half count too.
        if (kIm2col) {
          copy_im2col(to, &p.input, policy, first_byte + byte, x, y, row.image, tap_x * p.x.dilation.value,
                      tap_y * p.y.dilation.value);
        } else {
          copy_rows(to, &p.input, policy, first_byte + byte, row.index);
        }
        byte = byte + kTileK < p.depth ? byte + kTileK : 0;
        tap_x += byte == 0;
        if (tap_x == p.x.taps) tap_x = 0, ++tap_y;
        if (C::kPasses > 1 && tap_y == p.y.taps) tap_y = 0;
      }
    }
    // A paired block must stay alive until the other one has signalled its barriers for the last time.
    if (p.pairing == Pairing::kNone) return;
#pragma unroll 1
    for (int i = 0; i < p.stages; ++i, at.next(p.stages)) barriers().empty[at.stage].wait(at.parity ^ 1);
  }

  static OCTAVO_INLINE void load_inputs(const ProductParams& p) {
    if (p.pairing == Pairing::kInputs) {
      p.im2col ? stream_inputs<true, true>(p) : stream_inputs<false, true>(p);
    } else {
      p.im2col ? stream_inputs<true, false>(p) : stream_inputs<false, false>(p);
    }
  }

  template <bool kSplit>
  static OCTAVO_INLINE void stream_weights(const ProductParams& p, u32 weights, const char* column) {
    const int half = kSplit ? cluster_rank() * kWeightBytes / 2 : 0;
    Cursor at;
    for (int tile = blockIdx.y; tile < p.tiles; tile += gridDim.y) {
      const char* from = column + half;
#pragma unroll 1
      for (int step = 0; step < p.steps; ++step, from += kWeightBytes, at.next(p.stages)) {
        const Destination to{weights + at.stage * kWeightBytes + half, barriers().full[at.stage], kSplit};
        barriers().empty[at.stage].wait(at.parity ^ 1);
        to.done.arrive_expecting(kWeightBytes);
        copy_bytes(to, from, kSplit ? kWeightBytes / 2 : kWeightBytes);
      }
    }
  }

  // Weights are constant, so this warp runs ahead while the previous kernel is still working.
  static OCTAVO_INLINE void load_weights(const ProductParams& p) {
    const u32 weights = shared_address(shared_memory) + p.weights_at;
    const char* column = p.weights + u64(blockIdx.x * p.steps) * kWeightBytes;
    copy_column_constants<C>(p, barriers().constants);
    if (p.pairing == Pairing::kWeights) return stream_weights<true>(p, weights, column);
    if (!p.resident_weights) return stream_weights<false>(p, weights, column);
#pragma unroll 1
    for (int step = 0; step < p.steps; ++step) {
      const Destination to{weights + step * kWeightBytes, barriers().resident[step]};
      to.done.arrive_expecting(kWeightBytes);
      copy_bytes(to, column + step * kWeightBytes, kWeightBytes);
    }
  }

  static OCTAVO_INLINE void multiply_tile(const ProductParams& p, int team, int member, bool first_tile,
                                          Cursor& at, Sums<C>& sums) {
    const u32 base = shared_address(shared_memory);
    const u64 inputs = describe_operand<kTileK>(base + p.inputs_at + member * C::kMmas * 64 * kTileK);
    const u64 weights = describe_operand<kTileK>(base + p.weights_at);
    const auto issue = [&](int step, bool first) {
      const int stage = at.stage;
      const u64 a = advance(inputs, stage * kInputBytes);
      const u64 b = advance(weights, (p.resident_weights ? step : stage) * kWeightBytes);
      if (first_tile && p.resident_weights) barriers().resident[step].wait(0);
      barriers().full[stage].wait(at.parity);
      mma_begin();
#pragma unroll
      for (int k = 0; k < kTileK; k += 32) {
#pragma unroll
        for (int m = 0; m < C::kMmas; ++m)
          sums.multiply(m, advance(a, m * 64 * kTileK + k), advance(b, k), !first || k > 0);
      }
      mma_commit();
      at.next(p.stages);
      return stage;
    };
    const auto release = [&](int stage) {
      if (!elect()) return;
      barriers().empty[stage].arrive();
      if (p.pairing != Pairing::kNone) barriers().empty[stage].arrive_in_other_block();
    };
    // Peeled so that ptxas sees the old sums die. Otherwise they stay live and the epilogue spills.
    int previous = issue(0, true);
#pragma unroll 1
    for (int step = 1; step < p.steps; ++step) {
      const int stage = issue(step, false);
      mma_wait<1>();
      release(previous);
      previous = stage;
    }
    if (C::kTeams > 1 && elect()) barriers().turn[team + 1 == C::kTeams ? 0 : team + 1].arrive();
    sums.wait();
    release(previous);
  }

  static OCTAVO_INLINE void consume(const ProductParams& p, int warp) {
    const int team = warp / kTeamWarps, member = warp % kTeamWarps / 4;
    const int first_tile = blockIdx.y + team * gridDim.y, tile_step = C::kTeams * gridDim.y;
    const int first_row = member * C::kMmas * 64 + warp % 4 * 16 + threadIdx.x % 32 / 4;
    const auto locate_row = [&](int tile, int r) {
      return locate(p, tile, first_row + r / 2 * 64 + r % 2 * 8);
    };
    Cursor at;
    at.skip(team * p.steps, p.stages);
    barriers().constants.wait(0);
    wait_for_previous_kernel();
    Epilogue<C, decltype(locate_row)> epilogue(p, warp, first_tile, locate_row);

    u32 turn = team == 0;
    for (int tile = first_tile; tile < p.tiles; tile += tile_step, turn ^= 1) {
      epilogue.begin(tile, tile + tile_step);
      // Without turns a team could wait a whole lap ahead of the ring, where parity means the wrong lap.
      if (C::kTeams > 1) barriers().turn[team].wait(turn);
      Sums<C> sums;
      multiply_tile(p, team, member, tile == blockIdx.y, at, sums);
      epilogue.finish(tile, sums);
      at.skip((C::kTeams - 1) * p.steps, p.stages);
    }
  }
};

}  // namespace octavo::cuda::hopper
