#include <cmath>

#include "engine/ops/arguments.h"

namespace tensorad::engine {
namespace {

using detail::OpName;
using detail::Outputs;
using detail::tensor_op;

constexpr Attributes kFirstMode{};            // the largest, the sum or the variance
constexpr Attributes kSecondMode{.mode = 1};  // the smallest, the mean or the deviation

template <OpName kName>
Outputs reduce(const char* label, const Tensor& x, const Shape& dim, bool keepdim,
               Attributes attributes) {
  attributes.axes = detail::axes_mask(label, dim, detail::floating(label, x).dim());
  return detail::call(tensor_op<kName>(), {x}, attributes, {}, keepdim ? 0 : attributes.axes);
}

Indexed indexed(const char* label, const Tensor& x, int64_t dim, bool keepdim,
                const Attributes& mode) {
  const Outputs found = reduce<"_indexed_extreme">(label, x, {dim}, keepdim, mode);
  return {found[0], found[1]};
}

Tensor index_of(const char* label, const Tensor& x, std::optional<int64_t> dim, bool keepdim,
                const Attributes& mode) {
  if (dim) return indexed(label, x.detach(), *dim, keepdim, mode).indices;
  const Tensor index = indexed(label, x.detach().reshape({x.numel()}), 0, false, mode).indices;
  return index.reshape(detail::units(keepdim ? x.dim() : 0));
}

}  // namespace

Tensor sum(const Tensor& x, const Integers& dim, bool keepdim) {
  if (x.dtype() != Dtype::kBool)
    return reduce<"_copy_sum">("ops.sum", x, dim, keepdim, kFirstMode)[0];
  return reduce<"_copy_sum">("ops.sum", x.to(Dtype::kFloat64), dim, keepdim, kFirstMode)[0].to(
      Dtype::kInt64);
}

Tensor mean(const Tensor& x, const Integers& dim, bool keepdim) {
  return reduce<"_copy_sum">("ops.mean", x, dim, keepdim, kSecondMode)[0];
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
  const int extra = x.dim() - shape.rank();
  if (extra < 0 || broadcast(x.shape(), shape) != x.shape())
    fail(Fault::kValue, "engine.sum_to: the shape ", shape, " does not broadcast to ", x.shape());
  Integers axes;
  for (int axis = 0; axis < x.dim(); ++axis) {
    if (x.size(axis) != (axis < extra ? 1 : shape[axis - extra])) axes.push_back(axis);
  }
  return detail::reshaped(axes.empty() ? x : sum(x, axes, true), shape);
}

Tensor amax(const Tensor& x, const Integers& dim, bool keepdim) {
  return reduce<"_extreme">("ops.amax", x, dim, keepdim, kFirstMode)[0];
}

Tensor amin(const Tensor& x, const Integers& dim, bool keepdim) {
  return reduce<"_extreme">("ops.amin", x, dim, keepdim, kSecondMode)[0];
}

Indexed max(const Tensor& x, int64_t dim, bool keepdim) {
  return indexed("ops.max", x, dim, keepdim, kFirstMode);
}

Indexed min(const Tensor& x, int64_t dim, bool keepdim) {
  return indexed("ops.min", x, dim, keepdim, kSecondMode);
}

Tensor argmax(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  return index_of("ops.argmax", x, dim, keepdim, kFirstMode);
}

Tensor argmin(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  return index_of("ops.argmin", x, dim, keepdim, kSecondMode);
}

Tensor var(const Tensor& x, const Integers& dim, bool keepdim, double correction) {
  return reduce<"_moments">("ops.var", x, dim, keepdim, {.correction = correction})[0];
}

Tensor stddev(const Tensor& x, const Integers& dim, bool keepdim, double correction) {
  return reduce<"_moments">("ops.std", x, dim, keepdim, {.mode = 1, .correction = correction})[0];
}

Tensor norm(const Tensor& x, double p, const Integers& dim, bool keepdim) {
  if (std::isinf(p))
    return reduce<"_extreme">("ops.norm", abs(x), dim, keepdim,
                              p > 0 ? kFirstMode : kSecondMode)[0];
  if (p == 0) return sum(ne(x, 0).to(detail::floating("ops.norm", x).dtype()), dim, keepdim);
  return reduce<"_norm">("ops.norm", x, dim, keepdim, {.parameter = p})[0];
}

Tensor logsumexp(const Tensor& x, const Integers& dim, bool keepdim) {
  return reduce<"_logsumexp">("ops.logsumexp", x, dim, keepdim, {})[0];
}

Tensor dot(const Tensor& a, const Tensor& b) {
  if (a.dim() != 1 || a.shape() != b.shape())
    detail::mismatch("ops.dot", "it takes two vectors of one length", {a, b});
  return detail::call(tensor_op<"_mul_sum">(), {a, b}, {.axes = 1}, {}, 1)[0];
}

}  // namespace tensorad::engine
