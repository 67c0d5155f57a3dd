// The model role: geometric Brownian motion, stepped exactly.
#pragma once

#include "core/lanes.h"

namespace tensorad::TENSORAD_TARGET {

// What a path depends on. Paths carry tangents to these two, whatever the number of parameters.
template <class X>
struct GbmCoefficients {
  X drift;      // of log2(spot), per step
  X diffusion;  // its standard deviation per step
};
inline constexpr int kGbmDirections = 2;

template <class X>
TENSORAD_INLINE GbmCoefficients<X> gbm_coefficients(const X& rate, const X& vol, const X& dividend,
                                                    const X& step_length) {
  using T = Element<X>;
  return {(rate - dividend - (vol * vol * T(0.5))) * step_length * T(kLog2E),
          vol * sqrt(step_length) * T(kLog2E)};
}

// After n steps with draws that sum to w, log2(spot / first spot) = drift n + diffusion w.
template <class T, bool kTangents>
class GbmPath {
 public:
  using V = Lanes<T>;
  using Number = std::conditional_t<kTangents, Dual<V, kGbmDirections>, V>;

  TENSORAD_INLINE explicit GbmPath(GbmCoefficients<T> coefficients) : coefficients_(coefficients) {}

  TENSORAD_INLINE void advance(V draw) {
    steps_ += 1;
    draws_ += draw;
  }

  [[nodiscard]] TENSORAD_INLINE Number log2_growth() const {
    const V value = (draws_ * coefficients_.diffusion) + (steps_ * coefficients_.drift);
    if constexpr (kTangents) {
      return Number::of(value, [&](int i) { return i == 0 ? V(steps_) : draws_; });
    } else {
      return value;
    }
  }

 private:
  GbmCoefficients<T> coefficients_;
  T steps_ = 0;
  V draws_{};
};

}  // namespace tensorad::TENSORAD_TARGET
