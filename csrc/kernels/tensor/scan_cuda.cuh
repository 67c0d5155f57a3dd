// The GPU's scans. A team walks along its lines a tile at a time, so memory is read once. If there
// are too few lines to fill the GPU they are cut into segments, and a first launch totals those.
#pragma once

#include "kernels/tensor/scan.h"

namespace tensorad::cuda::tensor {

inline constexpr int kScanItems = 4;  // that a thread has in a tile
inline constexpr int kColumnThreads = 512;

// `totals` is [outer, segments, inner].
struct Segments {
  int64_t count, span;
  double* totals;
  bool only_totals;
};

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

// A team is `threads` lanes of a warp, and an item is a chunk of its row.
template <class S>
__global__ void __launch_bounds__(kBlockThreads)
    scan_rows_kernel(const __grid_constant__ Scan scan, Segments segments, int threads) {
  using T = Real<S>;
  const int64_t width = scan.lines.width;
  const int64_t chunks = divide_up(width, kChunk<S>);
  const int64_t team = ((int64_t{blockIdx.x} * kBlockThreads) + threadIdx.x) / threads;
  const int rank = threadIdx.x & (threads - 1);
  const int64_t row = team / segments.count;
  const int64_t segment = team - (row * segments.count);
  const bool has_row = row < scan.lines.outer;
  const int64_t end = has_row ? smaller(chunks, (segment + 1) * segments.span) : 0;

  double carry = 0;
  for (int64_t i = rank; has_row && !segments.only_totals && i < segment; i += threads)
    carry += segments.totals[team - segment + i];
  carry = __shfl_sync(kWholeWarp, scan_lanes(carry, 1, threads), threads - 1, threads);

  for (int64_t done = 0; done < segments.span; done += kScanItems * threads) {
    Raw<S, S> raw[kScanItems];
    int64_t offsets[kScanItems];
    int counts[kScanItems];
    TENSORAD_UNROLL
    for (int k = 0; k < kScanItems; ++k) {
      const int64_t item = (segment * segments.span) + done + (k * threads) + rank;
      const int64_t first = scan.placed(item, chunks) * kChunk<S>;
      offsets[k] = (row * width) + first;
      counts[k] = item < end ? static_cast<int>(smaller<int64_t>(kChunk<S>, width - first)) : 0;
      raw[k] = fetch<S, S>(scan.input, offsets[k], 1, counts[k]);
    }
    TENSORAD_UNROLL
    for (int k = 0; k < kScanItems; ++k) {
      T x[kChunk<S>];
      T sum = 0;
      const auto add = [&](int i) { x[i] = sum += widened<T>(raw[k].of[i], scan.input.dtype); };
      if (scan.is_reversed) {
        unrolled<kChunk<S>>([&]<int kI> { add(kChunk<S> - 1 - kI); });
      } else {
        unrolled<kChunk<S>>([&]<int kI> { add(kI); });
      }
      const T scanned = scan_lanes(sum, 1, threads);
      const auto before = static_cast<T>(carry + before_lane(scanned, 1, threads));
      carry += __shfl_sync(kWholeWarp, scanned, threads - 1, threads);
      unrolled<kChunk<S>>([&]<int kI> { x[kI] += before; });
      if (!segments.only_totals) store<S, S>(scan.output, offsets[k], 1, counts[k], x);
    }
  }
  if (segments.only_totals && has_row && rank == 0) segments.totals[team] = carry;
}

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

// Cuts `items` into whole tiles, for about `wanted` segments. launch(segments) starts the kernel.
template <class Launch>
void in_segments(const Context& context, const Lines& lines, int64_t items, int64_t tile,
                 int64_t wanted, Launch launch) {
  constexpr int64_t kLeastTiles = 8;
  const int64_t tiles = divide_up(items, tile);
  const int64_t span = smaller(larger(divide_up(tiles, wanted), kLeastTiles), tiles) * tile;
  Segments segments{divide_up(items, span), span, nullptr, false};
  if (segments.count > 1) {
    segments.totals = context.allocate<double>(lines.outer * segments.count * lines.inner);
    launch(Segments{segments.count, span, segments.totals, true});
  }
  launch(segments);
}

template <class S>
void run_scan(const Context& context, const Scan& scan) {
  const Lines& lines = scan.lines;
  if (lines.inner == 1) {
    const int64_t chunks = divide_up(lines.width, kChunk<S>);
    const int threads =
        threads_for(larger(divide_up(chunks, kScanItems), smaller<int64_t>(chunks, 8)), kWarpSize);
    const int64_t wanted = lines.outer >= 1024 ? 1 : 4096 / lines.outer;
    in_segments(context, lines, chunks, kScanItems * threads, wanted, [&](Segments segments) {
      launch_blocks(context, scan_rows_kernel<S>,
                    divide_up(lines.outer * segments.count * threads, kBlockThreads), kBlockThreads,
                    scan, segments, threads);
    });
    return;
  }
  const int across = threads_for(divide_up(lines.inner, kChunk<S>), kWarpSize / 4);
  const int64_t blocks = lines.outer * divide_up(lines.inner, across * kChunk<S>);
  const int64_t tile = kColumnThreads / across * kScanItems;
  in_segments(context, lines, lines.width, tile, blocks >= 96 ? 1 : 256 / blocks,
              [&](Segments segments) {
                launch_blocks(context, scan_columns_kernel<S>, blocks * segments.count,
                              kColumnThreads, scan, segments, across);
              });
}

}  // namespace tensorad::cuda::tensor
