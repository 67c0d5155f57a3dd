// A GPU product that is too small to repay tiles or padded copies. A block's threads lie across
// some results, and down their depth.
#pragma once

#include <bit>

#include "kernels/tensor/product.h"

namespace tensorad::cuda::tensor {

template <class T>
__global__ void __launch_bounds__(kBlockThreads)
    small_product_kernel(const __grid_constant__ Product job, int across) {
  __shared__ T shares[kBlockThreads];
  const int down = kBlockThreads / across;
  const int rank = threadIdx.x / across;
  const unsigned place = (blockIdx.x * across) + (threadIdx.x % across);
  const auto columns = static_cast<unsigned>(job.b.lines);
  const auto rows = static_cast<unsigned>(job.a.lines);
  const Product::Corner at{place / columns / rows, place / columns % rows, place % columns};
  const bool exists = at.sample < job.batch;
  const auto line_of = [&](const Factor& x, int64_t line) {
    return static_cast<const T*>(x.port.data) + (at.sample * x.batch_stride) +
           (line * x.line_stride);
  };
  const T* a = line_of(job.a, at.row);
  const T* b = line_of(job.b, at.column);
  const int depth = exists ? static_cast<int>(job.depth) : 0;
  T sums[kParts<T>] = {};
  TENSORAD_UNROLL_BY(8)
  for (int k = rank; k < depth; k += down)
    sums[0] += a[k * job.a.depth_stride] * b[k * job.b.depth_stride];
  shares[threadIdx.x] = sums[0];
  __syncthreads();
  if (!exists || rank > 0) return;
  for (int i = 1; i < down; ++i) sums[0] += shares[threadIdx.x + (i * across)];
  job.add_bias<T>(at, 1, sums);
  job.activate<T>(sums);
  static_cast<T*>(job.result.data)[place] = sums[0];
}

inline bool is_small(const Product& job) {
  constexpr int64_t kMostProducts = 1 << 19;
  const int64_t results = job.batch * job.a.lines * job.b.lines;
  return !job.normalises() && job.depth <= 1024 &&
         results <= kMostProducts / larger<int64_t>(job.depth, 1);
}

template <class T>
void multiply_small(const Context& context, const Product& job) {
  constexpr int kRun = 8;  // of a thread's products, whose loads are in flight together
  const auto wanted = static_cast<unsigned>(divide_up(job.depth, kRun));
  const int across = kBlockThreads / smaller<int>(std::bit_ceil(wanted), kWarpSize);
  launch_blocks(context, small_product_kernel<T>,
                divide_up(job.batch * job.a.lines * job.b.lines, across), kBlockThreads, job,
                across);
}

}  // namespace tensorad::cuda::tensor
