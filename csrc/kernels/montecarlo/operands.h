// The positions of the Monte Carlo functions' operands and options, and their kernels.
#pragma once

#include <cstdint>
#include <vector>

#include "core/kernel_set.h"
#include "core/signature.h"

namespace tensorad {

namespace gbm {
enum Input : uint8_t { kSpot, kRate, kVol, kDividend, kStrike, kMaturity, kSeed };
inline constexpr int kParameters = kSeed;
// The Jacobian holds the value's derivative by each parameter, then the standard error's.
enum Output : uint8_t { kValue, kStandardError, kJacobian };
inline constexpr int kEstimates = kJacobian;
enum Choice : uint8_t { kPaths, kSteps, kAverage, kIsCall };
enum Average : uint8_t { kArithmetic, kGeometric };
}  // namespace gbm

TENSORAD_KERNEL_SET(mc_gbm_price);

std::vector<Signature> monte_carlo_signatures();

}  // namespace tensorad
