// From a thread's sums to its stores: zero points, scale and bias, the layer's steps, conversion.
//
// Results go straight from registers to global memory. Images that the steps read, such as a residual, are
// fetched ahead into *slots* of shared memory that belong to one thread each. So no warp waits for another,
// a tile may have any shape, and an output may lie on an input: one thread reads and then writes each byte.
#pragma once

#include "backends/cuda/convert.cuh"
#include "backends/cuda/hopper/kernels/activations.cuh"
#include "backends/cuda/hopper/kernels/ptx.cuh"

namespace octavo::cuda::hopper {

// A position of the grid. `index` counts through all images.
struct Position {
  int index, image, y, x;
  bool valid;
};

// Each MMA leaves a thread two rows, 8 apart, of C::kTileN / 4 columns.
template <class C>
struct Sums {
  static constexpr int kRows = 2 * C::kMmas, kParts = C::kTileN / C::kMmaN;
  typename C::Sum parts[C::kMmas][kParts][C::kMmaN / 2];

  // Adds the product of 32 bytes of depth to MMA m's sums. `b` has rows of C::kTileK bytes.
  OCTAVO_INLINE void multiply(int m, u64 a, u64 b, bool accumulate) {
#pragma unroll
    for (int part = 0; part < kParts; ++part)
      C::mma(parts[m][part], a, advance(b, part * C::kMmaN * C::kTileK), accumulate);
  }

  OCTAVO_INLINE void wait() {
    mma_wait<0>();
#pragma unroll
    for (int i = 0; i < C::kMmas * kParts; ++i) {
#pragma unroll
      for (auto& sum : parts[i / kParts][i % kParts]) pin(sum);
    }
  }

  // Channel i of this thread's four in the group of 16 columns that starts at `column`.
  OCTAVO_INLINE typename C::Sum at(int row, int column, int i) const {
    return parts[row / 2][column / C::kMmaN][column % C::kMmaN / 2 + i / 2 * 4 + row % 2 * 2 + i % 2];
  }
};

// The first byte of an input pixel that this block's filters read: in a grouped product, not the pixel's
// first.
template <class C>
OCTAVO_INLINE int first_input_byte(const ProductParams& p) {
  return divide(blockIdx.x * C::kTileN, p.group_filters) * p.group_bytes & ~15;
}

template <class C>
OCTAVO_INLINE void copy_column_constants(const ProductParams& p, Barrier& done) {
  constexpr int kGroups = C::kTileN / 16;
  done.arrive_expecting(kGroups * sizeof(ColumnGroup));
  copy_bytes({shared_address(shared_memory) + kBarrierBytes, done}, p.columns + blockIdx.x * kGroups,
             kGroups * sizeof(ColumnGroup));
}

// `Locate` maps a tile and one of the thread's rows to a Position, which is not valid past the last tile.
// Make one only after wait_for_previous_kernel().
template <class C, class Locate>
class Epilogue {
 public:
  OCTAVO_INLINE Epilogue(const ProductParams& p, int warp, int first_tile, Locate locate)
      : p_(p), locate_(locate), slots_(shared_memory + p.slots_at + warp * C::kSlotSets * kSlotSetBytes) {
    if constexpr (C::kZeroPoint) {
      using Code = typename C::Input;
      zero_point_ = p.zero_point_at != nullptr ? *static_cast<const Code*>(p.zero_point_at) : p.zero_point;
    }
    if (C::kSlotSets == 2) fetch(first_tile, 0);
  }

  // Call before a tile's MMAs. Where those are too few to hide a fetch, it runs a whole tile ahead.
  OCTAVO_INLINE void begin(int tile, int next_tile) {
    C::kSlotSets == 2 ? fetch(next_tile, slot_set_ ^ 1) : fetch(tile, 0);
  }

  OCTAVO_INLINE void finish(int tile, const Sums<C>& sums) {
    Position rows[kRows];
    int borders[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      rows[r] = locate_(tile, r);
      borders[r] = C::kBorders && rows[r].valid ? border_class(rows[r]) : 0;
    }
    if (C::kImageLoads != 0) wait_for_fetches<C::kSlotSets - 1>();
    for_each_span([&]<int kColumn, int kOwn>() { finish_span<kColumn, kOwn>(sums, rows, borders); });
    slot_set_ ^= C::kSlotSets - 1;
  }

 private:
  using Loads = typename C::Steps::Loads;
  using Stores = typename C::Steps::Stores;
  static constexpr int kRows = Sums<C>::kRows;

