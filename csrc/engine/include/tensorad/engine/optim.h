// Optimisers, with PyTorch's formulas. A step is one pass, and on a GPU one launch for 32
// parameters.
#pragma once

#include <tensorad/engine/tensor.h>

namespace tensorad::engine {

// Scales the gradients in place to a joint norm of at most `max_norm`, and gives the norm they had.
Tensor clip_grad_norm_(const Tensors& parameters, double max_norm, double norm_type = 2);

namespace optim {

struct SgdOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

struct AdamWOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

// The parameters are contiguous leaves on one device. For halves, the moments are float32.
class Optimizer {
 public:
  void zero_grad() const;  // it frees the gradients
  void step() const;       // it skips a parameter that has none

  [[nodiscard]] double learning_rate() const { return rate_.item(); }
  void set_learning_rate(double lr) const;  // a captured graph follows it

  // The rate, the other settings, the moments and the counts of steps. Loading is all or nothing,
  // and those other settings must be the same.
  [[nodiscard]] NamedTensors state_dict() const;
  void load_state_dict(const NamedTensors& state) const;

 protected:
  enum class Method : uint8_t { kSgd, kNesterov, kAdamW };
  // For SGD, beta1 is the momentum.
  Optimizer(const Tensors& parameters, Method method, const AdamWOptions& settings);

 private:
  struct Parameter {
    Tensor weights, first_moment, second_moment, progress;
  };

  Method method_;
  AdamWOptions settings_;
  std::vector<Parameter> parameters_;
  Tensor rate_;
};

struct SGD : Optimizer {
  explicit SGD(const Tensors& parameters, const SgdOptions& options = {})
      : Optimizer(parameters, options.nesterov ? Method::kNesterov : Method::kSgd,
                  {options.lr, options.momentum, 0, 0, options.weight_decay}) {}
};

struct AdamW : Optimizer {
  explicit AdamW(const Tensors& parameters, const AdamWOptions& options = {})
      : Optimizer(parameters, Method::kAdamW, options) {}
};

}  // namespace optim
}  // namespace tensorad::engine
