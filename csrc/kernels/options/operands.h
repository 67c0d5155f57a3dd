// The positions of the closed-form option functions' operands, and their kernels.
#pragma once

#include <cstdint>
#include <vector>

#include "core/kernel_set.h"
#include "core/signature.h"

namespace tensorad {

// Each function takes the contract's terms, then its own real inputs, and last `is_put`.
namespace vanilla {
enum Term : uint8_t { kSpot, kStrike, kMaturity, kRate, kDividend, kTerms };
enum BlackScholesInput : uint8_t { kVol = kTerms };
enum ImpliedVolInput : uint8_t { kPrice = kTerms };
enum HestonInput : uint8_t { kV0 = kTerms, kKappa, kTheta, kXi, kRho };
enum Output : uint8_t { kResult, kStatus };
}  // namespace vanilla

TENSORAD_KERNEL_SET(black_scholes);
TENSORAD_KERNEL_SET(implied_vol);
TENSORAD_KERNEL_SET(heston_fourier);

std::vector<Signature> option_signatures();

}  // namespace tensorad
