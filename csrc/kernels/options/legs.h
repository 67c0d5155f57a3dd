// A European option as an exchange of two legs: the asset and the cash, both valued today.
#pragma once

#include <array>

#include "core/lanes.h"
#include "kernels/options/operands.h"

namespace tensorad::TENSORAD_TARGET {

// One number for each real input of a function: its value, or the derivative by it.
template <class S, size_t kCount>
using ByInput = std::array<Lanes<S>, kCount>;

template <class N>
TENSORAD_INLINE auto is_non_negative(const N& x) {
  using T = Element<N>;
  return primal(x) >= T(0) && primal(x) < kInfinity<T>;
}

template <class S>
struct Legs {
  using N = Lanes<S>;
  using T = Element<S>;

  N maturity, rate, dividend;
  N asset_discount, cash_discount;
  N asset, cash;
  N moneyness;  // log(asset / cash)
  Conditions<S> is_put, valid;

  template <size_t kCount>
  TENSORAD_INLINE Legs(const ByInput<S, kCount>& inputs, Conditions<S> put)
      : maturity(inputs[vanilla::kMaturity]),
        rate(inputs[vanilla::kRate]),
        dividend(inputs[vanilla::kDividend]),
        asset_discount(exp(-dividend * maturity)),
        cash_discount(exp(-rate * maturity)),
        asset(inputs[vanilla::kSpot] * asset_discount),
        cash(inputs[vanilla::kStrike] * cash_discount),
        moneyness(log_ratio(inputs[vanilla::kSpot], inputs[vanilla::kStrike]) +
                  ((rate - dividend) * maturity)),
        is_put(put),
        valid(is_non_negative(inputs[vanilla::kSpot]) &&
              is_non_negative(inputs[vanilla::kStrike]) && is_non_negative(maturity) &&
              is_finite(primal(rate - dividend)) && is_finite(primal(asset - cash))) {}

  [[nodiscard]] TENSORAD_INLINE Values<S> sign() const {
    return select(is_put, Values<S>(-1), Values<S>(1));
  }

  [[nodiscard]] TENSORAD_INLINE N intrinsic() const {
    const N payoff = (asset - cash) * sign();
    return keep(primal(payoff) > T(0), payoff);
  }

  // The most that time can add to the intrinsic value.
  [[nodiscard]] TENSORAD_INLINE N smaller_leg() const {
    return select(primal(asset) < primal(cash), asset, cash);
  }

  // The gradient by the terms, of a price with these slopes by the legs and, at fixed legs, by
  // time.
  template <size_t kCount>
  [[nodiscard]] TENSORAD_INLINE ByInput<S, kCount> chain(const N& by_asset, const N& by_cash,
                                                         const N& by_time) const {
    ByInput<S, kCount> gradient{};
    gradient[vanilla::kSpot] = by_asset * asset_discount;
    gradient[vanilla::kStrike] = by_cash * cash_discount;
    gradient[vanilla::kMaturity] =
        by_time - (by_asset * asset * dividend) - (by_cash * cash * rate);
    gradient[vanilla::kRate] = -(by_cash * cash * maturity);
    gradient[vanilla::kDividend] = -(by_asset * asset * maturity);
    return gradient;
  }

 private:
  // Near the money the difference is exact, where the quotient would be rounded.
  TENSORAD_INLINE static N log_ratio(const N& spot, const N& strike) {
    const Conditions<S> above = primal(spot) >= primal(strike);
    const N size = log1p(select(above, spot - strike, strike - spot) / select(above, strike, spot));
    return select(primal(strike) == T(0), N(kInfinity<T>), select(above, size, -size));
  }
};

}  // namespace tensorad::TENSORAD_TARGET
