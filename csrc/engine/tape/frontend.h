// The engine as the front end of the tensor rules; rules/tensor/symbol.h lists what they need.
#pragma once

#include <tensorad/engine/creation.h>
#include <tensorad/engine/ops.h>

#include "engine/tape/calls.h"
#include "engine/tape/moves.h"
#include "rules/tensor/rule.h"

namespace tensorad::engine::detail {

struct Frontend {
  using Tensor = engine::Tensor;
  using Size = int64_t;
  using Shape = engine::Shape;

  static Outputs call(const TensorOp& op, const Inputs& inputs, const Attributes& attributes,
                      const Shape& sizes = {}) {
    return detail::call(op, inputs, attributes, sizes);
  }

  static Dtype dtype(const Tensor& x) { return x.dtype(); }
  static std::optional<int64_t> known(Size size) { return size; }
  static double rounded(double x, Dtype dtype) {
    return is_half(dtype) ? engine::scalar(x, {dtype}).item() : x;
  }

  static Tensor cast(const Tensor& x, Dtype to) { return x.to(to); }
  static Tensor expand(const Tensor& x, const Shape& shape) {
    return x.shape() == shape ? x : x.expand(shape);
  }
  static Tensor reshape(const Tensor& x, const Shape& shape) {
    return x.shape() == shape ? x : x.reshape(shape);
  }
  static Tensor transposed(const Tensor& x) { return x.transpose(); }
  static Tensor without_leading(const Tensor& x, int count) {
    return count == 0 ? x : x.reshape(x.shape().part(count));
  }

  template <class Number>
  static Tensor scalar(Number number, const Tensor& like) {
    return engine::scalar(static_cast<double>(number), options_of(like));
  }
  static Tensor both(const Tensor& a, const Tensor& b) { return logical_and(a, b); }
  static Tensor either(const Tensor& a, const Tensor& b) { return logical_or(a, b); }
  static Tensor differs(const Tensor& indices, int64_t index) { return ne(indices, index); }

  static Tensor is_lower(Size rows, Size columns, Size lead, const Tensor& like) {
    return le(count_from(0, columns, like), count_from(lead, rows, like).unsqueeze(1));
  }

  static Tensor is_position(const Tensor& indices, Size size, int axis) {
    Shape shape{size};
    while (shape.rank() <= axis) shape.push_back(1);
    return eq(indices, count_from(0, size, indices).reshape(shape));
  }

  static Tensor gather(const Tensor& x, const Tensor& indices, int axis) {
    return gather_unchecked(x, x.dim() - 1 - axis, indices);
  }
  static Tensor scatter(const Tensor& x, const Tensor& indices, int axis, const Shape& shape) {
    return detail::scatter(x, shape.rank() - 1 - axis, indices, shape);
  }

 private:
  static Tensor count_from(int64_t first, int64_t count, const Tensor& like) {
    return arange(static_cast<double>(first), static_cast<double>(first + count), 1,
                  {Dtype::kInt64, like.device()});
  }
};

const tensor_rules::Rule<Frontend>& rule_of(const TensorOp& op);

}  // namespace tensorad::engine::detail
