// What top-k and the partition share: each moves some of a row's elements, and says where from.
#pragma once

#include "kernels/tensor/reduce.h"

namespace tensorad::TENSORAD_TARGET::tensor {

template <class S>
struct Selection {
  using T = Real<S>;
  using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

  Port x, values;
  int64_t* indices;
  int64_t rows, length, chosen;

  [[nodiscard]] TENSORAD_INLINE T at(int64_t row, int64_t i) const {
    return read<S>(x, (row * length) + i);
  }

  TENSORAD_INLINE void move(int64_t row, int64_t from, int64_t to) const {
    static_cast<S*>(values.data)[(row * chosen) + to] =
        static_cast<const S*>(x.data)[(row * length) + from];
    indices[(row * chosen) + to] = from;
  }
};

template <class S>
struct TopK : Selection<S> {
  using Key = typename Selection<S>::Key;

  // Earlier in the result is less. The first of equals comes first.
  struct Rank {
    Key key;
    int64_t index;

    TENSORAD_INLINE bool operator<(const Rank& other) const {
      return key < other.key || (key == other.key && index < other.index);
    }
  };

  bool takes_smallest;

  // The bits of a float, with the sign's effect undone, rise with it. NaN is the largest.
  [[nodiscard]] TENSORAD_INLINE Rank rank(int64_t row, int64_t i) const {
    constexpr Key kSign = Key{1} << ((8 * sizeof(Key)) - 1);
    const auto element = this->at(row, i);
    const Key bits = element == 0 ? 0 : __builtin_bit_cast(Key, element);
    const Key ordered = (bits & kSign) != 0 ? ~bits : bits | kSign;
    const Key rising =
        (bits & ~kSign) > __builtin_bit_cast(Key, Real<S>(kInfinity<Real<S>>)) ? ~Key{0} : ordered;
    return {takes_smallest ? rising : ~rising, i};
  }
};

// A row is cut into `parts` spans, and `counts` has how many of each are below the pivot.
template <class S>
struct Partition : Selection<S> {
  Port pivots;  // without one for each row, it is the constant
  int64_t* below;
  int64_t parts = 1, span = 0;
  int64_t* counts = nullptr;

  void split(const Context& context, int64_t most_parts) {
    parts = larger<int64_t>(smaller(this->length / 4096, most_parts), 1);
    span = divide_up(this->length, parts);
    counts = context.allocate<int64_t>(this->rows * parts);
  }
};

}  // namespace tensorad::TENSORAD_TARGET::tensor
