#include <tensorad/engine/autograd.h>

#include <cmath>

#include "engine/pricing/simulation.h"

namespace tensorad::engine::mc {
namespace {

using detail::Simulation;

// Independent shares of the paths, whose spread gives a standard error.
int64_t parts_of(const Simulation& run) {
  return std::min<int64_t>(tensorad::mc::kScramblings, run.samples());
}

Estimate pooled(const Tensor& by_part) {
  const Tensor value = mean(by_part, 0);
  const Tensor spread =
      stddev(by_part.detach(), 0) / std::sqrt(static_cast<double>(by_part.size(0)));
  // Sobol's parts can agree more closely than they are rounded.
  return {value, maximum(spread, abs(value.detach()) * (2 * epsilon_of(value.dtype())))};
}

}  // namespace

Estimate price(const Model& model, const Payoff& payoff, const Numeric& maturity,
               const Sampling& sampling) {
  const Simulation run("mc.price", {model, &payoff}, maturity, sampling);
  const int64_t parts = sampling.sobol.defined() ? parts_of(run) : 1;
  const Estimate estimate = run.price(run.values, parts, run.exercise());
  return parts > 1 ? pooled(estimate.value) : estimate;
}

std::map<std::string, Estimate> greeks(const Model& model, const Payoff& payoff,
                                       const Numeric& maturity, const Sampling& sampling) {
  const Simulation run("mc.greeks", {model, &payoff}, maturity, sampling, /*for_greeks=*/true);
  const int64_t parts = parts_of(run);
  // Each part of each contract has a copy of its own, and so a gradient of its own.
  const Shape batch = Shape{parts}.then(run.batch_shape());
  NamedTensors copies;
  Tensors inputs;
  for (const auto& [name, x] : run.values) {
    const Tensor copy = x.detach().to(run.options.device).expand(batch.then(run.core_shape(name)));
    inputs.push_back(copies[name] = copy.requires_grad_());
  }
  const GradMode mode(true);
  const Tensors gradients = grad(sum(run.price(copies, parts, run.exercise()).value), inputs);
  std::map<std::string, Estimate> found;
  for (size_t i = 0; const auto& [name, x] : copies) found[name] = pooled(gradients[i++]);
  return found;
}

Paths simulate(const Model& model, const Numeric& maturity, const Sampling& sampling) {
  const Simulation run("mc.simulate", {model, nullptr}, maturity, sampling);
  const auto [spots, variances] = run.simulate(run.values);
  const Tensor by_path = spots.transpose();
  return {std::holds_alternative<MultiGBM>(model) ? by_path.transpose(-3, -2) : by_path,
          variances.defined() ? variances.transpose() : variances};
}

}  // namespace tensorad::engine::mc
