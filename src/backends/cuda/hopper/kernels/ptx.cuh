// Thin wrappers over the sm_90a instructions that the products use. Shared addresses are 32-bit.
#pragma once

#include "backends/cuda/hopper/kernels/params.h"
#include "backends/cuda/primitives.cuh"

namespace octavo::cuda::hopper {

// Swizzles repeat every 1024 bytes of address.
extern __shared__ __align__(1024) char shared_memory[];

OCTAVO_INLINE u32 shared_address(const void* p) { return u32(__cvta_generic_to_shared(p)); }

// The shuffle tells the compiler that all that derives from the result is the same across the warp.
OCTAVO_INLINE int warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

// True in one lane of a converged warp, and always the same one.
OCTAVO_INLINE bool elect() {
  u32 chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(chosen));
  return chosen;
}

OCTAVO_INLINE u32 cluster_rank() {
  u32 rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

// Also publishes freshly initialized barriers to the other block.
OCTAVO_INLINE void sync_cluster() {
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::
                   : "memory");
}

// The address that the same place has in another block of the cluster.
OCTAVO_INLINE u32 address_in_block(const void* place, u32 rank) {
  u32 address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(place)), "r"(rank));
  return address;
}

// Stores 16 bytes in another block, and counts them on its barrier `done`.
template <class T>
OCTAVO_INLINE void send_four(u32 to, const T* values, u32 done) {
  const auto bits = [&](int i) { return kSame<T, float> ? __float_as_uint(values[i]) : u32(values[i]); };
  asm volatile(
      "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(to),
      "r"(done), "r"(bits(0)), "r"(bits(1)), "r"(bits(2)), "r"(bits(3))
      : "memory");
}

// Barrier 0 is that of __syncthreads().
OCTAVO_INLINE void sync_threads(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

OCTAVO_INLINE void sync_warpgroup(int warpgroup) { sync_threads(warpgroup + 1, 128); }

struct Barrier {
  u64 state;

  OCTAVO_INLINE void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals));
  }
  OCTAVO_INLINE void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }
  OCTAVO_INLINE void arrive_in_other_block() {
    asm volatile(
        "mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address_in_block(this, cluster_rank() ^ 1))
        : "memory");
  }
  // Also orders this thread's earlier loads and stores before the arrival, which takes much longer.
  OCTAVO_INLINE void release_in_block(u32 rank) {
    asm volatile(
        "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(address_in_block(this, rank))
        : "memory");
  }
  OCTAVO_INLINE void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                 "r"(bytes)
                 : "memory");
  }
  // Waits for the phase of this parity to end. Parity 1 passes on a fresh barrier.
  OCTAVO_INLINE void wait(u32 parity) {
    asm volatile(
        "{ .reg .pred p; RETRY: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra RETRY; }" ::"r"(
            shared_address(this)),
        "r"(parity)
        : "memory");
  }
};

// For one elected thread. Initializing costs a fence for each run of straight code, and if the lanes of a
// warp shared the work they would take turns, at 30 ns a barrier. `count` is rounded up to a multiple of 4.
OCTAVO_INLINE void init_barriers(Barrier* barriers, int count, int arrivals) {
#pragma unroll 1
  for (int first = 0; first < count; first += 4) {
#pragma unroll
    for (int i = 0; i < 4; ++i) barriers[first + i].init(arrivals);
  }
}

// A position in a ring of pipeline stages.
struct Cursor {
  u32 stage = 0, parity = 0;

  OCTAVO_INLINE void next(u32 stages) {
    if (++stage == stages) stage = 0, parity ^= 1;
  }
  OCTAVO_INLINE void skip(u32 steps, u32 stages) {
    for (stage += steps; stage >= stages; stage -= stages) parity ^= 1;
  }
};

// Makes this thread's writes to shared memory visible to the copy engine and the tensor cores.
OCTAVO_INLINE void fence_for_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// ---- The tensor copy engine (TMA). Coordinates run from the innermost dimension outwards.

