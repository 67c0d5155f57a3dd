// Convolutions, and other ops on a window that slides.
#include "engine/ops/arguments.h"

namespace tensorad::engine {
namespace {

using detail::call;
using detail::letters;
using detail::mismatch;
using detail::tensor_op;

struct Window {
  int64_t outputs, taps, stride, padding, dilation;  // the padding is that before the start

  [[nodiscard]] Attributes attributes(double weight = 0) const {
    return {.parameter = weight, .stride = stride, .padding = padding, .dilation = dilation};
  }
};

int64_t checked_size(const char* label, const char* name, int64_t value, int64_t low = 1) {
  return detail::checked_range(label, name, value, low, int64_t{1} << 30);
}

// Along one of the last `count` axes.
Window convolution_window(const char* label, const Tensor& x, const Tensor& weight,
                          const Convolution& settings, int axis, int count) {
  const auto own = [&](const char* name, const Shape& values, int64_t low) {
    if (values.rank() != 1 && values.rank() != count)
      fail(Fault::kValue, label, ": ", name, " must have 1 or ", count, " values, but is ", values);
    return checked_size(label, name, values[values.rank() == 1 ? 0 : axis], low);
  };
  const int64_t stride = own("stride", settings.stride, 1);
  const int64_t dilation = own("dilation", settings.dilation, 1);
  const int64_t taps = checked_size(label, "the window's size", weight.size(axis - count));
  const int64_t reach = (taps - 1) * dilation;
  if (settings.pads_to_same_size && stride != 1)
    fail(Fault::kValue, label, ": padding 'same' needs a stride of 1, but it is ", stride);
  const int64_t zeros =
      settings.pads_to_same_size ? reach : 2 * own("padding", settings.padding, 0);
  const int64_t padded = x.size(axis - count) + zeros;
  if (padded <= reach) {
    fail(Fault::kValue, label, ": the weight spans ", reach + 1,
         " elements, but the padded input has ", padded);
  }
  return {((padded - reach - 1) / stride) + 1, taps, stride, zeros / 2, dilation};
}

// The operands with an axis for the groups, and the input with one for the batch.
detail::Inputs grouped(const char* label, const Tensor& x, const Tensor& weight, const Tensor& bias,
                       int64_t groups, int count) {
  checked_size(label, "groups", groups);
  if (x.dim() <= count || x.dim() > count + 2 || weight.dim() != count + 2 ||
      x.size(-count - 1) % groups != 0 || weight.size(1) != x.size(-count - 1) / groups ||
      weight.size(0) % groups != 0) {
    mismatch(label,
             "it takes [batch, channels, ...] and [filters, channels / groups, ...], "
             "with filters a multiple of groups",
             {x, weight});
  }
  detail::check_shape(label, "bias", bias, {weight.size(0)});
  const Shape filters{groups, weight.size(0) / groups};
  return {x.reshape(Shape{x.shape().part(0, -count - 1).product(), groups, weight.size(1)}.then(
              x.shape().part(-count))),
          weight.reshape(filters.then(weight.shape().part(1))),
          detail::reshaped(bias, Shape{1}.then(filters).then(detail::units(count)))};
}

Window pooling_window(const char* label, const Tensor& x, const Pooling& settings,
                      int64_t dilation) {
  if (detail::floating(label, x).dim() != 2 && x.dim() != 3)
    mismatch(label, "input must be [batch, channels, length] or [channels, length]", {x});
  const int64_t taps = checked_size(label, "kernel_size", settings.kernel_size);
  const int64_t stride = checked_size(label, "stride", settings.stride.value_or(taps));
  const int64_t padding = detail::checked_range(label, "padding", settings.padding, 0, taps / 2);
  const int64_t span = ((taps - 1) * checked_size(label, "dilation", dilation)) + 1;
  int64_t last_start = x.size(-1) + (2 * padding) - span;
  // One more window may start in the input, and run past the padding.
  if (settings.ceil_mode) last_start = std::min(last_start + stride, x.size(-1) + padding) - 1;
  if (last_start < 0 || x.size(-1) == 0) {
    fail(Fault::kValue, label, ": a window spans ", span, " elements, but the input has ",
         x.size(-1), " and a padding of ", padding);
  }
  return {(last_start / stride) + 1, taps, stride, padding, dilation};
}

// Along the last axis. Without weights, each is `weight`.
Tensor slide(const Tensor& x, const Window& window, const Tensor& weights, double weight) {
  const Shape others = x.shape().part(0, -1);
  return call(tensor_op<"_correlate">(), {x.reshape({others.product(), 1, 1, x.size(-1)}), weights},
              window.attributes(weight), letters("omk", {1, window.outputs, window.taps}))[0]
      .reshape(others.then({window.outputs}));
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Convolution& settings) {
  const detail::Inputs inputs = grouped("ops.conv1d", x, weight, bias, settings.groups, 1);
  const Window window = convolution_window("ops.conv1d", x, weight, settings, 0, 1);
  return call(tensor_op<"_correlate">(), inputs, window.attributes(),
              letters("omk", {inputs[1].size(1), window.outputs, window.taps}))[0]
      .reshape(x.shape().part(0, -2).then({weight.size(0), window.outputs}));
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Convolution& settings) {
  const detail::Inputs inputs = grouped("ops.conv2d", x, weight, bias, settings.groups, 2);
  const Window down = convolution_window("ops.conv2d", x, weight, settings, 0, 2);
  const Window across = convolution_window("ops.conv2d", x, weight, settings, 1, 2);
  Attributes attributes = across.attributes();
  attributes.down = {down.stride, down.padding, down.dilation};
  return call(tensor_op<"_correlate_images">(), inputs, attributes,
              letters("nm", {down.outputs, across.outputs}))[0]
      .reshape(x.shape().part(0, -3).then({weight.size(0), down.outputs, across.outputs}));
}

Tensor avg_pool1d(const Tensor& x, const Pooling& settings, bool count_include_pad) {
  const Window window = pooling_window("ops.avg_pool1d", x, settings, 1);
  const auto taps = static_cast<double>(window.taps);
  if (!settings.ceil_mode && (window.padding == 0 || count_include_pad))
    return slide(x, window, {}, 1 / taps);
  const int64_t margin = count_include_pad ? window.padding : 0;
  const Tensor starts =
      axpy(window.stride, arange(0, static_cast<double>(window.outputs), 1, {.device = x.device()}),
           -window.padding);
  const Tensor counts = minimum(starts + taps, x.size(-1) + margin) - maximum(starts, -margin);
  const Dtype wide = detail::widened(x.dtype());
  return (slide(x.to(wide), window, {}, 1) / counts.to(wide)).to(x.dtype());
}

Indexed max_pool1d(const Tensor& x, const Pooling& settings, int64_t dilation) {
  const Window window = pooling_window("ops.max_pool1d", x, settings, dilation);
  const Shape others = x.shape().part(0, -1);
  const auto found = call(tensor_op<"_max_pool">(), {x.reshape({others.product(), x.size(-1)})},
                          window.attributes(), letters("mk", {window.outputs, window.taps}));
  const Shape shape = others.then({window.outputs});
  return {found[0].reshape(shape), found[1].reshape(shape)};
}

Tensor moving_sum(const Tensor& x, int64_t window) {
  checked_size("ops.moving_sum", "window", window);
  return slide(x, {x.size(-1), window, 1, window - 1, 1}, {}, 1);
}

Tensor stencil1d(const Tensor& x, const Tensor& weights, int64_t iterations) {
  const int64_t taps = weights.numel();
  if (weights.dim() != 1 || taps % 2 == 0)
    mismatch("ops.stencil1d", "the weights must be an odd number, so that one is the centre",
             {weights});
  const Tensor filter =
      weights.to(detail::floating("ops.stencil1d", x).dtype()).reshape({1, 1, 1, taps});
  Tensor lines = checked_size("ops.stencil1d", "iterations", iterations, 0) == 0 ? x.clone() : x;
  for (; iterations > 0; --iterations)
    lines = slide(lines, {x.size(-1), taps, 1, taps / 2, 1}, filter, 0);
  return lines;
}

}  // namespace tensorad::engine
