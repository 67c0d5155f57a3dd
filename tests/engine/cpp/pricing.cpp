#include <cmath>

#include "tools.h"

namespace tensorad::engine::testing {
namespace {

using namespace std::chrono_literals;

TEST_F(Engine, AParBondIsWorthParOnItsOwnCurve) {
  const Tensor par_yields = tensor({0.03, 0.04}, kTrained);
  const Curve curve = Curve::from_par_yields(tensor({1, 5}), par_yields);
  const std::vector<bonds::Terms> terms(40, {2026y / 3 / 15, 2031y / 3 / 15, 0.04});
  const bonds::Book book = bonds::Book::from_terms(terms);
  const auto [ytm, status] = bonds::yield_from_price(book, bonds::price(book, curve));
  EXPECT_NEAR(ytm[39].item(), 0.04, 1e-4);  // its dates are not exactly half a year apart
  EXPECT_NEAR(grad(ytm[39], {par_yields})[0][1].item(), 1, 0.02);  // a ratio of two annuities
  EXPECT_EQ(bonds::risk(book, curve).key_rate_dv01.shape(), (Shape{40, 2}));
}

TEST_F(Engine, ABookFollowsItsFlows) {
  const auto prices = [](const Tensors& x) {
    const auto book = bonds::Book::from_cashflows(x[0], x[1], {0, 1, 3});
    return Tensors{bonds::price_from_yield(book, 0.05)};
  };
  EXPECT_NO_THROW(gradcheck(prices, {tensor({2, 0.7, 3}, kTrained), tensor({9, 1, 8}, kTrained)}));
}

TEST_F(Engine, TermsThatAreNoDatesThrow) {
  const std::array terms{bonds::Terms{2026y / 2 / 30, 2031y / 3 / 15, 0.04}};
  expect_error([&] { bonds::Book::from_terms(terms); }, "settlement");
}

TEST_F(Engine, MonteCarloMeetsTheClosedForm) {
  const Tensor spot = scalar(100, kTrained);
  const mc::Heston model{spot, 0.03, 0.04, 1.5, 0.04, 0.3, -0.7};
  const Tensor exact = options::heston(spot, 100, 1, 0.03, 0.04, 1.5, 0.04, 0.3, -0.7);
  const mc::Sampling sampling{.paths = 20'000, .steps = 16, .seed = 1};
  const auto [delta, error] = mc::greeks(model, mc::European{100}, 1, sampling).at("spot");
  EXPECT_NEAR(delta.item(), grad(exact, {spot})[0].item(), 4 * error.item());
  EXPECT_EQ(mc::simulate(model, 1, {.paths = 5, .steps = 3}).variance.shape(), (Shape{5, 4}));
}

TEST_F(Engine, EarlyExerciseAddsValue) {
  const mc::GBM model{36, 0.06, 0.2};
  const mc::Bermudan put{mc::European{40, Kind::kPut}};
  const auto [value, error] = mc::price(model, put, 1, {.paths = 20'000, .steps = 50, .seed = 1});
  EXPECT_NEAR(value.item(), 4.478, 0.02 + (4 * error.item()));  // Longstaff and Schwartz, table 1
}

thread_local int checks = 0;

void give_up_at_the_third_check() {
  if (++checks % 3 == 0) throw Error(Fault::kValue, "too late");
}

TEST_F(Engine, WhatTheInterruptCheckThrowsEndsACall) {
  const mc::GBM model{scalar(100, kTrained), 0, 0.2};
  const mc::Sampling endless{.paths = int64_t{1} << 30, .steps = 252};
  set_interrupt_check(give_up_at_the_third_check);
  expect_error([&] { mc::price(model, mc::Asian{100}, 1, endless); }, "too late");
  set_interrupt_check(nullptr);
  EXPECT_EQ(checks, 3);  // all on this thread
}

}  // namespace
}  // namespace tensorad::engine::testing
