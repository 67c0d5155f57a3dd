// The GPU's top-k and partition.
#pragma once

#include "kernels/tensor/selection.h"

namespace tensorad::cuda::tensor {

struct Tally {
  int before, total;
};

// How many threads of the block have the flag: of those before this one, and of all.
TENSORAD_INLINE Tally tally(bool flag) {
  __shared__ int by_warp[kWarpSize];
  const unsigned votes = __ballot_sync(kWholeWarp, flag);
  const int warp = threadIdx.x / kWarpSize;
  __syncthreads();  // an earlier call may still be reading
  if (team_rank(0) == 0) by_warp[warp] = __popc(votes);
  __syncthreads();
  const int own = team_rank(0) < blockDim.x / kWarpSize ? by_warp[team_rank(0)] : 0;
  return {team_sum(team_rank(0) < warp ? own : 0) + __popc(votes & ((1U << team_rank(0)) - 1)),
          team_sum(own)};
}

// For little work: `threads` lanes share a row, and each round finds the next in rank.
template <class S>
__global__ void __launch_bounds__(kBlockThreads)
    top_by_rounds_kernel(const __grid_constant__ TopK<S> job, int threads) {
  using Rank = typename TopK<S>::Rank;
  const int64_t row = ((int64_t{blockIdx.x} * kBlockThreads) + threadIdx.x) / threads;
  const int own = threadIdx.x & (threads - 1);
  Rank last{0, -1};
  for (int64_t k = 0; k < job.chosen; ++k) {
    Rank best{~typename TopK<S>::Key{0}, job.length};
    for (int64_t i = own; row < job.rows && i < job.length; i += threads) {
      if (const Rank rank = job.rank(row, i); last < rank && rank < best) best = rank;
    }
    for (int distance = 1; distance < threads; distance *= 2) {
      const Rank other{__shfl_xor_sync(kWholeWarp, best.key, distance),
                       __shfl_xor_sync(kWholeWarp, best.index, distance)};
      if (other < best) best = other;
    }
    if (own == 0 && row < job.rows) job.move(row, best.index, k);
    last = best;
  }
}

// The key of the last element that is chosen, a byte at a time. `equals` is left with how many of
// that key are chosen.
template <class S>
TENSORAD_INLINE auto last_key(const TopK<S>& job, int64_t row, int64_t& equals) {
  using Key = typename TopK<S>::Key;
  constexpr int kDigits = 256;
  __shared__ unsigned counts[kDigits];
  Key found = 0;
  Key known = 0;
  equals = job.chosen;
  for (int shift = (8 * sizeof(Key)) - 8; shift >= 0; shift -= 8) {
    __syncthreads();  // the last byte's counts have been read
    if (threadIdx.x < kDigits) counts[threadIdx.x] = 0;
    __syncthreads();
    TENSORAD_UNROLL_BY(4)
    for (int64_t i = threadIdx.x; i < job.length; i += blockDim.x) {
      const Key key = job.rank(row, i).key;
      if ((key & known) == found) atomicAdd(counts + ((key >> shift) & (kDigits - 1)), 1U);
    }
    __syncthreads();
    Key digit = 0;
    for (; counts[digit] < equals; ++digit) equals -= counts[digit];
    found |= digit << shift;
    known |= Key{kDigits - 1} << shift;
  }
  return found;
}

// A block owns a row. It gathers the chosen into `room` ranks, a power of two, for a bitonic sort.
template <class S>
__global__ void __launch_bounds__(1024)
    top_by_radix_kernel(const __grid_constant__ TopK<S> job, typename TopK<S>::Rank* ranks,
                        int64_t room) {
  using Rank = typename TopK<S>::Rank;
  const int64_t row = blockIdx.x;
  Rank* kept = ranks + (row * room);
  const Rank none{~typename TopK<S>::Key{0}, job.length};
  int64_t equals = 0;
  const auto bar = last_key(job, row, equals);
  int64_t next_better = 0;
  int64_t next_equal = job.chosen - equals;
  for (int64_t first = 0; first < job.length; first += blockDim.x) {
    const bool exists = first + threadIdx.x < job.length;
    const Rank own = exists ? job.rank(row, first + threadIdx.x) : none;
    if (__syncthreads_or(exists && own.key <= bar) == 0) continue;
    const Tally better = tally(own.key < bar);
    const Tally equal = tally(exists && own.key == bar);
    if (own.key < bar) kept[next_better + better.before] = own;
    if (exists && own.key == bar && next_equal + equal.before < job.chosen)
      kept[next_equal + equal.before] = own;
    next_better += better.total;
    next_equal += equal.total;
  }
  for (int64_t k = job.chosen + threadIdx.x; k < room; k += blockDim.x) kept[k] = none;
  for (int64_t size = 2; size <= room; size *= 2) {
    for (int64_t gap = size / 2; gap > 0; gap /= 2) {
      __syncthreads();
      for (int64_t pair = threadIdx.x; pair < room / 2; pair += blockDim.x) {
        const int64_t low = (2 * pair) - (pair & (gap - 1));
        const Rank a = kept[low];
        const Rank b = kept[low + gap];
        if ((b < a) != ((low & size) == 0)) continue;
        kept[low] = b;
        kept[low + gap] = a;
      }
    }
  }
  __syncthreads();
  for (int64_t k = threadIdx.x; k < job.chosen; k += blockDim.x) job.move(row, kept[k].index, k);
}

template <class S>
void run_top(const Context& context, const TopK<S>& job) {
  if (job.length * job.chosen <= 1 << 14) {
    const int threads = threads_for(divide_up(job.length, 4), kWarpSize);
    launch_blocks(context, top_by_rounds_kernel<S>, divide_up(job.rows * threads, kBlockThreads),
                  kBlockThreads, job, threads);
    return;
  }
  const auto room = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(job.chosen)));
  launch_blocks(context, top_by_radix_kernel<S>, job.rows, job.length > 8192 ? 1024 : kBlockThreads,
                job, context.allocate<typename TopK<S>::Rank>(job.rows * room), room);
}

