// The product for 2:4 sparse weights, where one warpgroup has a whole sequence and heads are 64 deep. Only an
// MMA's first operand can be sparse, so Q, K and V come out transposed, each from MMAs of its own. All three
// are turned round on their way through shared memory.
#pragma once

#include "backends/cuda/direct/mma.cuh"
#include "backends/cuda/qkv/kernels/project.cuh"

namespace octavo::cuda::qkv {

template <class C>
class SparseProjection : Projection<C> {
 public:
  using Projection<C>::Projection;
  // Of each 8 tokens, a thread has tokens 2 q and 2 q + 1 of its warp's filter g, and then of filter g + 8.
  using Sums = typename C::Sum[kParts][C::kTokens / 2];

  // As Projection::multiply(). It is unrolled, so that a step's places do not overwrite those still in use.
  static OCTAVO_INLINE void multiply(int /*member*/, bool first_round, Barrier& next, hopper::Cursor& at,
                                     Sums& sums) {
    constexpr int kSlices = C::kTileK / sparse::kSliceDepth * kParts;
    B& block = B::get();
    int previous = 0;
#pragma unroll
    for (int step = 0; step < C::kSteps; ++step, at.next(C::kStages)) {
      const char* slices = block.weights[C::kResident ? step : at.stage];
      if (!C::kResident) block.full[at.stage].wait(at.parity);
      if (C::kResident && first_round) block.resident[step].wait(0);
      u32 places[kSlices];
#pragma unroll
      for (int i = 0; i < kSlices; ++i)
        places[i] = reinterpret_cast<const volatile u32*>(slices + i * sparse::kSliceBytes +
                                                          sparse::kKeptBytes)[threadIdx.x % 128];
      if (C::kResident) block.full[at.stage].wait(at.parity);
      const u64 a = hopper::describe_operand<32>(hopper::shared_address(slices));
      const u64 b = hopper::describe_operand<C::kTileK>(hopper::shared_address(block.inputs[at.stage]));
      hopper::mma_begin();
#pragma unroll
      for (int i = 0; i < kSlices; ++i) {
        C::mma(sums[i % kParts], hopper::advance(a, i * sparse::kSliceBytes),
               hopper::advance(b, i / kParts * sparse::kSliceDepth), places[i], step > 0 || i >= kParts);
      }
      hopper::mma_commit();
      if (step > 0) hopper::mma_wait<1>(), Base::release(previous);
      previous = at.stage;
    }
    if (C::kTeams > 1 && hopper::elect()) next.arrive();
    hopper::mma_wait<0>();
#pragma unroll
    for (int i = 0; i < kParts * C::kTokens / 2; ++i) hopper::pin(sums[i % kParts][i / kParts]);
    Base::release(previous);
  }

  // Publishes K and V. Q passes through the keys' place before them.
  OCTAVO_INLINE void share(const Sums& sums, int team, int token, const Lease<C>& lease,
                           Queries<C>& queries) const {
    auto &keys = lease.tile(kKeys), &values = lease.tile(kValues);
    lease.await_free(kKeys);
    keep<kQueries>(sums, keys);
    lease.await_free(kValues);
    keep<kValues>(sums, values);
    hopper::sync_warpgroup(team);
#pragma unroll
    for (int i = 0; i < C::kMmas * C::kDepth / 16; ++i)
      load_matrices(queries[i / C::kMmas][i % C::kMmas],
                    keys.line_of(token + i % C::kMmas * 64, i / C::kMmas * 16));
    if (C::kRagged) Base::clear_past_the_end(values, token);
    hopper::sync_warpgroup(team);
    keep<kKeys>(sums, keys);
    lease.publish(kValues, token);  // Within one block that completes both.
  }

 private:
  using Base = Projection<C>;
  using B = Block<C>;
  using Loads = typename C::Steps::Loads;

  template <int kPart>
  OCTAVO_INLINE void keep(const Sums& sums, typename Base::Tile& tile) const {
    const B& block = B::get();
    const int warp = threadIdx.x / 32 % 4, group = kPart * C::kDepth / 16 + warp,
              filter = threadIdx.x % 32 / 4;
    const hopper::ColumnGroup& constants = block.columns[group];
    float scale[2], bias[2], loaded[2][Loads::kCount + 1];
    u32 shift[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int quarter = filter / 2, own = 2 * i + filter % 2;
      scale[i] = constants.scale[quarter][own], bias[i] = constants.bias[quarter][own];
      shift[i] = u32(this->zero_point_) * constants.negated_sum[quarter][own];
#pragma unroll
      for (int load = 0; load < Loads::kCount; ++load)
        loaded[i][load] = block.vectors[load * C::kTileN + 16 * group + 4 * quarter + own];
    }
#pragma unroll
    for (int token = 0; token < C::kTokens; token += 16) {
      float y[8];
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const int i = j / 2 % 2;
        const auto sum = sums[kPart][token / 2 + j];
        if constexpr (kSame<typename C::Sum, float>)
          y[j] = sum + bias[i];
        else
          y[j] = rescale(int(sum + shift[i]), scale[i], bias[i]);
        y[j] = C::Steps::apply(y[j], loaded[i], this->p_.constants);
      }
      asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                       hopper::shared_address(tile.line_of(token, 16 * warp))),
                   "r"(pack_halves(y[0], y[1])), "r"(pack_halves(y[4], y[5])), "r"(pack_halves(y[2], y[3])),
                   "r"(pack_halves(y[6], y[7]))
                   : "memory");
    }
  }
};

}  // namespace octavo::cuda::qkv
