// The arithmetic of a user's payoff, on every number type. A condition is 1 or 0. As in PyTorch,
// NaN passes through all but comparisons.
#pragma once

#include "core/quick_math.h"

namespace tensorad::TENSORAD_TARGET {

template <class Condition, class N>
TENSORAD_INLINE N first_if(Condition holds, const N& a, const N& b) {
  return select(holds || !(abs(primal(a)) >= Primal<N>()), a, b);
}

template <class N>
TENSORAD_INLINE N lesser(const N& a, const N& b) {
  return first_if(primal(a) < primal(b), a, b);
}

template <class N>
TENSORAD_INLINE N greater(const N& a, const N& b) {
  return first_if(primal(a) > primal(b), a, b);
}

template <class N>
TENSORAD_INLINE N quotient(const N& a, const N& b) {
  return a / b;
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
TENSORAD_INLINE float lesser(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

TENSORAD_INLINE float greater(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

// Division without its branch, so that a fixed divisor's part leaves the loop. The correction makes
// a quotient exact if a float can hold it. The factor keeps the reciprocal in the normal range.
TENSORAD_INLINE float quotient(float a, float b) {
  const float factor =
      select(fabsf(b) > 0x1p126F, 0.25F, select(fabsf(b) < 0x1p-126F, 0x1p24F, 1.0F));
  const float top = a * factor;
  const float bottom = b * factor;
  const float inverse = __fdividef(1, bottom);
  const float rough = top * inverse;
  const float corrected = fmaf(fmaf(-rough, bottom, top), inverse, rough);
  return isnan(corrected) ? rough : corrected;
}
#endif

template <class N>
struct Arithmetic {
  using V = Primal<N>;
  using T = Element<N>;
  using In = const N&;

  TENSORAD_INLINE static N constant(double x) { return N(static_cast<T>(x)); }
  TENSORAD_INLINE static N copy(In x) { return x; }
  TENSORAD_INLINE static N negate(In x) { return -x; }
  TENSORAD_INLINE static N magnitude(In x) { return select(primal(x) < V(), -x, x); }
  TENSORAD_INLINE static N inverse(In x) { return quick_inverse(x); }
  TENSORAD_INLINE static N exponential(In x) { return quick_exp(x); }
  TENSORAD_INLINE static N logarithm(In x) { return quick_log(x); }
  TENSORAD_INLINE static N log_one_plus(In x) { return log1p(x); }
  TENSORAD_INLINE static N root(In x) { return quick_sqrt(x); }
  TENSORAD_INLINE static N add(In a, In b) { return a + b; }
  TENSORAD_INLINE static N subtract(In a, In b) { return a - b; }
  TENSORAD_INLINE static N multiply(In a, In b) { return a * b; }
  TENSORAD_INLINE static N divide(In a, In b) { return quotient(a, b); }
  TENSORAD_INLINE static N multiply_add(In a, In b, In c) { return (a * b) + c; }
  TENSORAD_INLINE static N minimum(In a, In b) { return lesser(a, b); }
  TENSORAD_INLINE static N maximum(In a, In b) { return greater(a, b); }
  TENSORAD_INLINE static N less(In a, In b) { return truth(primal(a) < primal(b)); }
  TENSORAD_INLINE static N less_equal(In a, In b) { return truth(primal(a) <= primal(b)); }
  TENSORAD_INLINE static N equal(In a, In b) { return truth(primal(a) == primal(b)); }
  TENSORAD_INLINE static N where(In condition, In yes, In no) {
    return select(primal(condition) != V(), yes, no);
  }

  // A product in which a zero seed cancels a slope that is not finite.
  TENSORAD_INLINE static N scale(In seed, In slope) {
    if constexpr (kDepth<N> == 0) {
      return keep(seed != V(), seed * slope);
    } else {
      return keep(primal(seed) != V() || is_finite(primal(slope)), seed * slope);
    }
  }

  // From the larger one, so that nothing cancels. Infinities of one sign have no difference.
  TENSORAD_INLINE static N log_add_exp(In a, In b) {
    const auto leads = primal(a) > primal(b);
    const N high = select(leads, a, b);
    const N sum = high + log1p(quick_exp(select(leads, b, a) - high));
    return select(primal(a) == primal(b) && abs(primal(a)) == V(kInfinity<T>), high, sum);
  }

  // Where the exponential overflows, the result is 0 as it should be, but a tangent would be NaN.
  TENSORAD_INLINE static N sigmoid(In x) {
    const V value = quick_inverse(quick_exp(-primal(x)) + T(1));
    if constexpr (kDepth<N> == 0) {
      return value;
    } else {
      return x.chain(value, value * (V(T(1)) - value));
    }
  }

  TENSORAD_INLINE static N softplus(In x) { return log_add_exp(x, N()); }

  // Near 0, where the difference would cancel, a Taylor series.
  TENSORAD_INLINE static N tanh(In x) {
    constexpr T kTerms[] = {T(62.0 / 2835), T(-17.0 / 315), T(2.0 / 15), T(-1.0 / 3), T(1)};
    N series{};
    TENSORAD_UNROLL
    for (const T term : kTerms) series = (series * (x * x)) + term;
    constexpr T kReach = sizeof(T) == 4 ? T(0.25) : T(0.04);
    return select(abs(primal(x)) < V(kReach), series * x, (sigmoid(x + x) * T(2)) - T(1));
  }

  // A negative number has only whole powers.
  TENSORAD_INLINE static N power(In base, In exponent) {
    const V n = primal(exponent);
    const N size = select(n == V(), N(T(1)), exp(exponent * log(magnitude(base))));
    const V of_negative =
        select(is_whole(n), select(is_whole(n * T(0.5)), V(T(1)), V(T(-1))), V(T(kNaN<T>)));
    return size * select(primal(base) < V(), of_negative, V(T(1)));
  }

 private:
  template <class Condition>
  TENSORAD_INLINE static N truth(Condition holds) {
    return N(keep(holds, V(T(1))));
  }

  TENSORAD_INLINE static auto is_whole(const V& x) {
    constexpr T kRounder = series::kRounder<T>;
    return (x + kRounder) - kRounder == x;
  }
};

}  // namespace tensorad::TENSORAD_TARGET