// A block owns a span. The first launch counts, and the second moves.
template <class S>
__global__ void __launch_bounds__(kBlockThreads)
    partition_kernel(const __grid_constant__ Partition<S> job, bool moves) {
  const int64_t row = blockIdx.x / job.parts;
  const int64_t part = blockIdx.x % job.parts;
  const int64_t end = smaller(job.length, (part + 1) * job.span);
  const Real<S> pivot = read_or_constant<S>(job.pivots, row);
  int64_t before = 0;
  int64_t total = 0;
  for (int64_t other = team_rank(0); moves && other < job.parts; other += kWarpSize) {
    total += job.counts[(row * job.parts) + other];
    before += other < part ? job.counts[(row * job.parts) + other] : 0;
  }
  before = team_sum(before);
  total = team_sum(total);
  for (int64_t first = part * job.span; first < end; first += kBlockThreads) {
    const int64_t i = first + threadIdx.x;
    const bool is_below = i < end && job.at(row, i) < pivot;
    const Tally below = moves ? tally(is_below) : Tally{0, __syncthreads_count(is_below)};
    if (moves && i < end)
      job.move(row, i, is_below ? before + below.before : total + i - before - below.before);
    before += below.total;
  }
  if (threadIdx.x != 0) return;
  if (!moves) job.counts[blockIdx.x] = before;
  if (moves && part == 0) job.below[row] = total;
}

template <class S>
void run_partition(const Context& context, Partition<S> job) {
  job.split(context, 1024);
  for (const bool moves : {false, true})
    launch_blocks(context, partition_kernel<S>, job.rows * job.parts, kBlockThreads, job, moves);
}

}  // namespace tensorad::cuda::tensor
