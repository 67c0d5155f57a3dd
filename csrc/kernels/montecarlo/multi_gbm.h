// The model of several assets under GBM. Asset a's log spot moves by
//   interest - (dividend_a + |C_a|^2 / 2) dt + sqrt(dt) sum_b C_ab z_b,
// where the loadings C are lower triangular.
#pragma once

#include "kernels/montecarlo/state.h"

namespace tensorad::TENSORAD_TARGET {

// Where entry (a, b) of a lower triangle is, row after row.
TENSORAD_HOST_INLINE constexpr int triangle(int a, int b = 0) { return (a * (a + 1) / 2) + b; }

template <class S>
struct MultiGbm {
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
  TENSORAD_INLINE void prepare(const Contract<X, S>& contract) const {
    for (int a = team_rank(0); a < count; a += kTeamThreads) {
      const X spot = contract(mc::kSpot, a);
      assets[(contract.number * count) + a] = {
          static_cast<S>(log(spot / primal(spot))),
          static_cast<S>((variance(contract, a) * -0.5) - contract(mc::kDividend, a)),
          static_cast<S>(contract(kLastInput + 1 + mc::kWeights, a)), static_cast<S>(X(1.0) / spot),
          static_cast<T>(primal(spot))};
      S* row = loadings + (contract.number * triangle(count)) + triangle(a);
      for (int b = 0; b <= a; ++b)
        row[b] = static_cast<S>(contract(mc::kLoadings, (a * count) + b));
    }
  }

  template <class C>
  TENSORAD_INLINE static bool has_derivative(const C& /*contract*/, int /*input*/,
                                             bool /*needs_noise*/) {
    return true;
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

}  // namespace tensorad::TENSORAD_TARGET
