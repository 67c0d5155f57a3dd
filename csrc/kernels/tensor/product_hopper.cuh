// Products of halves on sm_90a. A block stays on its processor, and takes tiles of 128 x 256 in
// turn. One thread has the copy engine fill a ring of stages, and two warpgroups multiply 64 rows
// each.
#pragma once

#include <cuda.h>

#include <cuda/ptx>

#include "kernels/tensor/warpgroup.cuh"

namespace tensorad::cuda::tensor {

inline constexpr int kGroupThreads = 4 * kWarpSize;
inline constexpr int kHopperHeight = 2 * kBoxSide;
inline constexpr int kHopperWidth = 4 * kBoxSide;
inline constexpr int kHopperStages = 4;

struct HopperMemory {
  struct {
    Box a[kHopperHeight / kBoxSide], b[kHopperWidth / kBoxSide];
  } stages[kHopperStages];
  PatchStage<float> patches[2 * kGroupThreads / kWarpSize];
};

template <bool kDeep>
TENSORAD_INLINE void send_for_box(Box& box, const CUtensorMap& map, const Factor& x, int64_t sample,
                                  int64_t line, int64_t k, uint64_t& arrived) {
  const auto along = static_cast<int>(kDeep ? k : line);
  const auto down = static_cast<int>(kDeep ? line : k);
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.tile.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(shared_address(&box)),
      "l"(&map), "r"(along), "r"(down), "r"(x.batch_stride == 0 ? 0 : static_cast<int>(sample)),
      "r"(shared_address(&arrived))
      : "memory");
}

template <bool kA, bool kB, Dtype kHalf>
__global__ void __launch_bounds__(3 * kGroupThreads, 1)
    hopper_product_kernel(const __grid_constant__ SplitProduct<Half> job,
                          const __grid_constant__ CUtensorMap a_map,
                          const __grid_constant__ CUtensorMap b_map) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  namespace ptx = ::cuda::ptx;
  __shared__ uint64_t filled[kHopperStages], emptied[kHopperStages];
  extern __shared__ __align__(16) char product_memory[];
  auto& memory = *reinterpret_cast<HopperMemory*>(
      product_memory + (-shared_address(product_memory) % alignof(HopperMemory)));
  if (threadIdx.x < kHopperStages) {
    ptx::mbarrier_init(&filled[threadIdx.x], 1);
    ptx::mbarrier_init(&emptied[threadIdx.x], 2 * kGroupThreads / kWarpSize);
    ptx::fence_proxy_async();
  }
  __syncthreads();

  unsigned turn = 0;  // counts the stages of all tasks
  const auto wait = [&](uint64_t* barriers, unsigned lap) {
    while (!ptx::mbarrier_try_wait_parity(&barriers[turn % kHopperStages], lap % 2)) {
    }
  };
  const auto task_of = [&](int64_t number) {
    return job.task(number, kHopperHeight, kHopperWidth, kBoxSide);
  };
  if (threadIdx.x < kGroupThreads) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 56;");
    for (int64_t number = blockIdx.x; threadIdx.x == 0 && number < job.tasks();
         number += gridDim.x) {
      const auto task = task_of(number);
      const Product::Corner& at = task.corner;
      for (int step = 0; step < task.steps; ++step, ++turn) {
        wait(emptied, (turn / kHopperStages) + 1);  // the lap before the first counts as over
        auto& stage = memory.stages[turn % kHopperStages];
        uint64_t& arrived = filled[turn % kHopperStages];
        ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared,
                                       &arrived, sizeof(stage));
        const int64_t k = task.first + (int64_t{step} * kBoxSide);
        unrolled<kHopperHeight / kBoxSide>([&]<int kI> {
          send_for_box<kA>(stage.a[kI], a_map, job.a, at.sample, at.row + (kI * kBoxSide), k,
                           arrived);
        });
        unrolled<kHopperWidth / kBoxSide>([&]<int kI> {
          send_for_box<kB>(stage.b[kI], b_map, job.b, at.sample, at.column + (kI * kBoxSide), k,
                           arrived);
        });
      }
    }
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 224;");
    const int warp = __shfl_sync(kWholeWarp, (threadIdx.x - kGroupThreads) / kWarpSize, 0);
    const auto release_last = [&] {
      if (team_rank(0) == 0) ptx::mbarrier_arrive(&emptied[(turn - 1) % kHopperStages]);
    };
    float sums[128] = {};
    for (int64_t number = blockIdx.x; number < job.tasks(); number += gridDim.x) {
      const auto task = task_of(number);
      for (int step = 0; step < task.steps; ++step, ++turn) {
        wait(filled, turn / kHopperStages);
        const auto& stage = memory.stages[turn % kHopperStages];
        pin_sums(sums);
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
        unrolled<kBoxSide / 16>([&]<int kPart> {
          start_product<kHalf, kA, kB>(sums, described<kA>(&stage.a[warp / 4], kPart),
                                       described<kB>(stage.b, kPart), step + kPart > 0);
        });
        asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
        asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
        if (step > 0) release_last();
      }
      asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
      pin_sums(sums);
      release_last();
      const Product::Corner& at = task.corner;
      unrolled<kHopperWidth / 32>([&]<int kPatch> {
        write_patch(job, task.split, {at.sample, at.row + (16 * warp), at.column + (32 * kPatch)},
                    sums + (kPatch * kPatchSums), memory.patches[warp]);
      });
    }
  }
