// The CUDA drivers of launch.h. No sum uses atomics: each goes thread, warp, block, and then
// through a second kernel when a row spans several blocks.
#pragma once

#include <cuda_runtime.h>

#include "core/blocks.cuh"
#include "core/call.h"
#include "core/error.h"
#include "core/lanes.h"

namespace tensorad::cuda {

namespace driver {

inline constexpr int64_t kMaxBlocks = (int64_t{1} << 31) - 1;
// Each thread of a binned sum owns a column of this many bins: 32 KiB of shared memory a block.
inline constexpr int kBinsPerPass = 32;

inline void check(cudaError_t status) {
  if (status == cudaErrorNoKernelImageForDevice) {
    fail(Fault::kDevice,
         "tensorad was not built for this GPU: rebuild it with the GPU's architecture in "
         "TORCH_CUDA_ARCH_LIST");
  }
  if (status != cudaSuccess) fail(Fault::kDevice, "tensorad: CUDA: ", cudaGetErrorString(status));
}

template <class... Arguments>
void launch(const Context& context, void (*kernel)(Arguments...), int64_t blocks,
            size_t shared_bytes, Arguments... arguments) {
  if (blocks == 0) return;
  // A block must ask for more than 48 KiB, and no kernel declares more than 24 KiB of its own.
  if (shared_bytes > 24 << 10) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, 48 << 10));
  }
  kernel<<<static_cast<unsigned>(smaller(blocks, kMaxBlocks)), kThreads, shared_bytes,
           static_cast<cudaStream_t>(context.stream)>>>(arguments...);
  check(cudaGetLastError());
}

// How many blocks of this kernel the current GPU holds at once.
template <auto kKernel>
int64_t resident_blocks(size_t shared_bytes = 0) {
  thread_local int cached_device = -1;
  thread_local size_t cached_bytes = 0;
  thread_local int64_t cached_blocks = 0;
  int device = 0;
  check(cudaGetDevice(&device));
  if (device != cached_device || shared_bytes != cached_bytes) {
    int processors = 0;
    int per_processor = 0;
    check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device));
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_processor, kKernel, kThreads,
                                                        shared_bytes));
    cached_blocks = int64_t{processors} * per_processor;
    cached_device = device;
    cached_bytes = shared_bytes;
  }
  return cached_blocks;
}

template <int kStep>
TENSORAD_INLINE int items_from(int64_t first, int64_t items) {
  return kStep == 1 ? 1 : static_cast<int>(smaller<int64_t>(kStep, items - first));
}

