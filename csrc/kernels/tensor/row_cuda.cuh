// The GPU's Row. Its team is part of a warp, part of a block, a block or a cluster of blocks, and
// holds the row in registers: thread r has the steps r, r + threads, and so on. A row that is too
// wide for that, or strided, is streamed: each pass reads it again.
#pragma once

#include "kernels/tensor/row.h"

namespace tensorad::cuda::tensor {

inline constexpr int kMostThreads = 1024;
inline constexpr int kMostClusterBlocks = 16;  // only 8 are portable, so the GPU is asked

struct TeamShape {
  int threads;  // in one block; a power of two
  int blocks;
};

// Numbers of each series that a thread holds: half of its 64 registers in all, or a quarter if each
// needs an index of its own.
template <class S, class P, int kStep>
inline constexpr int kShare = (kStep > 1 ? 128 : 64) / sizeof(Real<S>) / P::kHeld;

// A step is kStep elements, aligned. With kStep 0 the row is streamed.
template <class S, class P, int kStep>
class Row : public RowBase<S, P> {
  using Base = RowBase<S, P>;
  using Base::job_;
  static constexpr bool kStreams = kStep == 0;
  static constexpr int kElements = kStreams ? 1 : kStep;
  static constexpr int kSteps = kShare<S, P, kStep> / kElements;
  using Index = std::conditional_t<kStreams, int64_t, int>;
  using Step = Packed<S, kElements>;

 public:
  using T = Real<S>;
  using V = T;

  struct At {
    Index first;
    int step, part;
  };

  TENSORAD_INLINE Row(const RowJob<P>& job, TeamShape shape)
      : Base(job),
        shape_(shape),
        rank_(((blockIdx.x % shape.blocks) * shape.threads) + (threadIdx.x & (shape.threads - 1))),
        team_((int64_t{blockIdx.x / shape.blocks} * (blockDim.x / shape.threads)) +
              (threadIdx.x / shape.threads)) {}

  // Only a team that adds up has several rows. Those of a block take as many turns, for its
  // barriers.
  TENSORAD_INLINE void run() {
    each_sum([&](int k, At at) { sum_of(k, at) = 0; });
    for (int64_t first = 0; first < job_.rows(); first += job_.teams) {
      has_row_ = team_ < job_.teams && first + team_ < job_.rows();
      width_ = has_row_ ? static_cast<Index>(job_.lines.width) : 0;
      this->go_to(has_row_ ? first + team_ : 0);
      P::run(*this);
      if constexpr (!P::kAddsUp) break;
    }
    if constexpr (!kStreams)
      each_sum([&](int k, At at) {
        job_.template partial<T>(k, team_)[at.first + at.part] = sum_of(k, at);
      });
    if (shape_.blocks > 1) sync_cluster();  // the others may still be reading this block's memory
  }

  template <int kI>
  TENSORAD_INLINE auto input() const {
    const Port& port = job_.inputs[kI];
    const S* data = static_cast<const S*>(port.data) + this->start_;
    if constexpr (kStreams) {
      return [&port, data, stride = job_.lines.inner](At at) {
        return widened<T>(data[at.first * stride], port.dtype);
      };
    } else {
      HeldInput held{{}, port.dtype};
      each_step(
          [&](At at) { held.steps[at.step] = *reinterpret_cast<const Step*>(data + at.first); });
      return held;
    }
  }

  template <int kI>
  TENSORAD_INLINE auto column() const {
    return [&port = job_.inputs[kI]](At at) {
      Step step{};
      if (port.data != nullptr)
        step = *reinterpret_cast<const Step*>(static_cast<const S*>(port.data) + at.first);
      return port.data != nullptr ? widened<T>(step.of[at.part], port.dtype)
                                  : static_cast<T>(port.constant);
    };
  }

  template <class Series>
  TENSORAD_INLINE auto hold(const Series& series) const {
    if constexpr (kStreams) {
      return series;
    } else {
      Held held{};
      each([&](At at) { held.of[at.step][at.part] = series(at); });
      return held;
    }
  }

  template <class Series>
  TENSORAD_INLINE T sum(const Series& series) {
    T sums[kElements] = {};
    if constexpr (kStreams) {
      LongSum<T> whole;
      each([&](At at) { whole.add(series(at)); });
      sums[0] = static_cast<T>(whole.total());
    } else {
      each([&](At at) { sums[at.part] += series(at); });
    }
    TENSORAD_UNROLL
    for (int i = 1; i < kElements; ++i) sums[0] += sums[i];
    return combined(sums[0], [](T a, T b) { return a + b; });
  }

  template <class Series>
  TENSORAD_INLINE T max(const Series& series) {
    T top = -kInfinity<T>;
    each([&](At at) { top = fmax(top, series(at)); });
    return combined(top, [](T a, T b) { return fmax(a, b); });
  }

