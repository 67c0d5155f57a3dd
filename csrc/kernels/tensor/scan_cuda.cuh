// The GPU's scans. A team walks along its lines a tile at a time, so memory is read once. If there
// are too few lines to fill the GPU, rows have a team for each tile, and columns are cut into
// segments, which a first launch totals.
#pragma once

#include "kernels/tensor/lookback.cuh"
#include "kernels/tensor/scan.h"

namespace tensorad::cuda::tensor {

inline constexpr int kScanItems = 4;  // that a thread has in a tile
inline constexpr int kColumnThreads = 512;
inline constexpr int kLeastTiles = 8;  // that are worth a second launch

// The sum over this lane and those before it, `spacing` apart, in groups of `group` lanes.
template <class T>
TENSORAD_INLINE T scan_lanes(T x, int spacing, int group) {
  TENSORAD_UNROLL
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    if (distance < spacing || distance >= group) continue;
    const T before = __shfl_up_sync(kWholeWarp, x, distance, group);
    if ((team_rank(0) & (group - 1)) >= distance) x += before;
  }
  return x;
}

// The same, without this lane.
template <class T>
TENSORAD_INLINE T before_lane(T scanned, int spacing, int group) {
  const T before = __shfl_up_sync(kWholeWarp, scanned, spacing, group);
  return (team_rank(0) & (group - 1)) >= spacing ? before : 0;
}

// A team is `threads` lanes of a warp, and an item is a chunk of its row. It takes all the row's
// `tiles`, or with a lookback, one.
template <class S>
__global__ void __launch_bounds__(kBlockThreads)
    scan_rows_kernel(const __grid_constant__ Scan scan, Lookback lookback, int64_t tiles,
                     int threads) {
  using T = Real<S>;
  const int64_t width = scan.lines.width;
  const int64_t chunks = divide_up(width, kChunk<S>);
  const int64_t block = lookback.is_used() ? lookback.next_block() : int64_t{blockIdx.x};
  const int rank = threadIdx.x & (threads - 1);
  int64_t row = (block * (kBlockThreads / threads)) + (threadIdx.x / threads);
  const int64_t first_tile = lookback.is_used() ? take(row, tiles) : 0;
  const int64_t last_tile = lookback.is_used() ? first_tile : tiles - 1;
  const bool has_row = row < scan.lines.outer;

  double carry = 0;
  for (int64_t tile = first_tile; tile <= last_tile; ++tile) {
    const auto item = [&](int k) { return (((tile * kScanItems) + k) * threads) + rank; };
    const auto first = [&](int k) { return scan.placed(item(k), chunks) * kChunk<S>; };
    Raw<S, S> raw[kScanItems];
    int counts[kScanItems];
    unrolled<kScanItems>([&]<int kK> {
      counts[kK] = has_row && item(kK) < chunks
                       ? static_cast<int>(smaller<int64_t>(kChunk<S>, width - first(kK)))
                       : 0;
      raw[kK] = fetch<S, S>(scan.input, (row * width) + first(kK), 1, counts[kK]);
    });
    T x[kScanItems][kChunk<S>];
    T before[kScanItems];
    T total = 0;
    unrolled<kScanItems>([&]<int kK> {
      T sum = 0;
      const auto add = [&](int i) {
        x[kK][i] = sum += widened<T>(raw[kK].of[i], scan.input.dtype);
      };
      if (scan.is_reversed) {
        unrolled<kChunk<S>>([&]<int kI> { add(kChunk<S> - 1 - kI); });
      } else {
        unrolled<kChunk<S>>([&]<int kI> { add(kI); });
      }
      const T scanned = scan_lanes(sum, 1, threads);
      before[kK] = total + before_lane(scanned, 1, threads);
      total += __shfl_sync(kWholeWarp, scanned, threads - 1, threads);
    });
    if (lookback.is_used() && has_row) carry = lookback.sum_before(row, tile, total);
    unrolled<kScanItems>([&]<int kK> {
      const auto start = static_cast<T>(carry + before[kK]);
      unrolled<kChunk<S>>([&]<int kI> { x[kK][kI] += start; });
      store<S, S>(scan.output, (row * width) + first(kK), 1, counts[kK], x[kK]);
    });
    carry += total;
  }
}

template <class S>
void scan_rows(const Context& context, const Scan& scan) {
  constexpr int64_t kEnoughRows = 4096;
  const int64_t rows = scan.lines.outer;
  const int64_t chunks = divide_up(scan.lines.width, kChunk<S>);
  const int threads =
      threads_for(larger(divide_up(chunks, kScanItems), smaller<int64_t>(chunks, 8)), kWarpSize);
  const int64_t tiles = divide_up(chunks, kScanItems * threads);
  const Lookback lookback =
      rows < kEnoughRows && tiles > kLeastTiles ? Lookback(context, rows, tiles) : Lookback();
  const int64_t teams = lookback.is_used() ? rows * tiles : rows;
  launch_blocks(context, scan_rows_kernel<S>, divide_up(teams * threads, kBlockThreads),
                kBlockThreads, scan, lookback, tiles, threads);
}

// `totals` is [outer, segments, inner].
struct Segments {
  int64_t count, span;
  double* totals;
  bool only_totals;
};

