// The GPU's side of correlation.h. A warp is a team, with a tile of its own in shared memory, and a
// lane owns eight outputs. Without stride or dilation (kDense) those are two runs of four, whose
// inputs it reads 16 bytes at a time and keeps in registers for all taps.
#pragma once

#include "kernels/tensor/correlation.h"

namespace tensorad::cuda::tensor {

inline constexpr int kCorrelationWarps = 4;
inline constexpr int kOwnOutputs = kTileOutputs / kWarpSize;

template <class S, bool kDense>
class StagedTile {
 public:
  using T = Real<S>;
  using Quad = Packed<T, 4>;
  static constexpr int kRounds = kDense ? kOwnOutputs + 1 : kStaged / kWarpSize;

  TENSORAD_INLINE StagedTile() {
    __shared__ Quad tiles[kCorrelationWarps][kRounds * kWarpSize / 4];
    tile_ = tiles[threadIdx.x / kWarpSize];
  }

  // Where a lane's ith output is in the tile.
  TENSORAD_INLINE static int output(int i) {
    return kDense ? (i / 4 * 4 * kWarpSize) + (4 * team_rank(0)) + (i % 4)
                  : (i * kWarpSize) + team_rank(0);
  }

  TENSORAD_INLINE void stage(const Correlation& job, int64_t line,
                             const Correlation::Tile& tile) const {
    constexpr int kAtOnce = kDense ? kRounds : 8;
    const S* x = static_cast<const S*>(job.x.data) + line;
    T* places = reinterpret_cast<T*>(tile_);
    __syncwarp();  // other lanes may still be reading the last tile
    if (job.spread > 1) {
      for (int i = team_rank(0); i < tile.span; i += kWarpSize) places[i] = 0;
      __syncwarp();
      const int64_t end = job.element_from(tile.start + tile.span);
      TENSORAD_UNROLL_BY(4)
      for (int64_t i = job.element_from(tile.start) + team_rank(0); i < end; i += kWarpSize)
        places[(i * job.spread) - tile.start] = widened<T>(x[i], job.x.dtype);
      __syncwarp();
      return;
    }
    const auto clamped = [&](int64_t i) {
      return static_cast<int>(larger<int64_t>(smaller<int64_t>(i, tile.span), 0));
    };
    const int low = clamped(-tile.start);
    const int high = clamped(job.length - tile.start);
    for (int first = team_rank(0); first < (kDense ? kWarpSize : tile.span);
         first += kAtOnce * kWarpSize) {
      S fetched[kAtOnce] = {};
      unrolled<kAtOnce>([&]<int kK> {
        const int i = first + (kK * kWarpSize);
        if (i >= low && i < high) fetched[kK] = (x + tile.start)[i];
      });
      unrolled<kAtOnce>(
          [&]<int kK> { places[first + (kK * kWarpSize)] = widened<T>(fetched[kK], job.x.dtype); });
    }
    __syncwarp();
  }

  // Calls body(tap, x) for each tap, with what it multiplies in each of the lane's outputs.
  template <class Body>
  TENSORAD_INLINE void sweep(const Correlation& job, const Correlation::Tile& tile,
                             Body body) const {
    Quad window[2][(kTileTaps / 4) + 1];
    unrolled<kTileTaps>([&]<int kTap> {
      if (kTap >= tile.taps) return;
      T x[kOwnOutputs];
      if constexpr (kDense) {
        constexpr int kNext = (kTap + 3) / 4;
        if constexpr (kTap == 0 || kTap % 4 == 1)
          unrolled<2>([&]<int kRun> {
            window[kRun][kNext] = tile_[(kRun * kWarpSize) + team_rank(0) + kNext];
          });
        unrolled<kOwnOutputs>(
            [&]<int kI> { x[kI] = window[kI / 4][(kTap + (kI % 4)) / 4].of[(kTap + kI) % 4]; });
      } else {
        const T* first = reinterpret_cast<const T*>(tile_) + (kTap * job.dilation);
        unrolled<kOwnOutputs>([&]<int kI> {
          x[kI] = output(kI) < tile.outputs ? first[output(kI) * static_cast<int>(job.stride)] : 0;
        });
      }
      body(kTap, x);
    });
  }

