// Some axes of a call as a run of items, with each operand's offset at each. Axes that every
// operand walks as one are merged. Along the first axis an item is a chunk of `step` elements.
#pragma once

#include "core/scalar.h"
#include "kernels/tensor/call.h"

namespace tensorad::TENSORAD_TARGET::tensor {

// Takes the last digit, in base `count`, off a number.
TENSORAD_INLINE int64_t take(int64_t& number, int64_t count) {
  const int64_t rest = number / count;
  const int64_t digit = number - (rest * count);
  number = rest;
  return digit;
}

template <int kOperands>
struct Cursor {
  int64_t offset[kOperands] = {};
  int count = 1;  // elements in the item

  // One of the two has single elements for items.
  TENSORAD_INLINE Cursor operator+(const Cursor& other) const {
    Cursor sum{{}, larger(count, other.count)};
    TENSORAD_UNROLL
    for (int i = 0; i < kOperands; ++i) sum.offset[i] = offset[i] + other.offset[i];
    return sum;
  }
};

template <int kOperands>
struct Space {
  int rank = 0;
  int step = 1;
  int64_t sizes[kMaxRank] = {1};
  int64_t strides[kMaxRank][kOperands] = {};
  int64_t row_items = 1;  // along the first axis
  int64_t items = 1;

  // The axes are put in the order in which operand `lead` has them in memory.
  Space(const ByAxis& call_sizes, int64_t axes, const Array* operands, int lead) {
    int order[kMaxRank];
    int count = 0;
    const auto distance = [&](int axis) {  // a broadcast axis comes last
      return static_cast<uint64_t>(operands[lead].strides[axis]) - 1;
    };
    for (int axis = 0; axis < kMaxRank; ++axis) {
      if ((axes >> axis & 1) == 0 || call_sizes[axis] == 1) continue;
      int place = count++;
      for (; place > 0 && distance(order[place - 1]) > distance(axis); --place)
        order[place] = order[place - 1];
      order[place] = axis;
    }
    for (int i = 0; i < count; ++i) append(call_sizes[order[i]], order[i], operands);
    rank = larger(rank, 1);
    take_steps_of(1);
  }

  void take_steps_of(int elements) {
    step = elements;
    items = row_items = divide_up(sizes[0], step);
    for (int axis = 1; axis < rank; ++axis) items *= sizes[axis];
  }

  [[nodiscard]] TENSORAD_INLINE Cursor<kOperands> at(int64_t item) const {
    int64_t rest = rank > 1 ? item / row_items : 0;
    const int64_t first = (item - (rest * row_items)) * step;
    Cursor<kOperands> cursor{{}, static_cast<int>(smaller<int64_t>(step, sizes[0] - first))};
    move(cursor, 0, first);
    TENSORAD_UNROLL_BY(1)
    for (int axis = 1; axis < rank; ++axis) {
      const int64_t above = axis + 1 < rank ? rest / sizes[axis] : 0;
      move(cursor, axis, rest - (above * sizes[axis]));
      rest = above;
    }
    return cursor;
  }

  // Calls body(cursor) for each item from `begin` to `end`, with few divisions.
  template <class Body>
  TENSORAD_INLINE void walk(int64_t begin, int64_t end, Body body) const {
    while (begin < end) {
      Cursor<kOperands> cursor = at(begin);
      const int64_t in_row = begin % row_items;
      const int64_t run = smaller(end - begin, row_items - in_row);
      int64_t left = sizes[0] - (in_row * step);
      for (int64_t i = 0; i < run; ++i, left -= step) {
        cursor.count = static_cast<int>(smaller<int64_t>(step, left));
        body(cursor);
        move(cursor, 0, step);
      }
      begin += run;
    }
  }

 private:
  TENSORAD_INLINE void move(Cursor<kOperands>& cursor, int axis, int64_t distance) const {
    TENSORAD_UNROLL
    for (int i = 0; i < kOperands; ++i) cursor.offset[i] += distance * strides[axis][i];
  }

  void append(int64_t size, int axis, const Array* operands) {
    bool continues = rank > 0;
    for (int i = 0; i < kOperands && continues; ++i)
      continues = operands[i].strides[axis] == strides[rank - 1][i] * sizes[rank - 1];
    if (continues) {
      sizes[rank - 1] *= size;
      return;
    }
    for (int i = 0; i < kOperands; ++i) strides[rank][i] = operands[i].strides[axis];
    sizes[rank++] = size;
  }
};

}  // namespace tensorad::TENSORAD_TARGET::tensor
