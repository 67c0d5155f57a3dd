// The positions of the Monte Carlo functions' operands, axes and options, and their kernels.
#pragma once

#include <cstdint>

#ifndef __CUDACC_RTC__
#include <vector>

#include "core/kernel_set.h"
#include "core/signature.h"
#endif

namespace tensorad {

// Each model has a simulate function, and price functions for the built-in payoffs and for a
// user's. Their inputs are the common ones, then the model's own, and for a price then the
// payoff's.
namespace mc {
enum Input : uint8_t {
  kSpot,
  kRate,
  kDividend,
  kMaturity,
  kTimes,     // the contract's dates, if they are uneven
  kInterest,  // a curve's integral up to each step's end, which adds to the rate's
  kSeed,
  kSobol,  // direction numbers; without them the draws are pseudo-random
  kFirstOfModel,
};
enum GbmInput : uint8_t { kVol = kFirstOfModel };
enum HestonInput : uint8_t { kV0 = kFirstOfModel, kKappa, kTheta, kXi, kRho };
enum LocalVolInput : uint8_t { kSurfaceTimes = kFirstOfModel, kSurfaceSpots, kSurfaceVols };
enum MultiGbmInput : uint8_t { kLoadings = kFirstOfModel };
// A contract with `part` p of `parts` takes samples p, p + parts and so on. A sample is a path, or
// an antithetic pair. `exercise` gives each path's date of payment, for a Bermudan.
enum PayoffInput : uint8_t { kPart, kStrike, kBarrier, kWeights = kBarrier, kRebate, kExercise };
enum UserPayoffInput : uint8_t { kTerms = kPart + 1, kSchedules };

enum Extent : uint8_t {
  kPathAxis,
  kDateAxis,
  kStepAxis,
  kDimensionAxis,
  kBitAxis,
  kAssetAxis,
  kSurfaceTimeAxis = kAssetAxis,
  kSurfaceSpotAxis,
  kResultAxis,  // a price's Jacobian, or a simulation's dates with time 0
  kTermAxis,
  kScheduleAxis,
};
enum Choice : uint8_t {
  kPaths,
  kDates,
  kSteps,
  kAntithetic,
  kParts,
  kPayoff,
  kIsCall,
  kStyle,
  kAllowBias,
};
enum PathChoice : uint8_t { kFirstSample = kAntithetic + 1 };  // those before it are left out
enum UserChoice : uint8_t { kSoundOrder = kParts + 1 };  // of the derivatives that may be taken
enum PriceOutput : uint8_t { kValue, kStandardError, kJacobian };
enum PathOutput : uint8_t { kSpotPaths, kVariancePaths };

enum Payoff : uint8_t {
  kEuropean,
  kDigital,
  kArithmeticAsian,
  kGeometricAsian,
  kBarrierOption,
  kFixedLookback,
  kFloatingLookback,
  kBasket,
  kBestOf,
  kWorstOf,
  kUsers,
};
enum Style : uint8_t { kUp = 1, kKnockIn = 2, kDiscrete = 4 };

inline constexpr int kMaxAssets = 16;
inline constexpr int kSobolBits = 30;
inline constexpr int kScramblings = 32;  // sample s is point s / 32 of scrambling s % 32
}  // namespace mc

namespace loadings {
enum Input : uint8_t { kVol, kCorrelation };
}  // namespace loadings

namespace exercise {
enum Input : uint8_t { kSpots, kVariances, kDiscounts, kStrike, kWeights, kDividendDiscounts };
enum Extent : uint8_t { kDateAxis, kAssetAxis, kPathAxis, kSumAxis };
enum Choice : uint8_t { kPayoff, kIsCall, kPoint };
// A step does one date for some of the paths. Its caller adds up the normal equations of all of
// them, and gives those to the next step, with the paths' cash.
enum StepInput : uint8_t { kLaterCash = kDividendDiscounts + 1, kLaterSums };
enum StepOutput : uint8_t { kDates, kCash, kNormalEquations };
inline constexpr int kMostSums = 65;
}  // namespace exercise

#ifndef __CUDACC_RTC__
TENSORAD_KERNEL_SET(mc_gbm_price);
TENSORAD_KERNEL_SET(mc_gbm_simulate);
TENSORAD_KERNEL_SET(mc_heston_price);
TENSORAD_KERNEL_SET(mc_heston_simulate);
TENSORAD_KERNEL_SET(mc_local_vol_price);
TENSORAD_KERNEL_SET(mc_local_vol_simulate);
TENSORAD_KERNEL_SET(mc_multi_gbm_price);
TENSORAD_KERNEL_SET(mc_multi_gbm_simulate);
TENSORAD_WIDE_KERNEL_SET(mc_gbm_user_price);
TENSORAD_WIDE_KERNEL_SET(mc_heston_user_price);
TENSORAD_WIDE_KERNEL_SET(mc_local_vol_user_price);
TENSORAD_WIDE_KERNEL_SET(mc_multi_gbm_user_price);
TENSORAD_KERNEL_SET(mc_loadings);
TENSORAD_KERNEL_SET(mc_exercise);

std::vector<Signature> monte_carlo_signatures();
#endif

}  // namespace tensorad
