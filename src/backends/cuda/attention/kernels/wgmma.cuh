// Persistent attention on the tensor cores of sm_90.
//
// A team of warpgroups, with 64 queries each, shares one head's keys and values. Each team has a ring of
// chunks and two loading warps, one for tiles and one for a mask of keys, which run ahead into the next item.
// Nothing overlaps within a warpgroup: the others fill its gaps.
#pragma once

#include "backends/cuda/attention/kernels/panels.cuh"
#include "backends/cuda/attention/kernels/softmax.cuh"
#include "backends/cuda/attention/kernels/store.cuh"

namespace octavo::cuda::attention {

template <class Config>
class Wgmma {
 public:
  static OCTAVO_INLINE void run(const MappedParams& p) {
    Team* const teams = reinterpret_cast<Team*>(hopper::shared_memory);
    const int warp = hopper::warp_index();
    let_next_kernel_start();
    if (warp < kTeams && hopper::elect()) teams[warp].init();
    if (warp == 2 && p.keys > 0 && hopper::elect())
      hopper::prefetch_map(p.q_map), hopper::prefetch_map(p.k_map), hopper::prefetch_map(p.v_map);
    prefetch_params(p);
    __syncthreads();

    if (warp < 4) {
      if constexpr (Config::kRegisters > 0) hopper::shrink_registers<32>();
      if (warp < kTeams && hopper::elect()) load_tiles(p, teams[warp], warp);
      if (kHasKeyMask && warp >= 2 && warp - 2 < kTeams) load_masks(p, teams[warp - 2], warp - 2);
    } else {
      if constexpr (Config::kRegisters > 0) hopper::grow_registers<Config::kRegisters>();
      const int team = (warp - 4) / (4 * kTeamSize);
      consume(p, teams[team], team, (warp - 4) / 4 % kTeamSize, warp % 4);
    }
  }

 private:
  static constexpr int kTeams = Config::kTeams, kTeamSize = Config::kTeamSize, kKeys = Config::kKeys,
                       kStages = Config::kStages;
  static constexpr bool kHasKeyMask = Config::kMask == kKeyMask;
  static constexpr int kStepUnit = packed_step_unit(kKeys);
  using QueryTile = Panels<64, Config::kDepth>;
  using KeyTile = Panels<kKeys, Config::kDepth>;
  using ValueTile = Panels<kKeys, Config::kWidth>;
  using State = Softmax<Config, padded(Config::kWidth)>;

  // What a mask of keys does to a chunk. Padding leaves most chunks open or hidden.
  enum Chunk : int { kOpen, kMasked, kHidden };

  struct Team {
    QueryTile queries[2][kTeamSize];
    KeyTile keys[kStages];
    ValueTile values[kStages];
    float masks[kStages][kKeys];
    hopper::Barrier keys_full[kStages], values_full[kStages], empty[kStages], queries_full[2],
        queries_empty[2];
    Chunk chunks[kStages];

    OCTAVO_INLINE void init() {
#pragma unroll
      for (int i = 0; i < kStages; ++i)
        keys_full[i].init(kHasKeyMask ? 2 : 1), values_full[i].init(1), empty[i].init(4 * kTeamSize);
#pragma unroll
      for (int i = 0; i < 2; ++i) queries_full[i].init(1), queries_empty[i].init(4 * kTeamSize);
      hopper::fence_for_async();
    }
  };
  static_assert(sizeof(Team) * kTeams == Config::kSharedBytes);

  static OCTAVO_INLINE int keys_of_team(const Params& p, const Item& item) {
    return keys_seen<Config>(p, item.first_query + 64 * kTeamSize - 1);
  }

  // Calls work(the item's arguments, item, round, keys that the team needs).
  template <class Work>
  static OCTAVO_INLINE void for_each_item(const Params& all, int team, Work work) {
#pragma unroll 1
    for (u32 i = blockIdx.x + team * gridDim.x, round = 0; i < all.items; i += kTeams * gridDim.x) {
      Item item = item_at<Config>(all, i, 64 * kTeamSize);
      const ItemParams<Config> p = narrow_to_sequence<Config>(all, item, 64 * kTeamSize);
      if (round == 0) wait_for_previous_kernel();
      if (Config::kPacked && p.keys == 0) continue;
      work(p, item, round, keys_of_team(p, item));
      ++round;
    }
  }

  // The keys in a step that has this many left to take.
  static OCTAVO_INLINE int step_for(int keys) {
    return keys <= kTailKeys ? kTailKeys : Config::kPacked ? min(padded(keys, kStepUnit), kKeys) : kKeys;
  }

  // The warps that a short last tile leaves idle skip the softmax. Warp w of every warpgroup has the same
  // scheduler, so the tile starts early by a varying amount, and the schedulers take turns to rest. It is
  // earliest in the first round, as the copy engine is slow to fill rows past the end.
  static OCTAVO_INLINE int start_of_tile(const Params& p, const Item& item, int first_query, u32 round) {
    int idle_warps = max(first_query + 64 - p.queries, 0) / 16;
    // A map of packed tokens does not know where the first sequence begins.
    if (Config::kPacked) idle_warps = min(idle_warps, (item.sequence + first_query) / 16);
    return first_query - 16 * max(idle_warps - int(round % 4), 0);
  }

