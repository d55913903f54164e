// A warpgroup's part of the product: its tokens by one head's filters, rounded to FP16 as
// hopper/kernels/epilogue.cuh would store them.
#pragma once

#include "backends/cuda/hopper/kernels/activations.cuh"
#include "backends/cuda/hopper/kernels/tile.cuh"
#include "backends/cuda/qkv/kernels/lease.cuh"

namespace octavo::cuda::qkv {

using hopper::apply_for_halves;

// A warp's 16 rows by 16 columns of each tile, in FP16. An MMA's sums lie just as the next MMA wants its
// first operand.
template <class C>
using Squares = u32[C::kMmas][4];
template <class C>
using Queries = Squares<C>[C::kDepth / 16];

template <class C>
class Projection {
 public:
  using Tile = typename Block<C>::Tile;
  using Sums = hopper::Sums<C>;

  // For all the threads that multiply, once the previous kernel has ended.
  OCTAVO_INLINE Projection(const Params& p, int warp) : p_(p) {
    if constexpr (C::kZeroPoint)
      zero_point_ = p.zero_point_at ? *static_cast<const typename C::Code*>(p.zero_point_at) : p.zero_point;
    if constexpr (Loads::kCount > 0) stage_vectors(32 * warp + threadIdx.x % 32);
    B::get().constants.wait(0);
  }

  // Passes the turn to `next` as soon as the last MMA has been issued.
  static OCTAVO_INLINE void multiply(int member, bool first_round, Barrier& next, hopper::Cursor& at,
                                     hopper::Sums<C>& sums) {
    int previous = issue(member, first_round, 0, true, at, sums);
#pragma unroll 1
    for (int step = 1; step < C::kSteps; ++step) {
      const int stage = issue(member, first_round, step, false, at, sums);
      hopper::mma_wait<1>();
      release(previous);
      previous = stage;
    }
    if (C::kTeams > 1 && hopper::elect()) next.arrive();
    sums.wait();
    release(previous);
  }

  OCTAVO_INLINE void round_queries(const hopper::Sums<C>& sums, Queries<C>& queries) const {
#pragma unroll
    for (int square = 0; square < C::kDepth / 16; ++square)
      round(sums, kQueries * C::kDepth + 16 * square, queries[square]);
  }

  // `token` is the warp's first.
  template <int kPart>
  OCTAVO_INLINE void keep(const hopper::Sums<C>& sums, int token, const Lease<C>& lease) const {
    Tile& tile = lease.tile(kPart);
    lease.await_free(kPart);
#pragma unroll
    for (int column = 0; column < C::kDepth; column += 16) {
      Squares<C> squares;
      round(sums, kPart * C::kDepth + column, squares);
#pragma unroll
      for (int m = 0; m < C::kMmas; ++m) store_square(tile, token + 64 * m, column, squares[m]);
    }
    // Rows past the end hold anything. The softmax hides such keys, but a weight of 0 does not hide a NaN.
    if (kPart == kValues && C::kRagged) clear_past_the_end(tile, token);
    lease.publish(kPart, token);
  }

 protected:
  using B = Block<C>;
  using Loads = typename C::Steps::Loads;

  // In the order of ColumnGroup.
  OCTAVO_INLINE void stage_vectors(int thread) const {
    constexpr int kThreads = 128 * C::kTeams * C::kTeamSize;
#pragma unroll 1
    for (int i = thread; i < C::kTileN; i += kThreads) {
      const s64 filter =
          p_.filters[B::head() * C::kTileN + i / 16 * 16 + i % 4 / 2 * 8 + i % 16 / 4 * 2 + i % 2];
      unroll<Loads::kCount>([&]<int kLoad>(Index<kLoad>) {
        using One = Vector<typename Loads::template At<kLoad>, 1>;
        const hopper::Port& from = p_.vectors[kLoad];
        B::get().vectors[kLoad * C::kTileN + i] =
            element(*reinterpret_cast<const One*>(from.data + filter * from.pitch), 0);
      });
    }
    hopper::sync_threads(kMostTeams + 1, kThreads);
  }

