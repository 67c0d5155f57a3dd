// What the products with structured matrices share.
#pragma once

#include "kernels/tensor/space.h"
#include "kernels/tensor/strip.h"

namespace tensorad::TENSORAD_TARGET::tensor {

// The products of a row of each of two contiguous matrices. On the GPU, neighbouring items share
// one, so that they read whole cache lines.
template <class S, class Own>
struct RowDots {
  Port left, right;
  int64_t width;
  int sharers = 1;

  RowDots(const TensorCall& call, int64_t width)
      : left(call.inputs[0].port), right(call.inputs[1].port), width(width) {
    while (kTeamThreads > 1 && sharers < 8 && sharers < divide_up(width, 4)) sharers *= 2;
  }

  // Each of the sharers must call it, with its rank. All get the whole product.
  TENSORAD_INLINE Real<S> operator()(int64_t left_row, int64_t right_row, int64_t rank) const {
    typename Own::Total sums{};
    TENSORAD_UNROLL_BY(4)
    for (int64_t first = rank; first < width; first += int64_t{sharers} * Own::kStep) {
      const auto count = static_cast<int>(smaller<int64_t>(Own::kStep, width - first));
      sums += convert<double>(Own::load(left, (left_row * width) + first, count) *
                              Own::load(right, (right_row * width) + first, count));
    }
    double total = 0;
    for (int i = 0; i < Own::kStep; ++i) total += lane(sums, i);
#ifdef __CUDACC__
    const unsigned group = ((1U << sharers) - 1) << (team_rank(0) & -sharers);
    for (int apart = 1; apart < sharers; apart *= 2) total += __shfl_xor_sync(group, total, apart);
#endif
    return static_cast<Real<S>>(total);
  }
};

}  // namespace tensorad::TENSORAD_TARGET::tensor
