// Running sums along one axis of a contiguous array, from its start or, in mode 1, from its end.
// The sum so far is carried in float64.
#pragma once

#include "kernels/tensor/reduce.h"

namespace tensorad::TENSORAD_TARGET::tensor {

struct Scan {
  Lines lines;
  Port input, output;
  bool is_reversed;

  // Where the ith of `count` things is, in the order of the scan.
  [[nodiscard]] TENSORAD_INLINE int64_t placed(int64_t i, int64_t count) const {
    return is_reversed ? count - 1 - i : i;
  }
};

}  // namespace tensorad::TENSORAD_TARGET::tensor