// Leaves the block's totals in thread 0.
template <int kCount>
TENSORAD_INLINE void block_sum(double (&sums)[kCount]) {
  __shared__ double by_warp[kWarps][kCount];
  __syncthreads();  // thread 0 may still be reading the totals of an earlier call
  TENSORAD_UNROLL
  for (int i = 0; i < kCount; ++i) {
    sums[i] = team_sum(sums[i]);
    if (team_rank(0) == 0) by_warp[threadIdx.x / kWarpSize][i] = sums[i];
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  TENSORAD_UNROLL
  for (int i = 0; i < kCount; ++i) {
    for (int warp = 1; warp < kWarps; ++warp) sums[i] += by_warp[warp][i];
  }
}

// A thread owns one step of one row, and neighbouring threads own neighbouring steps.
template <int kStep, class Kernel>
__global__ void __launch_bounds__(kThreads, min_blocks<Kernel>())
    for_each_kernel(const __grid_constant__ Kernel kernel, Work work, int64_t steps_per_row) {
  const int64_t steps = work.rows * steps_per_row;
  for (int64_t step = (int64_t{blockIdx.x} * kThreads) + threadIdx.x; step < steps;
       step += int64_t{gridDim.x} * kThreads) {
    const int64_t row = work.rows == 1 ? 0 : step / steps_per_row;
    const int64_t first = (step - (row * steps_per_row)) * kStep;
    kernel(row, first, items_from<kStep>(first, work.items));
  }
}

// `parts` blocks share a row and stride through it together; sums stay in registers until the end.
template <int kStep, class Kernel>
__global__ void __launch_bounds__(kThreads, min_blocks<Kernel>())
    sum_fixed_kernel(const __grid_constant__ Kernel kernel, Work work, int parts,
                     double* partials) {
  for (int64_t block = blockIdx.x; block < work.rows * parts; block += gridDim.x) {
    const int64_t row = block / parts;
    const int64_t part = block % parts;
    if (is_skipped(kernel, row)) continue;
    double sums[Kernel::kSums] = {};
    for (int64_t first = ((part * kThreads) + threadIdx.x) * kStep; first < work.items;
         first += int64_t{parts} * kThreads * kStep) {
      kernel(row, first, items_from<kStep>(first, work.items), sums);
    }
    block_sum(sums);
    if (threadIdx.x != 0) continue;
    if (parts == 1) {
      kernel.finish(row, sums);
    } else {
      TENSORAD_UNROLL
      for (int i = 0; i < Kernel::kSums; ++i) {
        partials[(((row * Kernel::kSums) + i) * parts) + part] = sums[i];
      }
    }
  }
}

// A block owns a row.
template <class Kernel>
__global__ void __launch_bounds__(kThreads)
    finish_fixed_kernel(const __grid_constant__ Kernel kernel, int parts, const double* partials) {
  const int64_t row = blockIdx.x;
  if (is_skipped(kernel, row)) return;
  double sums[Kernel::kSums] = {};
#pragma unroll 4
  for (int part = static_cast<int>(threadIdx.x); part < parts; part += kThreads) {
    TENSORAD_UNROLL
    for (int i = 0; i < Kernel::kSums; ++i) {
      sums[i] += partials[(((row * Kernel::kSums) + i) * parts) + part];
    }
  }
  block_sum(sums);
  if (threadIdx.x == 0) kernel.finish(row, sums);
}

// One thread's column of the bins [first, first + count). Terms for other bins are dropped.
struct Bins {
  double* column;
  int first;
  int count;

  TENSORAD_INLINE void add(int bin, double term) const {
    if (bin >= first && bin - first < count) column[(bin - first) * kThreads] += term;
  }
};

// A block owns `span` consecutive items of a row. Private columns need no atomics and have no bank
// conflicts. More bins than fit take further passes over the same items.
template <class Kernel>
__global__ void __launch_bounds__(kThreads, min_blocks<Kernel>())
    sum_binned_kernel(const __grid_constant__ Kernel kernel, Work work, int bins, int parts,
                      int64_t span, double* partials) {
  extern __shared__ double columns[];
  for (int64_t block = blockIdx.x; block < work.rows * parts; block += gridDim.x) {
    const int64_t row = work.rows == 1 ? 0 : block / parts;
    const int64_t part = block - (row * parts);
    if (is_skipped(kernel, row)) continue;
    const int64_t end = smaller(work.items, (part + 1) * span);
    for (int first_bin = 0; first_bin < larger(bins, 1); first_bin += kBinsPerPass) {
      const Bins own{columns + threadIdx.x, first_bin, smaller(kBinsPerPass, bins - first_bin)};
      for (int i = 0; i < own.count; ++i) own.column[i * kThreads] = 0;
      for (int64_t item = (part * span) + threadIdx.x; item < end; item += kThreads) {
        kernel(row, item, 1, own);
      }
      __syncthreads();  // each warp now reads across all columns
      for (int i = static_cast<int>(threadIdx.x) / kWarpSize; i < own.count; i += kWarps) {
        double sum = 0;
        for (int thread = team_rank(0); thread < kThreads; thread += kWarpSize) {
          sum += columns[(i * kThreads) + thread];
        }
        sum = team_sum(sum);
        if (team_rank(0) != 0) continue;
        if (parts == 1) {
          kernel.finish(row, first_bin + i, sum);
        } else {
          partials[(((row * bins) + first_bin + i) * parts) + part] = sum;
        }
      }
      __syncthreads();  // before the columns are cleared again
    }
  }
}

// A block owns one bin of one row.
template <class Kernel>
__global__ void __launch_bounds__(kThreads)
    finish_binned_kernel(const __grid_constant__ Kernel kernel, int bins, int parts,
                         const double* partials) {
  if (is_skipped(kernel, blockIdx.x / bins)) return;
  double sum[1] = {};
#pragma unroll 16
  for (int part = static_cast<int>(threadIdx.x); part < parts; part += kThreads) {
    sum[0] += partials[(int64_t{blockIdx.x} * parts) + part];
  }
  block_sum(sum);
  if (threadIdx.x == 0) kernel.finish(blockIdx.x / bins, blockIdx.x % bins, sum[0]);
}

// A warp is a team. It keeps its scratch memory and strides through the tasks.
template <class Scratch, class Kernel>
__global__ void __launch_bounds__(kThreads)
    for_each_team_kernel(const __grid_constant__ Kernel kernel, int64_t tasks,
                         int64_t scratch_count, Scratch* scratch) {
  const int64_t team = (int64_t{blockIdx.x} * kWarps) + (threadIdx.x / kWarpSize);
  for (int64_t task = team; task < tasks; task += int64_t{gridDim.x} * kWarps) {
    kernel(task, scratch + (team * scratch_count));
    team_sync();  // before the scratch memory is used again
  }
}

}  // namespace driver

