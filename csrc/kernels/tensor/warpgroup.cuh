// The instructions of sm_90a with which four warps multiply matrices, and the shape of a block that
// uses them: one warpgroup sends for stages, and two multiply 64 rows each.
#pragma once

#include <cstdlib>
#include <string_view>

#include "kernels/tensor/copy_engine.cuh"

namespace tensorad::cuda::tensor {

inline constexpr int kGroupThreads = 4 * kWarpSize;
inline constexpr int kGroupRows = 64;
inline constexpr int kWorkingWarps = 8;
inline constexpr int kGroupsThreads = 3 * kGroupThreads;

// The block's shared memory. A launch must lend alignof(Memory) bytes more than its size.
template <class Memory>
TENSORAD_INLINE Memory& block_memory() {
  extern __shared__ __align__(16) char product_memory[];
  return *reinterpret_cast<Memory*>(product_memory +
                                    (-shared_address(product_memory) % alignof(Memory)));
}

// Calls send() on one thread, and work(warp) on the working warps, which get most of the registers.
template <int kRegisters, class Send, class Work>
TENSORAD_INLINE void take_roles(Send send, Work work) {
  if (threadIdx.x < kGroupThreads) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(504 - (2 * kRegisters)));
    if (threadIdx.x == 0) send();
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
    work(__shfl_sync(kWholeWarp, static_cast<int>(threadIdx.x - kGroupThreads) / kWarpSize, 0));
  }
}

// A factor in shared memory, for 16 of the depth. It is deep if that runs along the boxes' rows.
template <bool kDeep>
struct Described {
  uint64_t bits;

  // From 16 `part` of the depth and, if it is deep, from `line`. The fields, in units of 16 bytes,
  // are the start, the step from box to box and that from eight rows to the next eight.
  template <int kRows>
  TENSORAD_INLINE Described(const Box<kRows>* boxes, int part, int line = 0) {
    constexpr uint64_t kSwizzled = uint64_t{1} << 62;
    constexpr uint32_t kBoxStep = kDeep ? 1 : sizeof(*boxes) / 16;
    constexpr int kRowStep = sizeof(boxes->of[0]) / 16;
    const int offset =
        kDeep ? (part / 4 * kRows * kRowStep) + (part % 4 * 2) : 16 * part * kRowStep;
    const uint32_t start = ((shared_address(boxes) & 0x3ffff) / 16) + (line * kRowStep);
    bits = (start + (offset | (kBoxStep << 16))) | (uint64_t{8 * kRowStep} << 32) | kSwizzled;
  }
};

#define TENSORAD_4_SUMS(i) "+f"(d[i]), "+f"(d[(i) + 1]), "+f"(d[(i) + 2]), "+f"(d[(i) + 3])
#define TENSORAD_16_SUMS(i) \
  TENSORAD_4_SUMS(i), TENSORAD_4_SUMS((i) + 4), TENSORAD_4_SUMS((i) + 8), TENSORAD_4_SUMS((i) + 12)
#define TENSORAD_SUMS_64 TENSORAD_16_SUMS(0), TENSORAD_16_SUMS(16)
#define TENSORAD_SUMS_128 TENSORAD_SUMS_64, TENSORAD_16_SUMS(32), TENSORAD_16_SUMS(48)
#define TENSORAD_SUMS_256                                                              \
  TENSORAD_SUMS_128, TENSORAD_16_SUMS(64), TENSORAD_16_SUMS(80), TENSORAD_16_SUMS(96), \
      TENSORAD_16_SUMS(112)
#define TENSORAD_NAMES_64                                                  \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define TENSORAD_NAMES_128                                                           \
  TENSORAD_NAMES_64                                                                  \
  ", "                                                                               \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define TENSORAD_NAMES_256                                                                     \
  TENSORAD_NAMES_128                                                                           \
  ", "                                                                                         \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, "           \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, "           \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, "     \
  "%111, "                                                                                     \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, " \
  "%127"
// `flag` names the first input, and `factors` the others.
#define TENSORAD_WGMMA_OF(type, width, flag, factors, ...)                         \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, " flag                        \
               ", 0;"                                                              \
               "wgmma.mma_async.sync.aligned.m64n" #width "k16.f32." type "." type \
               " {" TENSORAD_NAMES_##width "}, " factors "; }"                     \
               : TENSORAD_SUMS_##width                                             \
               : "r"(static_cast<int>(adds)), __VA_ARGS__)
