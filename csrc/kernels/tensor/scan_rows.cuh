// Scans along the last axis on the GPU. A team walks along its row, so memory is read once. If
// there are too few rows to fill the GPU, each stretch has a block of its own, and a lookback joins
// them.
#pragma once

#include "kernels/tensor/lookback.cuh"
#include "kernels/tensor/scan_lanes.cuh"

namespace tensorad::cuda::tensor {

// The chunks that a thread has in a tile. A lookback takes long, so more must be in flight.
template <class S, bool kLooksBack>
inline constexpr int kRowItems = !kLooksBack     ? 4
                                 : sizeof(S) > 2 ? 16
                                                 : 8;

// A tile belongs to `lanes` lanes of a warp, and an item is a chunk of it. A team of `warps` takes
// as many of a row's `tiles` at a time, and all of them in turn, or with a lookback, just once.
struct RowTeams {
  int64_t tiles;
  int lanes, warps;
};

template <class S, class Count, bool kLooksBack>
__global__ void __launch_bounds__(kBlockThreads, kLooksBack ? 2 : 0)
    scan_rows_kernel(const __grid_constant__ Scan scan, Lookback lookback, RowTeams teams) {
  using T = Real<S>;
  constexpr int kItems = kRowItems<S, kLooksBack>;
  __shared__ T by_warp[2][kScanWarps];
  const auto [tiles, lanes, warps] = teams;
  const int64_t width = scan.lines.width;
  const int64_t chunks = divide_up(width, kChunk<S>);
  const int64_t block = kLooksBack ? lookback.next_block() : int64_t{blockIdx.x};
  const int rank = threadIdx.x & (lanes - 1);
  const int warp = threadIdx.x / kWarpSize;
  const int own_warp = warp & (warps - 1);
  int64_t row = ((block * kBlockThreads) + threadIdx.x) >> (__ffs(lanes * warps) - 1);
  const int64_t first_tile = kLooksBack ? take(row, divide_up(tiles, kScanWarps)) * kScanWarps : 0;
  const int64_t last_tile = kLooksBack ? first_tile : tiles - 1;
  const bool has_row = row < scan.lines.outer;
  const int items = static_cast<int>(smaller<int64_t>(chunks, kItems * lanes));  // in any tile
  const int step = (scan.is_reversed ? -lanes : lanes) * kChunk<S>;

  double carry = 0;
  int turn = 0;  // with two buffers, one barrier a turn keeps readers and writers apart
  for (int64_t tile = first_tile; tile <= last_tile; tile += warps, turn ^= 1) {
    const int64_t item = ((tile + own_warp) * kItems * lanes) + rank;
    const int left = has_row ? static_cast<int>(smaller<int64_t>(chunks - item, items)) : 0;
    const int64_t first = scan.placed(item, chunks) * kChunk<S>;
    const auto count = [&](int k) {
      if constexpr (std::same_as<Count, int>) {
        return static_cast<int>(smaller<int64_t>(kChunk<S>, width - first - (k * step)));
      } else {
        return Count();
      }
    };
    const int64_t offset = (row * width) + first;
    Raw<S, S> raw[kItems] = {};
    unrolled<kItems>([&]<int kK> {
      if (kK * lanes < left) raw[kK] = fetch<S, S>(scan.input, offset + (kK * step), 1, count(kK));
    });
    T x[kItems][kChunk<S>];
    T total = 0;
    unrolled<kItems>([&]<int kK> {
      unrolled<kChunk<S>>(
          [&]<int kI> { x[kK][kI] = widened<T>(raw[kK].of[kI], scan.input.dtype); });
      if (kK * lanes >= items) return;
      T sum = 0;
      if (scan.is_reversed) {
        unrolled<kChunk<S>>(
            [&]<int kI> { x[kK][kChunk<S> - 1 - kI] = sum += x[kK][kChunk<S> - 1 - kI]; });
      } else {
        unrolled<kChunk<S>>([&]<int kI> { x[kK][kI] = sum += x[kK][kI]; });
      }
      const T scanned = scan_lanes(sum, 1, lanes);
      const T before = total + before_lane(scanned, 1, lanes);
      unrolled<kChunk<S>>([&]<int kI> { x[kK][kI] += before; });
      total += __shfl_sync(kWholeWarp, scanned, lanes - 1, lanes);
    });
    auto start = static_cast<T>(carry);
    if (warps == 1) {
      carry += total;
    } else {
      if (rank == 0) by_warp[turn][warp] = total;
      __syncthreads();
      if constexpr (kLooksBack) {
        __shared__ double shared[1];
        if (warp == 0) {
          const auto own = team_sum<double>(rank < kScanWarps ? by_warp[turn][rank] : 0);
          const double sum = lookback.sum_before(row, static_cast<int>(tile / kScanWarps), own);
          if (rank == 0) shared[0] = sum;
        }
        __syncthreads();
        carry = shared[0];
      }
      for (int other = 0; other < warps; ++other) {
        if (other == own_warp) start = static_cast<T>(carry);
        carry += by_warp[turn][warp - own_warp + other];
      }
    }
    unrolled<kItems>([&]<int kK> {
      if (kK * lanes >= left) return;
      unrolled<kChunk<S>>([&]<int kI> { x[kK][kI] += start; });
      store<S, S>(scan.output, offset + (kK * step), 1, count(kK), x[kK]);
    });
  }
}

template <class S, class Count>
void scan_rows(const Context& context, const Scan& scan) {
  constexpr int64_t kEnoughRows = 256;
  const int64_t rows = scan.lines.outer;
  const int64_t chunks = divide_up(scan.lines.width, kChunk<S>);
  const int64_t blocks = divide_up(chunks, kRowItems<S, true> * kBlockThreads);
  if (rows < kEnoughRows && blocks > 2) {
    const RowTeams teams{blocks * kScanWarps, kWarpSize, kScanWarps};
    launch_blocks(context, scan_rows_kernel<S, Count, true>, rows * blocks, kBlockThreads, scan,
                  Lookback(context, rows, blocks), teams);
    return;
  }
  constexpr int kItems = kRowItems<S, false>;
  // Two lanes use the whole of each sector that they read.
  const int lanes =
      threads_for(larger(divide_up(chunks, kItems), smaller<int64_t>(chunks, 2)), kWarpSize);
  const int64_t tiles = divide_up(chunks, kItems * lanes);
  const RowTeams teams{tiles, lanes, threads_for(tiles, kScanWarps)};
  launch_blocks(context, scan_rows_kernel<S, Count, false>,
                divide_up(rows * lanes * teams.warps, kBlockThreads), kBlockThreads, scan,
                Lookback(), teams);
}

}  // namespace tensorad::cuda::tensor
