// Declares the entry point that a tensor kernel has on every target, and the set of them.
#pragma once

#include "kernels/tensor/table.h"

#define TENSORAD_TENSOR_KERNELS(name)                                                       \
  namespace portable::tensor {                                                              \
  TensorKernel name;                                                                        \
  }                                                                                         \
  namespace avx2::tensor {                                                                  \
  TensorKernel name;                                                                        \
  }                                                                                         \
  namespace avx512::tensor {                                                                \
  TensorKernel name;                                                                        \
  }                                                                                         \
  namespace cuda::tensor {                                                                  \
  TensorKernel name;                                                                        \
  }                                                                                         \
  constexpr KernelSetOf<TensorKernel> name##_kernels {                                      \
    &portable::tensor::name, TENSORAD_X86_KERNEL(avx2::tensor::name),                       \
        TENSORAD_X86_KERNEL(avx512::tensor::name), TENSORAD_CUDA_KERNEL(cuda::tensor::name) \
  }