  static constexpr bool is_image(int load) { return C::kImageLoads >> load & 1; }

  // In a warp's set of slots, where those of this load begin.
  template <int kLoad>
  static constexpr int slots_before() {
    if constexpr (kLoad == 0) {
      return 0;
    } else {
      constexpr int kSize = is_image(kLoad - 1) ? sizeof(typename Loads::template At<kLoad - 1>) : 0;
      return slots_before<kLoad - 1>() + 8 * kRows * C::kTileN * kSize;
    }
  }
  static constexpr int kSlotSetBytes = slots_before<Loads::kCount>();

  static OCTAVO_INLINE int quarter() { return threadIdx.x % 4; }

  // Calls body<first column, channels in one thread>().
  template <class Body>
  static OCTAVO_INLINE void for_each_span(Body body) {
    unroll<C::kTileN / 16>([&]<int kGroup>(Index<kGroup>) {
      constexpr int kSpan = span_at(16 * kGroup, C::kTileN, C::kSpan);
      if constexpr (16 * kGroup % kSpan == 0) body.template operator()<16 * kGroup, kSpan / 4>();
    });
  }

  // Where a thread's channels of one span and row lie in the output.
  struct Target {
    u32 pixel;
    int channel;
    bool valid;

    template <class T>
    OCTAVO_INLINE char* in(const Port& port) const {
      return port.data + u64(pixel) * u32(port.pitch) + s64(channel) * sizeof(T);
    }
  };

  OCTAVO_INLINE Target target(const Position& row, int column, int own) const {
    if constexpr (C::kPhased) {
      u32 phase = blockIdx.x * C::kTileN + column;
      const int channel = split_off(phase, p_.phase_filters) + quarter() * own;
      const u32 x = row.x * p_.x.phases.value + p_.x.origin + split_off(phase, p_.x.phases);
      const u32 y = row.y * p_.y.phases.value + p_.y.origin + phase;
      return {(row.image * p_.y.output + y) * p_.x.output + x, channel,
              row.valid && channel < p_.filters && phase < p_.y.phases.value && y < p_.y.output &&
                  x < p_.x.output};
    } else {
      const int channel = blockIdx.x * C::kTileN + quarter() * own + column;
      return {u32(row.index), channel, row.valid && channel < p_.filters};
    }
  }

  template <int kLoad, int kOwn>
  OCTAVO_INLINE char* slot(int set, int row, int column) const {
    constexpr int kSize = sizeof(typename Loads::template At<kLoad>);
    return slots_ + set * kSlotSetBytes + slots_before<kLoad>() +
           (8 * (row * C::kTileN + column) + threadIdx.x % 32 * kOwn) * kSize;
  }

  OCTAVO_INLINE void fetch(int tile, int set) const {
    unroll<Loads::kCount>([&]<int kLoad>(Index<kLoad>) {
      if constexpr (is_image(kLoad)) {
        using T = typename Loads::template At<kLoad>;
        const u64 policy = l2_policy(p_.loads[kLoad].last_use);
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          const Position row = locate_(tile, r);
          for_each_span([&]<int kColumn, int kOwn>() {
            const Target from = target(row, kColumn, kOwn);
            fetch_if<kOwn * sizeof(T)>(from.valid, shared_address(slot<kLoad, kOwn>(set, r, kColumn)),
                                       from.template in<T>(p_.loads[kLoad]), policy);
          });
        }
      }
    });
    if (C::kImageLoads != 0) commit_fetches();
  }

  // Names how many taps fall into the padding on each side; 0 is none.
  OCTAVO_INLINE int border_class(const Position& row) const {
    const auto along = [](const GridAxis& axis, int position) {
      const int first = position * axis.stride + axis.start, dilation = axis.dilation.value;
      const int before = divide(max(dilation - 1 - first, 0), axis.dilation);
      const int after = divide(max(first + axis.taps * dilation - axis.input, 0), axis.dilation);
      return min(before, axis.most_before) * (axis.most_after + 1) + min(after, axis.most_after);
    };
    return along(p_.y, row.y) * (p_.x.most_before + 1) * (p_.x.most_after + 1) + along(p_.x, row.x);
  }

