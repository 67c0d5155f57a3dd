// The GPU's side of correlation.h. A warp is a team, and depthwise_cuda.cuh has the simplest case.
#pragma once

#include "kernels/tensor/depthwise_cuda.cuh"

namespace tensorad::cuda::tensor {

// A warp computes one tile of kFilters filters. Lane k holds each one's weight for tap k.
template <class S, bool kDense, int kFilters>
__global__ void __launch_bounds__(kCorrelationWarps* kWarpSize)
    correlation_kernel(const __grid_constant__ Correlation job) {
  using T = Real<S>;
  int64_t pair = (int64_t{blockIdx.x} * kCorrelationWarps) + (threadIdx.x / kWarpSize);
  const int64_t first_filter =
      kFilters > 1 ? take(pair, divide_up(job.filters, kFilters)) * kFilters : 0;
  const int64_t first_output = take(pair, job.tiles) * job.tile_outputs;
  if (pair >= job.batch * job.groups) return;
  const int64_t group = job.groups > 1 ? pair % job.groups : 0;
  const auto filter = [&](int o) { return smaller(first_filter + o, job.filters - 1); };
  const StagedTile<S, kDense> staged;
  T sums[kFilters][kOwnOutputs];
  unrolled<kFilters>([&]<int kO> {
    const T bias = job.bias_of<S>(group, filter(kO));
    unrolled<kOwnOutputs>([&]<int kI> { sums[kO][kI] = bias; });
  });
  for (int64_t channel = 0; channel < job.channels; ++channel) {
    for (int64_t first_tap = 0; first_tap < job.taps; first_tap += job.tile_taps) {
      const auto tile = job.tile(first_output, first_tap);
      if (job.skips(tile)) continue;
      T weights[kFilters];
      unrolled<kFilters>([&]<int kO> {
        weights[kO] = job.weight<S>(group, filter(kO), channel,
                                    first_tap + smaller(team_rank(0), tile.taps - 1));
      });
      staged.stage(job, job.x_line(pair, channel), tile);
      staged.sweep(job, tile, [&](int tap, const T* x) {
        unrolled<kFilters>([&]<int kO> {
          const T weight = __shfl_sync(kWholeWarp, weights[kO], tap);
          unrolled<kOwnOutputs>([&]<int kI> { sums[kO][kI] += x[kI] * weight; });
        });
      });
    }
  }
  unrolled<kFilters>([&]<int kO> {
    if (first_filter + kO >= job.filters) return;
    staged.store_outputs(job.y, job.y_line(pair, first_filter + kO) + first_output,
                         job.tile(first_output, 0).outputs, sums[kO]);
  });
}

// Lane k totals tap k in float64, every few tiles.
template <class S, bool kDense>
__global__ void __launch_bounds__(kCorrelationWarps* kWarpSize)
    weight_sums_kernel(const __grid_constant__ Correlation job,
                       const __grid_constant__ WeightSums sums) {
  using T = Real<S>;
  constexpr int64_t kRun = 16;
  const int64_t number = (int64_t{blockIdx.x} * kCorrelationWarps) + (threadIdx.x / kWarpSize);
  if (number >= sums.tasks(job)) return;
  const WeightSums::Task own = sums.task(job, number);
  const StagedTile<S, kDense> staged;
  const int64_t end = sums.tiles * (own.split + 1) / sums.splits;
  double total = 0;
  for (int64_t first = sums.tiles * own.split / sums.splits; first < end; first += kRun) {
    T by_tap[kTileTaps] = {};
    for (int64_t i = first; i < smaller(end, first + kRun); ++i) {
      int64_t sample = i;
      const int64_t first_output = take(sample, job.tiles) * job.tile_outputs;
      const int64_t pair = (sample * job.groups) + own.group;
      const auto tile = job.tile(first_output, own.first_tap);
      const auto y =
          staged.fetch_outputs(job.y, job.y_line(pair, own.filter) + first_output, tile.outputs);
      staged.stage(job, job.x_line(pair, own.channel), tile);
      staged.sweep(job, tile, [&](int tap, const T* x) {
        unrolled<kOwnOutputs>([&]<int kI> {
          if (staged.output(kI) < tile.outputs)
            by_tap[tap] += x[kI] * widened<T>(y[kI], job.y.dtype);
        });
      });
    }
    unrolled<kTileTaps>([&]<int kTap> {
      const T sum = team_sum(by_tap[kTap]);
      if (team_rank(0) == kTap) total += sum;
    });
  }
  if (team_rank(0) < job.tile(0, own.first_tap).taps) sums.sum_of(job, own, team_rank(0)) = total;
}

template <class S>
void run_correlation(const Context& context, const Correlation& job) {
  constexpr int kMany = 4;
  const bool has_one = job.filters == 1;
  const auto dense = has_one ? correlation_kernel<S, true, 1> : correlation_kernel<S, true, kMany>;
  const auto strided =
      has_one ? correlation_kernel<S, false, 1> : correlation_kernel<S, false, kMany>;
  const int64_t warps = job.batch * job.groups * job.tiles * divide_up(job.filters, kMany);
  if (warps == 0) return;
  if (job.is_depthwise()) return run_depthwise<S>(context, job, nullptr);
  launch_blocks(context, job.is_dense() ? dense : strided, divide_up(warps, kCorrelationWarps),
                kCorrelationWarps * kWarpSize, job);
}

inline constexpr int64_t kEnoughWeightTasks = 1 << 13;
inline constexpr bool kFusesGradients = true;

template <class S>
void run_weight_sums(const Context& context, const Correlation& job, const WeightSums& sums) {
  if (sums.tasks(job) == 0) return;
  if (job.is_depthwise()) return run_depthwise<S>(context, job, &sums);
  const auto kernel = job.is_dense() ? weight_sums_kernel<S, true> : weight_sums_kernel<S, false>;
  launch_blocks(context, kernel, divide_up(sums.tasks(job), kCorrelationWarps),
                kCorrelationWarps * kWarpSize, job, sums);
}

}  // namespace tensorad::cuda::tensor
