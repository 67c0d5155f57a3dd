// The positions of the bond and curve functions' operands, axes and options, and their kernels.
#pragma once

#include <cstdint>
#include <vector>

#include "core/kernel_set.h"
#include "core/signature.h"

namespace tensorad {

enum Interpolation : uint8_t { kLinearZero, kLogDiscount };

namespace zero_bond {
enum Input : uint8_t { kFace, kMaturity, kRate, kSpread };
enum Moment : uint8_t { kValue, kYield, kTime, kTimeSquared, kMoments };
}  // namespace zero_bond

// Both curve functions take knots and one quote at each: zero rates or par yields.
namespace curve {
enum Input : uint8_t { kKnots, kQuotes, kTimes };
enum Extent : uint8_t { kKnotAxis, kTimeAxis };
enum Choice : uint8_t { kInterpolation, kFrequency };
}  // namespace curve

// A book is stored in slices of kSliceWidth bonds of similar length. Row r of `times` and `amounts`
// holds one flow of each bond of a slice, and slice s owns the rows slices[2s] to slices[2s + 2].
// Lane l of slice s is bond order[s * kSliceWidth + l]. A shorter bond is padded with zero amounts.
// From a slice's third row up to slices[2s + 1], each row of amounts equals the one before. So
// level coupons need not be read, which nearly halves the memory traffic.
namespace book {
inline constexpr int kSliceWidth = 32;
inline constexpr int64_t kMaxRows = int64_t{1} << 30;  // of a slice
// The quote is a spread, a yield or a price. A function discounts either on a curve or at a yield.
enum Input : uint8_t { kTimes, kAmounts, kSlices, kOrder, kQuote, kAccrued = 7 };
enum CurveInput : uint8_t { kKnots = 5, kZeroRates, kHoldings };
enum YieldInput : uint8_t { kStub = 5, kFrequency };
inline constexpr int64_t kByFlowInputs = 1 << kTimes | 1 << kAmounts | 1 << kKnots;
// Only a portfolio has scenarios as an axis of its own; elsewhere that extent is 1.
enum Extent : uint8_t { kFlowAxis, kSliceAxis, kBondAxis, kKnotAxis, kScenarioAxis, kColumnAxis };
enum Choice : uint8_t { kInterpolation, kCompounding };
enum SolverOutput : uint8_t { kRoot, kInverseSlope, kStatus };
// Risk is one table with a row for each bond, padded with zeros to whole memory sectors. On the GPU
// a row then takes one write: bonds finish in scattered order, and such writes set the pace.
enum RiskColumn : uint8_t { kDirtyPrice, kDv01, kDuration, kConvexity, kFirstKeyRate };
inline constexpr int kColumnMultiple = 4;
}  // namespace book

namespace yield_risk {
enum Output : uint8_t { kMacaulay, kModified, kConvexity, kDv01, kOutputs };
}  // namespace yield_risk

TENSORAD_KERNEL_SET(zero_coupon_price);
TENSORAD_KERNEL_SET(zero_coupon_portfolio);
TENSORAD_KERNEL_SET(curve_zero_rate);
TENSORAD_KERNEL_SET(bootstrap_par_yields);
TENSORAD_KERNEL_SET(bond_price);
TENSORAD_KERNEL_SET(bond_z_spread);
TENSORAD_KERNEL_SET(bond_price_from_yield);
TENSORAD_KERNEL_SET(bond_yield_from_price);
TENSORAD_KERNEL_SET(bond_risk);
TENSORAD_KERNEL_SET(bond_yield_risk);
TENSORAD_KERNEL_SET(bond_portfolio_value);

std::vector<Signature> bond_signatures();

}  // namespace tensorad
