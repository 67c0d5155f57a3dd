// The copy that brings an operand to a form that the tensor cores' kernels move in whole chunks.
#pragma once

#include <algorithm>

#include "kernels/tensor/entry_points.h"
#include "kernels/tensor/map.h"

namespace tensorad::cuda::tensor {

// A thread owns a run, and clears its last chunk.
template <class S>
struct ClearEnds {
  S* first_end;
  int64_t pitch;

  TENSORAD_INLINE void operator()(int64_t /*row*/, int64_t run, int /*count*/) const {
    *reinterpret_cast<uint4*>(first_end + (run * pitch)) = {};
  }
};

// A copy of x in the workspace. It is contiguous, but that zeros fill each run along its first axis
// up to a whole chunk.
template <class S>
Array padded_copy(const Context& context, const Array& x, const std::array<int64_t, 4>& sizes) {
  const int64_t pitch = larger<int64_t>(divide_up(sizes[0], kChunk<S>), 1) * kChunk<S>;
  Array padded{x.port, {1, pitch, pitch * sizes[1], pitch * sizes[1] * sizes[2]}};
  const int64_t count = padded.strides[3] * sizes[3];
  S* data = context.allocate<S>(count);
  padded.port.data = data;
  if (pitch != sizes[0] && count > 0)
    for_each<1>(context, {1, count / pitch, 1}, ClearEnds<S>{data + pitch - kChunk<S>, pitch});
  TensorCall copy{context, 0, x.port.dtype};
  std::ranges::copy(sizes, copy.sizes.begin());
  copy.inputs[0] = x;
  copy.outputs[0] = padded;
  if (copy.count() > 0) map_formula(copy);
  return padded;
}

}  // namespace tensorad::cuda::tensor
