// A warpgroup's block of codes or sums in registers, and the arithmetic that leads from each to the other.
//
// With the filters in the order of hopper::span_at(), a thread's sums are those of 16 adjacent channels in
// two rows. Their codes are one 16-byte store for each row. They are also the very registers that an MMA
// takes as its operand A, if the depth of its weights is ordered to match. So nothing is ever shuffled.
#pragma once

#include "backends/cuda/bottleneck/kernels/params.h"
#include "backends/cuda/hopper/kernels/activations.cuh"
#include "backends/cuda/hopper/kernels/tile.cuh"

namespace octavo::cuda::bottleneck {

using namespace hopper;

// A walk may run past either end.
OCTAVO_INLINE bool is_tile(const ChainParams& p, int tile) { return u32(tile) < p.pixels; }

// To an MMA, word u of lane quarter q is bytes 16 u + 4 q to 16 u + 4 q + 3 of the depth.
struct Codes {
  u32 words[2][4];
};

struct BlockSums {
  int values[kBlock / 2];

  // `weights` describes one block.
  template <class Input>
  OCTAVO_INLINE void multiply(const Codes& codes, u64 weights, bool accumulate) {
    multiply_half<Input>(codes, 0, weights, accumulate);
    multiply_half<Input>(codes, 2, advance(weights, 32), true);
  }

  // Call after the wait for their MMAs.
  OCTAVO_INLINE void pin_all() {
#pragma unroll
    for (int& sum : values) pin(sum);
  }

  // The sum that becomes byte i of Codes::words[row][word].
  OCTAVO_INLINE int at(int row, int word, int i) const {
    return values[8 * word + i / 2 * 4 + 2 * row + i % 2];
  }

 private:
  // clang-format off
#define OCTAVO_EIGHT_SUMS(use, i)                                                                           \
  use(values[i]), use(values[i + 1]), use(values[i + 2]), use(values[i + 3]),                               \
  use(values[i + 4]), use(values[i + 5]), use(values[i + 6]), use(values[i + 7])
#define OCTAVO_MULTIPLY_AS(type, use, keep)                                                                 \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k32.s32." type ".s8 "                                    \
               "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,"    \
               "%24,%25,%26,%27,%28,%29,%30,%31}, {%32,%33,%34,%35}, %36, " keep ";"                        \
               : OCTAVO_EIGHT_SUMS(use, 0), OCTAVO_EIGHT_SUMS(use, 8), OCTAVO_EIGHT_SUMS(use, 16),          \
                 OCTAVO_EIGHT_SUMS(use, 24)                                                                 \
               : "r"(codes.words[0][word]), "r"(codes.words[1][word]), "r"(codes.words[0][word + 1]),       \
                 "r"(codes.words[1][word + 1]), "l"(weights))
#define OCTAVO_MULTIPLY(type)                                                                               \
  if (accumulate) OCTAVO_MULTIPLY_AS(type, "+r", "1");                                                      \
  else OCTAVO_MULTIPLY_AS(type, "=r", "0")
  // clang-format on

  // The first MMA is an instruction of its own, or ptxas keeps the old sums alive.
  template <class Input>
  OCTAVO_INLINE void multiply_half(const Codes& codes, int word, u64 weights, bool accumulate) {
    if constexpr (kSame<Input, s8>) {
      OCTAVO_MULTIPLY("s8");
    } else {
      OCTAVO_MULTIPLY("u8");
    }
  }
};

template <class Link>
OCTAVO_INLINE u32 to_codes(float (&y)[4], const Quantizer& given) {
  const Quantizer quantizer = Link::Steps::quantizer(0, given);
#pragma unroll
  for (float& value : y) {
    value *= quantizer.inverse_scale;
    if (Link::kShifted) value = round_and_shift<Link::kNeverNan>(value, quantizer.zero_point);
  }
  return pack_codes<typename Link::Steps::Stores::template At<0>>(y[0], y[1], y[2], y[3]);
}

// A link's scale, bias, steps and rounding, for this block of its filters. Only its steps read `residual`.
template <class Link>
OCTAVO_INLINE Codes requantize(const ChainParams& p, int block, BlockSums& sums, const Codes& residual = {}) {
  using Steps = typename Link::Steps;
  const LinkParams& link = p.links[Link::kRole];
  const auto* groups = reinterpret_cast<const ColumnGroup*>(shared_memory + kColumnsAt +
                                                            (Link::kFirstBlock + block) * kBlockColumnBytes);
  const auto four = [](const auto& values) {
    return *reinterpret_cast<const Vector<u32, 4>*>(values[quarter()]);
  };
  sums.pin_all();
  Codes codes;
#pragma unroll
  for (int word = 0; word < 4; ++word) {
    const auto scale = four(groups[word].scale), bias = four(groups[word].bias);
    const auto negated_sum = four(groups[word].negated_sum);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float y[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int sum =
            sums.at(row, word, i) + (Link::kZeroPoint ? link.zero_point * negated_sum.words[i] : 0);
        float loaded = 0;
        if constexpr (Steps::Loads::kCount > 0) {
          const Vector<typename Steps::Loads::template At<0>, 4> own{residual.words[row][word]};
          loaded = element(own, i, p.residual_zero);
        }
        y[i] = Steps::apply(rescale(sum, __uint_as_float(scale.words[i]), __uint_as_float(bias.words[i])),
                            &loaded, link.constants);
      }
      codes.words[row][word] = to_codes<Link>(y, link.quantizer);
    }
  }
  return codes;
}

}  // namespace octavo::cuda::bottleneck
