// Declares the entry point that a tensor kernel has on every target, and the set of them.
#pragma once

#include "kernels/tensor/table.h"

#define TENSORAD_TENSOR_KERNELS(name) TENSORAD_KERNELS_OF(name, TensorCall)
#define TENSORAD_KERNELS_OF(name, Call)                                                     \
  namespace portable::tensor {                                                              \
  void name(const Call&);                                                                   \
  }                                                                                         \
  namespace avx2::tensor {                                                                  \
  void name(const Call&);                                                                   \
  }                                                                                         \
  namespace avx512::tensor {                                                                \
  void name(const Call&);                                                                   \
  }                                                                                         \
  namespace cuda::tensor {                                                                  \
  void name(const Call&);                                                                   \
  }                                                                                         \
  constexpr KernelSetOf<void(const Call&)> name##_kernels {                                 \
    &portable::tensor::name, TENSORAD_X86_KERNEL(avx2::tensor::name),                       \
        TENSORAD_X86_KERNEL(avx512::tensor::name), TENSORAD_CUDA_KERNEL(cuda::tensor::name) \
  }
