// What the shaped ops' rows of the table are written with.
#pragma once

#include "core/error.h"
#include "kernels/tensor/table.h"

namespace tensorad::shaped_rows {

inline TensorOperand data(const char* name, const char* letters) {
  return {.name = name, .letters = letters};
}
inline TensorOperand optional(const char* name, const char* letters) {
  return {.name = name, .is_optional = true, .letters = letters};
}
inline TensorOperand integers(const char* name, const char* letters) {
  return {.name = name, .role = Role::kIndex, .letters = letters};
}

inline void check_range(const TensorOp& op, const char* name, int64_t value, int64_t low,
                        int64_t high) {
  if (value < low || value > high)
    fail(Fault::kValue, op.label(), ": ", name, " must be from ", low, " to ", high, ", but is ",
         value);
}

// They must be contiguous, and on the host.
inline void check_indices(const TensorOp& op, const char* name, const Array& array, int64_t count,
                          int64_t size) {
  const auto* indices = static_cast<const int64_t*>(array.port.data);
  for (int64_t i = 0; i < count; ++i) {
    if (indices[i] >= 0 && indices[i] < size) continue;
    fail(Fault::kIndex, op.label(), ": ", name, " must be from 0 to ", size - 1, ", but number ", i,
         " is ", indices[i]);
  }
}

}  // namespace tensorad::shaped_rows
