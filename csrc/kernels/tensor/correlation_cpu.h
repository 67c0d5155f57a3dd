// The CPU's side of correlation.h. A lane owns an output.
#pragma once

#include <algorithm>

#include "kernels/tensor/correlation.h"

namespace tensorad::TENSORAD_TARGET::tensor {

template <class S>
class StagedTile {
 public:
  using T = Real<S>;
  using V = Lanes<T>;

  // A whole tile of a plain line is read where it is.
  void stage(const Correlation& job, int64_t line, const Correlation::Tile& tile) {
    const bool is_plain = job.spread == 1 && job.stride == 1;
    const int64_t reach = tile.start + tile.span + (-tile.outputs & (kGroup - 1));
    data_ = buffer_;
    if constexpr (std::same_as<S, T>) {
      if (is_plain && tile.start >= 0 && reach <= job.length) {
        data_ = static_cast<const T*>(job.x.data) + line + tile.start;
        return;
      }
    }
    std::fill_n(buffer_, tile.span + kGroup, T(0));
    const int64_t end = job.element_from(tile.start + tile.span);
    for (int64_t i = job.element_from(tile.start); i < end; i += kChunk<S>) {
      const auto count = static_cast<int>(smaller<int64_t>(kChunk<S>, end - i));
      const V x = fetch<S, S>(job.x, line + i, 1, count);
      store<T, T>({buffer_}, (i * job.spread) - tile.start, job.spread, count, &x);
    }
  }

  // Calls body(tap, i, x) for each tap, and each register i of the group of outputs from `first`.
  template <class Body>
  [[gnu::always_inline]] void sweep(const Correlation& job, const Correlation::Tile& tile,
                                    int first, Body body) const {
    for (int tap = 0; tap < tile.taps; ++tap) {
      const T* x = data_ + (tap * job.dilation) + (first * job.stride);
      unrolled<kRegisters>([&]<int kI> {
        const int64_t skipped = int64_t{kI} * kChunk<S>;
        V lanes;
        if (job.stride == 1) {
          std::memcpy(&lanes.v, x + skipped, sizeof(lanes));
        } else if (const int count = smaller(kChunk<S>, tile.outputs - first - (kI * kChunk<S>));
                   count > 0) {
          lanes = gather<T, T>({const_cast<T*>(x)}, skipped * job.stride, job.stride, count);
        }
        body(tap, kI, lanes);
      });
    }
  }

  // Adds one filter's taps, times the tile, to that filter's sums.
  template <class WeightOf>
  [[gnu::always_inline]] void add_products(const Correlation& job, const Correlation::Tile& tile,
                                           V* sums, WeightOf weight_of) const {
    T weights[kTileTaps] = {};
    for (int tap = 0; tap < tile.taps; ++tap) weights[tap] = weight_of(tap);
    for (int first = 0; first < tile.outputs; first += kGroup) {
      V own[kRegisters] = {};
      sweep(job, tile, first, [&](int tap, int i, const V& x) { own[i] += x * weights[tap]; });
      unrolled<kRegisters>([&]<int kI> { sums[(first / kChunk<S>)+kI] += own[kI]; });
    }
  }

  static constexpr int kRegisters = 4;
  static constexpr int kGroup = kRegisters * kChunk<S>;

