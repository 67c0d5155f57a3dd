// The instructions of sm_90a with which four warps multiply matrices in shared memory.
#pragma once

#include "kernels/tensor/product_tiles.cuh"

namespace tensorad::cuda::tensor {

// Factors arrive in boxes of 64 x 64 halves, whose rows of 128 bytes are swizzled in eights.
inline constexpr int kBoxSide = 64;
struct alignas(1024) Box {
  Half of[kBoxSide][kBoxSide];
};

// Describes 16 of the depth, from 16 * `part`, in neighbouring boxes. The fields, in units of 16
// bytes, are the start, the step from box to box and that from eight rows to the next eight.
template <bool kDeep>
TENSORAD_INLINE uint64_t described(const Box* boxes, int part) {
  constexpr uint64_t kSwizzled = uint64_t{1} << 62;
  constexpr uint64_t kBoxStep = kDeep ? 1 : sizeof(Box) / 16;
  constexpr uint64_t kEightRows = 8 * sizeof(boxes->of[0]) / 16;
  const Half* start = kDeep ? &boxes->of[0][16 * part] : &boxes->of[16 * part][0];
  return ((shared_address(start) & 0x3ffff) / 16) | (kBoxStep << 16) | (kEightRows << 32) |
         kSwizzled;
}

#define TENSORAD_4_SUMS(i) "+f"(d[i]), "+f"(d[(i) + 1]), "+f"(d[(i) + 2]), "+f"(d[(i) + 3])
#define TENSORAD_16_SUMS(i) \
  TENSORAD_4_SUMS(i), TENSORAD_4_SUMS((i) + 4), TENSORAD_4_SUMS((i) + 8), TENSORAD_4_SUMS((i) + 12)
#define TENSORAD_64_SUMS(i)                                                    \
  TENSORAD_16_SUMS(i), TENSORAD_16_SUMS((i) + 16), TENSORAD_16_SUMS((i) + 32), \
      TENSORAD_16_SUMS((i) + 48)
#define TENSORAD_WGMMA(type)                                                                       \
  asm volatile(                                                                                    \
      "{ .reg .pred adds; setp.ne.b32 adds, %130, 0;"                                              \
      "wgmma.mma_async.sync.aligned.m64n256k16.f32." type "." type                                 \
      " {"                                                                                         \
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "                     \
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "           \
      "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "           \
      "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, "           \
      "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, "           \
      "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, "           \
      "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, "     \
      "%111, "                                                                                     \
      "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, " \
      "%127"                                                                                       \
      "}, %128, %129, adds, 1, 1, %131, %132; }"                                                   \
      : TENSORAD_64_SUMS(0), TENSORAD_64_SUMS(64)                                                  \
      : "l"(a), "l"(b), "r"(static_cast<int>(adds)), "n"(kA ? 0 : 1), "n"(kB ? 0 : 1))

// Starts a product of 64 x 256 x 16, which replaces the sums unless it `adds`.
template <Dtype kHalf, bool kA, bool kB>
TENSORAD_INLINE void start_product(float (&d)[128], uint64_t a, uint64_t b, bool adds) {
  if constexpr (kHalf == Dtype::kBFloat16) {
    TENSORAD_WGMMA("bf16");
  } else {
    TENSORAD_WGMMA("f16");
  }
}

// The compiler does not know that the sums change until the products have been waited for.
TENSORAD_INLINE void pin_sums(float (&d)[128]) {
  asm volatile("" : TENSORAD_64_SUMS(0), TENSORAD_64_SUMS(64)::"memory");
}

#undef TENSORAD_WGMMA
#undef TENSORAD_64_SUMS
#undef TENSORAD_16_SUMS
#undef TENSORAD_4_SUMS

}  // namespace tensorad::cuda::tensor
