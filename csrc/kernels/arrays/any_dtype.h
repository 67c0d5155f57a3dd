// Single elements of a dtype that is known only at run time.
#pragma once

#include <limits>

#include "kernels/tensor/storage.h"

namespace tensorad::TENSORAD_TARGET::tensor {

// Toward zero. What an int64 cannot hold, NaN too, becomes its lowest value.
TENSORAD_INLINE int64_t truncated(double x) {
  return x > -0x1p63 && x < 0x1p63 ? static_cast<int64_t>(x) : std::numeric_limits<int64_t>::min();
}

// The port must not be floating.
TENSORAD_INLINE int64_t read_integer(const Port& port, int64_t offset) {
  if (port.data == nullptr) return truncated(port.constant);
  if (port.dtype == Dtype::kInt64) return static_cast<const int64_t*>(port.data)[offset];
  if (port.dtype == Dtype::kInt32) return static_cast<const int32_t*>(port.data)[offset];
  return static_cast<const Flag*>(port.data)[offset] != 0 ? 1 : 0;
}

TENSORAD_INLINE double read_real(const Port& port, int64_t offset) {
  if (port.data == nullptr) return port.constant;
  if (port.dtype == Dtype::kFloat64) return read<double>(port, offset);
  if (port.dtype == Dtype::kFloat32) return read<float>(port, offset);
  if (is_half(port.dtype)) return read<Half>(port, offset);
  return static_cast<double>(read_integer(port, offset));
}

TENSORAD_INLINE void write_integer(const Port& port, int64_t offset, int64_t x) {
  if (port.dtype == Dtype::kInt64) {
    static_cast<int64_t*>(port.data)[offset] = x;
  } else if (port.dtype == Dtype::kInt32) {
    static_cast<int32_t*>(port.data)[offset] = static_cast<int32_t>(x);
  } else if (port.dtype == Dtype::kBool) {
    static_cast<Flag*>(port.data)[offset] = x != 0 ? 1 : 0;
  } else {
    write_result(port, offset, static_cast<double>(x));
  }
}

TENSORAD_INLINE void write_real(const Port& port, int64_t offset, double x) {
  if (is_floating(port.dtype)) {
    write_result(port, offset, x);
  } else {
    write_integer(port, offset, port.dtype == Dtype::kBool ? int64_t{x != 0} : truncated(x));
  }
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