 private:
  const T* data_ = nullptr;
  T buffer_[kStaged + kGroup];
};

template <class S>
TENSORAD_INLINE void store_outputs(const Correlation& job, int64_t start, int outputs,
                                   const Lanes<Real<S>>* sums) {
  for (int m = 0; m < outputs; m += kChunk<S>)
    store<S, S>(job.y, start + m, 1, smaller(kChunk<S>, outputs - m), &sums[m / kChunk<S>]);
}

template <class S>
TENSORAD_OUTLINE void correlate_tiles(const Correlation job, int64_t begin, int64_t end) {
  using T = Real<S>;
  using V = Lanes<T>;
  constexpr int kFilters = 8;
  StagedTile<S> staged;
  V sums[kFilters][kTileOutputs / kChunk<S>];
  for (int64_t task = begin; task < end; ++task) {
    const int64_t pair = task / job.tiles;
    const int64_t group = pair % job.groups;
    const int64_t first_output = task % job.tiles * job.tile_outputs;
    const int outputs = job.tile(first_output, 0).outputs;
    for (int64_t first_filter = 0; first_filter < job.filters; first_filter += kFilters) {
      const auto filters = smaller<int64_t>(kFilters, job.filters - first_filter);
      for (int o = 0; o < filters; ++o)
        std::ranges::fill(sums[o], V(job.bias_of<S>(group, first_filter + o)));
      const auto add = [&](int64_t channel, int64_t first_tap) {
        const auto tile = job.tile(first_output, first_tap);
        if (job.skips(tile)) return;
        staged.stage(job, job.x_line(pair, channel), tile);
        for (int o = 0; o < filters; ++o) {
          staged.add_products(job, tile, sums[o], [&](int tap) {
            return job.weight<S>(group, first_filter + o, channel, first_tap + tap);
          });
        }
      };
      for (int64_t channel = 0; channel < job.channels; ++channel) {
        for (int64_t tap = 0; tap < job.taps; tap += job.tile_taps) add(channel, tap);
      }
      for (int o = 0; o < filters; ++o)
        store_outputs<S>(job, job.y_line(pair, first_filter + o) + first_output, outputs, sums[o]);
    }
  }
}

template <class S>
void run_correlation(const Context& context, const Correlation& job) {
  const int64_t tasks = job.batch * job.groups * job.tiles;
  const int64_t each =
      divide_up(kTaskElements / kTileOutputs, larger<int64_t>(job.channels * job.filters, 1));
  context.run_tasks(divide_up(tasks, each), [&](int64_t i) {
    correlate_tiles<S>(job, i * each, smaller(tasks, (i + 1) * each));
  });
}

template <class S>
TENSORAD_OUTLINE void sum_for_weights(const Correlation job, const WeightSums& sums,
                                      int64_t number) {
  using T = Real<S>;
  using V = Lanes<T>;
  using Staged = StagedTile<S>;
  Staged staged;
  const WeightSums::Task own = sums.task(job, number);
  Wide<T> totals[kTileTaps] = {};
  for (int64_t i = sums.tiles * own.split / sums.splits;
       i < sums.tiles * (own.split + 1) / sums.splits; ++i) {
    const int64_t pair = (i / job.tiles * job.groups) + own.group;
    const int64_t first_output = i % job.tiles * job.tile_outputs;
    const auto tile = job.tile(first_output, own.first_tap);
    staged.stage(job, job.x_line(pair, own.channel), tile);
    V by_tap[kTileTaps] = {};
    for (int first = 0; first < tile.outputs; first += Staged::kGroup) {
      V g[Staged::kRegisters] = {};
      Conditions<T> live[Staged::kRegisters];
      unrolled<Staged::kRegisters>([&]<int kI> {
        const int m = first + (kI * kChunk<S>);
        live[kI] = first_lanes<T>(tile.outputs - m);
        if (m < tile.outputs)
          g[kI] = fetch<S, S>(job.y, job.y_line(pair, own.filter) + first_output + m, 1,
                              smaller(kChunk<S>, tile.outputs - m));
      });
      staged.sweep(job, tile, first,
                   [&](int tap, int k, const V& x) { by_tap[tap] += keep(live[k], x) * g[k]; });
    }
    for (int tap = 0; tap < tile.taps; ++tap) totals[tap] += convert<double>(by_tap[tap]);
  }
  for (int tap = 0; tap < job.tile(0, own.first_tap).taps; ++tap)
    sums.sum_of(job, own, tap) = lane_sum<T>(totals[tap]);
}

inline constexpr int64_t kEnoughWeightTasks = 64;
inline constexpr bool kFusesGradients = false;

template <class S>
void run_weight_sums(const Context& context, const Correlation& job, const WeightSums& sums) {
  context.run_tasks(sums.tasks(job), [&](int64_t task) { sum_for_weights<S>(job, sums, task); });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
