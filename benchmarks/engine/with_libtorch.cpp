#include <ATen/ATen.h>
#include <c10/core/AutogradState.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/optim/sgd.h>

#ifdef TENSORAD_WITH_CUDA
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDAGuard.h>
#endif

#include "workloads.h"

namespace benchmark {
namespace {

at::Tensor placed(const Numbers& numbers, bool is_on_gpu, at::ScalarType dtype = at::kFloat) {
  return at::tensor(numbers).to(is_on_gpu ? at::kCUDA : at::kCPU, dtype);
}

void keep_backward_on_this_thread(bool keeps) {
  c10::AutogradState::get_tls_state().set_multithreading_enabled(!keeps);
}

class Trainer {
 public:
  Trainer(const Training& training, bool is_tuned) : is_tuned_(is_tuned) {
    const auto matrix = [&](const Numbers& numbers, int64_t rows) {
      return placed(numbers, training.is_on_gpu, training.is_bfloat16 ? at::kBFloat16 : at::kFloat)
          .view({rows, -1});
    };
    inputs_ = matrix(training.inputs, training.samples);
    targets_ = matrix(training.targets, training.samples);
    for (const Layer& layer : training.layers) {
      activations_.push_back(layer.activation);
      parameters_.push_back(matrix(layer.weight, layer.outputs).clone().requires_grad_());
      parameters_.push_back(inputs_.new_zeros({layer.outputs}).requires_grad_());
    }
    for (const at::Tensor& x : parameters_) momenta_.push_back(at::zeros_like(x));
    optimiser_ = std::make_unique<torch::optim::SGD>(
        parameters_, torch::optim::SGDOptions(Training::kRate).momentum(Training::kMomentum));
  }

  void step() {
    keep_backward_on_this_thread(is_tuned_);
    optimiser_->zero_grad();
    at::Tensor x = inputs_;
    for (size_t i = 0; i < activations_.size(); ++i) {
      x = at::linear(x, parameters_[2 * i], parameters_[(2 * i) + 1]);
      if (activations_[i] == Activation::kRelu) x = x.relu();
      if (activations_[i] == Activation::kTanh) x = x.tanh();
      if (activations_[i] == Activation::kSigmoid) x = x.sigmoid();
    }
    x = at::mse_loss(x, targets_);
    x.backward();
    loss = x.detach();
    if (is_tuned_) {
      fused_step();
    } else {
      optimiser_->step();
    }
  }

  at::Tensor loss;

 private:
  void fused_step() const {
    const at::NoGradGuard no_grad;
    std::vector<at::Tensor> gradients;
    gradients.reserve(parameters_.size());
    for (const at::Tensor& x : parameters_) gradients.push_back(x.grad());
    at::_fused_sgd_(parameters_, gradients, momenta_, /*weight_decay=*/0, Training::kMomentum,
                    Training::kRate, /*dampening=*/0, /*nesterov=*/false, /*maximize=*/false,
                    /*is_first_step=*/false);
  }

  bool is_tuned_;
  at::Tensor inputs_, targets_;
  std::vector<Activation> activations_;
  std::vector<at::Tensor> parameters_, momenta_;
  std::unique_ptr<torch::optim::SGD> optimiser_;
};

}  // namespace

Entrant with_libtorch(const Chain& chain, bool is_tuned) {
  const std::vector leaves{placed(chain.scale, chain.is_on_gpu).requires_grad_(),
                           placed(chain.shift, chain.is_on_gpu).requires_grad_()};
  const auto gradients = std::make_shared<std::vector<at::Tensor>>();
  const auto run = [=, start = placed(chain.start, chain.is_on_gpu)] {
    keep_backward_on_this_thread(is_tuned);
    at::Tensor x = start;
    for (int i = 0; i < Chain::kLinks; ++i) x = at::tanh((x * leaves[0]) + leaves[1]);
    *gradients = torch::autograd::grad({x.sum()}, leaves);
  };
  return {run, [=] { return at::cat(*gradients).sum().item<double>(); }};
}

Entrant with_libtorch(const Training& training, bool is_tuned) {
  const auto trainer = std::make_shared<Trainer>(training, is_tuned);
  const auto result = [=] { return trainer->loss.item<double>(); };
#ifdef TENSORAD_WITH_CUDA
  if (training.is_captured) {
    c10::cuda::device_synchronize();
    const c10::cuda::CUDAStreamGuard guard(c10::cuda::getStreamFromPool());
    trainer->step();
    const auto graph = std::make_shared<at::cuda::CUDAGraph>();
    graph->capture_begin();
    trainer->step();
    graph->capture_end();
    c10::cuda::device_synchronize();
    return {[=] { graph->replay(); }, result};
  }
#endif
  trainer->step();
  return {[=] { trainer->step(); }, result};
}

}  // namespace benchmark
