#include <tensorad/engine/ops.h>
#include <tensorad/engine/random.h>

#include <cmath>
#include <random>

#include "engine/tensor/library.h"

namespace tensorad::engine {
namespace {

using detail::Library;

Tensor drawn(const Shape& shape, const Options& options, Generator& generator, GenerateCall call) {
  if (call.series != Series::kIntegers && !is_floating(options.dtype))
    fail(Fault::kType, "engine: these draws are floating, but dtype is ", name_of(options.dtype));
  Tensor result = empty(shape, options);
  // The kernel fills memory in order, and a seed must give each element the same draw in any
  // layout.
  const Tensor rows =
      result.is_contiguous() ? result : Library::empty(shape, options.dtype, options.device);
  const auto [seed, number] = generator.next();
  call.result = {Library::data(rows), 0, options.dtype};
  call.count = rows.numel();
  call.seed = seed;
  call.draw = number;
  if (detail::active_capture() != nullptr && !options.device.is_cpu())
    call.epoch = detail::active_capture()->epoch;
  detail::launch(generate_kernels, options.device, call);
  if (!result.is_contiguous()) detail::copy_into(result, rows);
  return result;
}

void check_weights(const Tensor& weights, int64_t count, bool replacement) {
  if (weights.dim() == 0 || weights.size(-1) == 0 || count < 0) {
    fail(Fault::kValue, "engine.multinomial: it takes weights along an axis and a count from 0, ",
         "but got shape ", weights.shape(), " and ", count);
  }
  if (weights.numel() == 0) return;
  const double lowest = amin(weights).item();
  const double total = amax(sum(weights, -1)).item();
  if (!std::isfinite(total) || lowest < 0) {
    fail(Fault::kValue, "engine.multinomial: weights must be finite and not negative, but have ",
         lowest < 0 ? lowest : total);
  }
  const auto choices = amin(sum(gt(weights, 0).to(Dtype::kFloat64), -1)).item<int64_t>();
  if (choices < (replacement ? 1 : std::max<int64_t>(count, 1))) {
    fail(Fault::kValue, "engine.multinomial: a row has ", choices,
         " weight(s) above 0, too few to draw ", count, replacement ? "" : " without replacement");
  }
}

}  // namespace

Generator& default_generator() {
  static Generator generator([] {
    std::random_device device;
    return (uint64_t{device()} << 32) | device();
  }());
  return generator;
}

Tensor uniform(const Shape& shape, double low, double high, const Options& options,
               Generator& generator) {
  if (!std::isfinite(high - low) || low > high) {
    fail(Fault::kValue, "engine.uniform: low and high must be finite and in order, but are ", low,
         " and ", high);
  }
  return drawn(shape, options, generator, {.series = Series::kUniform, .a = low, .b = high});
}

Tensor normal(const Shape& shape, double mean, double deviation, const Options& options,
              Generator& generator) {
  if (!std::isfinite(mean) || !std::isfinite(deviation) || deviation < 0) {
    fail(Fault::kValue, "engine.normal: it takes a finite mean and a deviation from 0, but got ",
         mean, " and ", deviation);
  }
  return drawn(shape, options, generator, {.series = Series::kNormal, .a = mean, .b = deviation});
}

Tensor exponential(const Shape& shape, double rate, const Options& options, Generator& generator) {
  if (!std::isfinite(rate) || rate <= 0)
    fail(Fault::kValue, "engine.exponential: rate must be positive and finite, but is ", rate);
  return drawn(shape, options, generator, {.series = Series::kExponential, .a = rate});
}

Tensor integers(const Shape& shape, int64_t low, int64_t high, Device device,
                Generator& generator) {
  if (low >= high)
    fail(Fault::kValue, "engine.integers: low must be below high, but they are ", low, " and ",
         high);
  const uint64_t range = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  return drawn(shape, {Dtype::kInt64, device}, generator,
               {.series = Series::kIntegers, .lowest = low, .range = range});
}

Tensor permutation(int64_t count, Device device, Generator& generator) {
  return topk(uniform({count}, 0, 1, {.device = device}, generator), count).indices;
}

Tensor multinomial(const Tensor& weights, int64_t count, bool replacement, Generator& generator) {
  const Tensor wide = weights.detach().to(Dtype::kFloat64);
  check_weights(wide, count, replacement);
  const Options options = options_of(wide);
  // Of exponential clocks with these rates, the first to ring.
  if (!replacement)
    return topk(log(wide) - log(exponential(wide.shape(), 1, options, generator)), count).indices;
  const Shape shape = wide.shape().part(0, -1).then({count});
  const Tensor totals = cumsum(wide / amax(wide, -1, true), -1);
  const Tensor levels = uniform(shape, 0, 1, options, generator) * totals.slice(-1, {-1});
  Tensor places = Library::empty(shape, Dtype::kInt64, wide.device());
  detail::map_elements(ElementOp::kSearch, shape, totals.slice(-1, {0, 1}), levels, places,
                       totals.size(-1), 1);
  return places;
}

}  // namespace tensorad::engine
