// What the products with structured matrices share.
#pragma once

#include "kernels/tensor/space.h"
#include "kernels/tensor/strip.h"

namespace tensorad::TENSORAD_TARGET::tensor {

// Of a row of each of two contiguous matrices. A GPU thread reads whole chunks, since its
// neighbours are at other rows.
template <class S, class Own>
TENSORAD_INLINE Real<S> dot_of_rows(const Port& a, int64_t a_row, const Port& b, int64_t b_row,
                                    int64_t width) {
  constexpr int kStep = kParts<S> * Own::kStep;
  typename Own::Total sums{};
  for (int64_t first = 0; first < width; first += kStep) {
    const auto count = static_cast<int>(smaller<int64_t>(kStep, width - first));
    if constexpr (kParts<S> > 1) {
      const auto x = fetch<S, S>(a, (a_row * width) + first, 1, count);
      const auto y = fetch<S, S>(b, (b_row * width) + first, 1, count);
      unrolled<kParts<S>>([&]<int kI> { sums += widen<S, S>(a, x, kI) * widen<S, S>(b, y, kI); });
    } else {
      sums += convert<double>(Own::load(a, (a_row * width) + first, count) *
                              Own::load(b, (b_row * width) + first, count));
    }
  }
  double total = 0;
  for (int i = 0; i < Own::kStep; ++i) total += lane(sums, i);
  return static_cast<Real<S>>(total);
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
