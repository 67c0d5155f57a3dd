// What the GPU's matrix products share: splits of the depth, and the way out of a warp's registers.
#pragma once

#include "kernels/tensor/fragments.cuh"
#include "kernels/tensor/product.h"

namespace tensorad::cuda::tensor {

// A warp's sums leave in patches of 16 rows of 32 columns. They pass through shared memory, so that
// a lane stores whole chunks.
inline constexpr int kPatchSums = 16;
template <class T>
using PatchStage = T[16][40];

// From the order of fragments.
template <class T>
TENSORAD_INLINE void stage_fragments(const T* sums, PatchStage<T>& stage) {
  unrolled<kPatchSums / 2>([&]<int kI> {
    T* pair = &stage[fragment_row(2 * kI)][fragment_column(2 * kI)];
    *reinterpret_cast<Packed<T, 2>*>(pair) = {sums[2 * kI], sums[(2 * kI) + 1]};
  });
}

// For patches that are kDown by kAcross, and numbered down first. It calls
// place.operator()<patch>() to stage one, and then write(row, column, count, sums) for each chunk
// of it in the first `rows` and `columns`.
template <class S, int kDown, int kAcross, class Place, class Write>
TENSORAD_INLINE void write_patches(int64_t rows, int64_t columns, PatchStage<Real<S>>& stage,
                                   Place place, Write write) {
  constexpr int kChunks = 32 / kChunk<S>;
  const int lane = team_rank(0);
  TENSORAD_UNROLL_BY(1)
  for (int patch = 0; patch < kDown * kAcross; ++patch) {
    const int top = patch % kDown * 16;
    const int left = patch / kDown * 32;
    if (top >= rows || left >= columns) continue;
    __syncwarp();  // other lanes may still be reading the last patch
    unrolled<kDown * kAcross>([&]<int kI> {
      if (patch == kI) place.template operator()<kI>();
    });
    __syncwarp();
    const int column = left + (lane % kChunks * kChunk<S>);
    const int count = static_cast<int>(smaller<int64_t>(kChunk<S>, columns - column));
    TENSORAD_UNROLL_BY(1)
    for (int row = lane / kChunks; row < 16; row += kWarpSize / kChunks) {
      if (top + row >= rows || count <= 0) break;
      auto chunk = reinterpret_cast<const Raw<S, Real<S>>*>(stage[row])[lane % kChunks];
      write(top + row, column, count, chunk.of);
    }
  }
}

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
    constexpr int64_t kLongestSpan = 1 << 30;
    const int64_t wanted = larger<int64_t>(enough / tiles_of_split, 1);
    span =
        std::clamp(divide_up(depth, wanted * kSpanStep) * kSpanStep, kShortestSpan, kLongestSpan);
    splits = larger<int64_t>(divide_up(depth, span), 1);
    if (splits > 1) {
      partials = context.allocate<Real<S>>(splits * results());
    } else if (widens()) {
      partials = static_cast<Real<S>*>(result.data);
    }
  }

  [[nodiscard]] TENSORAD_HOST_INLINE int64_t results() const { return batch * a.lines * b.lines; }
  [[nodiscard]] TENSORAD_HOST_INLINE int64_t tasks() const { return tiles_of_split * splits; }

  struct Task {
    Corner corner;
    int64_t split, first;
    int depth;
  };

  [[nodiscard]] TENSORAD_INLINE Task task(int64_t number, int height, int width) const {
    const int64_t tile = take(number, tiles_of_split);
    const int64_t first = number * span;
    return {corner(tile, height, width), number, first,
            static_cast<int>(smaller(span, depth - first))};
  }

  TENSORAD_INLINE void write(int64_t split, const Corner& at, int count, Real<S>* sums) const {
    if (split == 0) add_bias<S>(at, count, sums);
    if (partials != nullptr) {
      store<S, Real<S>>({partials}, (split * results()) + place(at), 1, count, sums);
    } else {
      activate<S>(sums);
      store<S, S>(result, place(at), 1, count, sums);
    }
  }

  // A thread owns a chunk of the result.
  struct Activation {
    Product job;

    TENSORAD_INLINE void operator()(int64_t /*row*/, int64_t first, int count) const {
      const auto raw = fetch<S, S>(job.result, first, 1, count);
      Real<S> x[kChunk<S>];
      unrolled<kChunk<S>>([&]<int kI> { x[kI] = widen<S, S>(job.result, raw, kI); });
      job.activate<S>(x);
      store<S, S>(job.result, first, 1, count, x);
    }
  };

  void total_partials(const Context& context) const {
    if (splits == 1) return;
    sum_rows(context, partials, splits, results(), result);
    if (activation != 0) for_each<kChunk<S>>(context, {1, results(), 1}, Activation{*this});
  }
};

// Calls run.operator()<a runs deep, b runs deep, normalises, Math>().
template <class S, class Run>
void with_layouts(const Product& job, Run run) {
  with_math<S>(job.a.port.dtype, job.allows_tf32, [&]<Math kMath> {
    const auto with_b = [&]<bool kA> {
      job.b.runs_deep() ? run.template operator()<kA, true, false, kMath>()
                        : run.template operator()<kA, false, false, kMath>();
    };
    if (job.normalises()) return run.template operator()<true, true, true, kMath>();
    job.a.runs_deep() ? with_b.template operator()<true>() : with_b.template operator()<false>();
  });
}

}  // namespace tensorad::cuda::tensor
