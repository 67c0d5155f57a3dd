// The GPU's side of product.h. It brings the factors to a form that moves in whole chunks, and
// chooses a kernel.
#pragma once

#include "kernels/tensor/padded_copy.cuh"
#include "kernels/tensor/product_hopper.cuh"
#include "kernels/tensor/product_small_cuda.cuh"
#include "kernels/tensor/product_warps.cuh"

namespace tensorad::cuda::tensor {

// Gives the factor a stride of 1, and whole chunks for its others; by a copy, if need be.
// Its runs must end with a whole chunk too, since the last one is read whole.
template <class S>
void align(const Context& context, const Product& job, Factor& x) {
  const bool deep = job.normalises() || x.lines == 1 || (job.depth > 1 && x.runs_deep());
  int64_t& step = deep ? x.depth_stride : x.line_stride;
  int64_t& pitch = deep ? x.line_stride : x.depth_stride;
  const int64_t run = deep ? job.depth : x.lines;
  const int64_t runs = deep ? x.lines : job.depth;
  if (run <= 1) step = 1;
  if (runs <= 1) pitch = larger<int64_t>(divide_up(run, kChunk<S>), 1) * kChunk<S>;
  const bool is_whole = (run | pitch | x.batch_stride) % kChunk<S> == 0 && is_aligned(x.port);
  if (step == 1 && pitch >= run && is_whole) return;
  const Array copy = padded_copy<S>(context, {x.port, {step, pitch, x.batch_stride}},
                                    {run, runs, x.batch_stride == 0 ? 1 : job.batch, 1});
  x.port = copy.port;
  step = 1;
  pitch = copy.strides[1];
  if (x.batch_stride != 0) x.batch_stride = copy.strides[2];
}

template <class S>
void run_product(const Context& context, Product job) {
  if constexpr (std::floating_point<S>) {
    const bool rounds = std::same_as<S, float> && job.allows_tf32;
    if (is_small(job) && !rounds) return multiply_small<S>(context, job);
  }
  align<S>(context, job, job.a);
  align<S>(context, job, job.b);
  const int processors = device_attribute(cudaDevAttrMultiProcessorCount);
  if constexpr (std::same_as<S, Half>) {
    if (suits_hopper(job)) return multiply_on_hopper(context, job, processors);
  }
  multiply_by_warps<S>(context, job, processors);
}

}  // namespace tensorad::cuda::tensor
