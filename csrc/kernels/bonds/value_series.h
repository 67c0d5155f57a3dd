// A bond's value as a power series in its shift, so that a solver reads the flows only once.
//
// With c half the last time, u = t - c, and pv taken at a first guess, moving the shift by d gives
//   sum(pv exp(-d t)) = exp(-d c) sum_n M_n (-d)^n / n!,   where M_n = sum(pv u^n).
// If no pv is negative and |u| <= c, the relative error after N terms is below x^N e^(2x) / N!,
// where x = |d| c. kReach keeps that at the rounding error.
#pragma once

#include "kernels/bonds/discounting.h"

namespace tensorad::TENSORAD_TARGET {

template <class T>
class ValueSeries {
 public:
  using V = Lanes<T>;
  static constexpr int kTerms = sizeof(T) == 4 ? 8 : 16;
  static constexpr T kReach = sizeof(T) == 4 ? T(0.5) : T(0.75);

  template <class Discounting>
  TENSORAD_INLINE ValueSeries(const Bonds<T>& bonds, Discounting& discounting, V shift)
      : shift_(shift), centre_(bonds.last_time() / 2) {
    Sum<T> value;
    bonds.for_each_flow([&](int64_t /*position*/, V t, V amount) {
      V pv = amount * exp(-discounting.at(t, shift, [](int /*lane*/) {}).rate * t);
      const V u = t - centre_;
      const V u2 = u * u;
      const V u3 = u2 * u;
      const V u4 = u2 * u2;
      const Conditions<T> not_negative = amount >= V();
      const Conditions<T> in_span = abs(u) <= centre_;
      terms_[1] = select(not_negative && in_span, terms_[1], V(kNaN<T>));
      value.add(pv);
      TENSORAD_UNROLL
      for (int n = 0; n < kTerms; n += 4) {
        if (n > 0) terms_[n] += pv;
        terms_[n + 1] += pv * u;
        terms_[n + 2] += pv * u2;
        terms_[n + 3] += pv * u3;
        pv *= u4;
      }
    });
    terms_[0] = value.total();
    double inverse_factorial = 1;
    TENSORAD_UNROLL
    for (int n = 2; n < kTerms; ++n) {
      inverse_factorial /= n;
      terms_[n] *= static_cast<T>(inverse_factorial);
    }
  }

  // Whether the error bound holds for these bonds at all. Where it does not, a term was made NaN.
  [[nodiscard]] TENSORAD_INLINE Conditions<T> bounded() const { return is_finite(terms_[1]); }

  [[nodiscard]] TENSORAD_INLINE Conditions<T> reaches(V shift) const {
    return abs(shift - shift_) * centre_ <= T(kReach);
  }

  [[nodiscard]] TENSORAD_INLINE Valuation<V> at(V shift) const {
    const V back = shift_ - shift;
    V sum = terms_[kTerms - 1];
    V slope{};
    TENSORAD_UNROLL
    for (int n = kTerms - 2; n >= 0; --n) {
      slope = (slope * back) + sum;
      sum = (sum * back) + terms_[n];
    }
    const V growth = exp(back * centre_);
    return {growth * sum, -growth * ((centre_ * sum) + slope), growth * sum};
  }

 private:
  V shift_;
  V centre_;
  V terms_[kTerms] = {};
};

}  // namespace tensorad::TENSORAD_TARGET
