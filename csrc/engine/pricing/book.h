// A book's flows, in the sliced layout of kernels/bonds/operands.h.
#pragma once

#include <tensorad/engine/bonds.h>

#include <functional>

namespace tensorad::engine::detail {

// Time as a yield counts it, and for two conventions how long each bond earns simple interest.
// Their frequency is 0 where nothing is left to compound after that.
struct YieldClock {
  Tensor times;
  Tensor treasury_stub, treasury_frequency;
  Tensor street_stub, street_frequency;
};

struct BookFlows {
  Tensor bounds, order, frequency, accrued;
  // A book that follows trained tensors packs them anew at each call.
  std::function<Tensor()> times, amounts;
  std::function<YieldClock()> clock;
};

// Where each bond's flows go.
class Layout {
 public:
  explicit Layout(const std::vector<int64_t>& counts);

  [[nodiscard]] int64_t slots() const;
  // Calls visit(slot, bond, number of the flow) for each slot of each bond, its padding too.
  void for_each_slot(const std::function<void(int64_t, int64_t, int64_t)>& visit) const;
  // With amounts, it marks how far each slice's coupons are level.
  [[nodiscard]] Tensor bounds(const std::vector<double>& amounts, Device device) const;

  std::vector<int64_t> order;   // the bond in each lane
  std::vector<int64_t> slices;  // the row at which each starts, and the end
};

}  // namespace tensorad::engine::detail
