// The payoff role: the average of a path's fixings, as a multiple of the first spot.
// A European option is either average over one step.
#pragma once

#include "core/lanes.h"

namespace tensorad::TENSORAD_TARGET {

// 2^x, whose tangents lack their factor ln 2. It is applied once, to the sum.
template <class N>
TENSORAD_INLINE N unscaled_exp2(const N& x) {
  if constexpr (kDepth<N> > 0) {
    const auto power = unscaled_exp2(x.value);
    return x.chain(power, power);
#ifdef __CUDACC__
  } else if constexpr (std::same_as<N, float>) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
    return power;
#endif
  } else {
    return exp2(x);
  }
}

// factor * x, with the tangents times tangent_factor as well.
template <class N, class T>
TENSORAD_INLINE N scaled(const N& x, T factor, T tangent_factor = 1) {
  if constexpr (kDepth<N> > 0) {
    return x.chain(x.value * factor, factor * tangent_factor);
  } else {
    return x * factor;
  }
}

struct ArithmeticAverage {
  template <class N>
  TENSORAD_INLINE static N fixing(const N& log2_growth) {
    return unscaled_exp2(log2_growth);
  }

  template <class N, class T>
  TENSORAD_INLINE static N average(const N& sum, T inverse_count) {
    return scaled(sum, inverse_count, T(kLn2));
  }
};

struct GeometricAverage {
  template <class N>
  TENSORAD_INLINE static N fixing(const N& log2_growth) {
    return log2_growth;
  }

  template <class N, class T>
  TENSORAD_INLINE static N average(const N& sum, T inverse_count) {
    return unscaled_exp2(scaled(sum, inverse_count, T(kLn2)));
  }
};

}  // namespace tensorad::TENSORAD_TARGET