  static OCTAVO_INLINE int issue(int member, bool first_round, int step, bool first_step, hopper::Cursor& at,
                                 hopper::Sums<C>& sums) {
    B& block = B::get();
    const int stage = at.stage;
    const auto describe = [](const char* rows) {
      return hopper::describe_operand<C::kTileK>(hopper::shared_address(rows));
    };
    const u64 a = hopper::advance(describe(block.inputs[0]),
                                  stage * B::kInputBytes + member * C::kMmas * 64 * C::kTileK);
    const u64 b =
        hopper::advance(describe(block.weights[0]), (C::kResident ? step : stage) * B::kWeightBytes);
    if (C::kResident && first_round) block.resident[step].wait(0);
    block.full[stage].wait(at.parity);
    hopper::mma_begin();
#pragma unroll
    for (int k = 0; k < C::kTileK; k += 32) {
      // The other team's short MMAs queue behind these, so only a few are issued ahead.
      if (C::kTeams > 1 && C::kMmas > 1 && k > 0) hopper::mma_commit(), hopper::mma_wait<1>();
#pragma unroll
      for (int m = 0; m < C::kMmas; ++m)
        sums.multiply(m, hopper::advance(a, m * 64 * C::kTileK + k), hopper::advance(b, k),
                      !first_step || k > 0);
    }
    hopper::mma_commit();
    at.next(C::kStages);
    return stage;
  }

  static OCTAVO_INLINE void release(int stage) {
    if (!hopper::elect()) return;
    B::get().empty[stage].arrive();
    if (C::kPaired) B::get().empty[stage].arrive_in_other_block();
  }

  OCTAVO_INLINE void round(const hopper::Sums<C>& sums, int column, Squares<C>& squares) const {
#pragma unroll
    for (int row = 0; row < 2 * C::kMmas; ++row) {
      float y[4];
      finish_four(sums, row, column, y);
      squares[row / 2][row % 2] = pack_halves(y[0], y[1]);
      squares[row / 2][row % 2 + 2] = pack_halves(y[2], y[3]);
    }
  }

  // A predicate, as a branch would keep the squares' arithmetic from overlapping.
  static OCTAVO_INLINE void store_square(Tile& tile, int token, int column, const u32 (&words)[4]) {
    const u32 fits = C::kSplit * B::kRows == C::kTokens || token < C::kTokens;
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %5, 0; @p stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, "
        "%3, %4}; }" ::"r"(hopper::shared_address(tile.line_of(token, column))),
        "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]), "r"(fits)
        : "memory");
  }

  // Each lane clears the pieces whose addresses it gave to stmatrix.
  OCTAVO_INLINE void clear_past_the_end(Tile& tile, int token) const {
    __syncwarp();
#pragma unroll
    for (int m = 0; m < C::kMmas; ++m) {
      const int first = token + 64 * m;
      if (first >= C::kTokens || first + int(threadIdx.x % 16) < p_.attending.keys) continue;
#pragma unroll
      for (int column = 0; column < C::kDepth; column += 16)
        *reinterpret_cast<uint4*>(const_cast<char*>(tile.line_of(first, column))) = {};
    }
    __syncwarp();
  }

  // This thread's four results in one row of the 16 columns that start at `column`.
  OCTAVO_INLINE void finish_four(const hopper::Sums<C>& sums, int row, int column, float (&y)[4]) const {
    const B& block = B::get();
    const hopper::ColumnGroup& group = block.columns[column / 16];
    const auto own = [](const void* values) {
      return static_cast<const Vector<float, 4>*>(values)[hopper::quarter()];
    };
    const auto scale = own(group.scale), bias = own(group.bias), negated_sum = own(group.negated_sum);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const auto sum = sums.at(row, column, i);
      if constexpr (kSame<typename C::Sum, float>)
        y[i] = sum + element(bias, i);
      else
        y[i] = rescale(sum + zero_point_ * negated_sum.words[i], element(scale, i), element(bias, i));
      float loaded[Loads::kCount + 1];
#pragma unroll
      for (int load = 0; load < Loads::kCount; ++load)
        loaded[load] = element(own(block.vectors + load * C::kTileN + column), i);
      y[i] = C::Steps::apply(y[i], loaded, p_.constants);
    }
  }

  const Params& p_;
  int zero_point_ = 0;
};

}  // namespace octavo::cuda::qkv
