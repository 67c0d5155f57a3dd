// The GPU's side of reduce.h. A block is a grid of threads, `across` the kept items and `down` the
// reduced ones. Neighbouring threads lie along the chunks.
#pragma once

#include <algorithm>
#include <bit>

namespace tensorad::cuda::tensor {

// The least power of two from `count` on, but at most `most`.
inline int threads_for(int64_t count, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(smaller<int64_t>(count, most))));
}

// Merges the totals of `count` threads that are `spacing` apart. The first of them gets the result.
template <class Reducer>
TENSORAD_INLINE auto merge_threads(typename Reducer::Total total, int spacing, int count) {
  __shared__ typename Reducer::Total exchange[kBlockThreads];
  const int end = spacing * count;
  TENSORAD_UNROLL_BY(1)
  for (int distance = spacing; distance < smaller(end, kWarpSize); distance *= 2) {
    auto other = total;
    TENSORAD_UNROLL
    for (double& x : other.of) x = __shfl_xor_sync(kWholeWarp, x, distance);
    total = Reducer::merge(total, other);
  }
  const int gap = larger(spacing, kWarpSize);
  if (end <= gap) return total;
  __syncthreads();  // an earlier call may still be reading
  exchange[threadIdx.x] = total;
  __syncthreads();
  if (threadIdx.x % end >= spacing) return total;
  TENSORAD_UNROLL_BY(1)
  for (int distance = gap; distance < end; distance += gap)
    total = Reducer::merge(total, exchange[threadIdx.x + distance]);
  return total;
}

template <class At>
struct ReductionGrid {
  int down;
  int64_t kept_blocks;
  At step;  // from a thread's item to its next, if the reduced axes are one
};

// With kIsWhole, all chunks are Whole and the reduced axes are one. Left alone, the compiler gives
// gradients so many registers that one block fills a processor.
template <bool kAlongRows, bool kIsWhole, class S, class Reducer>
__global__ void __launch_bounds__(kBlockThreads, Reducer::kOutputs > 0 ? 2 : 0)
    reduce_kernel(const __grid_constant__ Reduction<S, Reducer> job,
                  const __grid_constant__ ReductionGrid<typename Reduction<S, Reducer>::At> grid) {
  constexpr int kMoved = Reduction<S, Reducer>::kFirstResult;
  constexpr int kItems = kMoved == 1 ? 4 : kIsWhole && kMoved <= 5 && sizeof(S) > 2 ? 3 : 2;
  constexpr int kLanes = kAlongRows ? 1 : kParts<S>;
  const int down = grid.down;
  const int across = kBlockThreads / down;
  const int rank = kAlongRows ? threadIdx.x % down : threadIdx.x / across;
  const int64_t split = blockIdx.x / grid.kept_blocks;
  const int64_t item = ((blockIdx.x - (split * grid.kept_blocks)) * across) +
                       (kAlongRows ? threadIdx.x / down : threadIdx.x % across);
  const bool has_item = item < job.kept.items;
  const auto own = job.kept.at(has_item ? item : 0);
  const int64_t* stride = kAlongRows ? job.reduced.strides[0] : job.kept.strides[0];
  const int64_t begin = (split * job.span) + rank;
  const auto left = static_cast<int>(smaller(job.reduced.items, (split + 1) * job.span) - begin);
  const int items = has_item ? (left + down - 1) / down : 0;
  auto next = job.reduced.rank == 1 ? own + job.reduced.at(begin) : own;

  // As soon as an item is added, its registers wait for another.
  InFlight<S, Reducer, std::conditional_t<kIsWhole, Whole<S>, int>> slots[kItems];
  const auto start = [&](auto& slot, int number) {
    if (number >= items) return;
    if (!kIsWhole && (job.reduced.rank > 1 || (kAlongRows && number == items - 1)))
      next = own + job.reduced.at(begin + (number * down));
    slot.start(job.ports, stride, next);
    unrolled<kMoved>([&]<int kK> { next.offset[kK] += grid.step.offset[kK]; });
  };
  unrolled<kItems>([&]<int kI> { start(slots[kI], kI); });
  typename Reducer::Lane lanes[kLanes];
  Real<S> count = 0;
  for (int first = 0; first < items; first += kItems, count += kItems * kParts<S>) {
    unrolled<kItems>([&]<int kI> {
      if (kI > 0 && first + kI >= items) return;
      slots[kI].finish(job.ports, stride, [&](int part, bool is_live, const auto* in, auto* out) {
        job.reducer.add(lanes[kAlongRows ? 0 : part], in, out, is_live,
                        count + ((kI * kParts<S>)+part));
      });
      start(slots[kI], first + kI + kItems);
    });
  }

  const auto place = [&](int64_t number) {
    const int64_t reduced_item = begin + (number / kParts<S> * down);
    return kAlongRows ? (reduced_item * kParts<S>)+(number % kParts<S>) : reduced_item;
  };
  TENSORAD_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    const auto total = merge_threads<Reducer>(job.reducer.close(lanes[i], 0, place),
                                              kAlongRows ? 1 : across, down);
    if (has_item && rank == 0 && i < own.count) job.put(split, item, own, i, total);
  }
}