#endif
}

// For the copy engine, which fills with zeros beyond the factor.
inline CUtensorMap map_of(const Factor& x, const Product& job) {
  static const auto encode = [] {
    void* address = nullptr;
    driver::check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &address, 12000,
                                                   cudaEnableDefault));
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(address);
  }();
  const bool deep = x.runs_deep();
  const cuuint64_t pitch = (deep ? x.line_stride : x.depth_stride) * sizeof(Half);
  const cuuint64_t sizes[] = {static_cast<cuuint64_t>(deep ? job.depth : x.lines),
                              static_cast<cuuint64_t>(deep ? x.lines : job.depth),
                              static_cast<cuuint64_t>(x.batch_stride == 0 ? 1 : job.batch)};
  const cuuint64_t strides[] = {pitch, x.batch_stride == 0 ? pitch : x.batch_stride * sizeof(Half)};
  const cuuint32_t box[] = {kBoxSide, kBoxSide, 1};
  const cuuint32_t steps[] = {1, 1, 1};
  CUtensorMap map;
  const CUresult status =
      encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 3, x.port.data, sizes, strides, box, steps,
             CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    fail(Fault::kDevice, "ops.product: the driver refused a tensor map, with code ",
         static_cast<int>(status));
  return map;
}

// Only a kernel that was built for sm_90a has a body, and so registers for the sums.
inline bool has_hopper_products() {
  cudaFuncAttributes built{};
  driver::check(cudaFuncGetAttributes(&built, hopper_product_kernel<true, true, Dtype::kFloat16>));
  return built.numRegs > 128;
}

inline void multiply_on_hopper(const Context& context, const Product& product, int processors) {
  const SplitProduct<Half> job(context, product, kHopperHeight, kHopperWidth, processors);
  with_layouts<Half>(job, [&]<bool kA, bool kB, Dtype kHalf> {
    const auto kernel = hopper_product_kernel<kA, kB, kHalf>;
    constexpr int kBytes = sizeof(HopperMemory) + alignof(HopperMemory);
    driver::check(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes));
    kernel<<<smaller<int64_t>(job.tasks(), processors), 3 * kGroupThreads, kBytes,
             static_cast<cudaStream_t>(context.stream)>>>(job, map_of(job.a, job),
                                                          map_of(job.b, job));
    driver::check(cudaGetLastError());
  });
  job.total_partials(context);
}

}  // namespace tensorad::cuda::tensor
