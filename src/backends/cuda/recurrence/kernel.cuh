// A block takes a slice of one direction's hidden units, for a few samples. C::kLanes threads share a unit:
// each keeps a part of its weights in registers, and after the sums lane i runs the cell for sample i.
//
// If the slices fit one cluster (C::kPersistent), one launch runs all rounds, and each block writes its
// results into the shared memory of all. Otherwise each round is a launch, which loads its weights while the
// last still runs.
#pragma once

#include "backends/cuda/nodes/strided.cuh"
#include "backends/cuda/recurrence/params.h"

namespace octavo::cuda {

template <class C>
class RecurrentUnit {
  static constexpr int kLanes = C::kLanes, kOwn = C::kDepth / kLanes;
  static constexpr int kGates = C::kGates, kUnits = C::kUnits;
  static constexpr bool kInCluster = C::kPersistent && C::kSlices > 1;

 public:
  OCTAVO_INLINE RecurrentUnit(const RecurrenceParams& p, float* shared) : p_(p), shared_(shared) {}

  OCTAVO_INLINE void run() {
    if (!C::kConstantWeights) wait_for_previous_kernel();
    if constexpr (C::kResident) {
#pragma unroll
      for (int i = 0; i < kGates * kOwn; ++i) weights_[i] = load_weight(i / kOwn, i % kOwn);
    }
    if (C::kConstantWeights) wait_for_previous_kernel();
    load_unit();
    load_vectors();
    arrive();
    wait();
    for (int count = p_.first_round; count < p_.end_round; ++count) {
      unroll<C::kRounds>([&]<int kRound>(Index<kRound>) {
        if (count % C::kRounds == kRound) run_round<kRound>(count);
      });
    }
    if (has_cell_) store_unit();
  }

 private:
  // A lane multiplies every kLanes-th element of a vector, so that a warp's loads of weights adjoin. In
  // shared memory four of those lie together.
  static OCTAVO_INLINE int place_of(int k) {
    return k / (4 * kLanes) * (4 * kLanes) + k % kLanes * 4 + k / kLanes % 4;
  }

  OCTAVO_INLINE float* vectors(int count) const {
    return shared_ + (C::kPersistent ? count % 2 * p_.samples * C::kDepth : 0);
  }

  OCTAVO_INLINE float& state(int which, int sample, int unit) const {
    return p_.states[((s64(which) * gridDim.y + direction_) * p_.batch + sample) * kUnits + unit];
  }

  template <class Stored>
  OCTAVO_INLINE float load_or_zero(const Strided& tensor, int second, int third = 0) const {
    if (tensor.data == nullptr) return 0;
    return load<Stored>(
        tensor, direction_ * tensor.strides[0] + second * tensor.strides[1] + third * tensor.strides[2]);
  }

  OCTAVO_INLINE float load_weight(int gate, int own) const {
    const int k = lane_ + own * kLanes;
    if (unit_ >= kUnits || k >= kUnits) return 0;
    const s64* strides = p_.weights.strides;
    return load<typename C::In1>(
        p_.weights, direction_ * strides[0] + (gate * kUnits + unit_) * strides[1] + k * strides[2]);
  }

  OCTAVO_INLINE void load_unit() {
    if (!has_cell_) return;
    length_ = p_.steps;
    if (p_.lengths.data != nullptr)
      length_ = static_cast<const int*>(p_.lengths.data)[sample_ * p_.lengths.strides[0]];
    if ((length_ < 0 || length_ > p_.steps) && p_.first_round == 0 && unit_ == 0)
      report_index(p_.fault, length_);
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate)
      bias_[gate] = load_or_zero<typename C::In2>(p_.bias, gate * kUnits + unit_);
    if constexpr (C::kPeepholes) {
#pragma unroll
      for (int gate = 0; gate < 3; ++gate)
        peepholes_[gate] = load_or_zero<typename C::In6>(p_.peepholes, gate * kUnits + unit_);
    }
    const bool first = p_.first_round == 0;
    hidden_ =
        first ? load_or_zero<typename C::In4>(p_.initial_hidden, sample_, unit_) : state(2, sample_, unit_);
    kept_ = first ? load_or_zero<typename C::In5>(p_.initial_kept, sample_, unit_) : state(3, sample_, unit_);
  }

  // What lies beyond the units must be 0 in both buffers.
  OCTAVO_INLINE void load_vectors() const {
    for (int i = threadIdx.x; i < p_.samples * C::kDepth; i += C::kThreads) {
      const int k = i % C::kDepth, sample = first_sample_ + i / C::kDepth;
      float x = 0;
      if (k < kUnits && sample < p_.batch) {
        x = p_.first_round == 0 ? load_or_zero<typename C::In4>(p_.initial_hidden, sample, k)
                                : state(p_.first_round % 2, sample, k);
      }
      vectors(0)[i - k + place_of(k)] = x;
      if (C::kPersistent) vectors(1)[i] = 0;
    }
  }

  OCTAVO_INLINE void store_unit() const {
    if (p_.end_round < p_.steps * C::kRounds) {
      state(2, sample_, unit_) = hidden_;
      state(3, sample_, unit_) = kept_;
      return;
    }
    const auto offset_in = [&](const Strided& last) {
      return direction_ * last.strides[0] + sample_ * last.strides[1] + unit_ * last.strides[2];
    };
    store<typename C::Out1>(p_.last_hidden, offset_in(p_.last_hidden), length_ == 0 ? 0.0f : hidden_);
    if constexpr (C::kStoresKept)
      store<typename C::Out2>(p_.last_kept, offset_in(p_.last_kept), length_ == 0 ? 0.0f : kept_);
  }

