#include <tensorad/engine/nn.h>

#include <cmath>
#include <numbers>

#include "engine/training/state.h"

namespace tensorad::engine::nn {
namespace {

Options trained(const Options& options) { return {options.dtype, options.device, true}; }

}  // namespace

void initialise(const Tensor& weight, Scheme scheme, double gain, Generator& generator) {
  if (weight.dim() < 2) {
    fail(Fault::kValue,
         "engine.nn.initialise: weight must be [outputs, inputs, ...], but has shape ",
         weight.shape());
  }
  if (weight.numel() == 0) return;
  const bool is_he = scheme == Scheme::kHeNormal || scheme == Scheme::kHeUniform;
  const int64_t fan =
      (weight.size(1) + (is_he ? 0 : weight.size(0))) * weight.shape().part(2).product();
  const double deviation = gain * std::sqrt(2 / static_cast<double>(fan));
  const double bound = std::numbers::sqrt3 * deviation;
  const NoGrad no_grad;
  weight.copy_(scheme == Scheme::kHeNormal || scheme == Scheme::kXavierNormal
                   ? normal(weight.shape(), 0, deviation, options_of(weight), generator)
                   : uniform(weight.shape(), -bound, bound, options_of(weight), generator));
}

Tensors Module::parameters() const {
  Tensors all;
  for (const auto& [name, x] : named_parameters()) {
    const auto is_same = [own = &x.state()](const Tensor& other) { return &other.state() == own; };
    if (std::ranges::none_of(all, is_same)) all.push_back(x);  // a layer may be used twice
  }
  return all;
}

NamedTensors Module::state_dict() const {
  NamedTensors state;
  for (const auto& [name, x] : named_parameters()) state[name] = x.detach();
  return state;
}

void Module::load_state_dict(const NamedTensors& state) const {
  detail::assign_all("engine.nn.Module.load_state_dict", state_dict(), state);
}

Linear::Linear(int64_t inputs, int64_t outputs, const Options& options, Scheme scheme,
               bool has_bias, Generator& generator)
    : weight(empty({outputs, inputs}, trained(options))),
      bias(has_bias ? zeros({outputs}, trained(options)) : Tensor()) {
  initialise(weight, scheme, 1, generator);
}

Module::Parameters Linear::named_parameters() const {
  Parameters own{{"weight", weight}};
  if (bias.defined()) own.emplace_back("bias", bias);
  return own;
}

LayerNorm::LayerNorm(const Integers& shape, const Options& options, double epsilon)
    : weight(ones(shape, trained(options))), bias(zeros(shape, trained(options))), eps(epsilon) {}

Sequential::Sequential(Layers layers) : layers_(std::move(layers)) {
  if (std::ranges::find(layers_, nullptr) != layers_.end())
    fail(Fault::kValue, "engine.nn.Sequential: a layer is null");
}

Tensor Sequential::forward(const Tensor& x) const {
  Tensor result = x;
  for (size_t i = 0; i < layers_.size(); ++i) {
    const Module& layer = *layers_[i];
    const Module& next = *layers_[std::min(i + 1, layers_.size() - 1)];
    if (typeid(layer) == typeid(Linear) && typeid(next) == typeid(ReLU)) {
      const auto& own = static_cast<const Linear&>(layer);
      result = linear(result, own.weight, own.bias, Activation::kRelu);
      ++i;
    } else {
      result = layer(result);
    }
  }
  return result;
}

Module::Parameters Sequential::named_parameters() const {
  Parameters all;
  for (size_t i = 0; i < layers_.size(); ++i) {
    for (const auto& [name, x] : layers_[i]->named_parameters())
      all.emplace_back(std::to_string(i) + "." + name, x);
  }
  return all;
}

}  // namespace tensorad::engine::nn
