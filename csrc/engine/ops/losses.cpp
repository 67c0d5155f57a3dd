// A mean or a sum is taken in the pass that computes the terms.
#include "engine/ops/arguments.h"

namespace tensorad::engine {
namespace {

using detail::check_shape;
using detail::tensor_op;

Tensor loss(const TensorOp& terms, const TensorOp& total, Reduction reduction,
            detail::Numerics operands) {
  if (reduction == Reduction::kNone) return detail::apply(terms, operands);
  const int rank = operands.begin()->get().tensor.dim();
  return detail::apply(
      total, operands,
      {.axes = (int64_t{1} << rank) - 1, .mode = reduction == Reduction::kMean ? 1 : 0});
}

Tensor reduced(const Tensor& terms, Reduction reduction) {
  if (reduction == Reduction::kNone) return terms;
  return reduction == Reduction::kMean ? mean(terms) : sum(terms);
}

Tensor against_probabilities(const Tensor& x, int axis, const Tensor& target, const Tensor& weight,
                             const CrossEntropy& settings) {
  check_shape("ops.cross_entropy", "a target of probabilities", target, x.shape());
  if (settings.ignore_index >= 0)
    fail(Fault::kUnsupported, "ops.cross_entropy: ignore_index needs a target of classes");
  const Dtype dtype = detail::common_dtype(Tensors{x, target}).value_or(x.dtype());
  const double smoothing = settings.label_smoothing;
  Tensor shares = target.to(detail::widened(dtype));
  if (smoothing > 0)
    shares = axpy(1 - smoothing, shares,
                  smoothing / static_cast<double>(std::max<int64_t>(x.size(axis), 1)));
  if (weight.defined()) shares = shares * weight;
  const Tensor terms = -sum(log_softmax(x.to(shares.dtype()), axis) * shares, axis);
  return reduced(terms, settings.reduction).to(dtype);
}

}  // namespace

Tensor mse_loss(const Tensor& x, const Tensor& target, Reduction reduction) {
  const Numeric a = detail::floating("ops.mse_loss", x);
  const Numeric b = target;
  check_shape("ops.mse_loss", "target", target, x.shape());
  return loss(tensor_op<"_squared_error">(), tensor_op<"_squared_error_sum">(), reduction, {a, b});
}

Tensor binary_cross_entropy_with_logits(const Tensor& x, const Tensor& target, const Tensor& weight,
                                        Reduction reduction, const Tensor& pos_weight) {
  constexpr const char* kLabel = "ops.binary_cross_entropy_with_logits";
  check_shape(kLabel, "target", target, detail::floating(kLabel, x).shape());
  const auto factor = [&](const Tensor& given) -> Numeric {
    if (!given.defined()) return 1;
    if (broadcast(x.shape(), given.shape()) != x.shape())
      detail::mismatch(kLabel, "a weight must broadcast to the input", {x, given});
    return given.to(x.dtype());
  };
  const std::array<Numeric, 4> own{x, target, factor(weight), factor(pos_weight)};
  return loss(tensor_op<"_logit_loss">(), tensor_op<"_logit_loss_sum">(), reduction,
              {own[0], own[1], own[2], own[3]});
}

Tensor cross_entropy(const Tensor& x, const Tensor& target, const CrossEntropy& settings) {
  constexpr const char* kLabel = "ops.cross_entropy";
  const double smoothing = settings.label_smoothing;
  if (std::clamp(smoothing, 0.0, 1.0) != smoothing)
    fail(Fault::kValue, kLabel, ": label_smoothing must be from 0 to 1, but is ", smoothing);
  if (detail::floating(kLabel, x).dim() == 0)
    fail(Fault::kValue, kLabel, ": input must have an axis of classes, but is 0-d");
  const int axis = std::min(x.dim() - 1, 1);
  const int later_axes = x.dim() - 1 - axis;
  Tensor weight = settings.weight;
  check_shape(kLabel, "weight", weight, {x.size(axis)});
  if (weight.defined())
    weight = weight.to(x.dtype()).reshape(weight.shape().then(detail::units(later_axes)));
  if (is_floating(target.dtype())) return against_probabilities(x, axis, target, weight, settings);

  const Shape shape = x.shape().part(0, axis).then(x.shape().part(axis + 1));
  check_shape(kLabel, "target", target, shape);
  const auto found = detail::call(
      tensor_op<"_cross_entropy">(), {x, target.to(Dtype::kInt64).unsqueeze(axis), weight},
      {.axes = int64_t{1} << later_axes, .mode = settings.ignore_index, .parameter = smoothing});
  if (settings.reduction == Reduction::kNone) return found[0].reshape(shape).to(x.dtype());
  const Tensor total = sum(found[0]);
  return (settings.reduction == Reduction::kMean ? total / sum(found[1]) : total).to(x.dtype());
}

}  // namespace tensorad::engine
