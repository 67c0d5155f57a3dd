// A bond's z-spread, and how it moves with the price and the curve: z_spread [DEVICE]
#include <tensorad/engine.h>

#include <cmath>
#include <iomanip>
#include <iostream>

using namespace tensorad::engine;

int main(int argc, char** argv) try {
  const Options options{.device = Device::named(argc > 1 ? argv[1] : "cpu")};
  // Two years of quarterly coupons at 3%, on a flat curve at 3% that compounds quarterly.
  const Tensor times = linspace(0.25, 2, 8, options);
  const Tensor amounts = full({8}, 0.75, options);
  amounts[-1].add_(100);
  const auto book = bonds::Book::from_cashflows(times, amounts, {0, 8});
  const Tensor zero_rates = full({2}, 4 * std::log1p(0.03 / 4), options).requires_grad_();
  const Curve curve(tensor({1, 2}, options), zero_rates);

  const Tensor price = scalar(98, options).requires_grad_();
  const auto [spread, status] = bonds::z_spread(book, curve, price, {.compounding = 4});
  if (status.item<int>() != static_cast<int>(Status::kSolved)) {
    std::cerr << "no spread gives that price\n";
    return 1;
  }
  spread.backward();
  std::cout << std::setprecision(10) << "spread " << spread.item() << "\nby price "
            << price.grad().item() << "\nby zero rate " << zero_rates.grad() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
