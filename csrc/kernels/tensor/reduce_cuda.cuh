// The GPU's side of reduce.h. A block is a grid of threads, `across` the kept items and `down` the
// reduced ones. Neighbouring threads lie along the chunks.
#pragma once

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

template <bool kAlongRows, class S, class Reducer>
__global__ void __launch_bounds__(kBlockThreads)
    reduce_kernel(const __grid_constant__ Reduction<S, Reducer> job, int down,
                  int64_t kept_blocks) {
  constexpr int kItems = Reduction<S, Reducer>::kFirstResult == 1 ? 4 : 2;
  constexpr int kLanes = kAlongRows ? 1 : kParts<S>;
  const int across = kBlockThreads / down;
  const int rank = kAlongRows ? threadIdx.x % down : threadIdx.x / across;
  const int64_t split = blockIdx.x / kept_blocks;
  const int64_t item = ((blockIdx.x - (split * kept_blocks)) * across) +
                       (kAlongRows ? threadIdx.x / down : threadIdx.x % across);
  const bool has_item = item < job.kept.items;
  const auto own = job.kept.at(has_item ? item : 0);
  const int64_t* stride = kAlongRows ? job.reduced.strides[0] : job.kept.strides[0];
  const int64_t begin = (split * job.span) + rank;
  const int64_t end = has_item ? smaller(job.reduced.items, (split + 1) * job.span) : 0;

  typename Reducer::Lane lanes[kLanes];
  Real<S> count = 0;
  for (int64_t first = begin; first < end; first += kItems * down) {
    typename Reduction<S, Reducer>::At at[kItems];
    Fetched<S, Reducer> fetched[kItems];
    TENSORAD_UNROLL
    for (int i = 0; i < kItems; ++i) {
      at[i] = own + job.reduced.at(first + (i * down));
      if (first + (i * down) >= end) at[i].count = 0;
      job.ports.start(at[i], stride, fetched[i]);
    }
    TENSORAD_UNROLL
    for (int i = 0; i < kItems; ++i) {
      job.ports.finish(at[i], stride, fetched[i], [&](int part, const auto* in, auto* out) {
        job.reducer.add(lanes[kAlongRows ? 0 : part], in, out, part < at[i].count, count + part);
      });
      count += kParts<S>;
    }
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
  constexpr int64_t kEnoughBlocks = 4096;
  constexpr int64_t kShortestRun = 16;  // of a thread's items, if they are split at all
  constexpr int64_t kLongestRun = 1024;
  int down =
      threads_for(divide_up(job.reduced.items, kAlongRows ? 4 : kShortestRun), kBlockThreads);
  if (!kAlongRows) down = smaller(down, kBlockThreads / threads_for(job.kept.items, kWarpSize));
  const int64_t kept_blocks = divide_up(job.kept.items, kBlockThreads / down);
  const int64_t run = divide_up(job.reduced.items, down * divide_up(kEnoughBlocks, kept_blocks));
  job.split(context, down * smaller(divide_up(larger(run, kShortestRun), 4) * 4, kLongestRun));
  launch_blocks(context, reduce_kernel<kAlongRows, S, Reducer>, kept_blocks * job.splits,
                kBlockThreads, job, down, kept_blocks);
  if (job.splits == 1) return;
  const int across = threads_for(job.elements(), kWarpSize);
  launch_blocks(context, merge_splits_kernel<S, Reducer>, divide_up(job.elements(), across),
                kBlockThreads, job, across);
}

}  // namespace tensorad::cuda::tensor