#define TENSORAD_WGMMA(width, ...)                                   \
  if constexpr (2 * kCount == (width) && kHalf == Math::kBFloat16) { \
    TENSORAD_WGMMA_OF("bf16", width, __VA_ARGS__);                   \
  } else if constexpr (2 * kCount == (width)) {                      \
    TENSORAD_WGMMA_OF("f16", width, __VA_ARGS__);                    \
  }

// Starts a product of 64 x 2 kCount x 16, which replaces the sums unless it `adds`.
template <Math kHalf, int kCount, bool kA, bool kB>
TENSORAD_INLINE void start_product(float (&d)[kCount], Described<kA> a, Described<kB> b,
                                   bool adds) {
#define TENSORAD_FACTORS "l"(a.bits), "l"(b.bits), "n"(kA ? 0 : 1), "n"(kB ? 0 : 1)
  TENSORAD_WGMMA(64, "%32", "%33, %34, adds, 1, 1, %35, %36", TENSORAD_FACTORS)
  TENSORAD_WGMMA(128, "%64", "%65, %66, adds, 1, 1, %67, %68", TENSORAD_FACTORS)
  TENSORAD_WGMMA(256, "%128", "%129, %130, adds, 1, 1, %131, %132", TENSORAD_FACTORS)
#undef TENSORAD_FACTORS
}

// The same, where the first factor is four pairs in registers.
template <Math kHalf, int kCount, bool kB>
TENSORAD_INLINE void start_product(float (&d)[kCount], const uint32_t* a, Described<kB> b,
                                   bool adds) {
#define TENSORAD_FACTORS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.bits), "n"(kB ? 0 : 1)
  TENSORAD_WGMMA(64, "%32", "{%33, %34, %35, %36}, %37, adds, 1, 1, %38", TENSORAD_FACTORS)
  TENSORAD_WGMMA(128, "%64", "{%65, %66, %67, %68}, %69, adds, 1, 1, %70", TENSORAD_FACTORS)
  TENSORAD_WGMMA(256, "%128", "{%129, %130, %131, %132}, %133, adds, 1, 1, %134", TENSORAD_FACTORS)
#undef TENSORAD_FACTORS
}

#undef TENSORAD_WGMMA
#undef TENSORAD_WGMMA_OF
#undef TENSORAD_NAMES_256
#undef TENSORAD_NAMES_128
#undef TENSORAD_NAMES_64
#undef TENSORAD_SUMS_256
#undef TENSORAD_SUMS_128
#undef TENSORAD_SUMS_64
#undef TENSORAD_16_SUMS
#undef TENSORAD_4_SUMS

// The compiler does not know when products use their registers. This keeps its own uses of them on
// their side of a fence or a wait.
template <class T, int kCount>
TENSORAD_INLINE void pin(T (&x)[kCount]) {
  unrolled<kCount>([&]<int kI> {
    if constexpr (std::same_as<T, float>) {
      asm volatile("" : "+f"(x[kI])::"memory");
    } else {
      asm volatile("" : "+r"(x[kI])::"memory");
    }
  });
}

// Products come in batches. These are given the registers that a batch uses.
template <class... Arrays>
TENSORAD_INLINE void open_batch(Arrays&... arrays) {
  (pin(arrays), ...);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

TENSORAD_INLINE void close_batch() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Until all but the last kCount have ended.
template <int kCount, class... Arrays>
TENSORAD_INLINE void await_batches(Arrays&... arrays) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kCount) : "memory");
  (pin(arrays), ...);
}

// Only a kernel that was built for sm_90a has a body, and so registers for its sums.
template <class Kernel>
bool has_warpgroups(Kernel* kernel) {
  if (const char* cap = std::getenv("TENSORAD_TENSOR_CORES"); cap != nullptr && *cap != 0) {
    if (std::string_view(cap) == "sm80") return false;
    fail(Fault::kValue, "ops.product: TENSORAD_TENSOR_CORES must be sm80 or unset, but is ", cap);
  }
  cudaFuncAttributes built{};
  driver::check(cudaFuncGetAttributes(&built, kernel));
  return built.numRegs > 128;
}

}  // namespace tensorad::cuda::tensor
