// The copy engine of sm_90, which moves boxes of halves between memory and a block, and the ring of
// stages that it fills.
#pragma once

#include <cuda.h>

#include <cuda/ptx>

#include "kernels/tensor/fragments.cuh"

namespace tensorad::cuda::tensor {

inline constexpr int kBoxColumns = 64;
// Its places have 32 bits. This leaves room for a box beyond the end.
inline constexpr int64_t kMostBoxedSize = int64_t{1} << 30;

// The chunks of a row are swizzled, so that a column of eight rows lies in different banks.
template <int kRows>
struct alignas(1024) Box {
  Half of[kRows][kBoxColumns];

  TENSORAD_INLINE Half* chunk(int row, int number) { return &of[row][8 * (number ^ (row % 8))]; }

  // What a lane names to move the fragments of 16 rows from `first`, and 16 columns from 16 `part`.
  TENSORAD_INLINE Half* fragment_rows(int first, int part) {
    return chunk(first + (team_rank(0) % 16), (2 * part) + (team_rank(0) / 16));
  }
};

// An array of four axes, whose first has a stride of 1 and whose others are whole chunks apart. The
// last two may have a stride of 0. The engine reads zeros beyond it, and writes nothing there.
class BoxMap {
 public:
  BoxMap() = default;

  BoxMap(const Array& x, const std::array<int64_t, 4>& sizes, unsigned box_rows)
      : steps_{x.strides[2] != 0, x.strides[3] != 0} {
    static const auto encode = [] {
      void* address = nullptr;
      driver::check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &address, 12000,
                                                     cudaEnableDefault));
      return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(address);
    }();
    cuuint64_t counts[4] = {static_cast<cuuint64_t>(sizes[0])};
    cuuint64_t pitches[3];
    for (int axis = 1; axis < 4; ++axis) {
      const int64_t stride = x.strides[axis];
      counts[axis] = stride != 0 ? sizes[axis] : 1;
      pitches[axis - 1] = sizeof(Half) * (stride != 0 ? stride : divide_up(sizes[0], 8) * 8);
    }
    const cuuint32_t box[] = {kBoxColumns, box_rows, 1, 1};
    const cuuint32_t ones[] = {1, 1, 1, 1};
    const CUresult status =
        encode(&map_, CU_TENSOR_MAP_DATA_TYPE_UINT16, 4, x.port.data, counts, pitches, box, ones,
               CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
               CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (status != CUDA_SUCCESS)
      fail(Fault::kDevice, "ops: the driver refused a tensor map, with code ",
           static_cast<int>(status));
  }

  template <int kRows>
  TENSORAD_INLINE void load(Box<kRows>& box, uint64_t& arrived, int column, int row, int inner,
                            int outer = 0) const {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.tile.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(shared_address(&box)),
        "l"(&map_), "r"(column), "r"(row), "r"(inner * steps_[0]), "r"(outer * steps_[1]),
        "r"(shared_address(&arrived))
        : "memory");
  }

  template <int kRows>
  TENSORAD_INLINE void store(const Box<kRows>& box, int column, int row, int inner) const {
    asm volatile(
        "cp.async.bulk.tensor.4d.global.shared::cta.tile.bulk_group [%1, {%2, %3, %4, %5}], [%0];"
        "cp.async.bulk.commit_group;" ::"r"(shared_address(&box)),
        "l"(&map_), "r"(column), "r"(row), "r"(inner), "r"(0)
        : "memory");
  }

 private:
  CUtensorMap map_{};
  int steps_[2] = {};
};

// Until the boxes of all but the thread's last kCount stores have been read.
template <int kCount>
TENSORAD_INLINE void await_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kCount) : "memory");
}

// A plain run of whole chunks.
template <class Run>
TENSORAD_INLINE void load_run(Run& target, uint64_t& arrived, const Run* source) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_address(&target)),
      "l"(source), "n"(sizeof(Run)), "r"(shared_address(&arrived))
      : "memory");
}

// The copy engine and the warpgroups' products see a thread's stores only after this.
TENSORAD_INLINE void publish_stores() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// One thread fills the stages in turn, and each of some warps uses and releases them in turn.
// If only their products read a stage, one lane speaks for its warp.
template <class Stage, int kStages, bool kLanesRead = false>
class Ring {
 public:
  // By the whole block.
  TENSORAD_INLINE void open(int warps) {
    if (threadIdx.x < kStages) {
      ::cuda::ptx::mbarrier_init(&filled_[threadIdx.x], 1);
      ::cuda::ptx::mbarrier_init(&emptied_[threadIdx.x], kLanesRead ? warps * kWarpSize : warps);
      publish_stores();
    }
    __syncthreads();
  }

  // Calls send(stage, barrier), which must send for that many bytes.
  template <class Send>
  TENSORAD_INLINE void fill(unsigned turn, unsigned bytes, Send send) {
    wait(emptied_[turn % kStages], (turn / kStages) + 1);  // the lap before the first is over
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(
                     shared_address(&filled_[turn % kStages])),
                 "r"(bytes)
                 : "memory");
    send(stages_[turn % kStages], filled_[turn % kStages]);
  }

  TENSORAD_INLINE Stage& await(unsigned turn) {
    wait(filled_[turn % kStages], turn / kStages);
    return stages_[turn % kStages];
  }

  TENSORAD_INLINE void release(unsigned turn) {
    if (kLanesRead || team_rank(0) == 0) ::cuda::ptx::mbarrier_arrive(&emptied_[turn % kStages]);
  }

 private:
  TENSORAD_INLINE static void wait(uint64_t& barrier, unsigned lap) {
    while (!::cuda::ptx::mbarrier_try_wait_parity(&barrier, lap % 2)) {
    }
  }

  Stage stages_[kStages];
  uint64_t filled_[kStages], emptied_[kStages];
};

}  // namespace tensorad::cuda::tensor
