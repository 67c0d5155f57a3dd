// Matrix products for sm_80 and later. A block owns a tile, and each of its warps 64 x 32 of
// it. The factors come through a ring of stages.
#pragma once

#include "kernels/tensor/product_sums.cuh"

namespace tensorad::cuda::tensor {

template <Math kMath, int kTileHeight, int kTileWidth, bool kA, bool kB>
struct WarpTile {
  using S = StorageOf<kMath>;
  using A = FactorStage<S, kTileHeight, kA>;
  using B = FactorStage<S, kTileWidth, kB>;
  static constexpr int kHeight = kTileHeight;
  static constexpr int kWidth = kTileWidth;
  static constexpr int kAcross = kWidth / kWarpColumns;
  static constexpr int kThreads = kHeight / kWarpRows * kAcross * kWarpSize;
  static constexpr int kResident = sizeof(S) == 8 ? 1 : 2;
  // Some GPUs lend a block no more than 99 KiB.
  static constexpr int kStages = smaller<int>(4, (99 << 10) / (sizeof(A) + sizeof(B)));

  union Memory {
    struct {
      A a;
      B b;
    } stages[kStages];
    PatchStage<Real<S>> patches[kThreads / kWarpSize];
  };

  // Calls write(row, column, count, sums) for each chunk of the tile's first `rows` and `columns`.
  template <class FromA, class FromB, class Write>
  TENSORAD_INLINE static void multiply(FromA from_a, FromB from_b, int depth, int64_t rows,
                                       int64_t columns, Write write) {
    extern __shared__ __align__(16) char product_memory[];
    auto& memory = *reinterpret_cast<Memory*>(product_memory);
    const unsigned steps = divide_up(depth, kStageDepth<S>);
    const auto send_for = [&](unsigned step) {
      if (step < steps) {
        from_a.fill(memory.stages[step % kStages].a);
        from_b.fill(memory.stages[step % kStages].b);
      }
      asm volatile("cp.async.commit_group;");
    };
    TENSORAD_UNROLL_BY(1)
    for (int step = 0; step < kStages - 1; ++step) send_for(step);

    const int warp = threadIdx.x / kWarpSize;
    const int row = warp / kAcross * kWarpRows;
    const int column = warp % kAcross * kWarpColumns;
    const bool has_results = row < rows && column < columns;
    WarpSums<kMath, A, B> sums;
    for (unsigned step = 0; step < steps; ++step) {
      auto& stage = memory.stages[step % kStages];
      asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
      from_a.settle(stage.a);
      __syncthreads();  // this stage has arrived, and no warp still reads the one before
      send_for(step + kStages - 1);
      if (has_results) sums.add(stage.a, stage.b, row, column);
    }
    __syncthreads();
    auto& patch = memory.patches[warp];
    write_patches<S, kWarpRows / 16, 1>(
        rows - row, columns - column, patch,
        [&]<int kPatch> { sums.template place<kPatch>(patch); },
        [&](int i, int j, int count, Real<S>* chunk) { write(row + i, column + j, count, chunk); });
  }

  template <class Job>
  static void launch(const Context& context, void (*kernel)(Job), int64_t blocks, const Job& job) {
    cudaFuncAttributes built{};
    driver::check(cudaFuncGetAttributes(&built, kernel));
    if (built.ptxVersion < 80)
      fail(Fault::kDevice, "ops.product: matrix products need a build for sm_80 or later");
    launch_large(context, kernel, blocks, kThreads, sizeof(Memory), job);
  }
};

template <class Tile, bool kNormalises>
__global__ void __launch_bounds__(Tile::kThreads, Tile::kResident)
    warp_product_kernel(const __grid_constant__ SplitProduct<typename Tile::S> job) {
#if __CUDA_ARCH__ >= 800
  const auto task = job.task(blockIdx.x, Tile::kHeight, Tile::kWidth);
  const Product::Corner& at = task.corner;
  const auto from_a = [&] {
    if constexpr (kNormalises) {
      return NormalFiller<typename Tile::A, Tile::kThreads>(job, at.row, task.first, task.depth);
    } else {
      return StageFiller<typename Tile::A, Tile::kThreads>(job.a, at.sample, at.row, task.first,
                                                           task.depth);
    }
  };
  Tile::multiply(from_a(),
                 StageFiller<typename Tile::B, Tile::kThreads>(job.b, at.sample, at.column,
                                                               task.first, task.depth),
                 task.depth, job.a.lines - at.row, job.b.lines - at.column,
                 [&](int row, int column, int count, auto* sums) {
                   job.write(task.split, {at.sample, at.row + row, at.column + column}, count,
                             sums);
                 });
#endif
}

template <class S>
void multiply_by_warps(const Context& context, const Product& product, int processors) {
  constexpr int kSide = 128;
  const SplitProduct<S> job(context, product, kSide, kSide, 2 * processors);
  with_layouts<S>(job, [&]<bool kA, bool kB, bool kNormalises, Math kMath> {
    using Tile = WarpTile<kMath, kSide, kSide, kA, kB>;
    Tile::launch(context, warp_product_kernel<Tile, kNormalises>, job.tasks(), job);
  });
  job.total_partials(context);
}

}  // namespace tensorad::cuda::tensor
