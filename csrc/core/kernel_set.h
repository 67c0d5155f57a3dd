// One function's kernels for every target, and the choice between them at run time.
#pragma once

#include "core/call.h"

namespace tensorad {

using Kernel = void(const Call&);

// A target that was not built is null.
struct KernelSet {
  Kernel* portable;
  Kernel* avx2;
  Kernel* avx512;
  Kernel* cuda;
};

// "avx512", "avx2" or "portable": the best that the processor has, capped by $TENSORAD_SIMD.
const char* simd_level();

// Kernels on dual numbers are built for the portable CPU target alone, to keep the build short.
Kernel* cpu_kernel(const KernelSet& kernels, bool on_dual_numbers);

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
