// What the products with structured matrices share.
#pragma once

#include "kernels/tensor/space.h"
#include "kernels/tensor/strip.h"

namespace tensorad::TENSORAD_TARGET::tensor {

// Of a row of each of two contiguous matrices.
template <class Own>
TENSORAD_INLINE typename Own::T dot_of_rows(const Port& a, int64_t a_row, const Port& b,
                                            int64_t b_row, int64_t width) {
  typename Own::Total sums{};
  for (int64_t first = 0; first < width; first += Own::kStep) {
    const auto count = static_cast<int>(smaller<int64_t>(Own::kStep, width - first));
    sums += convert<double>(Own::load(a, (a_row * width) + first, count) *
                            Own::load(b, (b_row * width) + first, count));
  }
  double total = 0;
  for (int i = 0; i < Own::kStep; ++i) total += lane(sums, i);
  return static_cast<typename Own::T>(total);
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
