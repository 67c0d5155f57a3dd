// Products of halves on sm_90a. A block stays on its processor, and takes tiles of 128 x 256 in
// turn. The copy engine brings the factors, and takes most results away.
#pragma once

#include "kernels/tensor/product_tiles.cuh"
#include "kernels/tensor/warpgroup.cuh"

namespace tensorad::cuda::tensor {

inline constexpr int kHopperHeight = 2 * kGroupRows;
inline constexpr int kHopperWidth = 256;
inline constexpr int kHopperDepth = kBoxColumns;

struct HopperMemory {
  struct Stage {
    Box<kHopperDepth> a[kHopperHeight / kBoxColumns], b[kHopperWidth / kBoxColumns];
  };
  union Way {  // out of a warp
    PatchStage<float> patch;
    Box<16> boxes[2];
  };

  Ring<Stage, 4> ring;
  Way ways[kWorkingWarps];
};

struct HopperProduct : SplitProduct<Half> {
  bool stores_boxes;
  BoxMap a_map, b_map, result_map;

  HopperProduct(const Context& context, const Product& job, int processors)
      : SplitProduct(context, job, kHopperHeight, kHopperWidth, processors),
        stores_boxes(partials == nullptr && b.lines % kChunk<Half> == 0 && is_aligned(result) &&
                     activation <= modes::kRelu &&
                     (bias.port.data == nullptr ||
                      (bias.strides[0] == 1 && is_aligned(bias.port) && bias.strides[2] % 2 == 0))),
        a_map(map_of(a)),
        b_map(map_of(b)) {
    if (stores_boxes)
      result_map = {{result, {1, b.lines, a.lines * b.lines}}, {b.lines, a.lines, batch, 1}, 16};
  }

  [[nodiscard]] BoxMap map_of(const Factor& x) const {
    const bool deep = x.runs_deep();
    return {{x.port, {1, deep ? x.line_stride : x.depth_stride, x.batch_stride}},
            {deep ? depth : x.lines, deep ? x.lines : depth, batch, 1},
            kHopperDepth};
  }
};

template <bool kDeep, int kCount>
TENSORAD_INLINE void send_for_lines(Box<kHopperDepth> (&boxes)[kCount], uint64_t& arrived,
                                    const BoxMap& map, int sample, int first, int k) {
  unrolled<kCount>([&]<int kI> {
    const int line = first + (kI * kBoxColumns);
    map.load(boxes[kI], arrived, kDeep ? k : line, kDeep ? line : k, sample);
  });
}

// A warp's 16 rows from `at`, a box at a time.
template <Math kHalf>
TENSORAD_INLINE void store_boxes(const HopperProduct& job, const Product::Corner& at,
                                 float (&sums)[kHopperWidth / 2], Box<16> (&boxes)[2]) {
  const auto columns = static_cast<int>(job.b.lines - at.column);
  if (job.bias.port.data != nullptr) {
    const Half* bias = static_cast<const Half*>(job.bias.port.data) +
                       (at.sample * job.bias.strides[2]) + at.column;
    unrolled<kHopperWidth / 8>([&]<int kI> {
      const int column = smaller(fragment_column(4 * kI), columns - 2);
      const float2 pair = from_pair<kHalf>(__ldg(reinterpret_cast<const uint32_t*>(bias + column)));
      unrolled<4>([&]<int kJ> { sums[(4 * kI) + kJ] += kJ % 2 == 0 ? pair.x : pair.y; });
    });
  }
  if (job.activation == modes::kRelu)
    unrolled<kHopperWidth / 2>([&]<int kI> { sums[kI] = rectified(sums[kI]); });
  unrolled<kHopperWidth / kBoxColumns>([&]<int kBox> {
    Box<16>& box = boxes[kBox % 2];
    if (team_rank(0) == 0) await_stores<1>();
    __syncwarp();
    unrolled<kBoxColumns / 16>([&]<int kPart> {
      const float* own = sums + (32 * kBox) + (8 * kPart);
      uint32_t pairs[4];
      unrolled<4>([&]<int kI> { pairs[kI] = as_pair<kHalf>(own[2 * kI], own[(2 * kI) + 1]); });
      store_matrices(box.fragment_rows(0, kPart), pairs);
    });
    publish_stores();
    __syncwarp();
    if (team_rank(0) == 0)
      job.result_map.store(box, at.column + (kBox * kBoxColumns), at.row, at.sample);
  });
}

// A warp's 16 rows of the first factor, as fragments after their norm.
template <Math kHalf>
class NormalRows {
 public:
  TENSORAD_INLINE NormalRows(const Product& job, int64_t first) : norm_(job.norm.as<float>()) {
    unrolled<2>([&]<int kI> {
      const int64_t row = smaller(first + fragment_row(2 * kI), job.a.lines - 1);
      means_[kI] = norm_.means[row];
      scales_[kI] = norm_.scales[row];
    });
  }

