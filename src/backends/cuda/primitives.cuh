// What every kernel needs: short type names, ordering against neighbouring kernels, and small helpers.
#pragma once

#include "backends/cuda/params.h"
#include "base/numerics.h"

namespace octavo::cuda {

using s8 = signed char;
using u8 = unsigned char;
using s16 = short;
using u16 = unsigned short;
using s32 = int;
using u32 = unsigned;
using s64 = long long;
using u64 = unsigned long long;
struct f16 {
  u16 bits;
};

// Programmatic dependent launch. A kernel must wait before its first store too, as the previous kernel may
// still be reading that memory. Tensors must not be read by __ldg or through __restrict__: the compiler may
// move such a load above the wait.
OCTAVO_INLINE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

OCTAVO_INLINE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

OCTAVO_INLINE u32 divide(u32 n, const Divisor& divisor) {
  return (__umulhi(n, divisor.multiplier) + n) >> divisor.shift;
}

// Returns n % divisor, and leaves the quotient in n.
OCTAVO_INLINE u32 split_off(u32& n, const Divisor& divisor) {
  const u32 whole = n;
  n = divide(n, divisor);
  return whole - n * divisor.value;
}

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <class T>
constexpr bool kIs8Bit = kSame<T, s8> || kSame<T, u8>;

template <int i, class... T>
struct Nth {};
template <int i, class First, class... Rest>
struct Nth<i, First, Rest...> : Nth<i - 1, Rest...> {};
template <class First, class... Rest>
struct Nth<0, First, Rest...> {
  using Type = First;
};

template <class... T>
struct Types {
  static constexpr int kCount = sizeof...(T);
  template <int i>
  using At = typename Nth<i, T...>::Type;
};

template <int i>
struct Index {
  static constexpr int kValue = i;
};

// Calls body(Index<0>()) to body(Index<count - 1>()), for loops whose index picks a type.
template <int count, class Body>
OCTAVO_INLINE void unroll(Body&& body) {
  if constexpr (count > 0) {
    unroll<count - 1>(body);
    body(Index<count - 1>());
  }
}

}  // namespace octavo::cuda