// Threads lie across the elements and down their splits.
template <class S, class Reducer>
__global__ void __launch_bounds__(kBlockThreads)
    merge_splits_kernel(const __grid_constant__ Reduction<S, Reducer> job, int across) {
  const int down = kBlockThreads / across;
  const int64_t element = (int64_t{blockIdx.x} * across) + (threadIdx.x % across);
  const auto at = job.kept.at(smaller(element / job.kept.step, job.kept.items - 1));
  const int i = static_cast<int>(element % job.kept.step);
  const bool exists = element < job.elements() && i < at.count;
  const auto total = merge_threads<Reducer>(
      job.gathered(element, threadIdx.x / across, exists ? job.splits : 0, down), across, down);
  if (exists && threadIdx.x < across) job.finish(at, i, total);
}

template <bool kAlongRows, class S, class Reducer>
void run_reduction(const Context& context, Reduction<S, Reducer>& job) {
  constexpr int64_t kEnoughBlocks = 528;  // four to each processor of an H100
  constexpr int64_t kShortestRun = 16;    // of a thread's items, if they are split at all
  constexpr int64_t kLongestRun = 1024;
  int down =
      threads_for(divide_up(job.reduced.items, kAlongRows ? 4 : kShortestRun), kBlockThreads);
  if (kAlongRows) {
    // Merging is dear, so a row gets few threads, unless the GPU would then have room.
    const int64_t few = std::clamp<int64_t>(job.reduced.items / 32, 8, 2 * kWarpSize);
    down = threads_for(larger(few, kEnoughBlocks * kBlockThreads / job.kept.items / 2), down);
  } else {
    down = smaller(down, kBlockThreads / threads_for(job.kept.items, kWarpSize));
  }
  const int64_t kept_blocks = divide_up(job.kept.items, kBlockThreads / down);
  const int64_t wanted_splits = larger<int64_t>(
      smaller(kEnoughBlocks / kept_blocks, job.reduced.items / (down * kShortestRun)), 1);
  const int64_t run = larger<int64_t>(divide_up(job.reduced.items, down * wanted_splits), 1);
  job.split(context, down * smaller(divide_up(run, 4) * 4, kLongestRun));
  const bool is_whole =
      job.reduced.rank == 1 && (kAlongRows ? has_whole_chunks(job.ports, job.reduced, &job.kept)
                                           : has_whole_chunks(job.ports, job.kept, &job.reduced));
  ReductionGrid<typename Reduction<S, Reducer>::At> grid{down, kept_blocks};
  for (int i = 0; i < job.kOperands; ++i)
    grid.step.offset[i] = job.reduced.strides[0][i] * job.reduced.step * down;
  launch_blocks(context,
                is_whole ? reduce_kernel<kAlongRows, true, S, Reducer>
                         : reduce_kernel<kAlongRows, false, S, Reducer>,
                kept_blocks * job.splits, kBlockThreads, job, grid);
  if (job.splits == 1) return;
  const int across = threads_for(
      job.elements(), kBlockThreads / threads_for(divide_up(job.splits, 8), kBlockThreads));
  launch_blocks(context, merge_splits_kernel<S, Reducer>, divide_up(job.elements(), across),
                kBlockThreads, job, across);
}

}  // namespace tensorad::cuda::tensor
