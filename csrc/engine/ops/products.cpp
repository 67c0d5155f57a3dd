// Dense matrix products.
#include "engine/ops/arguments.h"
#include "kernels/tensor/modes.h"

namespace tensorad::engine {
namespace {

using detail::mismatch;
using detail::reshaped;
using detail::tensor_op;

static_assert(static_cast<int>(Activation::kRelu) == modes::kRelu &&
              static_cast<int>(Activation::kTanhGelu) == modes::kTanhGelu);

Tensor activated(const Tensor& x, Activation activation) {
  if (activation == Activation::kNone) return x;
  if (activation == Activation::kRelu) return relu(x);
  return gelu(x, activation == Activation::kGelu ? Approximation::kNone : Approximation::kTanh);
}

// activation(a b^T + bias) for batches of matrices, where the product takes that shape.
Tensor product(const char* label, const Tensor& a, const Tensor& b, const Shape& shape,
               const Tensor& bias, Activation activation) {
  if (detail::floating(label, a).dtype() != b.dtype() ||
      (bias.defined() && bias.dtype() != a.dtype())) {
    fail(Fault::kType, label, ": the operands must have one dtype, but have ", name_of(a.dtype()),
         " and ", name_of(a.dtype() != b.dtype() ? b.dtype() : bias.dtype()));
  }
  const bool is_by_column =
      bias.defined() && bias.shape() == shape.part(-1) && bias.shape() == Shape{b.size(1)};
  const bool adds_later = bias.defined() && !is_by_column;
  const Tensor columns = is_by_column ? bias.expand({a.size(0), 1, -1}) : Tensor();
  // A GELU's gradient needs the sums, which the kernel does not keep.
  const bool needs_sums =
      activation > Activation::kRelu && (detail::is_recorded(a) || detail::is_recorded(b) ||
                                         (is_by_column && detail::is_recorded(columns)));
  const bool fuses = !adds_later && !needs_sums;
  const Attributes epilogue{.mode = fuses ? static_cast<int>(activation) : 0};
  Tensor result =
      detail::call(tensor_op<"_product">(), {a, b, columns}, epilogue)[0].reshape(shape);
  if (adds_later && broadcast(shape, bias.shape()) != shape)
    mismatch(label, "the result must keep its shape when bias is added", {result, bias});
  return fuses ? result : activated(adds_later ? result + bias : result, activation);
}

// x weight^T as one product. The result has the leading axes of both.
Tensor by_rows(const char* label, const Tensor& x, const Tensor& weight, const Tensor& bias = {},
               Activation activation = Activation::kNone) {
  const Shape first = x.shape().part(0, -1);
  const Shape second = weight.shape().part(0, -1);
  return product(label, x.reshape({1, first.product(), x.size(-1)}),
                 weight.reshape({1, second.product(), x.size(-1)}), first.then(second), bias,
                 activation);
}

void check_linear(const char* label, const Tensor& x, const Tensor& weight) {
  if (x.dim() == 0 || weight.dim() == 0 || weight.dim() > 2 || x.size(-1) != weight.size(-1))
    mismatch(label, "it takes [..., k] and a weight of [n, k] or [k]", {x, weight});
}

// With the paired axes last, as one.
Tensor as_lines(const Tensor& x, const Shape& paired) {
  Shape free;
  Shape sizes;
  int64_t depth = 1;
  for (int axis = 0; axis < x.dim(); ++axis) {
    if (std::ranges::find(paired, axis) != paired.end()) {
      depth *= x.size(axis);
    } else {
      free.push_back(axis);
      sizes.push_back(x.size(axis));
    }
  }
  if (free.rank() + paired.rank() != x.dim())
    fail(Fault::kValue, "ops.tensordot: dims names an axis twice: ", paired);
  return x.permute(free.then(paired)).reshape(sizes.then({depth}));
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& bias, Activation activation) {
  if (a.dim() == 0 || b.dim() == 0) mismatch("ops.matmul", "both factors need an axis", {a, b});
  if (a.size(-1) != b.size(-std::min(b.dim(), 2)))
    mismatch("ops.matmul", "the inner sizes must be equal", {a, b});
  if (b.dim() <= 2) return by_rows("ops.matmul", a, b.transpose(0, -1), bias, activation);
  const Shape batch = broadcast(a.shape().part(0, -2), b.shape().part(0, -2));
  return product("ops.matmul", detail::stacked(a.dim() > 1 ? a : a.unsqueeze(0), batch, 2),
                 detail::stacked(b, batch, 2).transpose(),
                 batch.then(a.shape().part(-2, -1)).then({b.size(-1)}), bias, activation);
}

Tensor bmm(const Tensor& a, const Tensor& b, const Tensor& bias, Activation activation) {
  if (a.dim() != 3 || b.dim() != 3 || a.size(0) != b.size(0) || a.size(2) != b.size(1))
    mismatch("ops.bmm", "it takes [batch, m, k] and [batch, k, n]", {a, b});
  return product("ops.bmm", a, b.transpose(), {a.size(0), a.size(1), b.size(2)}, bias, activation);
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias, Activation activation) {
  check_linear("ops.linear", x, weight);
  return by_rows("ops.linear", x, weight, bias, activation);
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Integers& axes_of_a,
                 const Integers& axes_of_b) {
  Shape of_a = axes_of_a;
  Shape of_b = axes_of_b;
  if (of_a.size() != of_b.size())
    fail(Fault::kValue, "ops.tensordot: the axes must pair up, but are ", of_a, " and ", of_b);
  for (size_t i = 0; i < of_a.size(); ++i) {
    of_a[i] = detail::checked_axis("ops.tensordot", of_a[i], a.dim());
    of_b[i] = detail::checked_axis("ops.tensordot", of_b[i], b.dim());
    if (a.size(of_a[i]) != b.size(of_b[i]))
      mismatch("ops.tensordot", "paired axes must have one size", {a, b});
  }
  return by_rows("ops.tensordot", as_lines(a, of_a), as_lines(b, of_b));
}

Tensor layer_norm_linear(const Tensor& x, const Tensor& norm_weight, const Tensor& norm_bias,
                         const Tensor& weight, const Tensor& bias, double eps) {
  check_linear("ops.layer_norm_linear", x, weight);
  if (weight.dim() == 1 || (bias.defined() && bias.shape() != Shape{weight.size(0)}))
    return linear(layer_norm(x, x.size(-1), norm_weight, norm_bias, eps), weight, bias);
  const Shape first = x.shape().part(0, -1);
  const Tensor rows = reshaped(x, {first.product(), x.size(-1)});
  return reshaped(detail::call(tensor_op<"_normalised_product">(),
                               {rows, weight, bias, norm_weight, norm_bias}, {.parameter = eps})[0],
                  first.then({weight.size(0)}));
}

}  // namespace tensorad::engine
