// A Space of up to three axes, whose items and offsets fit 31 bits. It finds an item without
// dividing.
#pragma once

#include <bit>

#include "kernels/tensor/space.h"

namespace tensorad::cuda::tensor {

// With 2^shift the next power of two, n / d is n (2^(32 + shift) / d + 1) / 2^(32 + shift), for all
// n below 2^31 (Granlund and Montgomery, 1994). `excess_` is that factor less 2^32.
class Divisor {
 public:
  explicit Divisor(uint32_t value)
      : value_(value),
        shift_(std::bit_width(value - 1)),
        excess_((((uint64_t{1} << shift_) - value) << 32) / value + 1) {}

  // As `take` of space.h.
  TENSORAD_INLINE uint32_t take(uint32_t& number) const {
    const uint32_t rest = (__umulhi(number, excess_) + number) >> shift_;
    const uint32_t digit = number - (rest * value_);
    number = rest;
    return digit;
  }

 private:
  uint32_t value_, shift_, excess_;
};

template <int kOperands>
struct SmallSpace {
  static constexpr int kRank = 3;

  struct At {
    uint32_t offset[kOperands];
  };

  uint32_t items;
  Divisor row_items, rows;
  uint32_t strides[kRank][kOperands] = {};  // from item to item

  static bool holds(const Space<kOperands>& space) {
    int64_t most = space.items;
    for (int i = 0; i < kOperands; ++i) {
      int64_t last = 0;
      for (int axis = 0; axis < space.rank; ++axis)
        last += (space.sizes[axis] - 1) * space.strides[axis][i];
      most = larger(most, last);
    }
    return space.rank <= kRank && most >> 31 == 0;
  }

  explicit SmallSpace(const Space<kOperands>& space)
      : items(space.items), row_items(space.row_items), rows(space.rank > 1 ? space.sizes[1] : 1) {
    for (int axis = 0; axis < space.rank; ++axis) {
      for (int i = 0; i < kOperands; ++i)
        strides[axis][i] = space.strides[axis][i] * (axis == 0 ? space.step : 1);
    }
  }

  [[nodiscard]] TENSORAD_INLINE At at(uint32_t item) const {
    const uint32_t place = row_items.take(item);
    const uint32_t row = rows.take(item);
    At found;
    TENSORAD_UNROLL
    for (int i = 0; i < kOperands; ++i)
      found.offset[i] = (place * strides[0][i]) + (row * strides[1][i]) + (item * strides[2][i]);
    return found;
  }
};

}  // namespace tensorad::cuda::tensor
