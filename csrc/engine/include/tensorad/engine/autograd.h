// The tape. Each thread records on its own, and has its own modes.
#pragma once

#include <tensorad/engine/tensor.h>

#include <functional>
#include <string>

namespace tensorad::engine {

bool is_recording();

// While it lives, this thread's ops are recorded, or are not.
class GradMode {
 public:
  explicit GradMode(bool records);
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode();

 private:
  bool before_;
};

struct NoGrad : GradMode {
  NoGrad() : GradMode(false) {}
};

// While it lives, an op or a gradient rule that makes a NaN throws, with its name. Each check waits
// for the device.
class AnomalyMode {
 public:
  explicit AnomalyMode(bool checks = true);
  AnomalyMode(const AnomalyMode&) = delete;
  AnomalyMode& operator=(const AnomalyMode&) = delete;
  ~AnomalyMode();

 private:
  bool before_;
};

struct GradOptions {
  Tensors grad_outputs{};              // an output of one element needs none
  std::optional<bool> retain_graph{};  // as create_graph, by default
  bool create_graph = false;           // the gradients are differentiable in turn
  bool allow_unused = false;           // an input that no output depends on gets an undefined one
};

// The gradients of the outputs' sum. It computes no others, and leaves each grad() alone.
Tensors grad(const Tensors& outputs, const Tensors& inputs, const GradOptions& options = {});
inline Tensors grad(const Tensor& output, const Tensors& inputs, const GradOptions& options = {}) {
  return grad(Tensors{output}, inputs, options);
}

// The loss's Hessian by the inputs, times the vectors. The graph is retained.
Tensors hessian_vector_product(const Tensor& loss, const Tensors& inputs, const Tensors& vectors);

struct GradcheckOptions {
  int order = 1;
  double step = 1e-6;
  double absolute_tolerance = 1e-5;
  double relative_tolerance = 1e-3;
};

// Compares each derivative by the float64 inputs that require one with a central difference, and
// throws at the first that differs.
void gradcheck(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs,
               const GradcheckOptions& options = {});

// The graph behind the outputs, in Graphviz's language. `names` labels leaves.
std::string to_dot(const Tensors& outputs, const NamedTensors& names = {});

}  // namespace tensorad::engine
