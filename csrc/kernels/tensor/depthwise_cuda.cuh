// Depthwise correlations on the GPU, which memory limits. A warp keeps one group's weights in
// registers, and each of its teams fetches its next tile before it sweeps this one. The tiles of a
// group are dealt to the teams of its `splits` warps in turn, so neighbours read their halos
// together.
#pragma once

#include "kernels/tensor/staged_tile.cuh"

namespace tensorad::cuda::tensor {

struct Dealing {
  // From a team's tile to its next: the tiles along the line, and the elements of x and y.
  struct Move {
    int tiles;
    int64_t x, y;
  };

  int64_t splits;
  int tiles;  // of a line
  int first_inner;
  unsigned inner;  // tiles that, with a full halo, lie inside x and y
  Move straight, wrapping;
  Port result;
  double* partials;  // of the gradient by the weights, [splits, weights]
};

// As many on a processor as leave the registers enough.
template <class S, bool kAddsUp>
inline constexpr int kDepthwiseBlocks = sizeof(S) == 8 ? 2 : (kAddsUp ? 4 : 6);

// With kAddsUp, y is an input, and lane k totals tap k in float64 every few tiles.
template <class S, int kLanes, bool kAddsUp>
__global__ void __launch_bounds__(kCorrelationWarps* kWarpSize, kDepthwiseBlocks<S, kAddsUp>)
    depthwise_kernel(const __grid_constant__ Correlation job,
                     const __grid_constant__ Dealing deal) {
  using T = Real<S>;
  using Staged = StagedTile<S, true, kLanes>;
  constexpr int kOutputs = kOwnOutputs * kLanes;
  constexpr int kRun = 16;
  int64_t split = (int64_t{blockIdx.x} * kCorrelationWarps) + (threadIdx.x / kWarpSize);
  const int64_t group = take(split, job.groups);
  if (split >= deal.splits) return;
  const int taps = static_cast<int>(job.taps);
  const int64_t teams = deal.splits * (kWarpSize / kLanes);
  int64_t sample = (split * (kWarpSize / kLanes)) + (team_rank(0) / kLanes);
  int64_t turns = ((job.batch * deal.tiles) - sample + teams - 1) / teams;
  int tile = static_cast<int>(take(sample, deal.tiles));
  const int64_t pair = (sample * job.groups) + group;
  int64_t x_start = (pair * job.length) + (int64_t{tile} * kOutputs) - job.padding;
  int64_t y_start = (pair * job.outputs) + (int64_t{tile} * kOutputs);

  struct Ahead {
    typename Staged::Fetched x;
    typename Staged::Outputs y;
    int64_t start;
    int count;
  };
  const auto fetch_tile = [&] {
    Ahead ahead{.start = y_start, .count = kOutputs};
    if (turns > 0 && static_cast<unsigned>(tile - deal.first_inner) < deal.inner) {
      ahead.x = Staged::fetch_inner(job, x_start);
    } else {
      const int64_t first = int64_t{tile} * kOutputs;
      const int64_t start = first - job.padding;
      ahead.count =
          turns > 0 ? static_cast<int>(smaller<int64_t>(kOutputs, job.outputs - first)) : 0;
      ahead.x = Staged::fetch(job, x_start - start, start, turns > 0 ? ahead.count + taps - 1 : 0);
    }
    if (kAddsUp) ahead.y = Staged::fetch_outputs(job.y, ahead.start, ahead.count);
    const bool wraps = tile + deal.straight.tiles >= deal.tiles;
    tile += wraps ? deal.wrapping.tiles : deal.straight.tiles;
    x_start += wraps ? deal.wrapping.x : deal.straight.x;
    y_start += wraps ? deal.wrapping.y : deal.straight.y;
    --turns;
    return ahead;
  };
  Ahead next = fetch_tile();

  const T own_weight = job.weight<S>(group, 0, 0, smaller(team_rank(0), taps - 1));
  const T bias = job.bias_of<S>(group, 0);
  T weights[kTileTaps];
  unrolled<kTileTaps>([&]<int kTap> { weights[kTap] = __shfl_sync(kWholeWarp, own_weight, kTap); });
  const Staged staged;
  double total = 0;
  while (team_any(next.count > 0)) {
    T by_tap[kTileTaps] = {};
    for (int turn = 0; turn < kRun && team_any(next.count > 0); ++turn) {
      const Ahead now = next;
      __syncwarp();  // other lanes may still be reading the last tile
      staged.put(job, now.x);
      __syncwarp();
      next = fetch_tile();
      T results[kOwnOutputs];
      unrolled<kOwnOutputs>([&]<int kI> { results[kI] = bias; });
      // An output that is not there must not turn an infinity into NaN.
      const auto sweep = [&](auto is_there) {
        staged.sweep(job, {0, now.count, taps}, [&](int tap, const T* x) {
          unrolled<kOwnOutputs>([&]<int kI> {
            results[kI] += x[kI] * weights[tap];
            if (kAddsUp && is_there(kI)) by_tap[tap] += x[kI] * widened<T>(now.y[kI], job.y.dtype);
          });
        });
      };
      if (!kAddsUp || team_all(now.count == kOutputs)) {
        sweep([](int) { return true; });
      } else {
        sweep([&](int i) { return Staged::output(i) < now.count; });
      }
      if (deal.result.data != nullptr)
        Staged::store_outputs(deal.result, now.start, now.count, results);
    }
    if constexpr (kAddsUp)
      unrolled<kTileTaps>([&]<int kTap> {
        const T sum = team_sum(by_tap[kTap]);
        if (team_rank(0) == kTap) total += sum;
      });
  }
  if (kAddsUp && team_rank(0) < taps)
    deal.partials[(split * job.groups * taps) + job.weight_place(group, 0, 0, team_rank(0))] =
        total;
}

// Gives y, or with `sums`, the gradient by the weights and whatever is fused with it.
template <class S>
void run_depthwise(const Context& context, const Correlation& job, const WeightSums* sums) {
  constexpr int kFewLanes = 4;
  constexpr int kEnoughWarps = 4096;
  constexpr int kMostTurns = 8;
  const auto launch = [&]<int kLanes> {
    constexpr int kTeams = kWarpSize / kLanes;
    constexpr int kOutputs = kOwnOutputs * kLanes;
    const int64_t tiles = divide_up(job.outputs, kOutputs);
    const int64_t loads = divide_up(job.batch * tiles, kTeams);
    const int64_t turns = smaller<int64_t>(divide_up(loads * job.groups, kEnoughWarps), kMostTurns);
    const int64_t splits = sums != nullptr ? sums->splits : divide_up(loads, turns);
    const auto move = [&](int64_t samples, int64_t along) {
      return Dealing::Move{static_cast<int>(along),
                           (samples * job.groups * job.length) + (along * kOutputs),
                           (samples * job.groups * job.outputs) + (along * kOutputs)};
    };
    const int64_t teams = splits * kTeams;
    const int64_t first_inner =
        smaller(divide_up(larger<int64_t>(job.padding, 0), kOutputs), tiles);
    const int64_t inner_outputs =
        smaller(job.outputs, job.length + job.padding - larger(kTileTaps, kLanes));
    const Dealing deal{
        splits,
        static_cast<int>(tiles),
        static_cast<int>(first_inner),
        static_cast<unsigned>(larger<int64_t>((inner_outputs / kOutputs) - first_inner, 0)),
        move(teams / tiles, teams % tiles),
        move((teams / tiles) + 1, (teams % tiles) - tiles),
        sums != nullptr ? sums->fused : job.y,
        sums != nullptr ? sums->partials : nullptr};
    launch_blocks(
        context,
        sums != nullptr ? depthwise_kernel<S, kLanes, true> : depthwise_kernel<S, kLanes, false>,
        divide_up(splits * job.groups, kCorrelationWarps), kCorrelationWarps * kWarpSize, job,
        deal);
  };
  if (job.outputs <= kTileOutputs / 2) {
    launch.template operator()<kFewLanes>();
  } else {
    launch.template operator()<kWarpSize>();
  }
}

}  // namespace tensorad::cuda::tensor
