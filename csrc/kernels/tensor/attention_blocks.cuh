// The driver of attention on sm_90a. A block stays on its processor, and takes tasks in turn. For
// each it keeps 128 rows of one side, queries or keys, in shared memory, while the copy engine
// brings the other side in tiles. A Pass has a `plan`, a Memory with a `ring`, and
//   send(task, memory, turn)               on the sending thread; `turn` counts the ring's stages
//   hold(task, memory, warp)               sends for the own rows
//   work(task, memory, warp, turn, next)   it calls next() once it is done with those
#pragma once

#include <span>

#include "kernels/tensor/attention_splits.h"
#include "kernels/tensor/padded_copy.cuh"
#include "kernels/tensor/warpgroup.cuh"

namespace tensorad::cuda::tensor {

inline constexpr int kOwnRows = 2 * kGroupRows;

// The two warpgroups start their products in turn, so that the tensor cores work for one while the
// other makes its weights. Barrier 1 + g is the turn of group g, and 3 + g is its own.
TENSORAD_INLINE void take_turn(int warp) {
  asm volatile("bar.sync %0, 256;" ::"r"(1 + (warp / 4)) : "memory");
}
TENSORAD_INLINE void pass_turn(int warp) {
  asm volatile("bar.arrive %0, 256;" ::"r"(2 - (warp / 4)) : "memory");
}
TENSORAD_INLINE void sync_group(int warp) {
  asm volatile("bar.sync %0, 128;" ::"r"(3 + (warp / 4)) : "memory");
}

// A block takes `run` neighbouring tasks at a time.
template <class Pass>
__global__ void __launch_bounds__(kGroupsThreads, 1)
    attention_kernel(const __grid_constant__ Pass pass, unsigned run) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  auto& memory = block_memory<typename Pass::Memory>();
  memory.ring.open(kWorkingWarps);
  const AttentionTasks& plan = pass.plan;
  const unsigned tasks = plan.tasks;
  const auto after = [&](unsigned number) {
    return number + 1 + ((number + 1) % run == 0 ? run * (gridDim.x - 1) : 0);
  };
  unsigned number = blockIdx.x * run;
  unsigned turn = 0;
  const auto send = [&] {
    for (; number < tasks; number = after(number)) pass.send(plan.task(number), memory, turn);
  };
  take_roles<240>(send, [&](int warp) {
    pass.hold(plan.task(number), memory, warp);
    if (warp >= 4) pass_turn(warp);
    while (number < tasks) {
      const AttentionTasks::Task task = plan.task(number);
      asm volatile("cp.async.wait_all;" ::: "memory");
      publish_stores();
      sync_group(warp);
      pass.work(task, memory, warp, turn, [&] {
        number = after(number);
        sync_group(warp);
        if (number < tasks) pass.hold(plan.task(number), memory, warp);
      });
    }
    if (warp < 4) take_turn(warp);
  });
#endif
}

inline AttentionTasks tasks_of_blocks(const Attention& job, int64_t rows, int64_t others) {
  return {job, rows, others, kOwnRows, device_attribute(cudaDevAttrMultiProcessorCount)};
}

// Under a causal mask, two neighbouring tasks always cost about the same together.
template <class Pass>
void launch_pass(const Context& context, const Pass& pass) {
  using Memory = typename Pass::Memory;
  const int64_t processors = device_attribute(cudaDevAttrMultiProcessorCount);
  const unsigned run = pass.lead < pass.length && pass.plan.tasks > processors ? 2 : 1;
  launch_large(context, attention_kernel<Pass>,
               smaller(divide_up(pass.plan.tasks, run), processors), kGroupsThreads,
               sizeof(Memory) + alignof(Memory), pass, run);
}

// The call, with a copy of each operand whose rows are not runs of whole chunks.
inline TensorCall with_whole_rows(TensorCall call, int operands) {
  constexpr std::array<std::pair<int, const char*>, 4> kAxes{
      {{0, "cmhb"}, {1, "clgb"}, {2, "klgb"}, {kCotangent, "kmhb"}}};
  for (const auto& [input, letters] : std::span(kAxes).first(operands)) {
    Array& x = call.inputs[input];
    ByAxis& strides = x.strides;
    std::array<int64_t, 4> sizes{};
    for (int axis = 0; axis < 4; ++axis)
      sizes[axis] = axis < 2 || strides[axis] != 0 ? call.size(letters[axis]) : 1;
    const bool is_whole = (sizes[0] | strides[1] | strides[2] | strides[3]) % kChunk<Half> == 0;
    if (is_whole && is_aligned(x.port) && strides[0] == 1 && (strides[1] != 0 || sizes[1] == 1))
      continue;
    x = padded_copy<Half>(call.context, x, sizes);
    for (int axis = 1; axis < 4; ++axis) strides[axis] *= sizes[axis] > 1;
  }
  return call;
}

}  // namespace tensorad::cuda::tensor
