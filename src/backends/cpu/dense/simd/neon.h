// The operations of portable.h in NEON.
#pragma once

#include <arm_neon.h>

#include "backends/cpu/dense/simd/vectors.h"

namespace octavo::cpu::dense {
namespace {

struct Neon : VectorTypes<16> {
  static Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
  static Ints round(Floats x) { return vcvtnq_s32_f32(x); }

  // One look-up instead of two widenings: an index beyond the table gives 0.
  static Ints bytes_as_ints(const uint8_t* from) {
    constexpr Unsigned kPlaces = {0xFFFFFF00, 0xFFFFFF01, 0xFFFFFF02, 0xFFFFFF03};
    return Ints(vqtbl1q_u8(Bytes(vdupq_n_u32(load<uint32_t>(from))), Bytes(kPlaces)));
  }

  static Words bytes_as_words(const uint8_t* from) { return Words(vmovl_u8(vld1_u8(from))); }

  [[gnu::always_inline]] static Bytes narrow(const Ints (&ints)[4], int zero) {
    int16x8_t low = vqmovn_high_s32(vqmovn_s32(ints[0]), ints[1]);
    int16x8_t high = vqmovn_high_s32(vqmovn_s32(ints[2]), ints[3]);
    if (!__builtin_constant_p(zero) || zero != 0) {
      low = vqaddq_s16(low, vdupq_n_s16(static_cast<int16_t>(zero)));
      high = vqaddq_s16(high, vdupq_n_s16(static_cast<int16_t>(zero)));
    }
    return vqmovun_high_s16(vqmovun_s16(low), high);
  }

  [[gnu::always_inline]] static void store_first(void* destination, Bytes bytes, int count) {
    auto* to = static_cast<uint8_t*>(destination);
    if (count == kBytes) return store(to, bytes);
    uint64_t last = vgetq_lane_u64(uint64x2_t(bytes), 0);
    if (count & 8) store(to, last), last = vgetq_lane_u64(uint64x2_t(bytes), 1), to += 8;
    store_last_bytes(to, last, count);
  }
};

}  // namespace
}  // namespace octavo::cpu::dense
