#include "engine/ops/arguments.h"

namespace tensorad::engine::detail {
namespace {

// It gives the dtype that the result must be cast to.
Dtype promote(const TensorOp& op, Inputs& inputs, Narrow narrow) {
  const std::span<Tensor> data =
      std::span(inputs).subspan(op.inputs[0].role == Role::kFlag ? 1 : 0);
  const Dtype dtype = common_dtype(data).value_or(Dtype::kFloat64);
  const bool widens = narrow == Narrow::kWidens && is_half(dtype) &&
                      std::ranges::any_of(data, [&](const Tensor& x) {
                        return x.defined() && x.dim() == 0 && x.dtype() != dtype;
                      });
  for (Tensor& x : data) {
    if (x.defined()) x = x.to(widens ? Dtype::kFloat32 : dtype);
  }
  return dtype;
}

}  // namespace

std::optional<Dtype> common_dtype(std::span<const Tensor> tensors) {
  for (const bool needs_axes : {true, false}) {
    std::optional<Dtype> found;
    for (const Tensor& x : tensors) {
      if (!x.defined() || !is_floating(x.dtype()) || (needs_axes && x.dim() == 0)) continue;
      found =
          !found || found == x.dtype() ? x.dtype() : std::max({*found, x.dtype(), Dtype::kFloat32});
    }
    if (found) return found;
  }
  return std::nullopt;
}

Tensor apply(const TensorOp& op, Numerics operands, Attributes attributes, Narrow narrow) {
  Inputs inputs;
  unsigned dtypes = 0;
  for (int i = 0; const Numeric& x : operands) {
    inputs[i] = x.tensor;
    if (x.tensor.defined() && op.inputs[i].role == Role::kData)
      dtypes |= 1U << static_cast<int>(x.tensor.dtype());
    attributes.constants[i++] = x.number;
  }
  if (std::has_single_bit(dtypes) && is_floating(static_cast<Dtype>(std::countr_zero(dtypes))))
    return std::move(call(op, inputs, attributes, {}, attributes.axes)[0]);
  const Dtype dtype = promote(op, inputs, narrow);
  const Tensor result = call(op, inputs, attributes, {}, attributes.axes)[0];
  return result.to(is_floating(result.dtype()) ? dtype : result.dtype());
}

const Tensor& floating(std::string_view label, const Tensor& x) {
  if (is_floating(x.dtype())) return x;  // NOLINT(bugprone-return-const-ref-from-parameter)
  fail(Fault::kType, label, ": it needs a float16, bfloat16, float32 or float64 tensor, but got ",
       name_of(x.dtype()));
}

int64_t axes_mask(std::string_view label, const Shape& axes, int rank) {
  int64_t mask = 0;
  for (const int64_t axis : axes) {
    const int64_t bit = int64_t{1} << (std::max(rank, 1) - 1 - checked_axis(label, axis, rank));
    if ((mask & bit) != 0) fail(Fault::kValue, label, ": dim names an axis twice: ", axes);
    mask |= bit;
  }
  return mask != 0 && rank > 0 ? mask : (int64_t{1} << rank) - 1;
}

void check_shape(std::string_view label, const char* name, const Tensor& x, const Shape& shape) {
  if (x.defined() && x.shape() != shape)
    fail(Fault::kValue, label, ": ", name, " must have shape ", shape, ", but has ", x.shape());
}

int64_t checked_range(std::string_view label, const char* name, int64_t value, int64_t low,
                      int64_t high) {
  if (value >= low && value <= high) return value;
  fail(Fault::kValue, label, ": ", name, " must be from ", low, " to ", high, ", but is ", value);
}

void mismatch(std::string_view label, std::string_view rule, const Tensors& tensors) {
  std::ostringstream shapes;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (i > 0) shapes << (i + 1 < tensors.size() ? ", " : " and ");
    shapes << tensors[i].shape();
  }
  fail(Fault::kValue, label, ": ", rule, ", but got ", shapes.str());
}

Tensor stacked(const Tensor& x, const Shape& batch, int own) {
  const Shape last = x.shape().part(-own);
  const Shape whole = batch.then(last);
  return reshaped(x.shape() == whole ? x : x.expand(whole), Shape{batch.product()}.then(last));
}

}  // namespace tensorad::engine::detail
