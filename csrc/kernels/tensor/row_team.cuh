// Combines numbers over the threads of a row's team, which all get the same bits.
#pragma once

#include <array>
#include <cuda/ptx>

#include "kernels/tensor/storage.h"

namespace tensorad::cuda::tensor {

inline constexpr int kMostThreads = 1024;
inline constexpr int kMostClusterBlocks = 16;  // only 8 are portable, so the GPU is asked

struct TeamShape {
  int threads;  // in one block; a power of two
  int blocks;
};

// Calls take turns with two buffers, so one barrier a call keeps readers and writers apart.
template <class T, bool kMayBeCluster>
class RowTeam {
  static constexpr int kMostAtOnce = 4;

 public:
  TENSORAD_INLINE explicit RowTeam(TeamShape shape) : shape_(shape) {
#if __CUDA_ARCH__ >= 900
    if (!kMayBeCluster || shape.blocks == 1) return;
    if (threadIdx.x == 0) {  // an instruction for each, which is how synccheck counts barriers
      ::cuda::ptx::mbarrier_init(&mailbox().arrived[0], 1);
      ::cuda::ptx::mbarrier_init(&mailbox().arrived[1], 1);
    }
    ::cuda::ptx::fence_mbarrier_init(::cuda::ptx::sem_release, ::cuda::ptx::scope_cluster);
    __cluster_barrier_arrive_relaxed();
#endif
  }

  template <size_t kCount, class Combine>
  TENSORAD_INLINE std::array<T, kCount> combined(std::array<T, kCount> x, Combine combine) {
    static_assert(kCount <= kMostAtOnce);
    if (shape_.threads < kWarpSize) {
      for (int distance = 1; distance < shape_.threads; distance *= 2)
        exchange(x, distance, true, combine);
      return x;
    }
    over_lanes(x, kWarpSize, combine);
    if (shape_.threads == kWarpSize) return x;
    const int warp = threadIdx.x / kWarpSize;
    const int warps = shape_.threads / kWarpSize;
    auto& by_warp = mailbox().by_warp[calls_ % 2];
    if (team_rank(0) == 0) unrolled<kCount>([&]<int kI> { by_warp[kI][warp] = x[kI]; });
    __syncthreads();
    unrolled<kCount>(
        [&]<int kI> { x[kI] = by_warp[kI][(warp & -warps) + (team_rank(0) & (warps - 1))]; });
    over_lanes(x, warps, combine);
    if (kMayBeCluster && shape_.blocks > 1) over_cluster(x, combine);
    ++calls_;
    return x;
  }

 private:
  struct Mailbox {
    uint64_t arrived[2];
    T by_warp[2][kMostAtOnce][kMostThreads / kWarpSize];
    T by_block[2][kMostAtOnce][kMostClusterBlocks];
  };

  TENSORAD_INLINE static Mailbox& mailbox() {
    __shared__ Mailbox own;
    return own;
  }

  template <size_t kCount, class Combine>
  TENSORAD_INLINE static void exchange(std::array<T, kCount>& x, int distance, bool counts,
                                       Combine combine) {
    unrolled<kCount>([&]<int kI> {
      const T both = combine(x[kI], __shfl_xor_sync(kWholeWarp, x[kI], distance));
      if (counts) x[kI] = both;
    });
  }

  // Over `count` neighbouring lanes, without a branch.
  template <size_t kCount, class Combine>
  TENSORAD_INLINE static void over_lanes(std::array<T, kCount>& x, int count, Combine combine) {
    TENSORAD_UNROLL
    for (int distance = 1; distance < kWarpSize; distance *= 2)
      exchange(x, distance, distance < count, combine);
  }

  // Thread b posts its block's numbers to block b. A barrier of the cluster would also wait for
  // all stores to global memory.
  template <size_t kCount, class Combine>
  TENSORAD_INLINE void over_cluster([[maybe_unused]] std::array<T, kCount>& x,
                                    [[maybe_unused]] Combine combine) const {
#if __CUDA_ARCH__ >= 900
    namespace ptx = ::cuda::ptx;
    uint64_t* arrived = &mailbox().arrived[calls_ % 2];
    auto& by_block = mailbox().by_block[calls_ % 2];
    if (calls_ == 0) __cluster_barrier_wait();  // until every mailbox is open
    if (threadIdx.x == 0) {
      ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, arrived,
                                     shape_.blocks * kCount * sizeof(T));
    }
    if (threadIdx.x < shape_.blocks) {
      const auto theirs = [&]<class X>(X* own) {
        return static_cast<X*>(__cluster_map_shared_rank(own, threadIdx.x));
      };
      unrolled<kCount>([&]<int kI> {
        ptx::st_async(theirs(&by_block[kI][__clusterRelativeBlockRank()]), x[kI], theirs(arrived));
      });
    }
    while (!ptx::mbarrier_try_wait_parity(ptx::sem_acquire, ptx::scope_cluster, arrived,
                                          calls_ / 2 % 2)) {
    }
    unrolled<kCount>([&]<int kI> { x[kI] = by_block[kI][team_rank(0) & (shape_.blocks - 1)]; });
    over_lanes(x, shape_.blocks, combine);
#endif
  }

  TeamShape shape_;
  unsigned calls_ = 0;
};

}  // namespace tensorad::cuda::tensor
