// PyTorch as the front end of the tensor rules; rules/tensor/symbol.h lists what they need.
#pragma once

#include <ATen/ops/arange.h>
#include <ATen/ops/scalar_tensor.h>

#include "torch/tensor/stack.h"

namespace tensorad::torch_frontend {

struct TensorFrontend {
  using Tensor = at::Tensor;
  using Size = c10::SymInt;
  using Shape = c10::SymDimVector;

  static TensorResults call(const TensorOp& op, const std::array<Tensor, kMaxInputs>& inputs,
                            const Attributes& attributes, const Shape& sizes = {}) {
    return call_tensor_op(op, {inputs, attributes, sizes});
  }

  static Dtype dtype(const Tensor& x) { return Aten::dtype(x).value_or(Dtype::kBool); }
  static std::optional<int64_t> known(const Size& size) { return size.maybe_as_int(); }

  static double rounded(double x, Dtype dtype) {
    if (dtype == Dtype::kFloat16) return at::Half(static_cast<float>(x));
    return dtype == Dtype::kBFloat16 ? static_cast<double>(at::BFloat16(static_cast<float>(x))) : x;
  }

  static Tensor cast(const Tensor& x, Dtype to) {
    return dtype(x) == to ? x : x.to(scalar_type_of(to));
  }
  static Tensor expand(const Tensor& x, const Shape& shape) { return x.expand_symint(shape); }
  static Tensor reshape(const Tensor& x, const Shape& shape) { return x.reshape_symint(shape); }
  static Tensor transposed(const Tensor& x) { return x.transpose(-1, -2); }

  static Tensor without_leading(const Tensor& x, int count) {
    return count == 0 ? x : x.reshape_symint(x.sym_sizes().slice(count));
  }

  static Tensor scalar(const at::Scalar& number, const Tensor& like) {
    return at::scalar_tensor(number, like.options());
  }
  static Tensor both(const Tensor& a, const Tensor& b) { return a.logical_and(b); }
  static Tensor either(const Tensor& a, const Tensor& b) { return a.logical_or(b); }
  static Tensor differs(const Tensor& indices, int64_t index) { return indices.ne(index); }

  static Tensor is_lower(const Size& rows, const Size& columns, const Size& lead,
                         const Tensor& like) {
    const auto options = like.options().dtype(at::kLong);
    return at::arange(columns, options).le(at::arange(lead, rows + lead, options).unsqueeze(1));
  }

  static Tensor is_position(const Tensor& indices, const Size& size, int axis) {
    Shape shape(axis + 1, 1);
    shape[0] = size;
    return indices.eq(at::arange(size, indices.options()).view_symint(shape));
  }

  static Tensor gather(const Tensor& x, const Tensor& indices, int axis) {
    return x.gather(-1 - axis, indices);
  }

  static Tensor scatter(const Tensor& x, const Tensor& indices, int axis, const Shape& shape) {
    return scalar(0, x).expand_symint(shape).scatter(-1 - axis, indices, x);
  }
};

}  // namespace tensorad::torch_frontend
