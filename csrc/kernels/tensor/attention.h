// Attention, softmax(scale q k^T + mask) v, in memory that is linear in the lengths. The heads that
// share keys are a group. Its queries are numbered by position and then by head, so that a few
// positions of many heads fill a team.
#pragma once

#include "kernels/tensor/modes.h"
#include "kernels/tensor/space.h"
#include "kernels/tensor/storage.h"

namespace tensorad::TENSORAD_TARGET::tensor {

// An operand of [batch, heads, positions, columns], with any strides, as a matrix for each group.
struct GroupRows {
  Port port;
  int64_t heads, rows, columns;  // of a group
  int64_t sample_stride, head_stride, position_stride, column_stride;

  GroupRows(const Array& array, int64_t heads, int64_t positions, int64_t columns)
      : port(array.port),
        heads(heads),
        rows(heads * positions),
        columns(columns),
        sample_stride(array.strides[3]),
        head_stride(array.strides[2]),
        position_stride(array.strides[1]),
        column_stride(array.strides[0]) {}

  [[nodiscard]] TENSORAD_INLINE int64_t start(int64_t sample, int64_t group, int64_t head) const {
    return (sample * sample_stride) + (((group * heads) + head) * head_stride);
  }
  [[nodiscard]] TENSORAD_INLINE int64_t offset(int64_t sample, int64_t group, int64_t row) const {
    const int64_t head = heads == 1 ? 0 : take(row, heads);
    return start(sample, group, head) + (row * position_stride);
  }
};

struct Stretch {
  int64_t begin, end;
};

enum BackwardInput : uint8_t { kCotangent = 4, kResult, kPeaks, kShares };

struct Attention {
  int64_t batch, groups, heads, positions, length, depth, width;
  GroupRows queries, keys, values, mask;
  int64_t lead;  // of the last key that a query sees, over the query's position
  double scale;

  // Its four operands are the call's first inputs.
  explicit Attention(const TensorCall& call)
      : batch(call.size('b')),
        groups(call.size('g')),
        heads(call.size('h') / larger<int64_t>(groups, 1)),
        positions(call.size('m')),
        length(call.size('l')),
        depth(call.size('c')),
        width(call.size('k')),
        queries(by_query(call.inputs[0], depth)),
        keys(by_key(call.inputs[1], depth)),
        values(by_key(call.inputs[2], width)),
        mask(by_query(call.inputs[3], length)),
        lead(length),
        scale(call.attributes.parameter) {
    const int64_t mode = call.attributes.mode;
    if ((mode & modes::kCausalFromFirst) != 0) lead = 0;
    if ((mode & modes::kCausalFromLast) != 0) lead = length - positions;
    if ((mode & modes::kScalesByDepth) != 0)
      scale = 1 / std::sqrt(static_cast<double>(larger<int64_t>(depth, 1)));
  }

  [[nodiscard]] GroupRows by_query(const Array& array, int64_t columns) const {
    return {array, heads, positions, columns};
  }
  [[nodiscard]] GroupRows by_key(const Array& array, int64_t columns) const {
    return {array, 1, length, columns};
  }

  // The keys that a query sees, or the queries that see a key. Neither end falls as the row rises.
  template <bool kOfQuery>
  [[nodiscard]] TENSORAD_INLINE Stretch seen(int64_t row) const {
    if constexpr (kOfQuery) {
      return {0, smaller(length, (heads == 1 ? row : row / heads) + lead + 1)};
    } else {
      return {larger<int64_t>(row - lead, 0) * heads, queries.rows};
    }
  }
};

}  // namespace tensorad::TENSORAD_TARGET::tensor
