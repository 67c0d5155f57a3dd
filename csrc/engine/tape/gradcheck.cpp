// Checks the tape against central differences.
#include <tensorad/engine/autograd.h>
#include <tensorad/engine/creation.h>
#include <tensorad/engine/indexing.h>
#include <tensorad/engine/random.h>

#include <cmath>
#include <iomanip>

namespace tensorad::engine {
namespace {

using Checked = std::function<Tensors(const Tensors&)>;

// Every floating output, as one vector.
Tensor joined(const Tensors& outputs) {
  Tensors parts;
  for (const Tensor& x : outputs) {
    if (x.defined() && is_floating(x.dtype()))
      parts.push_back(x.reshape({x.numel()}).to(Dtype::kFloat64).to(Device::cpu()));
  }
  if (parts.empty()) fail(Fault::kValue, "engine.gradcheck: the function has no floating output");
  return cat(parts);
}

// A row for each element of the output.
std::vector<std::vector<double>> taped_jacobian(const Tensor& output, const Tensor& input) {
  std::vector<std::vector<double>> rows(output.numel(), std::vector<double>(input.numel()));
  for (int64_t row = 0; row < output.numel() && output.requires_grad(); ++row) {
    const Tensor found =
        grad(output[row], {input}, {.retain_graph = true, .allow_unused = true})[0];
    if (found.defined()) rows[row] = found.to_vector();
  }
  return rows;
}

void check_input(const Checked& function, Tensors inputs, size_t which, int order,
                 const GradcheckOptions& options) {
  const Tensor input = inputs[which];
  const auto taped = taped_jacobian(joined(function(inputs)), input);
  const auto moved = [&](int64_t element, double distance) {
    inputs[which] = input.detach().clone();
    inputs[which].reshape({-1})[element].add_(distance);
    inputs[which].requires_grad_();
    return joined(function(inputs)).to_vector();
  };
  for (int64_t element = 0; element < input.numel(); ++element) {
    const std::vector<double> above = moved(element, options.step);
    const std::vector<double> below = moved(element, -options.step);
    for (size_t row = 0; row < taped.size(); ++row) {
      const double expected = (above.at(row) - below.at(row)) / (2 * options.step);
      const double allowed =
          options.absolute_tolerance + (options.relative_tolerance * std::abs(expected));
      if (std::abs(taped[row][element] - expected) <= allowed) continue;
      fail(Fault::kValue, "engine.gradcheck: at order ", order, ", the derivative of element ", row,
           " of the outputs by element ", element, " of input ", which, " is ",
           std::setprecision(10), taped[row][element], " on the tape, but ", expected,
           " by differences");
    }
  }
}

// The gradients, as a function of the inputs and then of the outputs' weights.
Checked gradients_of(const Checked& function) {
  return [function](const Tensors& given) {
    const Tensors inputs(given.begin(), given.end() - 1);
    Tensors variables;
    std::ranges::copy_if(inputs, std::back_inserter(variables), &Tensor::requires_grad);
    return grad(joined(function(inputs)), variables, {{given.back()}, true, true, true});
  };
}

}  // namespace

void gradcheck(const Checked& function, const Tensors& inputs, const GradcheckOptions& options) {
  Tensors own;
  for (const Tensor& x : inputs) {
    if (x.requires_grad() && x.dtype() != Dtype::kFloat64) {
      fail(Fault::kType, "engine.gradcheck: differences need float64, but input ", own.size(),
           " is ", name_of(x.dtype()));
    }
    own.push_back(x.detach().requires_grad_(x.requires_grad()));
  }
  if (std::ranges::none_of(own, &Tensor::requires_grad))
    fail(Fault::kValue, "engine.gradcheck: no input requires a gradient");
  if (options.order < 1)
    fail(Fault::kValue, "engine.gradcheck: order must be at least 1, but is ", options.order);
  const GradMode mode(true);
  Generator generator(0);
  Checked checked = function;
  for (int order = 1;; ++order) {
    for (size_t i = 0; i < own.size(); ++i) {
      if (own[i].requires_grad()) check_input(checked, own, i, order, options);
    }
    const Tensor output = joined(checked(own));
    if (order == options.order || !output.requires_grad()) return;
    own.push_back(uniform(output.shape(), 0.5, 1.5, {.requires_grad = true}, generator));
    checked = gradients_of(checked);
  }
}

}  // namespace tensorad::engine
