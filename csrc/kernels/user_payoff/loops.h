// The loop that runs a user's payoff under each model. Generated CUDA source includes this.
#pragma once

#include "kernels/montecarlo/heston.h"
#include "kernels/montecarlo/local_vol.h"
#include "kernels/montecarlo/multi_path.h"
#include "kernels/montecarlo/path.h"
#include "kernels/user_payoff/arithmetic.h"
#include "kernels/user_payoff/even_steps.h"

namespace tensorad::TENSORAD_TARGET {

// Each holds a Setup and a UserMemory, whatever the Code. The quick loop is that of even steps for
// GBM, and that of few assets for several.
template <class S, class Model, class Code, bool kGradient, bool kQuick>
using UserLoop = std::conditional_t<
    Model::kHasAssets, MultiKernel<S, kQuick, UserPayoff<S, Model, Code>, kGradient>,
    std::conditional_t<kQuick, EvenStepsKernel<S, Code, kGradient>,
                       PathKernel<S, Model, SingleUserPayoff<S, Model, Code>, kGradient>>>;

}  // namespace tensorad::TENSORAD_TARGET