  // A step that is not whole comes in short pieces.
  template <class Tile>
  static OCTAVO_INLINE void load_step(Tile& tile, hopper::Barrier& full, const hopper::TensorMap& whole_map,
                                      const hopper::TensorMap& tail_map, const Rows& rows, u64 policy,
                                      const Params& p, const Item& item, int key, int step) {
    const bool whole = step == kKeys;
    int done = 0;
#pragma unroll 1
    do {
      copy_tile<Config>(tile, full, whole ? whole_map : tail_map, rows, policy, p, item.sequence, item.group,
                        key + done, done);
      done += kTailKeys;
    } while (Config::kPacked && !whole && done < step);
  }

  static OCTAVO_INLINE void load_tiles(const MappedParams& maps, Team& shared, int team) {
    const u64 policy = hopper::l2_policy(maps.evict);
    hopper::Cursor at;
    for_each_item(maps, team, [&](const Params& p, const Item& item, u32 round, int keys) {
      const int tiles = min((p.queries - item.first_query + 63) / 64, kTeamSize);
      hopper::Barrier& queries_full = shared.queries_full[round % 2];
      shared.queries_empty[round % 2].wait(round / 2 % 2 ^ 1);
      queries_full.arrive_expecting(tiles * QueryTile::bytes_in(64));
#pragma unroll
      for (int i = 0; i < kTeamSize; ++i)
        if (i < tiles)
          copy_tile<Config>(shared.queries[round % 2][i], queries_full, maps.q_map, p.q, policy, p,
                            item.sequence, item.head,
                            start_of_tile(p, item, item.first_query + 64 * i, round));
#pragma unroll 1
      for (int pass = 0; pass < kPasses<Config>; ++pass) {
#pragma unroll 1
        for (int key = 0; key < keys; key += kKeys, at.next(kStages)) {
          const int rows = step_for(keys - key);
          hopper::Barrier &keys_full = shared.keys_full[at.stage],
                          &values_full = shared.values_full[at.stage];
          shared.empty[at.stage].wait(at.parity ^ 1);
          keys_full.arrive_expecting(KeyTile::bytes_in(rows));
          load_step(shared.keys[at.stage], keys_full, maps.k_map, maps.k_tail_map, p.k, policy, p, item, key,
                    rows);
          values_full.arrive_expecting(reads_values<Config>(pass) ? ValueTile::bytes_in(rows) : 0);
          if (reads_values<Config>(pass))
            load_step(shared.values[at.stage], values_full, maps.v_map, maps.v_tail_map, p.v, policy, p, item,
                      key, rows);
        }
      }
    });
  }

  static OCTAVO_INLINE void load_masks(const Params& all, Team& shared, int team) {
    // No product of FP16 numbers makes up for the gap between these, so after one key that is plainly seen,
    // a chunk of hidden ones weighs exactly 0.
    constexpr float kSeenAbove = -1e20f, kHiddenBelow = -1e30f;
    constexpr int kEach = (kKeys + 31) / 32;
    const int lane = threadIdx.x % 32;
    hopper::Cursor at;
    for_each_item(all, team, [&](const Params& p, const Item& item, u32, int keys) {
      const char* const row = row_of(p.mask, item.sequence, item.head, 0);
      // Open chunks round differently, so a chunk is judged with its padding even where that is skipped.
      const int last_key = keys_of_team(all, item) - 1;
#pragma unroll 1
      for (int pass = 0; pass < kPasses<Config>; ++pass) {
        bool any_seen = false;
#pragma unroll 1
        for (int key = 0; key < keys; key += kKeys, at.next(kStages)) {
          float values[kEach];
          bool open = true, hidden = true, seen = false;
#pragma unroll
          for (int i = 0; i < kEach; ++i)
            values[i] = *mask_at<Config>(p, row, min(key + min(32 * i + lane, kKeys - 1), last_key));
          shared.empty[at.stage].wait(at.parity ^ 1);
#pragma unroll
          for (int i = 0; i < kEach; ++i) {
            open &= values[i] == 0, hidden &= values[i]<kHiddenBelow, seen |= values[i]> kSeenAbove;
            if (32 * i + lane < kKeys) shared.masks[at.stage][32 * i + lane] = values[i];
          }
          const Chunk chunk = __all_sync(~0u, open)                 ? kOpen
                              : any_seen && __all_sync(~0u, hidden) ? kHidden
                                                                    : kMasked;
          any_seen |= __any_sync(~0u, seen);
          __syncwarp();
          if (hopper::elect()) shared.chunks[at.stage] = chunk, shared.keys_full[at.stage].arrive();
        }
      }
    });
  }

  template <int kCount>
  static OCTAVO_INLINE void pin(float (&sums)[kCount]) {
#pragma unroll
    for (float& sum : sums) hopper::pin(sum);
  }