  TENSORAD_INLINE auto is_target() const {
    return [target = this->target_](At at) { return at.first + at.part == target; };
  }

  template <int kK, class Series>
  TENSORAD_INLINE void write(const Series& series) const {
    const Port& port = job_.outputs[kK];
    if (port.data == nullptr) return;
    S* data = static_cast<S*>(port.data) + this->start_;
    each_step([&](At at) {
      Step step;
      each_part(at, [&](At own) { step.of[own.part] = narrowed<S>(series(own), port.dtype); });
      *reinterpret_cast<Step*>(data + (kStreams ? at.first * job_.lines.inner : at.first)) = step;
    });
  }

  template <int kK, class Series>
  TENSORAD_INLINE void add_up(const Series& series) const {
    if (job_.outputs[kK].data != nullptr) each([&](At at) { sum_of(kK, at) += series(at); });
  }

  template <int kK>
  TENSORAD_INLINE void give(T x) const {
    if (has_row_ && rank_ == 0) tensor::write<T>(job_.outputs[kK], this->row_, x);
  }

 private:
  struct HeldInput {
    Step steps[kSteps];
    Dtype dtype;

    TENSORAD_INLINE T operator()(At at) const {
      return widened<T>(steps[at.step].of[at.part], dtype);
    }
  };

  struct Held {
    T of[kSteps][kElements];

    TENSORAD_INLINE T operator()(At at) const { return of[at.step][at.part]; }
  };

  template <class Body>
  TENSORAD_INLINE void each_step(Body body) const {
    const int threads = shape_.threads * shape_.blocks;
    if constexpr (kStreams) {
      TENSORAD_UNROLL_BY(4)
      for (int64_t first = rank_; first < width_; first += threads) body(At{first, 0, 0});
    } else {
      TENSORAD_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        const int first = ((step * threads) + rank_) * kElements;
        if (first < width_) body(At{first, step, 0});
      }
    }
  }

  template <class Body>
  TENSORAD_INLINE static void each_part(At at, Body body) {
    TENSORAD_UNROLL
    for (at.part = 0; at.part < kElements; ++at.part) body(at);
  }

  template <class Body>
  TENSORAD_INLINE void each(Body body) const {
    each_step([&](At at) { each_part(at, body); });
  }

  // A thread's own sums over rows: in shared memory, or if the row is streamed, in the workspace.
  TENSORAD_INLINE T& sum_of(int output, At at) const {
    if constexpr (kStreams) {
      return job_.template partial<T>(output, team_)[at.first];
    } else {
      extern __shared__ __align__(16) char sums[];
      const int slot = ((output - 1) * kSteps) + at.step;
      return reinterpret_cast<Packed<T, kElements>*>(sums)[(slot * blockDim.x) + threadIdx.x]
          .of[at.part];
    }
  }

  template <class Body>
  TENSORAD_INLINE void each_sum(Body body) {
    if constexpr (P::kAddsUp) {
      width_ = team_ < job_.teams ? static_cast<Index>(job_.lines.width) : 0;
      TENSORAD_UNROLL
      for (int k = 1; k < static_cast<int>(std::tuple_size_v<decltype(P::kOutputs)>); ++k)
        each([&](At at) { body(k, at); });
    }
  }

  TENSORAD_INLINE static void sync_cluster() {
#if __CUDA_ARCH__ >= 900
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
#endif
  }

  // Over `count` neighbouring lanes, which all get the same bits.
  template <class Combine>
  TENSORAD_INLINE static T over_lanes(T x, int count, Combine combine) {
    TENSORAD_UNROLL
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      if (distance < count) x = combine(x, __shfl_xor_sync(kWholeWarp, x, distance));
    }
    return x;
  }

  // Calls take turns with two buffers, so one barrier a call keeps readers and writers apart.
  template <class Combine>
  TENSORAD_INLINE T combined(T x, Combine combine) {
    __shared__ T by_warp[2][kMostThreads / kWarpSize];
    x = over_lanes(x, shape_.threads, combine);
    if (shape_.threads <= kWarpSize) return x;
    turn_ ^= 1;
    const int warp = threadIdx.x / kWarpSize;
    const int warps = shape_.threads / kWarpSize;
    const T* own = &by_warp[turn_][(warp & -warps) + (team_rank(0) & (warps - 1))];
    if (team_rank(0) == 0) by_warp[turn_][warp] = x;
    if (shape_.blocks == 1) {
      __syncthreads();
      return over_lanes(*own, warps, combine);
    }
#if __CUDA_ARCH__ >= 900
    sync_cluster();
    const auto of_block = [&](int block) {
      return *static_cast<const T*>(__cluster_map_shared_rank(own, block));
    };
    x = of_block(0);
    for (int block = 1; block < shape_.blocks; ++block) x = combine(x, of_block(block));
#endif
    return over_lanes(x, warps, combine);
  }

  TeamShape shape_;
  int rank_;
  int64_t team_;
  Index width_ = 0;
  bool has_row_ = false;
  int turn_ = 0;
};

