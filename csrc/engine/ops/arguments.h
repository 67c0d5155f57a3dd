// From the ops' public arguments to those of their kernels.
#pragma once

#include <tensorad/engine/creation.h>
#include <tensorad/engine/layer_ops.h>

#include "engine/tape/calls.h"
#include "engine/tape/moves.h"

namespace tensorad::engine::detail {

using Numerics = std::initializer_list<std::reference_wrapper<const Numeric>>;

// PyTorch's rule: floating tensors with axes decide, and failing those the 0-d ones. With no
// floating tensor there is none.
std::optional<Dtype> common_dtype(std::span<const Tensor> tensors);

// A half may not hold a 0-d tensor of another dtype. Arithmetic is then done in float32, while a
// comparison rounds that tensor.
enum class Narrow : uint8_t { kWidens, kRounds };

// A formula, or its sum over `attributes.axes`, on promoted operands.
Tensor apply(const TensorOp& op, Numerics operands, Attributes attributes = {},
             Narrow narrow = Narrow::kWidens);

// It gives x.
const Tensor& floating(std::string_view label, const Tensor& x);
// The kernels take a mask of axes, in which the last is bit 0. None means all.
int64_t axes_mask(std::string_view label, const Shape& axes, int rank);
// An undefined tensor passes.
void check_shape(std::string_view label, const char* name, const Tensor& x, const Shape& shape);
int64_t checked_range(std::string_view label, const char* name, int64_t value, int64_t low,
                      int64_t high);
[[noreturn]] void mismatch(std::string_view label, std::string_view rule, const Tensors& tensors);

// Broadcast to the batch, which becomes one axis before the last `own`.
Tensor stacked(const Tensor& x, const Shape& batch, int own);

inline Shape units(int count) { return Shape{1, 1, 1, 1, 1, 1, 1, 1}.part(0, count); }
inline Tensor reshaped(const Tensor& x, const Shape& shape) {
  return !x.defined() || x.shape() == shape ? x : x.reshape(shape);
}
inline Dtype widened(Dtype dtype) { return dtype_of(Role::kStatistic, dtype); }

}  // namespace tensorad::engine::detail
