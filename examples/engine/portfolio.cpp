// Values 1,024 zero-coupon bonds, and gets each one's DV01 from a backward pass: portfolio [DEVICE]
#include <tensorad/engine.h>

#include <array>
#include <iomanip>
#include <iostream>

using namespace tensorad::engine;

int main(int argc, char** argv) try {
  const Device device = Device::named(argc > 1 ? argv[1] : "cpu");
  constexpr int kBonds = 1024;
  const Tensor terms = empty({4, kBonds});
  const TypedView<double, 4, kBonds> cells(terms);
  for (int i = 0; i < kBonds; ++i) {
    cells(0, i) = std::array{1000, 5000, 10000}[i % 3];  // face
    cells(1, i) = 0.25 * (1 + (i % 120));                // maturity
    cells(2, i) = 0.001 * (20 + (i % 31));               // rate
    cells(3, i) = 0.001 * (1 + (i % 30));                // spread
  }
  const Tensor placed = terms.to(device);
  const Tensor rates = placed[2].requires_grad_();

  const auto totals = bonds::zero_coupon_portfolio(placed[0], placed[1], rates, placed[3]);
  totals.value.backward();
  const Tensor dv01 = -1e-4 * rates.grad();
  const auto riskiest = argmax(dv01).item<int64_t>();
  std::cout << std::setprecision(11) << "value " << totals.value.item() << "\nyield "
            << totals.mean_yield.item() << "\nduration " << totals.duration.item() << "\nconvexity "
            << totals.convexity.item() << "\nDV01 " << sum(dv01).item() << ", of which bond "
            << riskiest << " has the most: " << dv01[riskiest].item() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
