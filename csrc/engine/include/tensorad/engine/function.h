// Differentiable functions of your own.
#pragma once

#include <tensorad/engine/tensor.h>

#include <functional>
#include <string>

namespace tensorad::engine {

struct BackwardCall {
  Tensors inputs, outputs;   // undefined, unless they are saved
  Tensors grad_outputs;      // zeros for a floating output that was not used
  std::vector<bool> needed;  // for each input
};

// It enters the tape as one node.
struct Function {
  std::string name;
  // It gets the inputs without their history. It may not change them, nor use another tensor that
  // requires a gradient.
  std::function<Tensors(const Tensors& inputs)> forward;
  // A gradient for each input. One that is not needed may be undefined.
  std::function<Tensors(const BackwardCall& call)> backward;
  bool saves_inputs = true;
  bool saves_outputs = true;
  // Whether `backward` is made of the engine's ops on its call's tensors alone. If it is not, a
  // second derivative throws.
  bool has_higher_derivatives = false;

  Tensors operator()(const Tensors& inputs) const;
};

enum class Coupling : uint8_t {
  kElementwise,  // each residual depends on its own unknown alone
  kDense,        // any may depend on any; a backward pass solves n equations on the host
};

struct ImplicitOptions {
  Coupling coupling = Coupling::kDense;
  // How far a Newton step may still move x, relative to max(|x|, 1). By default the cube root of
  // the dtype's epsilon. The checks wait for the device; infinity turns them off.
  std::optional<double> tolerance{};
};

// The x with residual(x, parameters) = 0 that `solve` finds, by any means. Its derivatives, of
// every order, come from the residual, which has x's shape and is made of the engine's ops.
// The backward pass throws if x is no root, or if the coupling is not the residual's. With
// create_graph, it calls the residual again, and throws if its value has changed.
Tensor implicit(const std::function<Tensor(const Tensors& parameters)>& solve,
                const std::function<Tensor(const Tensor& x, const Tensors& parameters)>& residual,
                const Tensors& parameters, const ImplicitOptions& options = {});

}  // namespace tensorad::engine