template <int kStep, class Kernel>
void for_each(const Context& context, Work work, const Kernel& kernel,
              size_t shared_bytes_per_thread = 0) {
  const int64_t steps_per_row = divide_up(work.items, kStep);
  driver::launch(context, driver::for_each_kernel<kStep, Kernel>,
                 divide_up(work.rows * steps_per_row, driver::kThreads),
                 shared_bytes_per_thread * driver::kThreads, kernel, work, steps_per_row);
}

template <int kStep, class Kernel>
void sum_fixed(const Context& context, Work work, const Kernel& kernel) {
  if (work.rows == 0) return;
  // Two waves of blocks: with one, occupancy falls as soon as the first blocks end.
  const int64_t resident = driver::resident_blocks<driver::sum_fixed_kernel<kStep, Kernel>>();
  const int64_t most = divide_up(2 * resident, work.rows);
  const int parts = static_cast<int>(
      larger<int64_t>(smaller(divide_up(work.items, driver::kThreads * kStep), most), 1));
  double* partials =
      parts > 1 ? context.allocate<double>(work.rows * parts * Kernel::kSums) : nullptr;
  driver::launch(context, driver::sum_fixed_kernel<kStep, Kernel>, work.rows * parts, 0, kernel,
                 work, parts, partials);
  if (parts == 1) return;
  driver::launch(context, driver::finish_fixed_kernel<Kernel>, work.rows, 0, kernel, parts,
                 static_cast<const double*>(partials));
}

template <int kStep, class Kernel>
void sum_binned(const Context& context, Work work, int bins, const Kernel& kernel) {
  static_assert(kStep == 1);
  if (work.rows == 0) return;
  // Many short blocks let the hardware balance items of uneven cost; the cap bounds the workspace.
  const int64_t most = divide_up(bins <= 128 ? 8192 : 1024, work.rows);
  const int64_t span =
      larger<int64_t>(divide_up(divide_up(work.items, most), driver::kThreads), 1) *
      driver::kThreads;
  const int parts = static_cast<int>(larger<int64_t>(divide_up(work.items, span), 1));
  double* partials = parts > 1 ? context.allocate<double>(work.rows * bins * parts) : nullptr;
  const size_t shared_bytes =
      sizeof(double) * driver::kThreads * smaller(bins, driver::kBinsPerPass);
  driver::launch(context, driver::sum_binned_kernel<Kernel>, work.rows * parts, shared_bytes,
                 kernel, work, bins, parts, span, partials);
  if (parts == 1) return;
  driver::launch(context, driver::finish_binned_kernel<Kernel>, work.rows * bins, 0, kernel, bins,
                 parts, static_cast<const double*>(partials));
}

template <class Scratch, class Kernel>
void for_each_team(const Context& context, int64_t tasks, int64_t /*cost*/, int64_t scratch_count,
                   const Kernel& kernel) {
  const int64_t blocks = smaller<int64_t>(divide_up(tasks, driver::kWarps), 1024);
  driver::launch(context, driver::for_each_team_kernel<Scratch, Kernel>, blocks, 0, kernel, tasks,
                 scratch_count, context.allocate<Scratch>(blocks * driver::kWarps * scratch_count));
}

// Fills a scattered result with NaN (all bits set), which stays wherever a bad index leaves a gap.
template <class T>
void poison(const Context& context, Sink<T> result, int64_t rows) {
  if (!result) return;
  driver::check(cudaMemsetAsync(result.data, 0xff, rows * result.batch_stride * sizeof(T),
                                static_cast<cudaStream_t>(context.stream)));
}

}  // namespace tensorad::cuda
