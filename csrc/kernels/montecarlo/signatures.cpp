// The signatures of the Monte Carlo functions, in the order of operands.h.
#include <cstdint>
#include <vector>

#include "core/signature.h"
#include "kernels/montecarlo/operands.h"

namespace tensorad {

std::vector<Signature> monte_carlo_signatures() {
  constexpr int64_t kMaxPaths = int64_t{1} << 48;
  constexpr int64_t kMaxSteps = int64_t{1} << 24;  // float32 counts steps exactly up to here
  return {{.name = "_mc_gbm_price",
           .label = "mc.price",
           .kernels = &mc_gbm_price_kernels,
           .axes = {{"the Jacobian", "entries", int64_t{gbm::kEstimates} * gbm::kParameters}},
           .inputs = {{"spot"},
                      {"rate"},
                      {"vol"},
                      {"dividend", {}, kOptional},
                      {"strike"},
                      {"maturity"},
                      {"seed", {}, 0, Kind::kInt64}},
           .outputs = {{"value"}, {"stderr"}, {"jacobian", {0}, kSaved | kAuxiliary}},
           .options = {{"paths", 1, kMaxPaths},
                       {"steps", 1, kMaxSteps},
                       {"average", gbm::kArithmetic, gbm::kGeometric},
                       {"is_call", 0, 1}},
           .order = 1,
           .saves_jacobian = true}};
}

}  // namespace tensorad
