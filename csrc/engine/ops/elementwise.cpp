#include <cmath>

#include "engine/ops/arguments.h"
#include "engine/tensor/library.h"

namespace tensorad::engine {
namespace {

using detail::apply;
using detail::Narrow;
using detail::OpName;
using detail::tensor_op;

bool is_integral(const Numeric& x) {
  return x.tensor.defined() ? !is_floating(x.tensor.dtype()) : x.is_integer;
}

bool are_integral(const Numeric& a, const Numeric& b) {
  return is_integral(a) && is_integral(b) && (a.tensor.defined() || b.tensor.defined());
}

// As in PyTorch, the wider tensor's; bools become int64 only beside an integer.
Dtype integer_dtype(const Numeric& a, const Numeric& b) {
  const auto has = [&](Dtype dtype) {
    return (a.tensor.defined() && a.tensor.dtype() == dtype) ||
           (b.tensor.defined() && b.tensor.dtype() == dtype);
  };
  if (has(Dtype::kInt64)) return Dtype::kInt64;
  if (has(Dtype::kInt32)) return Dtype::kInt32;
  const bool are_bools = (a.tensor.defined() || a.is_bool) && (b.tensor.defined() || b.is_bool);
  return are_bools ? Dtype::kBool : Dtype::kInt64;
}

Tensor on_integers(ElementOp op, const Numeric& a, const Numeric& b) {
  const Tensor& x = a.tensor.defined() ? a.tensor : b.tensor;
  const Tensor& y = b.tensor.defined() ? b.tensor : a.tensor;
  const Device device = is_host_scalar(x) ? y.device() : x.device();
  if (y.device() != device && !is_host_scalar(y)) {
    fail(Fault::kValue, "engine: all tensors must be on one device, but one is on ", device,
         " and another on ", y.device());
  }
  const Dtype dtype = op < ElementOp::kAdd ? Dtype::kBool : integer_dtype(a, b);
  if (dtype == Dtype::kBool && op == ElementOp::kSubtract)
    fail(Fault::kType, "ops.sub: bools cannot be subtracted; use ne, or convert them");
  for (const double number : {a.number, b.number})
    detail::check_holds("engine", "operand", number, dtype);
  const auto placed = [&](const Numeric& z) {
    return z.tensor.defined() ? z.tensor.to(device) : z;
  };
  Tensor result = empty(broadcast(x.shape(), y.shape()), {dtype, device});
  detail::map_elements(op, result.shape(), placed(a), placed(b), result);
  return result;
}

template <OpName kName>
Tensor unary(const Tensor& x) {
  return std::move(
      detail::call(tensor_op<kName>(), {is_floating(x.dtype()) ? x : x.to(Dtype::kFloat64)})[0]);
}

template <OpName kName>
Tensor compare(ElementOp op, const Numeric& a, const Numeric& b) {
  if (are_integral(a, b)) return on_integers(op, a, b);
  return apply(tensor_op<kName>(), {a, b}, {}, Narrow::kRounds);
}

// For an op whose result would be integers, which has no kernel.
void refuse_integers(const char* label, const Numeric& a, const Numeric& b) {
  if (are_integral(a, b)) detail::floating(label, a.tensor.defined() ? a.tensor : b.tensor);
}

Tensor as_flags(const Tensor& x) { return x.to(Dtype::kBool); }

}  // namespace

Tensor add(const Numeric& a, const Numeric& b, double alpha) {
  if (std::abs(alpha) == 1 && are_integral(a, b))
    return on_integers(alpha > 0 ? ElementOp::kAdd : ElementOp::kSubtract, a, b);
  refuse_integers("ops.add, with alpha", a, b);
  return apply(tensor_op<"_add">(), {a, b}, {.parameter = alpha});
}

Tensor sub(const Numeric& a, const Numeric& b, double alpha) { return add(a, b, -alpha); }

Tensor mul(const Numeric& a, const Numeric& b) {
  if (are_integral(a, b)) return on_integers(ElementOp::kMultiply, a, b);
  return apply(tensor_op<"_mul">(), {a, b});
}

Tensor div(const Numeric& a, const Numeric& b) { return apply(tensor_op<"_div">(), {a, b}); }

Tensor pow(const Numeric& base, const Numeric& exponent) {
  refuse_integers("ops.pow", base, exponent);
  return apply(tensor_op<"_pow">(), {base, exponent});
}

Tensor maximum(const Numeric& a, const Numeric& b) {
  refuse_integers("ops.maximum", a, b);
  return apply(tensor_op<"_maximum">(), {a, b}, {}, Narrow::kRounds);
}

Tensor minimum(const Numeric& a, const Numeric& b) {
  refuse_integers("ops.minimum", a, b);
  return apply(tensor_op<"_minimum">(), {a, b}, {}, Narrow::kRounds);
}

Tensor axpy(const Numeric& alpha, const Numeric& x, const Numeric& y) {
  return apply(tensor_op<"_axpy">(), {alpha, x, y});
}

Tensor mul_add_relu(const Numeric& a, const Numeric& b, const Numeric& c) {
  return apply(tensor_op<"_mul_add_relu">(), {a, b, c});
}

Tensor clamp(const Tensor& x, const std::optional<Numeric>& min,
             const std::optional<Numeric>& max) {
  if (!min && !max) fail(Fault::kValue, "ops.clamp: it needs min or max");
  const Numeric own = detail::floating("ops.clamp", x);
  const Numeric low = min.value_or(-INFINITY);
  const Numeric high = max.value_or(INFINITY);
  return apply(tensor_op<"_clamp">(), {own, low, high}, {}, Narrow::kRounds);
}

Tensor where(const Tensor& condition, const Numeric& yes, const Numeric& no) {
  if (condition.dtype() != Dtype::kBool)
    fail(Fault::kType, "ops.where: condition must be bool, but is ", name_of(condition.dtype()));
  if (are_integral(yes, no)) {
    const Tensor taken = condition.to(integer_dtype(yes, no));
    return (taken * yes) + (logical_not(condition).to(taken.dtype()) * no);
  }
  const Numeric flags = condition;
  const bool has_tensor = yes.tensor.defined() || no.tensor.defined();
  const Numeric first = has_tensor ? yes : scalar(yes.number, {.device = condition.device()});
  return apply(tensor_op<"_where">(), {flags, first, no}, {}, Narrow::kRounds);
}

Tensor neg(const Tensor& x) { return is_floating(x.dtype()) ? unary<"_neg">(x) : 0 - x; }
Tensor abs(const Tensor& x) { return unary<"_abs">(detail::floating("ops.abs", x)); }
Tensor relu(const Tensor& x) { return unary<"_relu">(detail::floating("ops.relu", x)); }
Tensor exp(const Tensor& x) { return unary<"_exp">(x); }
Tensor log(const Tensor& x) { return unary<"_log">(x); }
Tensor sqrt(const Tensor& x) { return unary<"_sqrt">(x); }
Tensor sin(const Tensor& x) { return unary<"_sin">(x); }
Tensor cos(const Tensor& x) { return unary<"_cos">(x); }
Tensor tanh(const Tensor& x) { return unary<"_tanh">(x); }
Tensor sigmoid(const Tensor& x) { return unary<"_sigmoid">(x); }
Tensor softplus(const Tensor& x) { return unary<"_softplus">(x); }
Tensor normal_cdf(const Tensor& x) { return unary<"_normal_cdf">(x); }

Tensor gelu(const Tensor& x, Approximation approximate) {
  return approximate == Approximation::kTanh ? unary<"_tanh_gelu">(x) : unary<"_gelu">(x);
}

Tensor eq(const Numeric& a, const Numeric& b) { return compare<"_eq">(ElementOp::kEqual, a, b); }
Tensor ne(const Numeric& a, const Numeric& b) { return compare<"_ne">(ElementOp::kNotEqual, a, b); }
Tensor lt(const Numeric& a, const Numeric& b) { return compare<"_lt">(ElementOp::kLess, a, b); }
Tensor le(const Numeric& a, const Numeric& b) {
  return compare<"_le">(ElementOp::kLessEqual, a, b);
}

Tensor logical_and(const Tensor& a, const Tensor& b) {
  return on_integers(ElementOp::kAnd, as_flags(a), as_flags(b));
}

Tensor logical_or(const Tensor& a, const Tensor& b) {
  return on_integers(ElementOp::kOr, as_flags(a), as_flags(b));
}

}  // namespace tensorad::engine
