#include <tensorad/engine/autograd.h>

#include "engine/ops/arguments.h"

namespace tensorad::engine {
namespace {

using detail::check_shape;
using detail::reshaped;
using detail::tensor_op;

void move_toward(const Tensor& running, const Tensor& latest, double momentum) {
  const NoGrad no_grad;
  running.copy_(axpy(1 - momentum, running.to(latest.dtype()), latest.reshape({-1}) * momentum));
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Integers& normalized_shape, const Tensor& weight,
                  const Tensor& bias, double eps) {
  const Shape& shape = normalized_shape;
  if (shape.empty() || x.shape().part(-shape.rank()) != shape) {
    fail(Fault::kValue, "ops.layer_norm: input's shape must end with normalized_shape, ", shape,
         ", but is ", x.shape());
  }
  check_shape("ops.layer_norm", "weight", weight, shape);
  check_shape("ops.layer_norm", "bias", bias, shape);
  const Shape row{shape.product()};
  const detail::Inputs inputs{reshaped(x, x.shape().part(0, -shape.rank()).then(row)),
                              reshaped(weight, row), reshaped(bias, row)};
  return reshaped(
      detail::call(tensor_op<"_layer_norm">(), inputs, {.axes = 1, .parameter = eps})[0],
      x.shape());
}

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, bool training, double momentum,
                  double eps) {
  constexpr const char* kLabel = "ops.batch_norm";
  if (detail::floating(kLabel, x).dim() < 2)
    detail::mismatch(kLabel, "input must be [batch, channels, ...]", {x});
  const Shape channels{x.size(1)};
  check_shape(kLabel, "running_mean", running_mean, channels);
  check_shape(kLabel, "running_var", running_var, channels);
  check_shape(kLabel, "weight", weight, channels);
  check_shape(kLabel, "bias", bias, channels);
  if (running_mean.defined() != running_var.defined() || (!training && !running_mean.defined())) {
    fail(Fault::kValue, kLabel,
         ": running_mean and running_var come together, and only training can do without them");
  }
  if (training ? !(eps > 0) : !(eps >= 0))
    fail(Fault::kValue, kLabel, ": eps must be positive, but is ", eps);
  const auto count = static_cast<double>(x.size(0) * x.shape().part(2).product());
  if (training && count == 1)
    detail::mismatch(kLabel, "training needs more than one value in each channel", {x});

  const Numeric wide = x.to(detail::widened(x.dtype()));
  const auto by_channel = [&](const Tensor& each, double absent = 0) -> Numeric {
    if (!each.defined()) return absent;
    return each.to(wide.tensor.dtype()).reshape(channels.then(detail::units(x.dim() - 2)));
  };
  // Without elements the statistics would be NaN, and so would the gradients.
  Numeric centre = 0;
  Tensor variance = scalar(1, options_of(wide.tensor));
  if (!training) {
    centre =
        by_channel(running_mean).tensor.clone();  // training may move it before a backward pass
    variance = by_channel(running_var).tensor;
  } else if (count > 0) {
    const int64_t axes = (int64_t{1} << x.dim()) - 1 - (int64_t{1} << (x.dim() - 2));
    const auto moments = detail::call(tensor_op<"_moments">(), {wide.tensor}, {.axes = axes});
    variance = moments[0];
    centre = moments[1];
    if (running_mean.defined() && x.numel() > 0) {
      move_toward(running_mean, moments[1], momentum);
      move_toward(running_var, variance.detach() * (count / (count - 1)), momentum);
    }
  }
  const Numeric scale = by_channel(weight, 1) / sqrt(variance + eps);
  const Numeric shift = by_channel(bias);
  return detail::apply(tensor_op<"_rescale">(), {wide, centre, scale, shift}).to(x.dtype());
}

}  // namespace tensorad::engine
