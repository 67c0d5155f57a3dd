// One function's kernels for every target, and the choice between them at run time.
#pragma once

#include "core/call.h"

namespace tensorad {

using Kernel = void(const Call&);

// A target that was not built is null.
template <class Function>
struct KernelSetOf {
  Function* portable;
  Function* avx2;
  Function* avx512;
  Function* cuda;
};
using KernelSet = KernelSetOf<Kernel>;

enum class Simd : uint8_t { kPortable, kAvx2, kAvx512 };

// The best that the processor has, capped by $TENSORAD_SIMD, and its name there.
Simd simd();
const char* simd_level();

// Kernels on dual numbers are built for the portable CPU target alone, to keep the build short.
template <class Function>
Function* cpu_kernel(const KernelSetOf<Function>& kernels, bool on_dual_numbers = false) {
  if (on_dual_numbers || simd() == Simd::kPortable) return kernels.portable;
  return simd() == Simd::kAvx2 ? kernels.avx2 : kernels.avx512;
}

}  // namespace tensorad

#ifdef TENSORAD_WITH_X86
#define TENSORAD_X86_KERNEL(kernel) &kernel
#else
#define TENSORAD_X86_KERNEL(kernel) nullptr
#endif
#ifdef TENSORAD_WITH_CUDA
#define TENSORAD_CUDA_KERNEL(kernel) &kernel
#else
#define TENSORAD_CUDA_KERNEL(kernel) nullptr
#endif

// Declares `name` in each target's namespace and gathers them in `name_kernels`.
#define TENSORAD_KERNEL_SET(name) TENSORAD_KERNEL_SET_IN(name, avx2, avx512)
#define TENSORAD_WIDE_KERNEL_SET(name) TENSORAD_KERNEL_SET_IN(name, avx2_wide, avx512_wide)
#define TENSORAD_KERNEL_SET_IN(name, avx2, avx512)                                       \
  namespace portable {                                                                   \
  Kernel name;                                                                           \
  }                                                                                      \
  namespace avx2 {                                                                       \
  Kernel name;                                                                           \
  }                                                                                      \
  namespace avx512 {                                                                     \
  Kernel name;                                                                           \
  }                                                                                      \
  namespace cuda {                                                                       \
  Kernel name;                                                                           \
  }                                                                                      \
  inline constexpr KernelSet name##_kernels {                                            \
    &portable::name, TENSORAD_X86_KERNEL(avx2::name), TENSORAD_X86_KERNEL(avx512::name), \
        TENSORAD_CUDA_KERNEL(cuda::name)                                                 \
  }
