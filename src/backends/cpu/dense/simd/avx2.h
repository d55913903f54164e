// The operations of portable.h in AVX2.
#pragma once

#include <immintrin.h>

#include "backends/cpu/dense/simd/vectors.h"

namespace octavo::cpu::dense {
namespace {

struct Avx2 : VectorTypes<32> {
  static Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
  static Ints round(Floats x) { return Ints(_mm256_cvtps_epi32(x)); }
  static Ints bytes_as_ints(const uint8_t* from) { return Ints(_mm256_cvtepu8_epi32(_mm_loadu_si64(from))); }
  static Words bytes_as_words(const uint8_t* from) {
    return Words(_mm256_cvtepu8_epi16(load<__m128i>(from)));
  }

  [[gnu::always_inline]] static Bytes narrow(const Ints (&ints)[4], int zero) {
    __m256i low = _mm256_packs_epi32(__m256i(ints[0]), __m256i(ints[1]));
    __m256i high = _mm256_packs_epi32(__m256i(ints[2]), __m256i(ints[3]));
    if (!__builtin_constant_p(zero) || zero != 0) {
      low = _mm256_adds_epi16(low, _mm256_set1_epi16(static_cast<int16_t>(zero)));
      high = _mm256_adds_epi16(high, _mm256_set1_epi16(static_cast<int16_t>(zero)));
    }
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    return Bytes(_mm256_permutevar8x32_epi32(_mm256_packus_epi16(low, high), order));
  }

  [[gnu::always_inline]] static void store_first(void* destination, Bytes bytes, int count) {
    auto* to = static_cast<uint8_t*>(destination);
    if (count == kBytes) return store(to, bytes);
    __m128i rest = _mm256_castsi256_si128(__m256i(bytes));
    if (count & 16) {
      store(to, rest);
      rest = _mm256_extracti128_si256(__m256i(bytes), 1), to += 16;
    }
    if (count & 8) {
      _mm_storeu_si64(to, rest);
      rest = _mm_srli_si128(rest, 8), to += 8;
    }
    if ((count & 7) == 0) return;
    store_last_bytes(to, _mm_cvtsi128_si64(rest), count);
  }

  // Fixes the order of operations on a register. Without it g++ reassociates integer sums, and spills.
  template <class T>
  [[gnu::always_inline]] static void pin(T& vector) {
    asm volatile("" : "+x"(vector));
  }

  // To each int32, the two products of its int16 halves. It is exact, and wraps like int32. Given the
  // intrinsics, g++ 12 loads an operand again at each use, and moves the sums from register to register.
  [[gnu::always_inline]] static void add_word_pairs(Ints& sums, Ints a, Ints b) {
    Ints pairs;
    asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sums), "=x"(pairs) : "x"(a), "x"(b));
  }
};

}  // namespace
}  // namespace octavo::cpu::dense