// A block is a team, `across` chunks of columns wide. A thread's items are consecutive rows, and it
// fetches those of the next tile before it waits for this one's totals.
template <class S>
__global__ void __launch_bounds__(kColumnThreads, sizeof(S) > 2 ? 2 : 1)
    scan_columns_kernel(const __grid_constant__ Scan scan, Segments segments, int across) {
  using T = Real<S>;
  constexpr int kParts = kChunk<S>;
  constexpr int kWarps = kColumnThreads / kWarpSize;
  __shared__ Packed<T, kParts> by_warp[2][kWarps][kWarpSize / 4];
  const auto [outers, width, inner] = scan.lines;
  const int64_t strips = divide_up(inner, across * kParts);
  const int64_t team = blockIdx.x / strips;  // counts the segments of all outer places
  const int64_t outer = team / segments.count;
  const int64_t segment = team - (outer * segments.count);
  const int own = threadIdx.x & (across - 1);
  const int warp = threadIdx.x / kWarpSize;
  const int64_t column = ((blockIdx.x % strips * across) + own) * kParts;
  const int count = static_cast<int>(larger<int64_t>(smaller<int64_t>(kParts, inner - column), 0));
  const int tile = kColumnThreads / across * kScanItems;
  const int64_t end = smaller(width, (segment + 1) * segments.span);
  const auto offset = [&](int64_t i) {
    return (((outer * width) + scan.placed(i, width)) * inner) + column;
  };

  double carry[kParts] = {};
  for (int64_t i = team - segment; !segments.only_totals && i < team; ++i)
    unrolled<kParts>(
        [&]<int kI> { carry[kI] += kI < count ? segments.totals[(i * inner) + column + kI] : 0; });

  Raw<S, S> raw[kScanItems];
  const int ahead = threadIdx.x / across * kScanItems;
  const auto fetch_tile = [&](int64_t start) {
    unrolled<kScanItems>([&]<int kK> {
      raw[kK] = fetch<S, S>(scan.input, offset(start + ahead + kK), 1,
                            start + ahead + kK < end ? count : 0);
    });
  };
  fetch_tile(segment * segments.span);
  int turn = 0;  // with two buffers, one barrier a tile keeps readers and writers apart
  for (int64_t start = segment * segments.span; start < end; start += tile, turn ^= 1) {
    T x[kScanItems][kParts];
    T before[kParts];
    unrolled<kParts>([&]<int kI> {
      T sum = 0;
      unrolled<kScanItems>(
          [&]<int kK> { x[kK][kI] = sum += widened<T>(raw[kK].of[kI], scan.input.dtype); });
    });
    fetch_tile(start + tile);
    Packed<T, kParts> scanned;
    unrolled<kParts>([&]<int kI> {
      scanned.of[kI] = scan_lanes(x[kScanItems - 1][kI], across, kWarpSize);
      before[kI] = before_lane(scanned.of[kI], across, kWarpSize);
    });
    if (team_rank(0) >= kWarpSize - across) by_warp[turn][warp][own] = scanned;
    __syncthreads();
    T total[kParts] = {};
    TENSORAD_UNROLL_BY(4)
    for (int other = 0; other < kWarps; ++other) {
      const Packed<T, kParts> sums = by_warp[turn][other][own];
      unrolled<kParts>([&]<int kI> {
        if (other == warp) before[kI] += total[kI];
        total[kI] += sums.of[kI];
      });
    }
    unrolled<kParts>([&]<int kI> {
      before[kI] = static_cast<T>(carry[kI] + before[kI]);
      carry[kI] += total[kI];
    });
    unrolled<kScanItems>([&]<int kK> {
      unrolled<kParts>([&]<int kI> { x[kK][kI] += before[kI]; });
      if (!segments.only_totals && start + ahead + kK < end)
        store<S, S>(scan.output, offset(start + ahead + kK), 1, count, x[kK]);
    });
  }
  if (!segments.only_totals || threadIdx.x >= across) return;
  unrolled<kParts>([&]<int kI> {
    if (kI < count) segments.totals[(team * inner) + column + kI] = carry[kI];
  });
}

template <class S>
void scan_columns(const Context& context, const Scan& scan) {
  const Lines& lines = scan.lines;
  const int across = threads_for(divide_up(lines.inner, kChunk<S>), kWarpSize / 4);
  const int64_t blocks = lines.outer * divide_up(lines.inner, across * kChunk<S>);
  const int64_t tile = kColumnThreads / across * kScanItems;
  const int64_t tiles = divide_up(lines.width, tile);
  const int64_t wanted = blocks >= 96 ? 1 : 256 / blocks;
  const int64_t span = larger<int64_t>(divide_up(tiles, wanted), kLeastTiles) * tile;
  const int64_t count = divide_up(lines.width, span);
  auto* totals = context.allocate<double>(count > 1 ? lines.outer * count * lines.inner : 0);
  const auto launch = [&](bool only_totals) {
    launch_blocks(context, scan_columns_kernel<S>, blocks * count, kColumnThreads, scan,
                  Segments{count, span, totals, only_totals}, across);
  };
  if (count > 1) launch(true);
  launch(false);
}

template <class S>
void run_scan(const Context& context, const Scan& scan) {
  if (scan.lines.inner == 1) {
    scan_rows<S>(context, scan);
  } else {
    scan_columns<S>(context, scan);
  }
}

}  // namespace tensorad::cuda::tensor