 private:
  Quad* tile_;
};

template <class S, bool kDense>
TENSORAD_INLINE void store_outputs(const Port& port, int64_t start, int count,
                                   const Real<S>* sums) {
  using Run = Packed<S, kDense ? 4 : 1>;
  constexpr int kLength = sizeof(Run) / sizeof(S);
  TENSORAD_UNROLL
  for (int i = 0; i < kOwnOutputs; i += kLength) {
    const int m = StagedTile<S, kDense>::output(i);
    S* y = static_cast<S*>(port.data) + start + m;
    Run run;
    unrolled<kLength>([&]<int kJ> { run.of[kJ] = narrowed<S>(sums[i + kJ], port.dtype); });
    if (is_whole<Run>(y, 1, smaller(kLength, count - m))) {
      *reinterpret_cast<Run*>(y) = run;
    } else {
      unrolled<kLength>([&]<int kJ> {
        if (m + kJ < count) y[kJ] = run.of[kJ];
      });
    }
  }
}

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
    store_outputs<S, kDense>(job.y, job.y_line(pair, first_filter + kO) + first_output,
                             job.tile(first_output, 0).outputs, sums[kO]);
  });
}

// Lane k totals tap k in float64, every few tiles.
template <class S, bool kDense, bool kFused>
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
  const T weights =
      kFused ? job.weight<S>(own.group, 0, 0, smaller<int64_t>(team_rank(0), job.taps - 1)) : 0;
  double total = 0;
  for (int64_t first = sums.tiles * own.split / sums.splits; first < end; first += kRun) {
    T by_tap[kTileTaps] = {};
    for (int64_t i = first; i < smaller(end, first + kRun); ++i) {
      int64_t sample = i;
      const int64_t first_output = take(sample, job.tiles) * job.tile_outputs;
      const int64_t pair = (sample * job.groups) + own.group;
      const auto tile = job.tile(first_output, own.first_tap);
      const int64_t start = job.y_line(pair, own.filter) + first_output;
      S y[kOwnOutputs] = {};
      unrolled<kOwnOutputs>([&]<int kI> {
        if (staged.output(kI) < tile.outputs)
          y[kI] = (static_cast<const S*>(job.y.data) + start)[staged.output(kI)];
      });
      staged.stage(job, job.x_line(pair, own.channel), tile);
      T results[kOwnOutputs] = {};
      staged.sweep(job, tile, [&](int tap, const T* x) {
        const T weight = kFused ? __shfl_sync(kWholeWarp, weights, tap) : 0;
        unrolled<kOwnOutputs>([&]<int kI> {
          if (staged.output(kI) < tile.outputs)
            by_tap[tap] += x[kI] * widened<T>(y[kI], job.y.dtype);
          if (kFused) results[kI] += x[kI] * weight;
        });
      });
      if (kFused) store_outputs<S, kDense>(sums.fused, start, tile.outputs, results);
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
  launch_blocks(context, job.is_dense() ? dense : strided, divide_up(warps, kCorrelationWarps),
                kCorrelationWarps * kWarpSize, job);
}

inline constexpr int64_t kEnoughWeightTasks = 1 << 15;
inline constexpr bool kFusesGradients = true;

template <class S>
void run_weight_sums(const Context& context, const Correlation& job, const WeightSums& sums) {
  if (sums.tasks(job) == 0) return;
  auto kernel =
      job.is_dense() ? weight_sums_kernel<S, true, false> : weight_sums_kernel<S, false, false>;
  if (sums.fused.data != nullptr) kernel = weight_sums_kernel<S, true, true>;
  launch_blocks(context, kernel, divide_up(sums.tasks(job), kCorrelationWarps),
                kCorrelationWarps * kWarpSize, job, sums);
}

}  // namespace tensorad::cuda::tensor
