// Scans along other axes on the GPU. A block walks down its columns, so memory is read once. If
// there are too few columns to fill the GPU, they are cut into segments, which a first launch
// totals: a lookback for each column costs more than reading twice.
#pragma once

#include "kernels/tensor/scan_lanes.cuh"

namespace tensorad::cuda::tensor {

inline constexpr int kMostAcross = 16;
// The rows that a thread has in a tile.
template <class S>
inline constexpr int kColumnItems = sizeof(S) > 2 ? 8 : 4;

// `totals` is [outer, segments, inner].
struct Segments {
  int64_t count, span;
  double* totals;
  bool only_totals;
};

// A block is a team, `across` chunks of columns wide. A thread's items are consecutive rows, and it
// fetches those of the next tile before it waits for this one's totals.
template <class S, class Count>
__global__ void __launch_bounds__(kBlockThreads, 2)
    scan_columns_kernel(const __grid_constant__ Scan scan, Segments segments, int across) {
  using T = Real<S>;
  constexpr int kParts = kChunk<S>;
  constexpr int kItems = kColumnItems<S>;
  __shared__ Packed<T, kParts> by_warp[2][kScanWarps][kMostAcross];
  const auto [outers, width, inner] = scan.lines;
  const int tile = kBlockThreads / across * kItems;
  int64_t outer = blockIdx.x;
  const int64_t first_column = take(outer, divide_up(inner, across * kParts)) * across * kParts;
  const int64_t segment = take(outer, segments.count);
  const int own = threadIdx.x & (across - 1);
  const int warp = threadIdx.x / kWarpSize;
  const int64_t column = first_column + (own * kParts);
  const int ahead = threadIdx.x / across * kItems;
  const int64_t step = scan.is_reversed ? -inner : inner;
  Count count{};
  if constexpr (std::same_as<Count, int>)
    count = static_cast<int>(smaller<int64_t>(kParts, inner - column));

  // The rows from the tile's start to the segment's end, and the place of this thread's first.
  const int64_t start = segment * segments.span;
  int64_t rows = smaller(segments.span, width - start);
  int64_t offset = (((outer * width) + scan.placed(start + ahead, width)) * inner) + column;
  const auto own_rows = [&](int64_t left) {
    return column < inner ? static_cast<int>(smaller<int64_t>(left - ahead, kItems)) : 0;
  };
  Raw<S, S> raw[kItems];
  const auto fetch_tile = [&](int64_t first, int items) {
    unrolled<kItems>([&]<int kK> {
      raw[kK] = kK < items ? fetch<S, S>(scan.input, first + (kK * step), 1, count) : Raw<S, S>{};
    });
  };
  fetch_tile(offset, own_rows(rows));
  const auto each_column = [&](auto body) {
    unrolled<kParts>([&]<int kI> {
      if (kI < count) body(kI);
    });
  };
  double carry[kParts] = {};
  double* totals = segments.totals + (outer * segments.count * inner) + column;
  const int64_t totalled = segments.only_totals || column >= inner ? 0 : segment;
  TENSORAD_UNROLL_BY(8)
  for (int64_t earlier = 0; earlier < totalled; ++earlier)
    each_column([&](int i) { carry[i] += totals[(earlier * inner) + i]; });
  // With two buffers, one barrier a tile keeps readers and writers apart.
  for (int turn = 0; rows > 0; turn ^= 1, rows -= tile, offset += tile * step) {
    T x[kItems][kParts];
    T before[kParts];
    unrolled<kParts>([&]<int kI> {
      T sum = 0;
      unrolled<kItems>(
          [&]<int kK> { x[kK][kI] = sum += widened<T>(raw[kK].of[kI], scan.input.dtype); });
    });
    fetch_tile(offset + (tile * step), own_rows(rows - tile));
    Packed<T, kParts> scanned;
    unrolled<kParts>([&]<int kI> {
      scanned.of[kI] = scan_lanes(x[kItems - 1][kI], across, kWarpSize);
      before[kI] = before_lane(scanned.of[kI], across, kWarpSize);
    });
    if (team_rank(0) >= kWarpSize - across) by_warp[turn][warp][own] = scanned;
    __syncthreads();
    T total[kParts] = {};
    TENSORAD_UNROLL_BY(4)
    for (int other = 0; other < kScanWarps; ++other) {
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
    const int items = segments.only_totals ? 0 : own_rows(rows);
    unrolled<kItems>([&]<int kK> {
      unrolled<kParts>([&]<int kI> { x[kK][kI] += before[kI]; });
      if (kK < items) store<S, S>(scan.output, offset + (kK * step), 1, count, x[kK]);
    });
  }
  if (segments.only_totals && ahead == 0 && column < inner)
    each_column([&](int i) { totals[(segment * inner) + i] = carry[i]; });
}

template <class S, class Count>
void scan_columns(const Context& context, const Scan& scan) {
  constexpr int64_t kEnoughBlocks = 96;
  constexpr int64_t kResidentBlocks = 264;
  constexpr int64_t kLeastTiles = 4;  // that are worth a second launch
  const Lines& lines = scan.lines;
  const int64_t chunks = divide_up(lines.inner, kChunk<S>);
  const bool is_wide = lines.outer * chunks >= 2 * kResidentBlocks * kMostAcross;
  const int across = threads_for(chunks, is_wide ? kMostAcross : kMostAcross / 2);
  const int64_t blocks = lines.outer * divide_up(chunks, across);
  const int64_t tile = kBlockThreads / across * kColumnItems<S>;
  const int64_t wanted = blocks >= kEnoughBlocks ? 1 : kResidentBlocks / blocks;
  const int64_t span = larger(divide_up(lines.width, tile * wanted), kLeastTiles) * tile;
  const int64_t count = divide_up(lines.width, span);
  double* totals =
      count > 1 ? context.allocate<double>(lines.outer * count * lines.inner) : nullptr;
  const auto launch = [&](bool only_totals) {
    launch_blocks(context, scan_columns_kernel<S, Count>, blocks * count, kBlockThreads, scan,
                  Segments{count, span, totals, only_totals}, across);
  };
  if (count > 1) launch(true);
  launch(false);
}

}  // namespace tensorad::cuda::tensor