// The policy named evict_normal is not the default: it slows reads of lines that many blocks share.
OCTAVO_INLINE u64 l2_policy(bool evict_first) {
#if __CUDA_ARCH__ >= 800
  u64 first, normal;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
  asm("createpolicy.fractional.L2::evict_unchanged.b64 %0;" : "=l"(normal));
  return evict_first ? first : normal;
#else
  return 0;
#endif
}

OCTAVO_INLINE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

// With `to_both`, the data and the signal go to the same addresses in both blocks of the cluster.
struct Destination {
  u32 address;
  Barrier& done;
  bool to_both = false;
};

// clang-format off
#define OCTAVO_COPY(mode, source, extra, ...)                                                               \
  if (to.to_both) OCTAVO_COPY_AS(mode, ".multicast::cluster", source, extra "%4, ", __VA_ARGS__);           \
  else OCTAVO_COPY_AS(mode, "", source, extra, __VA_ARGS__)
#define OCTAVO_COPY_AS(mode, multicast, source, extra, ...)                                                 \
  asm volatile("cp.async.bulk" mode ".shared::cluster.global.mbarrier::complete_tx::bytes" multicast        \
               ".L2::cache_hint [%0], " source ", [%2], " extra "%3;"                                       \
               :: "r"(to.address), "l"(from), "r"(shared_address(&to.done)), "l"(policy), "h"(u16(3)),      \
               __VA_ARGS__ : "memory")
// clang-format on

OCTAVO_INLINE void copy_bytes(const Destination& to, const void* from, int bytes, bool evict_first = false) {
  const u64 policy = l2_policy(evict_first);
  OCTAVO_COPY("", "[%1], %5", "", "r"(bytes));
}

OCTAVO_INLINE void copy_rows(const Destination& to, const TensorMap* from, u64 policy, int byte, int row) {
  OCTAVO_COPY(".tensor.2d", "[%1, {%5, %6}]", "", "r"(byte), "r"(row));
}

OCTAVO_INLINE void copy_patch(const Destination& to, const TensorMap* from, u64 policy, int byte, int x,
                              int y, int image) {
  OCTAVO_COPY(".tensor.4d", "[%1, {%5, %6, %7, %8}]", "", "r"(byte), "r"(x), "r"(y), "r"(image));
}

// (x, y, image) is where the first row's window begins, and (tap_x, tap_y) the offset within each window.
OCTAVO_INLINE void copy_im2col(const Destination& to, const TensorMap* from, u64 policy, int byte, int x,
                               int y, int image, u16 tap_x, u16 tap_y) {
  OCTAVO_COPY(".tensor.4d.im2col", "[%1, {%5, %6, %7, %8}]", "{%9, %10}, ", "r"(byte), "r"(x), "r"(y),
              "r"(image), "h"(tap_x), "h"(tap_y));
}

// ---- One thread's accesses, of 4, 8 or 16 bytes. A predicate in place of a branch keeps the arithmetic
// before a store out of that branch, where rows could not overlap.

template <int kBytes, int kOffset>
OCTAVO_INLINE void fetch_if(bool wanted, u32 to, const char* from, u64 policy) {
  if constexpr (kBytes == 16) {
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p cp.async.cg.shared.global.L2::cache_hint [%1], [%2+%4], "
        "16, "
        "%3; }" ::"r"(u32(wanted)),
        "r"(to), "l"(from), "l"(policy), "n"(kOffset)
        : "memory");
  } else {
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p cp.async.ca.shared.global [%1], [%2+%4], %3; }" ::"r"(
            u32(wanted)),
        "r"(to), "l"(from), "n"(kBytes), "n"(kOffset)
        : "memory");
  }
}

// The words are 0 unless they are wanted. Without that, their old values would have to stay in registers.
// clang-format off
#if __CUDA_ARCH__ >= 800
#define OCTAVO_HINTED_LOAD(type, values) "ld.global.L1::no_allocate.L2::cache_hint" type " " values ", [%5+%7], %6"
#else
#define OCTAVO_HINTED_LOAD(type, values) "ld.global.L1::no_allocate" type " " values ", [%5+%7]"
#endif
#define OCTAVO_LOAD_IF(type, values)                                                                        \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %4, 0; "                                                     \
               "mov.b32 %0, 0; mov.b32 %1, 0; mov.b32 %2, 0; mov.b32 %3, 0; "                               \
               "@p " OCTAVO_HINTED_LOAD(type, values) "; }"                                                 \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])                         \
               : "r"(u32(wanted)), "l"(from), "l"(policy), "n"(kOffset))
