// Monte Carlo Greeks of a digital call beside the closed form's, and its gamma: greeks [DEVICE]
#include <tensorad/engine.h>

#include <iostream>

using namespace tensorad::engine;

int main(int argc, char** argv) try {
  const Options trained{.device = Device::named(argc > 1 ? argv[1] : "cpu"), .requires_grad = true};
  const Tensor spot = scalar(100, trained);
  const Tensor vol = scalar(0.2, trained);
  const Tensor strike = scalar(105, trained);
  const mc::GBM model{.spot = spot, .rate = 0.03, .vol = vol};
  const mc::Digital payoff{.strike = strike};
  const mc::Sampling sampling{.paths = 1 << 18, .steps = 4, .seed = 1};

  // A digital call is minus the slope of a plain one by its strike.
  const Tensor call = options::black_scholes(spot, strike, 1, 0.03, vol);
  const Tensor digital = -grad(call, {strike}, {.create_graph = true})[0];
  const Tensors exact = grad(digital, {spot, vol});

  const auto greeks = mc::greeks(model, payoff, 1.0, sampling);
  const mc::Estimate estimate = mc::price(model, payoff, 1.0, sampling);
  const auto show = [](const char* name, const mc::Estimate& found, const Tensor& truth) {
    std::cout << name << ' ' << found.value.item() << " +- " << found.standard_error.item()
              << ", exactly " << truth.item() << '\n';
  };
  show("value", estimate, digital);
  show("delta", greeks.at("spot"), exact[0]);
  show("vega", greeks.at("vol"), exact[1]);
  const Tensor delta = grad(estimate.value, {spot}, {.create_graph = true})[0];
  std::cout << "gamma " << grad(delta, {spot})[0].item() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
