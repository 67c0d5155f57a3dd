// A team's tile of a correlation, in shared memory. The team is kLanes lanes of a warp, and each
// owns eight outputs. Without stride or dilation (kDense) those are two runs of four, whose inputs
// it reads 16 bytes at a time and keeps in registers for all taps.
#pragma once

#include "kernels/tensor/correlation.h"

namespace tensorad::cuda::tensor {

inline constexpr int kCorrelationWarps = 4;
inline constexpr int kOwnOutputs = kTileOutputs / kWarpSize;

template <class S, bool kDense, int kLanes = kWarpSize>
class StagedTile {
  static constexpr int kRounds =
      kDense ? kOwnOutputs + divide_up(kTileTaps, kLanes) : kStaged / kLanes;
  static constexpr int kAtOnce = kDense ? kRounds : 8;
  static constexpr int kRun = kDense ? 4 : 1;

 public:
  using T = Real<S>;
  using Quad = Packed<T, 4>;

  // A lane's share of some places, on its way from memory. That of a dense tile is all of them.
  struct Fetched {
    S of[kAtOnce];
  };

  struct Outputs {
    Packed<S, kRun> runs[kOwnOutputs / kRun];

    TENSORAD_INLINE S operator[](int i) const { return runs[i / kRun].of[i % kRun]; }
  };

  TENSORAD_INLINE StagedTile() {
    __shared__ Quad tiles[kCorrelationWarps * kWarpSize / kLanes][kRounds * kLanes / 4];
    tile_ = tiles[threadIdx.x / kLanes];
  }

  TENSORAD_INLINE static int rank() { return threadIdx.x % kLanes; }

  // Where a lane's ith output is in the tile.
  TENSORAD_INLINE static int output(int i) {
    return (((i / kRun * kLanes) + rank()) * kRun) + (i % kRun);
  }

  // Of the places of a tile that starts at `start` on x's line, from `first` and below `span`.
  TENSORAD_INLINE static Fetched fetch(const Correlation& job, int64_t line, int64_t start,
                                       int span, int first = 0) {
    const auto clamped = [&](int64_t i) {
      return static_cast<int>(larger<int64_t>(smaller<int64_t>(i, span), 0));
    };
    const int low = clamped(-start);
    const unsigned count = clamped(job.length - start) - low;
    const S* x = static_cast<const S*>(job.x.data) + line + start + first + rank();
    Fetched fetched{};
    unrolled<kAtOnce>([&]<int kK> {
      if (static_cast<unsigned>(first + rank() + (kK * kLanes) - low) < count)
        fetched.of[kK] = x[kK * kLanes];
    });
    return fetched;
  }

  // The same where all of them are in x, from its element `first`.
  TENSORAD_INLINE static Fetched fetch_inner(const Correlation& job, int64_t first) {
    const S* x = static_cast<const S*>(job.x.data) + first + rank();
    Fetched fetched;
    unrolled<kAtOnce>([&]<int kK> { fetched.of[kK] = x[kK * kLanes]; });
    return fetched;
  }

  TENSORAD_INLINE void put(const Correlation& job, const Fetched& fetched, int first = 0) const {
    T* places = reinterpret_cast<T*>(tile_) + first + rank();
    unrolled<kAtOnce>(
        [&]<int kK> { places[kK * kLanes] = widened<T>(fetched.of[kK], job.x.dtype); });
  }

  TENSORAD_INLINE void stage(const Correlation& job, int64_t line,
                             const Correlation::Tile& tile) const {
    __syncwarp();  // other lanes may still be reading the last tile
    if (job.spread > 1) {
      const S* x = static_cast<const S*>(job.x.data) + line;
      T* places = reinterpret_cast<T*>(tile_);
      for (int i = rank(); i < tile.span; i += kLanes) places[i] = 0;
      __syncwarp();
      const int64_t end = job.element_from(tile.start + tile.span);
      TENSORAD_UNROLL_BY(4)
      for (int64_t i = job.element_from(tile.start) + rank(); i < end; i += kLanes)
        places[(i * job.spread) - tile.start] = widened<T>(x[i], job.x.dtype);
    } else {
      for (int first = 0; first < (kDense ? 1 : tile.span); first += kAtOnce * kLanes)
        put(job, fetch(job, line, tile.start, tile.span, first), first);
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
          unrolled<2>([&]<int kJ> { window[kJ][kNext] = tile_[(kJ * kLanes) + rank() + kNext]; });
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

  // The lane's own of the `count` outputs from `start`.
  TENSORAD_INLINE static Outputs fetch_outputs(const Port& port, int64_t start, int count) {
    Outputs found{};
    each_run(
        port, start, count,
        [&](int i, S* y) { found.runs[i] = *reinterpret_cast<const Packed<S, kRun>*>(y); },
        [&](int i, int j, S* y) { found.runs[i].of[j] = *y; });
    return found;
  }

  TENSORAD_INLINE static void store_outputs(const Port& port, int64_t start, int count,
                                            const T* sums) {
    Outputs own;
    unrolled<kOwnOutputs>(
        [&]<int kI> { own.runs[kI / kRun].of[kI % kRun] = narrowed<S>(sums[kI], port.dtype); });
    each_run(
        port, start, count,
        [&](int i, S* y) { *reinterpret_cast<Packed<S, kRun>*>(y) = own.runs[i]; },
        [&](int i, int j, S* y) { *y = own.runs[i].of[j]; });
  }

 private:
  template <class AtOnce, class ByElement>
  TENSORAD_INLINE static void each_run(const Port& port, int64_t start, int count, AtOnce at_once,
                                       ByElement by_element) {
    unrolled<kOwnOutputs / kRun>([&]<int kI> {
      const int m = output(kI * kRun);
      S* y = static_cast<S*>(port.data) + start + m;
      if (is_whole<Packed<S, kRun>>(y, 1, smaller(kRun, count - m))) {
        at_once(kI, y);
      } else if constexpr (kRun > 1) {
        unrolled<kRun>([&]<int kJ> {
          if (m + kJ < count) by_element(kI, kJ, y + kJ);
        });
      }
    });
  }

  Quad* tile_;
};

}  // namespace tensorad::cuda::tensor