// clang-format on

template <int kBytes, int kOffset>
OCTAVO_INLINE void load_if(bool wanted, const char* from, u64 policy, u32 (&words)[4]) {
  if constexpr (kBytes == 16) {
    OCTAVO_LOAD_IF(".v4.u32", "{%0, %1, %2, %3}");
  } else if constexpr (kBytes == 8) {
    OCTAVO_LOAD_IF(".v2.u32", "{%0, %1}");
  } else {
    OCTAVO_LOAD_IF(".u32", "%0");
  }
}

OCTAVO_INLINE void prefetch_if(bool wanted, const char* from) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p prefetch.global.L2 [%1]; }" ::"r"(u32(wanted)),
               "l"(from));
}

// Before sm_80 there is no cp.async, and so nothing to wait for.
OCTAVO_INLINE void commit_fetches() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int kPending>
OCTAVO_INLINE void wait_for_fetches() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// clang-format off
#define OCTAVO_STORE_IF(type, values, ...)                                                                  \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global" type " [%1+%2], " values "; }"          \
               :: "r"(u32(wanted)), "l"(to), "n"(kOffset), __VA_ARGS__)
// clang-format on

template <int kBytes, int kOffset>
OCTAVO_INLINE void store_if(bool wanted, char* to, const u32* words) {
  if constexpr (kBytes == 16) {
    OCTAVO_STORE_IF(".v4.u32", "{%3, %4, %5, %6}", "r"(words[0]), "r"(words[1]), "r"(words[2]),
                    "r"(words[3]));
  } else if constexpr (kBytes == 8) {
    OCTAVO_STORE_IF(".v2.u32", "{%3, %4}", "r"(words[0]), "r"(words[1]));
  } else {
    OCTAVO_STORE_IF(".u32", "%3", "r"(words[0]));
  }
}

// ---- Warpgroup matrix multiplication. The instruction itself, with its list of registers, is Config::mma.

template <int kRegisters>
OCTAVO_INLINE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
OCTAVO_INLINE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// Describes an operand whose rows are 32, 64 or 128 bytes long and swizzled, or 16 bytes long and not.
// `group_pitch` is the distance between groups of 8 rows. Adding n moves the start by 16 n bytes. The swizzle
// is a function of the address alone, so the operand may start at any row of what the copy engine wrote.
// In a cluster, the high bits of an address hold the block's rank.
template <int kRowBytes>
OCTAVO_INLINE u64 describe_operand(u32 address, u32 group_pitch = 8 * kRowBytes) {
  constexpr u64 kSwizzle = kRowBytes == 128 ? 1 : kRowBytes == 64 ? 2 : kRowBytes == 32 ? 3 : 0;
  return kSwizzle << 62 | u64(group_pitch >> 4) << 32 | (address & 0x3ffff) >> 4;
}

// Moves an operand by `bytes`, which never carries into the descriptor's high word.
OCTAVO_INLINE u64 advance(u64 descriptor, u32 bytes) {
  return descriptor & ~0xffffffffull | u32(descriptor) + bytes / 16;
}

// An MMA takes 32 bytes of each row. With 16-byte rows, the second half lies `bytes` after the first.
OCTAVO_INLINE u64 with_second_half(u64 descriptor, u32 bytes) { return advance(descriptor, bytes << 16); }

OCTAVO_INLINE void mma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
OCTAVO_INLINE void mma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
OCTAVO_INLINE void mma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving a read of this sum above the mma_wait before it.
OCTAVO_INLINE void pin(int& sum) { asm volatile("" : "+r"(sum)::"memory"); }
OCTAVO_INLINE void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }

}  // namespace octavo::cuda::hopper
