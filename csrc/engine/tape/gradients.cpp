// The ways to ask the tape for gradients.
#include <tensorad/engine/autograd.h>
#include <tensorad/engine/creation.h>

#include "engine/tape/pass.h"
#include "engine/tensor/library.h"

namespace tensorad::engine {
namespace {

// It guards the grad of every leaf.
std::mutex grads_mutex;

Tensor seed_of(const char* label, const Tensor& output, const Tensor& given) {
  if (!output.requires_grad()) {
    fail(Fault::kValue, label,
         ": the output has no gradient: no tensor behind it requires one, or it was not recorded");
  }
  if (!given.defined() && output.numel() == 1) return ones_like(output);
  if (!given.defined()) {
    fail(Fault::kValue, label, ": an output of shape ", output.shape(),
         " needs a gradient of that shape");
  }
  if (given.shape() != output.shape()) {
    fail(Fault::kValue, label, ": a gradient must have its output's shape, ", output.shape(),
         ", but has ", given.shape());
  }
  return given.to(output.dtype()).to(output.device());
}

// Whether a leaf may keep it, and later add to it in place.
bool is_unshared(const Tensor& x) {
  const detail::TensorState& own = x.state();
  return x.reference().is_sole() && own.storage.is_sole() && own.is_contiguous && !own.node &&
         !own.requires_grad && !own.storage->is_foreign;
}

}  // namespace

void Tensor::backward(const Tensor& gradient, bool retain_graph) const {
  const NoGrad no_grad;
  const Tensors outputs{*this};
  std::vector<std::pair<Tensor, Tensor>> pairs;
  {
    const Tensors seeds{seed_of("engine.Tensor.backward", *this, gradient)};
    detail::Pass pass(outputs, nullptr);
    pass.run(seeds, retain_graph);
    pairs = pass.take_leaf_gradients();
  }
  // All that can fail comes first.
  for (auto& [leaf, found] : pairs) {
    if (!is_unshared(found)) found = detail::Library::copy(found);
  }
  const std::scoped_lock lock(grads_mutex);
  for (const auto& [leaf, found] : pairs) {
    if (leaf.state().grad) {
      Tensor(leaf.state().grad).add_(found);
    } else {
      leaf.state().grad = found.reference();
    }
  }
}

Tensor Tensor::grad() const {
  if (!is_leaf())
    fail(Fault::kValue,
         "engine.Tensor.grad: only a leaf keeps its gradient; ask engine.grad for it");
  const std::scoped_lock lock(grads_mutex);
  return Tensor(state().grad);
}

void Tensor::set_grad(const Tensor& gradient) const {
  if (gradient.defined() && (gradient.shape() != shape() || gradient.dtype() != dtype() ||
                             gradient.device() != device())) {
    fail(Fault::kValue, "engine.Tensor.set_grad: it must be ", name_of(dtype()), " of shape ",
         shape(), " on ", device(), ", but is ", name_of(gradient.dtype()), " of shape ",
         gradient.shape(), " on ", gradient.device());
  }
  const Tensor own = gradient.defined() ? detail::Library::copy(gradient) : Tensor();
  const std::scoped_lock lock(grads_mutex);
  state().grad = own.reference();
}

Tensors grad(const Tensors& outputs, const Tensors& inputs, const GradOptions& options) {
  const Tensors& given = options.grad_outputs;
  if (!given.empty() && given.size() != outputs.size()) {
    fail(Fault::kValue, "engine.grad: there are ", outputs.size(), " outputs but ", given.size(),
         " grad_outputs");
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_grad())
      fail(Fault::kValue, "engine.grad: input ", i, " does not require a gradient");
  }
  const GradMode mode(options.create_graph);
  Tensors seeds;
  for (size_t i = 0; i < outputs.size(); ++i)
    seeds.push_back(seed_of("engine.grad", outputs[i], given.empty() ? Tensor() : given[i]));
  detail::Pass pass(outputs, &inputs);
  for (size_t i = 0; i < inputs.size() && !options.allow_unused; ++i) {
    if (!pass.reaches(i))
      fail(Fault::kValue, "engine.grad: no output depends on input ", i, "; pass allow_unused");
  }
  pass.run(seeds, options.retain_graph.value_or(options.create_graph));
  Tensors gradients;
  for (size_t i = 0; i < inputs.size(); ++i) gradients.push_back(pass.gradient_of(i));
  return gradients;
}

Tensors hessian_vector_product(const Tensor& loss, const Tensors& inputs, const Tensors& vectors) {
  if (vectors.size() != inputs.size()) {
    fail(Fault::kValue, "engine.hessian_vector_product: there are ", inputs.size(), " inputs but ",
         vectors.size(), " vectors");
  }
  const Tensors slopes = grad(loss, inputs, {.create_graph = true, .allow_unused = true});
  Tensors curved;
  GradOptions options{.retain_graph = true, .allow_unused = true};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!slopes[i].defined() || !slopes[i].requires_grad()) continue;
    curved.push_back(slopes[i]);
    options.grad_outputs.push_back(vectors[i]);
  }
  Tensors products = grad(curved, inputs, options);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!products[i].defined()) products[i] = zeros_like(inputs[i]);
  }
  return products;
}

}  // namespace tensorad::engine