template <class S, class P, int kStep>
__global__ void __launch_bounds__(kMostThreads, 1)
    row_kernel(const __grid_constant__ RowJob<P> job, TeamShape shape) {
  Row<S, P, kStep>(job, shape).run();
}

inline int device_attribute(cudaDeviceAttr which) {
  int device = 0;
  int value = 0;
  driver::check(cudaGetDevice(&device));
  driver::check(cudaDeviceGetAttribute(&value, which, device));
  return value;
}

// How many clusters the GPU runs at once: none if it, or the code built for it, has none so large.
template <class Kernel>
int resident_clusters(Kernel kernel, const cudaLaunchConfig_t& config) {
  cudaFuncAttributes built{};
  driver::check(cudaFuncGetAttributes(&built, kernel));
  if (built.ptxVersion < 90) return 0;
  driver::check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  int count = 0;
  const cudaError_t status = cudaOccupancyMaxActiveClusters(&count, kernel, &config);
  if (status == cudaErrorInvalidClusterSize) {
    cudaGetLastError();  // clears it
    return 0;
  }
  driver::check(status);
  return count;
}

// False if this GPU, or the code built for it, cannot run such teams.
template <int kStep, class S, class P>
bool launch_rows(const Context& context, RowJob<P> job, TeamShape shape) {
  using T = Real<S>;
  if (shape.blocks > kMostClusterBlocks) return false;
  const auto kernel = row_kernel<S, P, kStep>;
  const int threads = larger(shape.threads, kBlockThreads);
  int shared_bytes = 0;
  if constexpr (P::kAddsUp && kStep > 0) {
    constexpr int kEach = (P::kOutputs.size() - 1) * kShare<S, P, kStep> * sizeof(T);
    const int most = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) - 1024;
    shared_bytes = kEach * threads;
    if (shared_bytes > most) return false;
    driver::check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                       smaller(kEach * kMostThreads, most)));
  }
  cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {static_cast<unsigned>(shape.blocks), 1, 1};
  cudaLaunchConfig_t config{dim3(shape.blocks),
                            dim3(threads),
                            static_cast<size_t>(shared_bytes),
                            static_cast<cudaStream_t>(context.stream),
                            &cluster,
                            shape.blocks > 1 ? 1U : 0U};
  const int clusters = shape.blocks > 1 ? resident_clusters(kernel, config) : 0;
  if (shape.blocks > 1 && clusters == 0) return false;
  job.teams = job.rows();
  if constexpr (P::kAddsUp) {
    constexpr int64_t kMostTurns = 256;  // a team's sums are not widened
    const int64_t resident = shape.blocks > 1 ? clusters
                                              : device_attribute(cudaDevAttrMultiProcessorCount) *
                                                    (kMostThreads / shape.threads);
    job.teams = smaller(job.rows(), resident * divide_up(job.rows(), resident * kMostTurns));
  }
  job.template allocate_partials<T>(context);
  config.gridDim = grid_of(divide_up(job.teams, threads / shape.threads) * shape.blocks);
  if (job.teams > 0) driver::check(cudaLaunchKernelEx(&config, kernel, job, shape));
  job.template total_partials<T>(context);
  return true;
}

template <class S, class P>
void run_rows(const Context& context, const RowJob<P>& job) {
  const Lines& lines = job.lines;
  bool is_aligned = lines.width % kChunk<S> == 0;
  for (const Port& port : job.inputs)
    is_aligned &= reinterpret_cast<uintptr_t>(port.data) % 16 == 0;
  if (lines.inner == 1) {
    // Even a narrow row has enough threads to read a cache line at once.
    const int64_t least = smaller<int64_t>(divide_up(lines.width, kChunk<S>), 8);
    const int all = threads_for(
        larger(divide_up(lines.width, is_aligned ? kShare<S, P, kChunk<S>> : kShare<S, P, 1>),
               least),
        1 << 20);
    const TeamShape shape{smaller(all, kMostThreads), larger(all / kMostThreads, 1)};
    if (is_aligned ? launch_rows<kChunk<S>, S>(context, job, shape)
                   : launch_rows<1, S>(context, job, shape))
      return;
  }
  // Strided rows lie side by side, so the fewer threads each has, the better they share sectors.
  constexpr int64_t kEnoughThreads = 1 << 16;
  const int64_t wanted =
      lines.inner == 1 ? kMostThreads : divide_up(kEnoughThreads, larger<int64_t>(job.rows(), 1));
  launch_rows<0, S>(context, job, {threads_for(smaller(wanted, lines.width), kMostThreads), 1});
}

}  // namespace tensorad::cuda::tensor
