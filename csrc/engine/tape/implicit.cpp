// From F(x, p) = 0, the gradient by p is -(J^-T g) . dF/dp, where J is dF/dx.
#include <tensorad/engine/autograd.h>
#include <tensorad/engine/creation.h>
#include <tensorad/engine/function.h>
#include <tensorad/engine/indexing.h>
#include <tensorad/engine/matrices.h>
#include <tensorad/engine/ops.h>

#include <cmath>

namespace tensorad::engine {
namespace {

using Residual = std::function<Tensor(const Tensor&, const Tensors&)>;

bool any(const Tensor& flags) { return sum(flags).item<bool>(); }

// The cube root of epsilon: far above rounding, and far below a solver's failure.
double default_tolerance(Dtype dtype) { return std::cbrt(epsilon_of(dtype)); }

// Gaussian elimination with row exchanges, in float64 on the host. A singular matrix gives NaN.
Tensor eliminate(const Tensor& matrix, const Tensor& side) {
  const int64_t n = side.numel();
  std::vector<double> a = cat({matrix, side.unsqueeze(1)}, 1).to_vector();
  const auto row = [&](int64_t i) { return std::span(a).subspan(i * (n + 1), n + 1); };
  for (int64_t k = 0; k < n; ++k) {
    int64_t pivot = k;
    for (int64_t i = k; i < n; ++i)
      pivot = std::abs(row(i)[k]) > std::abs(row(pivot)[k]) ? i : pivot;
    if (row(pivot)[k] == 0) return full_like(side, NAN);
    if (pivot != k) std::ranges::swap_ranges(row(k), row(pivot));
    for (int64_t i = k + 1; i < n; ++i) {
      const double factor = row(i)[k] / row(k)[k];
      for (int64_t j = k; j <= n; ++j) row(i)[j] -= factor * row(k)[j];
    }
  }
  const Tensor upper = tensor(a).reshape({n, n + 1});
  return solve_triangular(upper.slice(1, {0, n}), upper.select(1, n), true)
      .to(side.dtype())
      .to(side.device());
}

// NOLINTNEXTLINE(misc-no-recursion): once for each order of derivative
Tensor solve_linear(const Tensor& matrix, const Tensor& side) {
  const Function solver{.name = "engine.implicit",
                        .forward = [](const Tensors& x) { return Tensors{eliminate(x[0], x[1])}; },
                        .backward =
                            [](const BackwardCall& call) {
                              const Tensor by_side =
                                  solve_linear(call.inputs[0].transpose(), call.grad_outputs[0]);
                              return Tensors{-by_side.unsqueeze(1) * call.outputs[0], by_side};
                            },
                        .has_higher_derivatives = true};
  return solver({matrix, side})[0];
}

// The residual, recorded by handles of its own, so that a gradient by one is a partial one.
struct Evaluation {
  Tensor x;
  Tensors parameters;
  Tensor value;
};

Evaluation evaluate(const Residual& residual, const Tensor& x, Tensors parameters,
                    bool keeps_history) {
  const auto variable = [&](const Tensor& own) {
    return keeps_history ? own.reshape(own.shape()) : own.detach().requires_grad_();
  };
  for (Tensor& each : parameters) {
    if (each.requires_grad()) each = variable(each);
  }
  Evaluation own{variable(x), std::move(parameters)};
  own.value = residual(own.x, own.parameters);
  return own;
}

Evaluation evaluate_again(const Residual& residual, const Tensor& before,
                          const BackwardCall& call) {
  Evaluation own = evaluate(residual, call.outputs[0], call.inputs, true);
  if (any(logical_and(ne(own.value, before), eq(before, before)))) {
    fail(Fault::kValue, "engine.implicit: the residual has changed since the solution was found; ",
         "pass what varies among the parameters");
  }
  return own;
}

// A NaN passes both checks, and reaches the gradient.
void check_root(const Tensor& x, const Tensor& newton_step, double tolerance) {
  const Tensor distance = abs(newton_step.detach());
  const Tensor is_far = gt(distance, maximum(abs(x.detach()), 1) * tolerance);
  if (any(is_far)) {
    fail(Fault::kValue, "engine.implicit: the solution is not a root of the residual: a Newton ",
         "step would move it by ", amax(masked_select(distance, is_far)).item(),
         ", and the tolerance is ", tolerance);
  }
}

// The weights w must give J^T w = g. Whatever J is, the gradient is then right. Where g or w
// underflows, they give it only to the smallest normal number.
void check_coupling(const Tensor& g, const Tensor& reached, const Tensor& diagonal) {
  const NoGrad no_grad;
  const Tensor allowed = (abs(g) * default_tolerance(g.dtype())) +
                         ((abs(diagonal) + 1) * smallest_normal_of(g.dtype()));
  if (any(gt(abs(reached - g), allowed))) {
    fail(Fault::kValue, "engine.implicit: the coupling is elementwise, but a residual depends on ",
         "another's unknown; use the dense coupling");
  }
}

Tensors implicit_gradients(const Evaluation& at, const ImplicitOptions& options,
                           const BackwardCall& call) {
  const bool is_recorded = is_recording();
  const Tensor& x = at.x;
  const Tensor& value = at.value;
  const Tensors& parameters = at.parameters;
  Tensors variables;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (call.needed[i]) variables.push_back(parameters[i]);
  }
  const auto pull = [&](const Tensor& weights, const Tensors& by) {
    return grad(value, by, {{weights}, true, is_recorded, true});
  };
  const auto slopes = [&](const Tensor& weights) {
    Tensor found = pull(weights, {x})[0];
    if (!found.defined()) fail(Fault::kValue, "engine.implicit: the residual does not depend on x");
    return found;
  };

