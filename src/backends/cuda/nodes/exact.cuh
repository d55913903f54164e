// One element-wise node in 64 bits, for the integers and doubles that a layer's FP32 steps cannot hold.
#pragma once

#include "backends/cuda/nodes/params.h"
#include "backends/cuda/nodes/strided.cuh"

namespace octavo::cuda {

// Integers wrap around, and their quotients are cut towards zero.
template <ExactOp kOp, class T>
OCTAVO_INLINE T exact_arithmetic(T a, T b, long long* fault) {
  using Wrapping = typename Types<u64, T>::template At<kIsReal<T>>;
  if constexpr (kOp == ExactOp::kAdd) return T(Wrapping(a) + Wrapping(b));
  if constexpr (kOp == ExactOp::kSub) return T(Wrapping(a) - Wrapping(b));
  if constexpr (kOp == ExactOp::kMul) return T(Wrapping(a) * Wrapping(b));
  T quotient, rest;
  if constexpr (kIsReal<T>) {
    quotient = a / b, rest = fmod(a, b);
  } else if (b == 0) {
    return report_index(fault, 0), 0;
  } else {
    quotient = b == -1 ? T(0 - u64(a)) : a / b, rest = b == -1 ? 0 : a % b;
  }
  if (kOp == ExactOp::kMod && rest != 0 && (rest < 0) != (b < 0)) rest += b;
  return kOp == ExactOp::kDiv ? quotient : rest;
}

template <class Config>
OCTAVO_INLINE void run_exact(const ExactParams& p) {
  constexpr auto kOp = ExactOp(Config::kOp);
  using Inputs = Types<typename Config::In0, typename Config::In1, typename Config::In2>;
  using T = Wide<typename Inputs::template At<kOp == ExactOp::kWhere>>;
  let_next_kernel_start();
  const u32 number = blockIdx.x * Config::kThreads + threadIdx.x;
  if (number >= p.count) return;
  wait_for_previous_kernel();
  T x[3] = {};
  unroll<3>([&]<int i>(Index<i>) {
    if (p.inputs[i].data != nullptr)
      x[i] = load<typename Inputs::template At<i>, T>(p.inputs[i], offset_of(p.inputs[i], number));
  });
  T y = x[0];
  if constexpr (kOp <= ExactOp::kCutMod) y = exact_arithmetic<kOp>(x[0], x[1], p.fault);
  if (kOp == ExactOp::kMin && (x[1] < y || x[1] != x[1])) y = x[1];
  if ((kOp == ExactOp::kMax || (kOp == ExactOp::kClip && p.inputs[1].data != nullptr)) &&
      (x[1] > y || x[1] != x[1]))
    y = x[1];
  if (kOp == ExactOp::kClip && p.inputs[2].data != nullptr && x[2] < y) y = x[2];
  if constexpr (kOp == ExactOp::kNeg || kOp == ExactOp::kAbs)
    if (kOp == ExactOp::kNeg || y < 0) y = exact_arithmetic<ExactOp::kMul>(y, T(-1), p.fault);
  if (kOp == ExactOp::kWhere) y = x[0] != 0 ? x[1] : x[2];
  if (kOp == ExactOp::kEqual) y = x[0] == x[1];
  if (kOp == ExactOp::kLess) y = x[0] < x[1];
  if (kOp == ExactOp::kLessOrEqual) y = x[0] <= x[1];
  if (kOp == ExactOp::kGreater) y = x[0] > x[1];
  if (kOp == ExactOp::kGreaterOrEqual) y = x[0] >= x[1];
  store<typename Config::Out0>(p.output, offset_of(p.output, number), y);
}

}  // namespace octavo::cuda
