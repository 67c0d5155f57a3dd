// The loop that runs a user's payoff under each model. Generated CUDA source includes this.
#pragma once

#include "kernels/montecarlo/heston.h"
#include "kernels/montecarlo/local_vol.h"
#include "kernels/montecarlo/multi_path.h"
#include "kernels/montecarlo/path.h"
#include "kernels/user_payoff/arithmetic.h"
#include "kernels/user_payoff/even_assets.h"
#include "kernels/user_payoff/even_steps.h"

namespace tensorad::TENSORAD_TARGET {

template <class S, class Code>
inline constexpr bool kHasFewAssets =
    kDepth<S> == 0 && Code::kAssets > 0 && Code::kAssets <= kBlockDraws;

// Each holds a Setup and a UserMemory, whatever the Code. The quick loops are those of even steps.
template <class S, class Model, class Code, bool kGradient, bool kQuick>
using UserLoop = std::conditional_t<
    Model::kHasAssets,
    std::conditional_t<
        kQuick, EvenAssetsKernel<S, Code, kGradient>,
        MultiKernel<S, kHasFewAssets<S, Code>, UserPayoff<S, Model, Code>, kGradient>>,
    std::conditional_t<kQuick, EvenStepsKernel<S, Code, kGradient>,
                       PathKernel<S, Model, SingleUserPayoff<S, Model, Code>, kGradient>>>;

}  // namespace tensorad::TENSORAD_TARGET
