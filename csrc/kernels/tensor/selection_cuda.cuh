// The GPU's top-k and partition.
#pragma once

#include <algorithm>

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

// The key of the last that is chosen among `count` ranks, a byte at a time. `equals` starts as the
// number to choose, and is left with how many of them have that key.
template <class Key, class RankAt>
TENSORAD_INLINE Key last_key(RankAt rank_at, int64_t count, int64_t& equals) {
  constexpr int kDigits = 256;
  __shared__ unsigned counts[kDigits];
  Key found = 0;
  Key known = 0;
  for (int shift = (8 * sizeof(Key)) - 8; shift >= 0; shift -= 8) {
    __syncthreads();  // the last byte's counts have been read
    if (threadIdx.x < kDigits) counts[threadIdx.x] = 0;
    __syncthreads();
    TENSORAD_UNROLL_BY(4)
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x) {
      const Key key = rank_at(i).key;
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

// A block puts the `chosen` best of `count` ranks into `kept`. Equal keys keep their order.
template <class Rank, class RankAt>
TENSORAD_INLINE void gather_best(RankAt rank_at, int64_t count, int64_t chosen, Rank* kept) {
  int64_t equals = chosen;
  const auto bar = last_key<decltype(Rank::key)>(rank_at, count, equals);
  int64_t next_better = 0;
  int64_t next_equal = chosen - equals;
  for (int64_t first = 0; first < count; first += blockDim.x) {
    const bool exists = first + threadIdx.x < count;
    const Rank own = exists ? rank_at(first + threadIdx.x) : Rank{};
    const bool is_better = exists && own.key < bar;
    const bool is_equal = exists && own.key == bar && next_equal < chosen;
    if (__syncthreads_or(is_better || is_equal) == 0) continue;
    const Tally better = tally(is_better);
    const Tally equal = tally(is_equal);
    if (is_better) kept[next_better + better.before] = own;
    if (is_equal && next_equal + equal.before < chosen) kept[next_equal + equal.before] = own;
    next_better += better.total;
    next_equal += equal.total;
  }
}

// If rows are few and long, a block first finds the best of each of a row's `parts` spans.
template <class S>
struct Shortlist {
  typename TopK<S>::Rank* ranks;  // [rows, parts, chosen]
  int64_t parts;
};

template <class S>
__global__ void __launch_bounds__(1024)
    shortlist_kernel(const __grid_constant__ TopK<S> job, Shortlist<S> list) {
  const int64_t row = blockIdx.x / list.parts;
  const int64_t part = blockIdx.x % list.parts;
  const int64_t first = job.length * part / list.parts;
  gather_best([&](int64_t i) { return job.rank(row, first + i); },
              (job.length * (part + 1) / list.parts) - first, job.chosen,
              list.ranks + (blockIdx.x * job.chosen));
}

// A block owns a row. It gathers the chosen into `room` ranks, a power of two, for a bitonic sort.
template <class S>
__global__ void __launch_bounds__(1024)
    top_by_radix_kernel(const __grid_constant__ TopK<S> job, Shortlist<S> list,
                        typename TopK<S>::Rank* ranks, int64_t room) {
  using Rank = typename TopK<S>::Rank;
  const int64_t row = blockIdx.x;
  Rank* kept = ranks + (row * room);
  const Rank none{~typename TopK<S>::Key{0}, job.length};
  const int64_t count = list.parts > 1 ? list.parts * job.chosen : job.length;
  gather_best(
      [&](int64_t i) { return list.parts > 1 ? list.ranks[(row * count) + i] : job.rank(row, i); },
      count, job.chosen, kept);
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
  using Rank = typename TopK<S>::Rank;
  // With sqrt(length / chosen) parts, the blocks of both launches have as much to read.
  const auto even = static_cast<int64_t>(std::sqrt(static_cast<double>(job.length / job.chosen)));
  Shortlist<S> list{nullptr,
                    larger<int64_t>(std::min({even, job.length >> 14, 512 / job.rows}), 1)};
  if (job.length / list.parts >= std::numeric_limits<unsigned>::max())
    fail(Fault::kValue, "ops.topk: a GPU cannot choose ", job.chosen, " of ", job.length);
  if (list.parts > 1) {
    list.ranks = context.allocate<Rank>(job.rows * list.parts * job.chosen);
    launch_blocks(context, shortlist_kernel<S>, job.rows * list.parts, 1024, job, list);
  }
  const auto room = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(job.chosen)));
  launch_blocks(context, top_by_radix_kernel<S>, job.rows, job.length > 8192 ? 1024 : kBlockThreads,
                job, list, context.allocate<Rank>(job.rows * room), room);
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
