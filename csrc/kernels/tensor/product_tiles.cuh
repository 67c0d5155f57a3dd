// What the GPU's matrix products share: splits of the depth, and the way out of a warp's registers.
#pragma once

#include "kernels/tensor/product.h"

namespace tensorad::cuda::tensor {

// A product whose factors have a stride of 1, and whole 16-byte chunks for their others. If tiles
// are too few to fill the GPU, each takes one `span` of the depth, and gives [splits, results]
// `partials`.
template <class S>
struct SplitProduct : Product {
  static constexpr int kSpanStep = 64;

  int64_t tiles_of_split, span, splits;
  Real<S>* partials = nullptr;

  SplitProduct(const Context& context, const Product& job, int height, int width, int64_t enough)
      : Product(job), tiles_of_split(job.tiles(height, width)) {
    constexpr int64_t kShortestSpan = 256;
    const int64_t wanted = larger<int64_t>(enough / tiles_of_split, 1);
    span = larger(divide_up(depth, wanted * kSpanStep) * kSpanStep, kShortestSpan);
    splits = larger<int64_t>(divide_up(depth, span), 1);
    if (splits > 1) {
      partials = context.allocate<Real<S>>(splits * results());
    } else if (widens()) {
      partials = static_cast<Real<S>*>(result.data);
    }
  }

  [[nodiscard]] TENSORAD_HOST_INLINE int64_t results() const { return batch * a.lines * b.lines; }
  [[nodiscard]] TENSORAD_HOST_INLINE int64_t tasks() const { return tiles_of_split * splits; }

  void total_partials(const Context& context) const {
    if (splits > 1) sum_rows(context, partials, splits, results(), result);
  }

  struct Task {
    Corner corner;
    int64_t split, first;
    int steps;
  };

  [[nodiscard]] TENSORAD_INLINE Task task(int64_t number, int height, int width, int step) const {
    const int64_t tile = take(number, tiles_of_split);
    const int64_t first = number * span;
    return {corner(tile, height, width), number, first,
            static_cast<int>(divide_up(smaller(span, depth - first), step))};
  }
};

// A warp's sums for 16 rows of 32 columns, as the tensor cores leave them. In each of the four
// eights, lane 4g + q has the columns 2q and 2q + 1 of row g, and then those of row g + 8.
inline constexpr int kPatchSums = 16;
inline constexpr int kPatchPitch = 40;
template <class T>
using PatchStage = T[16][kPatchPitch];

// Through shared memory, so that a lane stores whole chunks.
template <class S>
TENSORAD_INLINE void write_patch(const SplitProduct<S>& job, int64_t split, Product::Corner at,
                                 const Real<S>* sums, PatchStage<Real<S>>& stage) {
  using T = Real<S>;
  constexpr int kAcross = 32 / kChunk<S>;
  const int lane = team_rank(0);
  if (at.row >= job.a.lines || at.column >= job.b.lines) return;
  __syncwarp();  // other lanes may still be reading the last patch
  unrolled<kPatchSums / 2>([&]<int kI> {
    T* pair = &stage[(lane / 4) + (kI % 2 * 8)][(kI / 2 * 8) + (lane % 4 * 2)];
    *reinterpret_cast<Packed<T, 2>*>(pair) = {sums[2 * kI], sums[(2 * kI) + 1]};
  });
  __syncwarp();
  at.column += lane % kAcross * kChunk<S>;
  const int count = static_cast<int>(smaller<int64_t>(kChunk<S>, job.b.lines - at.column));
  TENSORAD_UNROLL_BY(1)
  for (int row = lane / kAcross; row < 16; row += kWarpSize / kAcross) {
    const Product::Corner own{at.sample, at.row + row, at.column};
    if (own.row >= job.a.lines || count <= 0) break;
    auto chunk = reinterpret_cast<const Packed<T, kChunk<S>>*>(stage[row])[lane % kAcross];
    if (split == 0) job.template add_bias<S>(own, count, chunk.of);
    if (job.partials == nullptr) {
      store<S, S>(job.result, job.place(own), 1, count, chunk.of);
    } else {
      T* partial = job.partials + (split * job.results()) + job.place(own);
      unrolled<kChunk<S>>([&]<int kI> {
        if (kI < count) partial[kI] = chunk.of[kI];
      });
    }
  }
}

TENSORAD_INLINE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Calls run.operator()<a runs deep, b runs deep, dtype of a Half>().
template <class S, class Run>
void with_layouts(const Product& job, Run run) {
  const auto with_dtype = [&]<bool kA, bool kB> {
    if constexpr (std::same_as<S, Half>) {
      if (job.a.port.dtype == Dtype::kBFloat16)
        return run.template operator()<kA, kB, Dtype::kBFloat16>();
    }
    run.template operator()<kA, kB, Dtype::kFloat16>();
  };
  const auto with_b = [&]<bool kA> {
    job.b.runs_deep() ? with_dtype.template operator()<kA, true>()
                      : with_dtype.template operator()<kA, false>();
  };
  job.a.runs_deep() ? with_b.template operator()<true>() : with_b.template operator()<false>();
}

}  // namespace tensorad::cuda::tensor
