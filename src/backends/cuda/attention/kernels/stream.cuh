// Two ways to bring the mma kernel its queries, and then a chunk of keys and one of values for each step. A
// step calls keys(), values() and release() in turn, in every thread.
#pragma once

#include "backends/cuda/attention/kernels/panels.cuh"
#include "backends/cuda/attention/kernels/softmax.cuh"

namespace octavo::cuda::attention {

template <class Config>
struct Stream {
  static constexpr int kQueries = 16 * Config::kTiles * Config::kWarps,
                       kChunk = Config::kSplits * Config::kKeys;
  static constexpr int kThreads = 32 * Config::kWarps * Config::kSplits;
  using Queries = Panels<kQueries, Config::kDepth>;
  using Keys = Panels<kChunk, Config::kDepth>;
  using Values = Panels<kChunk, Config::kWidth>;

  // The host leaves out a stage that no step will use.
  struct Shared {
    hopper::Barrier keys_full[kMmaStages], values_full[kMmaStages];
    Queries queries;
    struct {
      Keys keys;
      Values values;
    } stages[kMmaStages];
  };

  OCTAVO_INLINE explicit Stream(const Params& params)
      : item(item_at<Config>(params, blockIdx.x, kQueries)),
        p(narrow_to_sequence<Config>(params, item, kQueries)),
        key_count(keys_seen<Config>(p, item.first_query + kQueries - 1)),
        chunks((key_count + kChunk - 1) / kChunk) {}

  static OCTAVO_INLINE Shared& shared() { return *reinterpret_cast<Shared*>(hopper::shared_memory); }
  static OCTAVO_INLINE auto& stage(u32 step) { return shared().stages[step % kMmaStages]; }
  OCTAVO_INLINE int steps() const { return kPasses<Config> * chunks; }
  OCTAVO_INLINE int pass_of(int step) const { return Config::kRounded && step >= chunks; }
  OCTAVO_INLINE int key_of(int step) const { return (step - pass_of(step) * chunks) * kChunk; }

  Item item;
  ItemParams<Config> p;
  const int key_count, chunks;
};

// By all threads. Once all warps have the keys, they are done with the last values, and the other way round.
template <class Config>
struct FetchedStream : Stream<Config> {
  using Base = Stream<Config>;
  using Base::item, Base::kThreads, Base::p, Base::stage;

  OCTAVO_INLINE explicit FetchedStream(const Params& params) : Base(params) {}

  OCTAVO_INLINE void start() {
    Base::shared().queries.template fetch<kThreads>(row_of(p.q, item.sequence, item.head, item.first_query),
                                                    p.q.row, p.queries - item.first_query);
#pragma unroll
    for (int step = 0; step < kMmaStages; ++step) {
      fetch_keys(step);
      if (step + 1 < kMmaStages) fetch_values(step);
    }
  }
  OCTAVO_INLINE const auto& keys(int step) {
    wait_for_next_tile();
    fetch_values(step + kMmaStages - 1);
    return stage(step).keys;
  }
  OCTAVO_INLINE const auto& values(int step) {
    wait_for_next_tile();
    fetch_keys(step + kMmaStages);
    return stage(step).values;
  }
  OCTAVO_INLINE void release(int) {}

 private:
  template <class Tile>
  OCTAVO_INLINE void fetch(Tile& tile, const Rows& rows, int step, bool wanted) {
    const int key = this->key_of(step);
    if (wanted && step < this->steps())
      tile.template fetch<kThreads>(row_of(rows, item.sequence, item.group, key), rows.row,
                                    this->key_count - key);
    hopper::commit_fetches();
  }
  OCTAVO_INLINE void fetch_keys(int step) { fetch(stage(step).keys, p.k, step, true); }
  OCTAVO_INLINE void fetch_values(int step) {
    fetch(stage(step).values, p.v, step, reads_values<Config>(this->pass_of(step)));
  }
  static OCTAVO_INLINE void wait_for_next_tile() {
    hopper::wait_for_fetches<2 * kMmaStages - 2>();
    __syncthreads();
  }
};

// By the copy engine, from sm_90 on.
template <class Config>
struct CopiedStream : Stream<Config> {
  using Base = Stream<Config>;
  using Base::item, Base::p, Base::shared, Base::stage;

  OCTAVO_INLINE explicit CopiedStream(const MappedParams& params)
      : Base(params), maps_(params), policy_(hopper::l2_policy(p.evict)), copies_(hopper::warp_index() == 0) {
    if (copies_ && this->chunks > 0 && hopper::elect()) {
      hopper::prefetch_map(maps_.q_map), hopper::prefetch_map(maps_.k_map), hopper::prefetch_map(maps_.v_map);
#pragma unroll
      for (int i = 0; i < kMmaStages; ++i) shared().keys_full[i].init(1), shared().values_full[i].init(1);
      hopper::fence_for_async();
    }
    __syncthreads();
  }

  OCTAVO_INLINE void start() {
    if (!copies_ || !hopper::elect()) return;
    copy(0);
#pragma unroll 1
    for (int step = 1; step < min(kMmaStages, this->steps()); ++step) copy(step);
  }
  OCTAVO_INLINE const auto& keys(u32 step) {
    shared().keys_full[step % kMmaStages].wait(step / kMmaStages % 2);
    return stage(step).keys;
  }
  OCTAVO_INLINE const auto& values(u32 step) {
    shared().values_full[step % kMmaStages].wait(step / kMmaStages % 2);
    return stage(step).values;
  }
  OCTAVO_INLINE void release(int step) {
    if (step + kMmaStages >= this->steps()) return;
    __syncthreads();
    if (copies_ && hopper::elect()) copy(step + kMmaStages);
  }

 private:
  OCTAVO_INLINE void copy(u32 step) {
    hopper::Barrier &keys_full = shared().keys_full[step % kMmaStages],
                    &values_full = shared().values_full[step % kMmaStages];
    const int key = this->key_of(step);
    keys_full.arrive_expecting(sizeof(typename Base::Keys) +
                               (step == 0 ? sizeof(typename Base::Queries) : 0));
    copy_tile<Config>(stage(step).keys, keys_full, maps_.k_map, p.k, policy_, p, item.sequence, item.group,
                      key);
    if (step == 0)
      copy_tile<Config>(shared().queries, keys_full, maps_.q_map, p.q, policy_, p, item.sequence, item.head,
                        item.first_query);
    const bool wanted = reads_values<Config>(this->pass_of(step));
    values_full.arrive_expecting(wanted ? sizeof(typename Base::Values) : 0);
    if (wanted)
      copy_tile<Config>(stage(step).values, values_full, maps_.v_map, p.v, policy_, p, item.sequence,
                        item.group, key);
  }

  const MappedParams& maps_;
  const u64 policy_;
  const bool copies_;
};

}  // namespace octavo::cuda::attention
