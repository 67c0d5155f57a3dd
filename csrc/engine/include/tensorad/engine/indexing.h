// Joining and indexing, for every dtype. All are differentiable.
#pragma once

#include <tensorad/engine/tensor.h>

namespace tensorad::engine {

// The parts have one dtype and one device.
Tensor cat(const Tensors& parts, int64_t dim = 0);
Tensor stack(const Tensors& parts, int64_t dim = 0);

// Indices are int64 or int32, and negative ones count from the end. One that is out of range
// throws; on a GPU, where the elements are floating, it gives NaN instead.

// The axis is replaced by those of the indices.
Tensor index_select(const Tensor& x, int64_t dim, const Tensor& indices);
// The result has the indices' shape, which is that of x on every other axis.
Tensor gather(const Tensor& x, int64_t dim, const Tensor& indices);
// A vector of the elements where the mask is set. The two broadcast. It waits for the device.
Tensor masked_select(const Tensor& x, const Tensor& mask);

}  // namespace tensorad::engine