  // The product's result for four channels, as bits if those are to be stored as they are.
  OCTAVO_INLINE void rescale_four(const Sums<C>& sums, int row, int column, int border, float (&y)[4]) const {
    const auto& group = reinterpret_cast<const ColumnGroup*>(shared_memory + kBarrierBytes)[column / 16];
    const auto four = [](const auto* values) { return *reinterpret_cast<const Vector<u32, 4>*>(values); };
    const auto scale = four(group.scale[quarter()]), bias = four(group.bias[quarter()]);
    const auto negated_sum = four(group.negated_sum[quarter()]);
    Vector<u32, 4> padded{};
    if (border != 0)
      padded = four(p_.borders + (border * gridDim.x + blockIdx.x) * C::kTileN + 4 * quarter() + column);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (kSame<typename C::Sum, float>) {
        y[i] = sums.at(row, column, i) + __uint_as_float(bias.words[i]);
      } else {
        const int sum = sums.at(row, column, i) + zero_point_ * (negated_sum.words[i] + padded.words[i]);
        y[i] = kSame<typename Stores::template At<0>, s32>
                   ? __int_as_float(sum)
                   : rescale(sum, __uint_as_float(scale.words[i]), __uint_as_float(bias.words[i]));
      }
    }
  }

  template <int kStore>
  OCTAVO_INLINE auto convert_four(const float (&y)[4]) const {
    using T = typename Stores::template At<kStore>;
    const Quantizer& given = p_.quantizers[kStore];
    constexpr bool kScaled = C::kScaledStores >> kStore & 1, kShifted = C::kShiftedStores >> kStore & 1;
    if (kShifted) __builtin_assume(given.zero_point != 0);
    using Stored = typename Types<T, float>::template At<kSame<T, s32>>;
    return to_stored<Stored, 4>(y, {kScaled ? given.inverse_scale : 1.0f, kShifted ? given.zero_point : 0});
  }

  template <int kColumn, int kOwn>
  OCTAVO_INLINE void finish_span(const Sums<C>& sums, const Position (&rows)[kRows],
                                 const int (&borders)[kRows]) const {
    u32 fetched[Loads::kCount + 1][kRows][4], results[Stores::kCount][kRows][4];
    unroll<Loads::kCount>([&]<int kLoad>(Index<kLoad>) {
      if constexpr (is_image(kLoad)) {
        using Words = Vector<typename Loads::template At<kLoad>, kOwn>;
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          const Words own = *reinterpret_cast<const Words*>(slot<kLoad, kOwn>(slot_set_, r, kColumn));
#pragma unroll
          for (int i = 0; i < Words::kWords; ++i) fetched[kLoad][r][i] = own.words[i];
        }
      }
    });
    const auto load = [&]<int kLoad>(Index<kLoad>, int row, int i) {
      using T = typename Loads::template At<kLoad>;
      if constexpr (is_image(kLoad)) {
        return element(Vector<T, 4 / sizeof(T)>{fetched[kLoad][row][i * sizeof(T) / 4]}, i % (4 / sizeof(T)));
      } else {
        const Port& vector = p_.loads[kLoad];
        const int channel = min(target(rows[0], kColumn, kOwn).channel + i, p_.filters - 1);
        return element(*reinterpret_cast<const Vector<T, 1>*>(vector.data + channel * vector.pitch), 0);
      }
    };
#pragma unroll
    for (int first = 0; first < kOwn; first += 4) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        float y[4];
        rescale_four(sums, r, kColumn + 4 * first, borders[r], y);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          float loaded[Loads::kCount + 1];
          unroll<Loads::kCount>([&](auto index) { loaded[index.kValue] = load(index, r, first + i); });
          y[i] = C::Steps::apply(y[i], loaded, p_.constants);
        }
        unroll<Stores::kCount>([&]<int kStore>(Index<kStore>) {
          const auto four = convert_four<kStore>(y);
#pragma unroll
          for (int i = 0; i < four.kWords; ++i)
            results[kStore][r][first / 4 * four.kWords + i] = four.words[i];
        });
      }
    }
    unroll<Stores::kCount>([&]<int kStore>(Index<kStore>) {
      using T = typename Stores::template At<kStore>;
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const Target to = target(rows[r], kColumn, kOwn);
        store_if<kOwn * sizeof(T)>(to.valid, to.template in<T>(p_.stores[kStore]), results[kStore][r]);
      }
    });
  }

  const ProductParams& p_;
  Locate locate_;
  char* const slots_;
  int slot_set_ = 0, zero_point_ = 0;
};

}  // namespace octavo::cuda::hopper
