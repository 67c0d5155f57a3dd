// Implied volatilities, differentiated by the implicit function theorem. In the notation of
// black.h, it solves for s on the logarithm of the time value's share, or above one half, of its
// shortfall.
#include <limits>

#include "core/root.h"
#include "kernels/options/black.h"
#include "kernels/options/pointwise.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

using namespace vanilla;

constexpr double kSqrt2Pi = 1 / kInverseSqrt2Pi;

// For small s this is Bachelier's problem, in which h = a / s depends on
// y = log(1 + a exp(a / 2) / (sqrt(2 pi) share)) alone. A rational fit gives y / h to 1%.
template <class V>
TENSORAD_INLINE V guess_from_share(V a, V share) {
  using T = Element<V>;
  a += share * T(1e-3);
  const V width = share * T(kSqrt2Pi);
  const V y = log(a + width) - log(width) + (a * a * T(0.5) / (a + width));
  const V h = y * sqrt(((y * T(0.35957)) + T(1)) / ((((y * T(0.18012)) + T(1.9404)) * y) + T(1)));
  const V s = a / h;
  return s + (s * s * s / ((h * h * T(8)) + T(24)));
}

// At the money the shortfall is 2 cdf(near), which Polya's approximation inverts.
template <class V>
TENSORAD_INLINE V guess_from_shortfall(V a, V shortfall) {
  using T = Element<V>;
  const V near_squared = log(shortfall * (T(2) - shortfall)) * T(-kPi / 2);
  return sqrt(near_squared) + sqrt(near_squared + a + a);
}

// Householder's fourth-order step on f = log(share(s) / target), as a fraction of s. With
// h = a / s and t = s / 2: s f' = s / spread, and s f'' / f' = h^2 - t^2 - s f'.
template <class V, class Condition>
TENSORAD_INLINE V relative_step(V a, V s, V inverse_target, Condition shortfall) {
  using T = Element<V>;
  const V h = a / s;
  const V t = s * T(0.5);
  const V near = h - t;
  const V spread = mills_spread(near, s, shortfall);
  const V f = log(spread * T(kInverseSqrt2Pi) * inverse_target) - (near * near * T(0.5));
  const V slope = s / select(shortfall, -spread, spread);
  const V second = (near * (h + t)) - slope;
  const V third = (second * (second - slope)) - (h * h * T(3)) - (t * t);
  return f * ((f * second * T(0.5)) - slope) /
         ((slope * (slope - (f * second))) + (f * f * third * T(1.0 / 6)));
}

// Two or three steps settle it: the error after a step is about the step's fourth power.
template <class V, class Condition>
TENSORAD_INLINE V total_vol(V a, V target, Condition shortfall, Condition active) {
  using T = Element<V>;
  constexpr int kMaxSteps = 12;
  constexpr T kSettled = series::kSingle<T> ? 4e-3 : 4e-5;
  V s{};
  if (any(!shortfall)) s = guess_from_share(a, target);
  if (any(shortfall)) s = select(shortfall, guess_from_shortfall(a, target), s);
  const V inverse_target = T(1) / target;
  for (int step = 0; step < kMaxSteps && any(active); ++step) {
    const V change = relative_step(a, s, inverse_target, shortfall);
    s += keep(active, s * change);
    active = active && !(abs(change) < kSettled);
  }
  return select(active, V(kNaN<T>), s);
}

struct ImpliedVol {
  static constexpr int kInputs = kPrice + 1;
  static constexpr int64_t kCost = 25;
  static constexpr bool kSolves = true;
  static constexpr bool kWidens = false;

  template <class T>
  TENSORAD_INLINE static Solution<Lanes<T>> value(const ByInput<T, kInputs>& inputs,
                                                  Conditions<T> is_put) {
    using V = Lanes<T>;
    constexpr T kTiny = std::numeric_limits<T>::min();
    const Legs<T> legs(inputs, is_put);
    const V ceiling = select(is_put, legs.cash, legs.asset);
    const V intrinsic = legs.intrinsic();
    const V time_value = inputs[kPrice] - intrinsic;
    const V headroom = ceiling - inputs[kPrice];
    const Conditions<T> shortfall = headroom < time_value;
    const V target = select(shortfall, headroom, time_value) / legs.smaller_leg();

    // A price that only rounding parts from one of its bounds says nothing of the volatility.
    const V noise = ceiling * (4 * kEpsilon<T>);
    const Conditions<T> valid = legs.valid && is_finite(inputs[kPrice]);
    const Conditions<T> solvable = valid && legs.maturity > T(0) && headroom > noise &&
                                   time_value > select(intrinsic > T(0), noise, V(kTiny)) &&
                                   target > kTiny;
    const V vol = total_vol(abs(legs.moneyness), target, shortfall, solvable) / sqrt(legs.maturity);
    const Conditions<T> solved = solvable && is_non_negative(vol);
    const V failure = select(solvable, V(T(kNotConverged)),
                             select(valid, V(T(kNoSolution)), V(T(kInvalidInput))));
    return {select(solved, vol, V(kNaN<T>)), select(solved, V(T(kSolved)), failure)};
  }

  // From black(terms, vol) = price: the price gets 1 / vega, and each term -(its slope) / vega.
  template <class S>
  TENSORAD_INLINE static ByInput<S, kInputs> gradient(const ByInput<S, kInputs>& inputs,
                                                      Conditions<S> is_put, Values<S> root) {
    Lanes<S> vol = root;
    if constexpr (kDepth<S> > 0) {
      ByInput<double, kInputs> values;
      TENSORAD_UNROLL
      for (int k = 0; k < kInputs; ++k) values[k] = inputs[k].value;
      const ByInput<double, kInputs> first = gradient<double>(values, is_put, root);
      TENSORAD_UNROLL
      for (int k = 0; k < kInputs; ++k) vol.tangent[0] += first[k] * inputs[k].tangent[0];
    }
    ByInput<S, kInputs> slopes = black_gradient(Legs<S>(inputs, is_put), vol);
    slopes[kPrice] = Lanes<S>(1) / slopes[kVol];
    TENSORAD_UNROLL
    for (int k = 0; k < kTerms; ++k) slopes[k] *= -slopes[kPrice];
    return slopes;
  }
};

}  // namespace

void implied_vol(const Call& call) { dispatch_formula<ImpliedVol>(call); }

}  // namespace tensorad::TENSORAD_TARGET
