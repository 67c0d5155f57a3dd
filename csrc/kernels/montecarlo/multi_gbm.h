// The model of several assets under GBM. Asset a's log spot moves by
//   interest - (dividend_a + |C_a|^2 / 2) dt + sqrt(dt) sum_b C_ab z_b,
// where the loadings C are lower triangular.
#pragma once

#include "kernels/montecarlo/state.h"

namespace tensorad::TENSORAD_TARGET {

// Where entry (a, b) of a lower triangle is, row after row.
TENSORAD_HOST_INLINE constexpr int triangle(int a, int b = 0) { return (a * (a + 1) / 2) + b; }

template <class S>
struct MultiGbm : AlwaysDifferentiable {
  using T = Element<S>;
  enum Own : uint8_t { kLength = kFirstCoefficient, kRootStep };
  static constexpr int kCoefficients = kRootStep + 1;
  static constexpr int kLastInput = mc::kLoadings;
  static constexpr int64_t kInputsOfSteps = 0;
  static constexpr bool kDependsOnTime = false;
  static constexpr bool kHasAssets = true;

  struct alignas(16) Asset {
    S start, carry, weight, inverse_spot;
    T reference;
  };

  int count;
  Asset* assets;
  S* loadings;

  explicit MultiGbm(const Call& call)
      : count(static_cast<int>(call.extent[mc::kAssetAxis])),
        assets(call.context.allocate<Asset>(call.batch * count)),
        loadings(call.context.allocate<S>(call.batch * triangle(count))) {}
  [[nodiscard]] int factors() const { return count; }

  template <class X>
  TENSORAD_INLINE static int coefficients(const Contract<X, S>& contract, int step, X* out) {
    out[kLength] = contract.length(step);
    out[kRootStep] = sqrt(out[kLength]);
    return 0;
  }

  template <class C>
  TENSORAD_INLINE static bool is_sound(const C& /*contract*/) {
    return true;
  }

  // That of the member's own assets.
  template <class X>
  [[nodiscard]] TENSORAD_INLINE double log_variance(const Contract<X, S>& contract) const {
    double most = 0;
    for (int a = team_rank(0); a < count; a += kTeamThreads)
      most = larger(most, primal(variance(contract, a)));
    return most * contract.value(mc::kMaturity);
  }

  template <class X>
  TENSORAD_INLINE void prepare(const Contract<X, S>& contract, Share share) const {
    for (int a = share.first; a < count; a += share.stride) {
      const X spot = contract(mc::kSpot, a);
      constexpr int kWeights = kLastInput + 1 + mc::kWeights;
      const X weight = a < contract.all.size(kWeights) ? contract(kWeights, a) : X();
      with_padding_set(assets[(contract.number * count) + a]) = {
          static_cast<S>(log(spot / primal(spot))),
          static_cast<S>((variance(contract, a) * -0.5) - contract(mc::kDividend, a)),
          static_cast<S>(weight), static_cast<S>(X(1.0) / spot), static_cast<T>(primal(spot))};
      S* row = loadings + (contract.number * triangle(count)) + triangle(a);
      for (int b = 0; b <= a; ++b)
        row[b] = static_cast<S>(contract(mc::kLoadings, (a * count) + b));
    }
  }

 private:
  template <class X>
  [[nodiscard]] TENSORAD_INLINE X variance(const Contract<X, S>& contract, int a) const {
    X sum{};
    for (int b = 0; b <= a; ++b) {
      const X loading = contract(mc::kLoadings, (a * count) + b);
      sum += loading * loading;
    }
    return sum;
  }
};

// Derivatives by an asset's first log spot, and by the mean of each of its even steps.
template <class V>
struct ByAsset {
  V start, mean;
};

// Fills asset a's bins as the general loop would, and adds its part to the coefficients' `by`.
// by_shock(b) is the sum over the steps of its log spot's cotangent times draw b.
template <int kMost, bool kUnrolled, class T, class ByShock>
TENSORAD_INLINE void add_asset(const Setup<T, MultiGbm<T>>& setup, const Team& team,
                               int64_t contract, int count, int a, ByAsset<Lanes<T>> by_asset,
                               ByShock by_shock, Lanes<T>* by) {
  using Model = MultiGbm<T>;
  const T* coefficient = setup.rows[contract].coefficient;
  const T* loadings = setup.model.loadings + (contract * triangle(count)) + triangle(a);
  const typename Model::Asset& asset = setup.model.assets[(contract * count) + a];
  const Lanes<T> by_carry = by_asset.mean * coefficient[Model::kLength];
  by[kStepDrift] += by_asset.mean;
  by[Model::kLength] += by_asset.mean * asset.carry;
  setup.add_entry(team, mc::kSpot, by_asset.start * asset.inverse_spot, a);
  setup.add_entry(team, mc::kDividend, -by_carry, a);
  for_each_below<kMost, kUnrolled>(a + 1, [&](int b) {
    const Lanes<T> own = by_shock(b);
    by[Model::kRootStep] += own * loadings[b];
    setup.add_entry(team, mc::kLoadings,
                    (own * coefficient[Model::kRootStep]) - (by_carry * loadings[b]),
                    (a * count) + b);
  });
}

// The payoffs on several assets.
template <class T>
struct MultiRules {
  using V = Lanes<T>;
  mc::Payoff kind;
  T sign;  // 1 for a call and -1 for a put

  explicit MultiRules(const Call& call)
      : kind(static_cast<mc::Payoff>(call.options[mc::kPayoff])),
        sign(call.options[mc::kIsCall] != 0 ? 1 : -1) {}

  [[nodiscard]] TENSORAD_INLINE bool is_basket() const { return kind == mc::kBasket; }

  // Asset a takes the lead if it is the first, or the best or worst so far.
  TENSORAD_INLINE void compete(int a, const V& spot, V& underlying, V& leader) const {
    const T side = kind == mc::kBestOf ? 1 : -1;
    const Conditions<T> leads = a == 0 || (spot - underlying) * side > V();
    underlying = select(leads, spot, underlying);
    leader = select(leads, V(static_cast<T>(a)), leader);
  }

  [[nodiscard]] TENSORAD_INLINE V gain(const V& underlying, T strike) const {
    return positive_part((underlying - strike) * sign);
  }
};

}  // namespace tensorad::TENSORAD_TARGET
