// The copy that brings an operand to a form that the tensor cores' kernels move in whole chunks.
#pragma once

#include <algorithm>

#include "kernels/tensor/entry_points.h"
#include "kernels/tensor/map.h"

namespace tensorad::cuda::tensor {

enum class Padding : uint8_t { kUnset, kZeros };

// A copy of x in the workspace. It is contiguous, but that each run along its first axis starts a
// chunk.
template <class S>
Array padded_copy(const Context& context, const Array& x, const std::array<int64_t, 4>& sizes,
                  Padding padding = Padding::kUnset) {
  const int64_t pitch = larger<int64_t>(divide_up(sizes[0], kChunk<S>), 1) * kChunk<S>;
  Array padded{x.port, {1, pitch, pitch * sizes[1], pitch * sizes[1] * sizes[2]}};
  const int64_t count = padded.strides[3] * sizes[3];
  padded.port.data = context.allocate<S>(count);
  if (padding == Padding::kZeros && pitch != sizes[0]) {
    driver::check(cudaMemsetAsync(padded.port.data, 0, count * sizeof(S),
                                  static_cast<cudaStream_t>(context.stream)));
  }
  TensorCall copy{context, 0, x.port.dtype};
  std::ranges::copy(sizes, copy.sizes.begin());
  copy.inputs[0] = x;
  copy.outputs[0] = padded;
  if (copy.count() > 0) map_formula(copy);
  return padded;
}

}  // namespace tensorad::cuda::tensor