  // What a warp knows of its item.
  struct Task {
    Item item;
    u64 queries;
    int first_query;
    bool idle;
  };

  template <int kStep>
  static OCTAVO_INLINE void attend(const Params& p, Team& shared, const Task& task, hopper::Cursor at,
                                   int key, int pass, bool masked, State& softmax) {
    float scores[kStep / 2], mask[kStep / 2];
    const u64 keys = shared.keys[at.stage].descriptor();
    hopper::mma_begin();
#pragma unroll
    for (int d = 0; d < Config::kDepth; d += 16)
      Config::score(scores, hopper::advance(task.queries, QueryTile::offset_of(d)),
                    hopper::advance(keys, KeyTile::offset_of(d)), d > 0);
    hopper::mma_commit();
    if constexpr (Config::kMask == kGeneralMask)
      load_mask<Config>(p, task.item, max(task.first_query, 0), key, mask);
    hopper::mma_wait<0>();
    pin(scores);

    u32 weights[kStep / 4];
    if (!task.idle) {
      if (kHasKeyMask && masked) {
#pragma unroll
        for (int i = 0; i < kStep / 2; i += 4) {
          const float2 pair =
              *reinterpret_cast<const float2*>(shared.masks[at.stage] + column_of(i) + lane_column());
          mask[i] = mask[i + 2] = pair.x, mask[i + 1] = mask[i + 3] = pair.y;
        }
        add_mask(p, mask, scores);
      }
      if constexpr (Config::kMask == kGeneralMask) add_mask(p, mask, scores);
      softmax.weigh(p, task.first_query, key, pass, masked, scores);
      pack_weights(scores, weights);
    } else {
#pragma unroll
      for (u32& pair : weights) pair = 0;
    }
    shared.values_full[at.stage].wait(at.parity);
    if (!reads_values<Config>(pass)) return;

    // The values are read transposed, which makes the descriptor's second distance that between panels.
    const u64 values = hopper::with_second_half(shared.values[at.stage].descriptor(), ValueTile::kPanelBytes);
    pin(softmax.output);
#pragma unroll
    for (u32& pair : weights) asm volatile("" : "+r"(pair)::"memory");
    hopper::mma_begin();
#pragma unroll
    for (int row = 0; row < kStep; row += 16)
      Config::accumulate(softmax.output, weights + row / 4,
                         hopper::advance(values, row * ValueTile::kRowBytes));
    hopper::mma_commit();
    hopper::mma_wait<0>();
    pin(softmax.output);
  }

  // By the shortest step that takes all the keys, as step_for() has it.
  template <int kStep = kTailKeys>
  static OCTAVO_INLINE void attend_to(int keys, const Params& p, Team& shared, const Task& task,
                                      hopper::Cursor at, int key, int pass, bool masked, State& softmax) {
    if constexpr (kStep < kKeys) {
      constexpr int kLonger = padded(kStep + 1, kStepUnit),
                    kNext = Config::kPacked && kLonger < kKeys ? kLonger : kKeys;
      if (keys > kStep) return attend_to<kNext>(keys, p, shared, task, at, key, pass, masked, softmax);
    }
    attend<kStep>(p, shared, task, at, key, pass, masked, softmax);
  }

  static OCTAVO_INLINE void consume(const Params& all, Team& shared, int team, int member, int warp) {
    hopper::Cursor at;
    for_each_item(all, team, [&](const Params& p, const Item& item, u32 round, int team_keys) {
      const int tile = item.first_query + 64 * member,
                first_query = start_of_tile(p, item, tile, round) + 16 * warp;
      const Task task{item, shared.queries[round % 2][member].descriptor(), first_query,
                      first_query < tile || first_query >= p.queries};
      const int keys = tile < p.queries ? keys_seen<Config>(p, tile + 63) : 0;
      State softmax;
      shared.queries_full[round % 2].wait(round / 2 % 2);
#pragma unroll 1
      for (int pass = 0; pass < kPasses<Config>; ++pass) {
        if (pass == 1) softmax.begin_rounding(p);
#pragma unroll 1
        for (int key = 0; key < team_keys; key += kKeys, at.next(kStages)) {
          shared.keys_full[at.stage].wait(at.parity);
          const int chunk = kHasKeyMask                ? __shfl_sync(~0u, shared.chunks[at.stage], 0)
                            : Config::kMask == kNoMask ? kOpen
                                                       : kMasked;
          if (chunk == kHidden || key >= keys) {
            shared.values_full[at.stage].wait(at.parity);
          } else {
            attend_to(keys - key, p, shared, task, at, key, pass, chunk == kMasked, softmax);
          }
          if (hopper::elect()) shared.empty[at.stage].arrive();
        }
      }
      if (hopper::elect()) shared.queries_empty[round % 2].arrive();
      if (!task.idle) store<Config>(p, item, first_query, 0, softmax.output, softmax.normalizers(p));
    });
  }
};

}  // namespace octavo::cuda::attention