  const Tensor& g = call.grad_outputs[0];
  const double tolerance = options.tolerance.value_or(default_tolerance(x.dtype()));
  const bool is_checked = std::isfinite(tolerance);
  Tensor weights = g;
  if (options.coupling == Coupling::kElementwise) {
    const Tensor diagonal = slopes(ones_like(value));
    weights = g / diagonal;
    if (is_checked) {
      check_coupling(g, slopes(weights), diagonal);
      check_root(x, where(ne(g, 0), value / diagonal, 0), tolerance);  // but for masked elements
    }
  } else if (x.numel() > 0) {
    const Tensor units = eye(x.numel(), {}, options_of(value));
    Tensors rows;
    for (int64_t i = 0; i < x.numel(); ++i)
      rows.push_back(slopes(units[i].reshape(x.shape())).reshape({-1}));
    const Tensor jacobian = stack(rows);
    weights = solve_linear(jacobian.transpose(), g.reshape({-1})).reshape(x.shape());
    if (is_checked) {
      const NoGrad no_grad;
      check_root(x, eliminate(jacobian, value.reshape({-1})).reshape(x.shape()), tolerance);
    }
  }
  const Tensors found = pull(-weights, variables);
  Tensors gradients(parameters.size());
  for (size_t i = 0, next = 0; i < parameters.size(); ++i) {
    if (!call.needed[i]) continue;
    gradients[i] = found[next].defined() ? found[next] : zeros_like(parameters[i]);
    ++next;
  }
  return gradients;
}

void check_residual(const Residual& residual, const Tensor& x, Tensors parameters) {
  for (Tensor& each : parameters) each = each.detach();
  const Tensor value = residual(x.detach(), parameters);
  if (value.shape() != x.shape()) {
    fail(Fault::kValue, "engine.implicit: the residual must have the solution's shape, ", x.shape(),
         ", but has ", value.shape());
  }
  if (value.requires_grad()) {
    fail(
        Fault::kValue,
        "engine.implicit: the residual uses a tensor that requires a gradient but is not among the "
        "parameters, so that gradient would be missed");
  }
}

}  // namespace

Tensor implicit(const std::function<Tensor(const Tensors&)>& solve, const Residual& residual,
                const Tensors& parameters, const ImplicitOptions& options) {
  if (!(options.tolerance.value_or(1) > 0))
    fail(Fault::kValue, "engine.implicit: tolerance must be positive, but is ",
         options.tolerance.value_or(1));
  // First derivatives go through this, whatever becomes of the values that the residual captured.
  const auto first = std::make_shared<Evaluation>();
  const auto forward = [&](const Tensors& given) {
    const NoGrad no_grad;
    return Tensors{solve(given).detach()};
  };
  const auto backward = [=](const BackwardCall& call) {
    return implicit_gradients(
        is_recording() ? evaluate_again(residual, first->value, call) : *first, options, call);
  };
  Tensor x = Function{.name = "engine.implicit",
                      .forward = forward,
                      .backward = backward,
                      .has_higher_derivatives = true}(parameters)[0];
  if (is_recording()) check_residual(residual, x, parameters);
  if (x.requires_grad()) *first = evaluate(residual, x, parameters, false);
  return x;
}

}  // namespace tensorad::engine