  // Leaves in `sums` those of this lane's sample.
  template <int kFirst, int kCount>
  OCTAVO_INLINE void multiply(const float* vectors, float* sums) const {
#pragma unroll 1
    for (int sample = 0; sample < p_.samples; ++sample) {
      const float4* own = reinterpret_cast<const float4*>(vectors + sample * C::kDepth) + lane_;
      float parts[kCount] = {};
#pragma unroll(C::kResident ? kOwn / 4 : 2)
      for (int quad = 0; quad < kOwn / 4; ++quad) {
        const float4 four = own[quad * kLanes];
        const float x[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int i = 0; i < 4 * kCount; ++i) {
          const int gate = kFirst + i % kCount, at = 4 * quad + i / kCount;
          const float weight = C::kResident ? weights_[gate * kOwn + at] : load_weight(gate, at);
          parts[i % kCount] = fmaf(weight, x[i / kCount], parts[i % kCount]);
        }
      }
#pragma unroll
      for (int gate = 0; gate < kCount; ++gate) {
#pragma unroll
        for (int distance = 1; distance < kLanes; distance *= 2)
          parts[gate] += __shfl_xor_sync(0xffffffff, parts[gate], distance);
        if (sample == lane_) sums[gate] = parts[gate];
      }
    }
  }

  template <int kRound>
  OCTAVO_INLINE void run_round(int count) {
    constexpr int kFirst = C::kFirstGates[kRound], kCount = C::kRoundGates[kRound];
    const int turn = count / C::kRounds, step = (C::kReversed >> direction_ & 1) ? p_.steps - 1 - turn : turn;
    const bool active = has_cell_ && step < length_;
    float values[C::kFirstStep] = {};
    const s64* strides = p_.projected.strides;
#pragma unroll
    for (int gate = 0; gate < kCount; ++gate) {
      const int column = (direction_ * kGates + kFirst + gate) * kUnits + unit_;
      if (active) {
        values[C::kProjected + gate] = load<typename C::In0>(
            p_.projected, step * strides[0] + sample_ * strides[1] + column * strides[2]);
      }
    }
    multiply<kFirst, kCount>(vectors(count), values + C::kRecurrent);

    // A sample that has ended, or not yet begun, keeps its states and gives zeros.
    float passed = hidden_;
    if (active) {
#pragma unroll
      for (int gate = 0; gate < kCount; ++gate) values[C::kRecurrent + gate] += bias_[kFirst + gate];
#pragma unroll
      for (int gate = 0; gate < 3; ++gate) values[C::kPeeping + gate] = peepholes_[gate];
      values[C::kHidden] = hidden_;
      values[C::kKept] = kept_;
      C::cell(direction_, kRound, values, passed, kept_);
    }
    if (has_cell_) pass_on(count + 1, passed);
    // The store to global memory comes after the arrival, which would wait for it.
    if (C::kPersistent) arrive();
    if (kRound + 1 == C::kRounds && has_cell_) {
      hidden_ = passed;
      const s64* to = p_.sequence.strides;
      store<typename C::Out0>(p_.sequence,
                              step * to[0] + direction_ * to[1] + sample_ * to[2] + unit_ * to[3],
                              active ? passed : 0.0f);
    }
    if (C::kPersistent) wait();
  }

  OCTAVO_INLINE void pass_on(int count, float passed) const {
    float* own = vectors(count) + lane_ * C::kDepth + place_of(unit_);
    if constexpr (kInCluster) {
      const u32 address = __cvta_generic_to_shared(own);
#pragma unroll
      for (int rank = 0; rank < C::kSlices; ++rank) {
        asm volatile(
            "{ .reg .u32 peer; mapa.shared::cluster.u32 peer, %0, %1; st.shared::cluster.f32 [peer], %2; }" ::
                "r"(address),
            "r"(rank), "f"(passed)
            : "memory");
      }
    } else {
      (C::kPersistent ? *own : state(count % 2, sample_, unit_)) = passed;
    }
  }

  static OCTAVO_INLINE void arrive() {
    if constexpr (kInCluster) asm volatile("barrier.cluster.arrive.release;" ::: "memory");
  }

  static OCTAVO_INLINE void wait() {
    if constexpr (kInCluster) {
      asm volatile("barrier.cluster.wait.acquire;" ::: "memory");
    } else {
      __syncthreads();
    }
  }

  const RecurrenceParams& p_;
  float* const shared_;
  const int direction_ = blockIdx.y, lane_ = threadIdx.x % kLanes;
  const int unit_ = blockIdx.x % C::kSlices * (C::kThreads / kLanes) + threadIdx.x / kLanes;
  const int first_sample_ = blockIdx.x / C::kSlices * p_.samples, sample_ = first_sample_ + lane_;
  const bool has_cell_ = unit_ < kUnits && lane_ < p_.samples && sample_ < p_.batch;
  int length_ = 0;
  float hidden_ = 0, kept_ = 0, bias_[kGates] = {}, peepholes_[3] = {};
  float weights_[C::kResident ? kGates * kOwn : 1];
};

template <class Config>
OCTAVO_INLINE void run_recurrence(const RecurrenceParams& p) {
  extern __shared__ float4 recurrent_vectors[];
  let_next_kernel_start();
  RecurrentUnit<Config>(p, reinterpret_cast<float*>(recurrent_vectors)).run();
}

}  // namespace octavo::cuda