  // From row `first` of a box that starts at k, for one half of its depth.
  template <int kSecond>
  TENSORAD_INLINE void read(Box<kHopperDepth>& box, int first, int64_t k,
                            uint32_t (&pairs)[8]) const {
    const auto* weights = reinterpret_cast<const float2*>(norm_.weights + k + fragment_column(0));
    const auto* biases = reinterpret_cast<const float2*>(norm_.biases + k + fragment_column(0));
    unrolled<2>([&]<int kPart> {
      const auto raw = load_matrices(box.fragment_rows(first, (2 * kSecond) + kPart));
      unrolled<4>([&]<int kI> {
        constexpr int kEight = (4 * kSecond) + (2 * kPart) + (kI / 2);
        const float2 weight = __ldg(weights + (4 * kEight));
        const float2 bias = __ldg(biases + (4 * kEight));
        const float2 x = from_pair<kHalf>(raw.of[kI]);
        const auto [mean, scale] = float2{means_[kI % 2], scales_[kI % 2]};
        pairs[(4 * kPart) + kI] = as_pair<kHalf>(normalised(x.x, mean, scale, weight.x, bias.x),
                                                 normalised(x.y, mean, scale, weight.y, bias.y));
      });
    });
  }

 private:
  RowNorm<float> norm_;
  float means_[2], scales_[2];
};

template <bool kA, bool kB, bool kNormalises, Math kHalf>
__global__ void __launch_bounds__(kGroupsThreads, 1)
    hopper_product_kernel(const __grid_constant__ HopperProduct job) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  auto& memory = block_memory<HopperMemory>();
  auto& ring = memory.ring;
  ring.open(kWorkingWarps);
  unsigned turn = 0;  // counts the stages of all tasks

  const auto send = [&] {
    for (int64_t number = blockIdx.x; number < job.tasks(); number += gridDim.x) {
      const auto task = job.task(number, kHopperHeight, kHopperWidth);
      const Product::Corner& at = task.corner;
      for (int k = 0; k < task.depth; k += kHopperDepth) {
        ring.fill(turn++, sizeof(HopperMemory::Stage), [&](auto& stage, uint64_t& arrived) {
          send_for_lines<kA>(stage.a, arrived, job.a_map, at.sample, at.row, task.first + k);
          send_for_lines<kB>(stage.b, arrived, job.b_map, at.sample, at.column, task.first + k);
        });
      }
    }
  };
  take_roles<224>(send, [&](int warp) {
    float sums[kHopperWidth / 2] = {};
    for (int64_t number = blockIdx.x; number < job.tasks(); number += gridDim.x) {
      const auto task = job.task(number, kHopperHeight, kHopperWidth);
      Product::Corner at = task.corner;
      at.row += 16 * warp;
      if constexpr (kNormalises) {
        // Half a stage is normalised while the half before it is multiplied. Each has registers of
        // its own: ptxas would merge a copy with its source, though a product still reads it.
        const NormalRows<kHalf> rows(job, at.row);
        uint32_t pairs[2][8] = {};
        for (int k = 0; k < task.depth; k += kHopperDepth, ++turn) {
          auto& stage = ring.await(turn);
          unrolled<2>([&]<int kSecond> {
            rows.template read<kSecond>(stage.a[warp / 4], 16 * (warp % 4), task.first + k,
                                        pairs[kSecond]);
            open_batch(sums, pairs[kSecond]);
            unrolled<2>([&]<int kI> {
              constexpr int kPart = (2 * kSecond) + kI;
              start_product<kHalf>(sums, pairs[kSecond] + (4 * kI), Described<kB>(stage.b, kPart),
                                   k + kPart > 0);
            });
            close_batch();
            await_batches<1>(pairs[1 - kSecond]);
            if (kSecond == 0 && k > 0) ring.release(turn - 1);
          });
        }
      } else {
        for (int k = 0; k < task.depth; k += kHopperDepth, ++turn) {
          const auto& stage = ring.await(turn);
          open_batch(sums);
          unrolled<kHopperDepth / 16>([&]<int kPart> {
            start_product<kHalf>(sums, Described<kA>(&stage.a[warp / 4], kPart),
                                 Described<kB>(stage.b, kPart), k + kPart > 0);
          });
          close_batch();
          await_batches<1>();
          if (k > 0) ring.release(turn - 1);
        }
      }
      await_batches<0>(sums);
      ring.release(turn - 1);
      auto& way = memory.ways[warp];
      if (job.stores_boxes) {
        store_boxes<kHalf>(job, at, sums, way.boxes);
        continue;
      }
      write_patches<Half, 1, kHopperWidth / 32>(
          job.a.lines - at.row, job.b.lines - at.column, way.patch,
          [&]<int kPatch> { stage_fragments(sums + (kPatch * kPatchSums), way.patch); },
          [&](int row, int column, int count, float* chunk) {
            job.write(task.split, {at.sample, at.row + row, at.column + column}, count, chunk);
          });
    }
    await_stores<0>();
  });
#endif
}

inline bool suits_hopper(const Product& job) {
  return job.b.lines > kBoxColumns && job.depth > 0 &&
         (job.a.lines | job.b.lines | job.depth | job.batch) < kMostBoxedSize &&
         has_warpgroups(hopper_product_kernel<true, true, false, Math::kFloat16>);
}

inline void multiply_on_hopper(const Context& context, const Product& product, int processors) {
  const HopperProduct job(context, product, processors);
  with_layouts<Half>(job, [&]<bool kA, bool kB, bool kNormalises, Math kHalf> {
    launch_large(context, hopper_product_kernel<kA, kB, kNormalises, kHalf>,
                 smaller<int64_t>(job.tasks(), processors), kGroupsThreads,
                 sizeof(HopperMemory) + alignof(HopperMemory), job);
  });
  job.total_partials(context);
}

}  // namespace tensorad::cuda::tensor
