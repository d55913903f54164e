// The operations of portable.h that products and finishers need, in AVX-512.
#pragma once

#ifndef __clang__  // g++ 12 warns about its own AVX-512 headers.
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>

#include "backends/cpu/dense/simd/avx2.h"

namespace octavo::cpu::dense {
namespace {

struct Avx512 : VectorTypes<64> {
  static Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
  static Ints round(Floats x) { return Ints(_mm512_cvtps_epi32(x)); }
  static Ints bytes_as_ints(const uint8_t* from) { return Ints(_mm512_cvtepu8_epi32(load<__m128i>(from))); }

  [[gnu::always_inline]] static Bytes narrow(const Ints (&ints)[4], int zero) {
    __m512i low = _mm512_packs_epi32(__m512i(ints[0]), __m512i(ints[1]));
    __m512i high = _mm512_packs_epi32(__m512i(ints[2]), __m512i(ints[3]));
    if (!__builtin_constant_p(zero) || zero != 0) {
      low = _mm512_adds_epi16(low, _mm512_set1_epi16(static_cast<int16_t>(zero)));
      high = _mm512_adds_epi16(high, _mm512_set1_epi16(static_cast<int16_t>(zero)));
    }
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return Bytes(_mm512_permutexvar_epi32(order, _mm512_packus_epi16(low, high)));
  }

  // A masked store would stall the next row's residual, if that lies under its unwritten part.
  [[gnu::always_inline]] static void store_first(void* destination, Bytes bytes, int count) {
    auto* to = static_cast<uint8_t*>(destination);
    if (count == kBytes) return store(to, bytes);
    __m256i rest = _mm512_castsi512_si256(__m512i(bytes));
    if (count > Avx2::kBytes) {
      store(to, rest);
      rest = _mm512_extracti64x4_epi64(__m512i(bytes), 1), to += Avx2::kBytes, count -= Avx2::kBytes;
    }
    Avx2::store_first(to, Avx2::Bytes(rest), count);
  }

  static void pin(Ints& /*vector*/) {}
};

}  // namespace
}  // namespace octavo::cpu::dense
