// A warp's matrices as the tensor cores hold them. Of each eight columns of 16 rows, lane 4g + q
// has the columns 2q and 2q + 1 of row g, and then those of row g + 8.
#pragma once

#include "kernels/tensor/map.h"

namespace tensorad::cuda::tensor {

enum class Math : uint8_t { kFloat16, kBFloat16, kTf32, kFloat32, kFloat64 };

template <Math kMath>
using StorageOf = std::conditional_t<kMath <= Math::kBFloat16, Half,
                                     std::conditional_t<kMath == Math::kFloat64, double, float>>;

// Calls run.operator()<Math>().
template <class S, class Run>
void with_math([[maybe_unused]] Dtype dtype, [[maybe_unused]] bool allows_tf32, Run run) {
  if constexpr (std::same_as<S, Half>) {
    dtype == Dtype::kBFloat16 ? run.template operator()<Math::kBFloat16>()
                              : run.template operator()<Math::kFloat16>();
  } else if constexpr (std::same_as<S, float>) {
    allows_tf32 ? run.template operator()<Math::kTf32>()
                : run.template operator()<Math::kFloat32>();
  } else {
    run.template operator()<Math::kFloat64>();
  }
}

// Where a lane's element i lies.
TENSORAD_INLINE int fragment_row(int i) { return (team_rank(0) / 4) + (i / 2 % 2 * 8); }
TENSORAD_INLINE int fragment_column(int i) {
  return (team_rank(0) % 4 * 2) + (i / 4 * 8) + (i % 2);
}

template <Math kHalf>
TENSORAD_INLINE uint32_t as_pair(float low, float high) {
  if constexpr (kHalf == Math::kBFloat16) {
    const __nv_bfloat162_raw pair = __floats2bfloat162_rn(low, high);
    return __builtin_bit_cast(uint32_t, pair);
  } else {
    const __half2_raw pair = __floats2half2_rn(low, high);
    return __builtin_bit_cast(uint32_t, pair);
  }
}

template <Math kHalf>
TENSORAD_INLINE float2 from_pair(uint32_t pair) {
  if constexpr (kHalf == Math::kBFloat16) {
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
  } else {
    return __half22float2(__builtin_bit_cast(__half2_raw, pair));
  }
}

TENSORAD_INLINE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// An asynchronous copy to shared memory. Zeros follow the first `count` elements.
template <class S>
TENSORAD_INLINE void send_for_chunk(S* target, const S* source, int count) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(target)),
               "l"(source), "r"(count * static_cast<int>(sizeof(S)))
               : "memory");
}

// Four matrices of 8 rows of 16 bytes. Each lane names a row in shared memory.
template <bool kIsTransposed = false>
TENSORAD_INLINE Packed<uint32_t, 4> load_matrices(const void* row) {
  Packed<uint32_t, 4> x;
#define TENSORAD_LDMATRIX(option)                                                           \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" option ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(x.of[0]), "=r"(x.of[1]), "=r"(x.of[2]), "=r"(x.of[3])                 \
               : "r"(shared_address(row))                                                   \
               : "memory")
  if constexpr (kIsTransposed) {
    TENSORAD_LDMATRIX(".trans");
  } else {
    TENSORAD_LDMATRIX("");
  }
#undef TENSORAD_LDMATRIX
  return x;
}

TENSORAD_INLINE void store_matrices(void* row, const uint32_t* x) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)),
      "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3])
      : "memory");
}

// For kernels that may need more than 48 KiB of shared memory.
template <class... Arguments>
void launch_large(const Context& context, void (*kernel)(Arguments...), int64_t blocks, int threads,
                  int shared_bytes, const std::type_identity_t<Arguments>&... arguments) {
  if (blocks == 0) return;
  driver::check(
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
  kernel<<<grid_of(blocks), threads, shared_bytes, static_cast<cudaStream_t>(context.stream)>>>(
      arguments...);
  driver::check(cudaGetLastError());
}

}  // namespace tensorad::cuda::tensor
