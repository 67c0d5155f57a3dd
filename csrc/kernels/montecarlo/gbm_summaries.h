// What an Asian and a continuous barrier keep of a path under GBM with even steps. After n steps
// with draws that sum to w, the log spot is n mean + deviation w. So two tangents carry every
// derivative, and no sweep back is needed.
#pragma once

#include "kernels/montecarlo/state.h"

namespace tensorad::TENSORAD_TARGET {

// Each summary has step(n, w), end_run(), and first(...), which gives the payoff's first number as
// a function of dual numbers for the mean, the deviation, the barrier's level and the start.
//
// A quantity, and its slopes by two variables.
template <class V>
struct Sloped {
  V value{}, by_count{}, by_walk{};

  TENSORAD_INLINE void take(Sloped& run) {
    *this = {value + run.value, by_count + run.by_count, by_walk + run.by_walk};
    run = {};
  }
};

// Sums in runs, which keeps float32 rounding from growing with the number of steps.
template <class T, bool kTangents>
class ArithmeticSummary {
 public:
  using V = Lanes<T>;
  static constexpr bool kHides = true;

  TENSORAD_INLINE ArithmeticSummary(T mean, T deviation, T /*level*/, T /*side*/)
      : mean_(mean * T(kLog2E)), deviation_(deviation * T(kLog2E)) {}

  TENSORAD_INLINE void step(T n, const V& w) {
    const V fixing = quick_exp2((w * deviation_) + (n * mean_));
    run_.value += fixing;
    if constexpr (kTangents) {
      run_.by_count += fixing * n;
      run_.by_walk += fixing * w;
    }
  }

  TENSORAD_INLINE void end_run() { total_.take(run_); }

  template <class X>
  [[nodiscard]] TENSORAD_INLINE X first(const X& mean, const X& deviation, const X& /*level*/,
                                        const X& start) const {
    return ((mean - primal(mean)) * total_.by_count) +
           ((deviation - primal(deviation)) * total_.by_walk) + ((start + T(1)) * total_.value);
  }

 private:
  T mean_, deviation_;  // of the logarithm to base 2
  Sloped<V> run_, total_;
};

template <class T, bool kTangents>
class GeometricSummary {
 public:
  using V = Lanes<T>;
  static constexpr bool kHides = true;

  TENSORAD_INLINE GeometricSummary(T /*mean*/, T /*deviation*/, T /*level*/, T /*side*/) {}

  TENSORAD_INLINE void step(T n, const V& w) {
    steps_ = n;
    run_.by_walk += w;
  }

  TENSORAD_INLINE void end_run() { total_.take(run_); }

  template <class X>
  [[nodiscard]] TENSORAD_INLINE X first(const X& mean, const X& deviation, const X& /*level*/,
                                        const X& start) const {
    return (mean * (steps_ * (steps_ + 1) / 2)) + (deviation * total_.by_walk) + (start * steps_);
  }

 private:
  T steps_ = 0;
  Sloped<V> run_, total_;
};

// In deviations, the distance from the barrier is u = offset + n pace + side w, and a step misses
// it with probability 1 - exp(-2 u u'). The slopes of the product are by the pace and the offset.
template <class T, bool kTangents>
class SurvivalSummary {
 public:
  using V = Lanes<T>;
  static constexpr bool kHides = false;

  TENSORAD_INLINE SurvivalSummary(T mean, T deviation, T level, T side)
      : side_(side),
        offset_(-side * level / larger(deviation, kLeast)),
        pace_(side * mean / larger(deviation, kLeast)),
        distance_(larger<T>(offset_, 0)),
        survival_{V(T(offset_ > 0 ? 1 : 0))} {}

  TENSORAD_INLINE void step(T n, const V& w) {
    const V signed_next = (w * side_) + ((n * pace_) + offset_);
    const Conditions<T> outside = signed_next > V();
    const V next = keep(outside, signed_next);
    const V hit = quick_exp2(distance_ * next * T(-2 * kLog2E));
    const V miss = T(1) - hit;
    if constexpr (kTangents) {  // without their factor 2
      const V push = keep(outside, survival_.value * hit);
      const V sum = distance_ + next;
      survival_.by_walk = (survival_.by_walk * miss) + (push * sum);
      survival_.by_count = (survival_.by_count * miss) + (push * ((sum * n) - next));
    }
    survival_.value *= miss;
    distance_ = next;
  }

  TENSORAD_INLINE static void end_run() {}

  template <class X>
  [[nodiscard]] TENSORAD_INLINE X first(const X& mean, const X& deviation, const X& level,
                                        const X& start) const {
    const X unit = X(side_) / select(primal(deviation) > V(kLeast), deviation, X(kLeast));
    const X offset = (start - level) * unit;
    const X pace = mean * unit;
    const X moved = ((offset - primal(offset)) * survival_.by_walk) +
                    ((pace - primal(pace)) * survival_.by_count);
    return (moved * T(2)) + survival_.value;
  }

 private:
  static constexpr T kLeast = T(1e-12);

  T side_, offset_, pace_;
  V distance_;
  Sloped<V> survival_;
};

}  // namespace tensorad::TENSORAD_TARGET
