// Chooses the teams of a row program on the GPU, and launches them.
#pragma once

#include "kernels/tensor/row_cuda.cuh"

namespace tensorad::cuda::tensor {

// Looking ahead takes twice the registers.
template <bool kLooksAhead>
inline constexpr int kBlockLimit = kLooksAhead ? kMostThreads / 2 : kMostThreads;

template <class S, class P, int kStep, bool kLooksAhead, Dtype kHalf>
__global__ void __launch_bounds__(kBlockLimit<kLooksAhead>, 1)
    row_kernel(const __grid_constant__ RowJob<P> job, TeamShape shape) {
  Row<S, P, kStep, kLooksAhead, kHalf>(job, shape).run();
}

// How many clusters the GPU runs at once: none if it, or the code built for it, has none so large.
template <class Kernel>
int resident_clusters(Kernel kernel, const cudaLaunchConfig_t& config) {
  cudaFuncAttributes built{};
  driver::check(cudaFuncGetAttributes(&built, kernel));
  if (built.ptxVersion < 90) return 0;
  driver::check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  int count = 0;
  const cudaError_t status = cudaOccupancyMaxActiveClusters(&count, kernel, &config);
  if (status == cudaErrorInvalidClusterSize) {
    cudaGetLastError();  // clears it
    return 0;
  }
  driver::check(status);
  return count;
}

// False if this GPU, or the code built for it, cannot run such teams.
template <int kStep, class S, bool kLooksAhead = false, class P>
bool launch_rows(const Context& context, RowJob<P> job, int team_threads, int blocks = 1) {
  using T = Real<S>;
  constexpr int kLimit = kBlockLimit<kLooksAhead>;
  constexpr Dtype kOtherHalf = std::same_as<S, Half> ? Dtype::kBFloat16 : Dtype::kFloat16;
  const TeamShape shape{team_threads / blocks, blocks};
  if (shape.threads > kLimit || blocks > kMostClusterBlocks) return false;
  const auto kernel = job.dtype == Dtype::kBFloat16
                          ? row_kernel<S, P, kStep, kLooksAhead, kOtherHalf>
                          : row_kernel<S, P, kStep, kLooksAhead, Dtype::kFloat16>;
  const int threads = larger(shape.threads, kBlockThreads);
  int shared_bytes = 0;
  if constexpr (P::kAddsUp && kStep > 0) {
    constexpr int kEach =
        kShare<S, P, kStep> *
        (kLooksAhead ? kRowsAhead * P::kHeld * sizeof(S) : (P::kOutputs.size() - 1) * sizeof(T));
    const int most = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) - 4096;
    shared_bytes = kEach * threads;
    if (shared_bytes > most) return false;
    driver::check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                       smaller(kEach * kLimit, most)));
  }
  cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {static_cast<unsigned>(shape.blocks), 1, 1};
  cudaLaunchConfig_t config{dim3(shape.blocks),
                            dim3(threads),
                            static_cast<size_t>(shared_bytes),
                            static_cast<cudaStream_t>(context.stream),
                            &cluster,
                            shape.blocks > 1 ? 1U : 0U};
  const int clusters = shape.blocks > 1 ? resident_clusters(kernel, config) : 0;
  if (shape.blocks > 1 && clusters == 0) return false;
  job.teams = job.rows();
  if constexpr (P::kAddsUp) {
    constexpr int64_t kMostTurns = 256;  // a team's sums are not widened
    const int64_t resident = shape.blocks > 1 ? clusters
                                              : device_attribute(cudaDevAttrMultiProcessorCount) *
                                                    (kLimit / shape.threads);
    job.teams = smaller(job.rows(), resident * divide_up(job.rows(), resident * kMostTurns));
  }
  job.template allocate_partials<T>(context);
  config.gridDim = grid_of(divide_up(job.teams, threads / shape.threads) * shape.blocks);
  if (job.teams > 0) driver::check(cudaLaunchKernelEx(&config, kernel, job, shape));
  job.template total_partials<T>(context);
  return true;
}

template <class S, class P>
void run_rows(const Context& context, const RowJob<P>& job) {
  const Lines& lines = job.lines;
  bool is_whole = lines.width % kChunk<S> == 0;
  for (const Port& port : job.inputs) is_whole &= is_aligned(port);
  if (lines.inner == 1) {
    // A narrow row has just enough threads to use the sectors that they read.
    const int64_t chunks = divide_up(lines.width, kChunk<S>);
    const int64_t least = !is_whole    ? smaller<int64_t>(chunks, 8)
                          : chunks > 8 ? 4
                          : chunks > 2 ? 2
                                       : 1;
    const int64_t share = is_whole ? kShare<S, P, kChunk<S>> : kShare<S, P, 1>;
    const int threads = threads_for(larger(divide_up(lines.width, share), least), 1 << 20);
    if constexpr (P::kAddsUp) {
      if (is_whole && launch_rows<kChunk<S>, S, true>(context, job, threads)) return;
    }
    const auto launch = [&](int blocks) {
      return is_whole ? launch_rows<kChunk<S>, S>(context, job, threads, blocks)
                      : launch_rows<1, S>(context, job, threads, blocks);
    };
    // In a cluster, two blocks to a processor hide each other's waits.
    const int fewest = threads / kMostThreads;
    if (fewest > 1 ? launch(2 * fewest) || launch(fewest) : launch(1)) return;
  }
  // Strided rows lie side by side, so the fewer threads each has, the better they share sectors.
  constexpr int64_t kEnoughThreads = 1 << 16;
  const int64_t wanted =
      lines.inner == 1 ? kMostThreads : divide_up(kEnoughThreads, larger<int64_t>(job.rows(), 1));
  launch_rows<0, S>(context, job, threads_for(smaller(wanted, lines.width), kMostThreads));
}

}  // namespace tensorad::cuda::tensor
