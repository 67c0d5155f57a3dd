#include <tensorad/engine.h>

#include "workloads.h"

namespace benchmark {

using namespace tensorad::engine;

Entrant with_engine(const Chain& chain) {
  const Options options{Dtype::kFloat32, chain.is_on_gpu ? Device::cuda() : Device::cpu()};
  const Tensors leaves{tensor(chain.scale, options).requires_grad_(),
                       tensor(chain.shift, options).requires_grad_()};
  const auto gradients = std::make_shared<Tensors>();
  const auto run = [=, start = tensor(chain.start, options)] {
    Tensor x = start;
    for (int i = 0; i < Chain::kLinks; ++i) x = tanh((x * leaves[0]) + leaves[1]);
    *gradients = grad(sum(x), leaves);
  };
  return {run, [=] { return sum(cat(*gradients)).item(); }};
}

Entrant with_engine(const Training& training) {
  const Options options{training.is_bfloat16 ? Dtype::kBFloat16 : Dtype::kFloat32,
                        training.is_on_gpu ? Device::cuda() : Device::cpu()};
  nn::Sequential::Layers layers;
  for (const Layer& layer : training.layers) {
    const auto own = std::make_shared<nn::Linear>(layer.inputs, layer.outputs, options);
    own->weight.detach().copy_(tensor(layer.weight).reshape(own->weight.shape()));
    layers.push_back(own);
    if (layer.activation == Activation::kRelu) layers.push_back(std::make_shared<nn::ReLU>());
    if (layer.activation == Activation::kTanh) layers.push_back(std::make_shared<nn::Tanh>());
    if (layer.activation == Activation::kSigmoid) layers.push_back(std::make_shared<nn::Sigmoid>());
  }
  const nn::Sequential model(layers);
  const optim::SGD optimiser(model.parameters(), {Training::kRate, Training::kMomentum});
  const Tensor inputs = tensor(training.inputs, options).reshape({training.samples, -1});
  const Tensor targets = tensor(training.targets, options).reshape({training.samples, -1});
  const auto loss = std::make_shared<Tensor>();
  const auto step = [=] {
    optimiser.zero_grad();
    *loss = mse_loss(model(inputs), targets);
    loss->backward();
    optimiser.step();
  };
  step();  // as LibTorch needs before a capture
  const auto result = [=] { return loss->item(); };
  if (!training.is_captured) return {step, result};
  return {[graph = CapturedGraph(options.device, step)] { graph.replay(); }, result};
}

}  // namespace benchmark
