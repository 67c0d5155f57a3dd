// Indices into the rows of some tables, and their places sorted by row. A kernel that adds by index
// gives each row a thread, which takes its own terms in the order that they came.
#pragma once

#include "core/scalar.h"
#include "kernels/tensor/call.h"

namespace tensorad::TENSORAD_TARGET::tensor {

// Indices are [groups, count], and tables [groups, size, width].
struct Lookup {
  const int64_t* indices;
  int64_t groups, size, width, count;
  int64_t padding = -1;  // a row that nothing is added to

  [[nodiscard]] TENSORAD_HOST_INLINE int64_t rows() const { return groups * size; }
  [[nodiscard]] TENSORAD_INLINE bool is_inside(int64_t i) const {
    return indices[i] >= 0 && indices[i] < size;
  }
  [[nodiscard]] TENSORAD_INLINE int64_t row_of(int64_t i) const {
    return (groups > 1 ? i / count * size : 0) + indices[i];
  }
};

// Row r has the places from starts[r] to starts[r + 1], and that is their key.
struct Grouping {
  const int64_t* keys;
  const int64_t* places;
  const int64_t* starts;
};

// An index that is out of range, or is the padding, has the key after the last row.
Grouping group_by_row(const Context& context, const Lookup& lookup);

}  // namespace tensorad::TENSORAD_TARGET::tensor
