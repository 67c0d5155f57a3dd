// Layers. Their parameters have the names and shapes that they have in torch.nn.
#pragma once

#include <tensorad/engine/layer_ops.h>
#include <tensorad/engine/random.h>

#include <functional>
#include <memory>
#include <utility>

namespace tensorad::engine::nn {

// For a weight of [outputs, inputs, ...], whose variance becomes 2 / fan in under He, and
// 2 / (fan in + fan out) under Xavier.
enum class Scheme : uint8_t { kHeNormal, kHeUniform, kXavierNormal, kXavierUniform };
void initialise(const Tensor& weight, Scheme scheme, double gain = 1,
                Generator& generator = default_generator());

class Module {
 public:
  using Parameters = std::vector<std::pair<std::string, Tensor>>;

  virtual ~Module() = default;
  [[nodiscard]] virtual Tensor forward(const Tensor& x) const = 0;
  [[nodiscard]] virtual Parameters named_parameters() const { return {}; }

  Tensor operator()(const Tensor& x) const { return forward(x); }
  [[nodiscard]] Tensors parameters() const;
  [[nodiscard]] NamedTensors state_dict() const;  // views without history
  // It copies all, or throws and copies none. Dtypes and devices may differ.
  void load_state_dict(const NamedTensors& state) const;
};

struct Linear final : Module {
  Tensor weight, bias;

  // The bias starts at zero.
  Linear(int64_t inputs, int64_t outputs, const Options& options = {},
         Scheme scheme = Scheme::kHeUniform, bool has_bias = true,
         Generator& generator = default_generator());
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return linear(x, weight, bias); }
  [[nodiscard]] Parameters named_parameters() const override;
};

struct LayerNorm final : Module {
  Tensor weight, bias;
  double eps;

  explicit LayerNorm(const Integers& shape, const Options& options = {}, double epsilon = 1e-5);
  [[nodiscard]] Tensor forward(const Tensor& x) const override {
    return layer_norm(x, weight.shape(), weight, bias, eps);
  }
  [[nodiscard]] Parameters named_parameters() const override {
    return {{"weight", weight}, {"bias", bias}};
  }
};

struct ReLU final : Module {
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return relu(x); }
};
struct GELU final : Module {
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return gelu(x); }
};
struct Tanh final : Module {
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return tanh(x); }
};
struct Sigmoid final : Module {
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return sigmoid(x); }
};
// Along the last axis.
struct Softmax final : Module {
  [[nodiscard]] Tensor forward(const Tensor& x) const override { return softmax(x, -1); }
};

// A Linear and the ReLU after it run as one kernel.
class Sequential final : public Module {
 public:
  using Layers = std::vector<std::shared_ptr<Module>>;

  explicit Sequential(Layers layers);
  template <std::derived_from<Module>... Each>
  explicit Sequential(Each... layers)
      : Sequential(Layers{std::make_shared<Each>(std::move(layers))...}) {}

  [[nodiscard]] const Layers& layers() const { return layers_; }
  [[nodiscard]] Tensor forward(const Tensor& x) const override;
  [[nodiscard]] Parameters named_parameters() const override;

 private:
  Layers layers_;
};

}  // namespace tensorad::engine::nn
