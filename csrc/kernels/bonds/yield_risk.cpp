// A bond's sensitivities to its own yield, from the first moments of its flows in time.
//
// With pv = scale * amount * exp(-shift * t) and L = log(scale), primes being by the yield,
//   pv' = pv (L' - t shift'),   pv'' = pv ((L' - t shift')^2 + L'' - t shift'').
#include "kernels/bonds/book_adjoint.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

enum Variable : uint8_t { kPrice, kTimeMoment, kSquareMoment, kYield, kStub, kVariables };

template <class S>
using AtYield = QuotedBonds<S, YieldDiscounting>;

template <class S>
TENSORAD_INLINE std::array<Lanes<S>, kVariables> variables_of(const AtYield<S>& own) {
  using N = Lanes<S>;
  const BondTerms<N> terms = own.discounting.terms(own.quote);
  Sum<S> price;
  Sum<S> first;
  Sum<S> second;
  own.bonds.for_each_flow([&](int64_t /*position*/, const N& t, const N& amount) {
    const N pv = amount * exp(-terms.shift * t);
    price.add(pv);
    first.add(pv * t);
    second.add(pv * t * t);
  });
  return {price.total() * terms.scale, first.total() * terms.scale, second.total() * terms.scale,
          own.quote, own.discounting.stub()};
}

template <class X, class V>
TENSORAD_INLINE std::array<X, yield_risk::kOutputs> measures(const std::array<X, kVariables>& x,
                                                             V frequency) {
  using T = Element<V>;
  const auto compounds = frequency > V();
  const X period_discount = keep(compounds, X(T(1)) / (x[kYield] + frequency));
  const X shift_slope = period_discount * frequency;
  const X shift_bend = -shift_slope * period_discount;
  const X stub_share = x[kStub] / ((x[kYield] * x[kStub]) + T(1));
  const X scale_slope = (x[kStub] * shift_slope) - stub_share;
  const X scale_bend = (x[kStub] * shift_bend) + (stub_share * stub_share);

  const X loss = (shift_slope * x[kTimeMoment]) - (scale_slope * x[kPrice]);
  const X curvature = (shift_slope * shift_slope * x[kSquareMoment]) -
                      (((scale_slope * shift_slope * T(2)) + shift_bend) * x[kTimeMoment]) +
                      (((scale_slope * scale_slope) + scale_bend) * x[kPrice]);
  return {x[kTimeMoment] / x[kPrice], loss / x[kPrice], curvature / x[kPrice],
          loss * T(kBasisPoint)};
}

template <class S>
struct YieldRisk {
  QuotedBook<S, YieldDiscounting> operands;
  Sink<Element<S>> results[yield_risk::kOutputs];

  static void launch(const Call& call) {
    YieldRisk kernel{QuotedBook<S, YieldDiscounting>(call), {}};
    for (int i = 0; i < yield_risk::kOutputs; ++i)
      kernel.results[i] = scattered_result<Element<S>>(call, i);
    for_each<kWidth<S>>(call.context, kernel.operands.book.work(call), kernel);
  }

  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int /*count*/) const {
    const AtYield<S> own(operands, row, first);
    const auto values = measures(variables_of(own), own.discounting.frequency());
    TENSORAD_UNROLL
    for (int i = 0; i < yield_risk::kOutputs; ++i) own.bonds.scatter(results[i], row, values[i]);
  }
};

// The cotangents on the three moments, as a weight on pv that is quadratic in time.
template <class N>
struct MomentWeight {
  static constexpr bool kVaries = true;
  N constant, linear, square;
  N by_stub;  // other than through pv

  [[nodiscard]] TENSORAD_INLINE FlowWeight<N> at(const N& t, const FlowRate<N>& /*flow*/) const {
    const N chord = linear + (square * t);
    return {constant + (chord * t), chord + (square * t), N(), N()};
  }
};

template <class S>
struct YieldRiskBackward : BookBackward<S, YieldDiscounting> {
  using Base = BookBackward<S, YieldDiscounting>;
  using N = Lanes<S>;
  Source<S> cotangents[yield_risk::kOutputs];

  static void launch(const Call& call) {
    YieldRiskBackward kernel{Base(call), {}};
    for (int i = 0; i < yield_risk::kOutputs; ++i) {
      kernel.cotangents[i] = fixed_source<S>(call.cotangents[i]);
    }
    Base::run(call, kernel);
  }

  template <class Bins>
  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int /*count*/,
                                  const Bins& bins) const {
    using X = Dual<N, kVariables>;
    AtYield<S> own(this->operands, row, first);
    const std::array<N, kVariables> at = variables_of(own);
    std::array<X, kVariables> seeded;
    TENSORAD_UNROLL
    for (int i = 0; i < kVariables; ++i) seeded[i] = X::variable(at[i], i);
    const auto values = measures(seeded, own.discounting.frequency());

    X loss;
    Conditions<S> live = false;
    TENSORAD_UNROLL
    for (int i = 0; i < yield_risk::kOutputs; ++i) {
      const N g = own.bonds.gather(cotangents[i].row(row));
      loss += keep(nonzero(g), values[i] * g);
      live = live || nonzero(g);
    }
    const auto& by = loss.tangent;
    const MomentWeight<N> weight{by[kPrice], by[kTimeMoment], by[kSquareMoment], by[kStub]};
    const N through_flows = this->gradients.sweep(row, own, own.quote, weight, live, bins);
    own.bonds.scatter(this->gradients.d_quotes, row, through_flows + by[kYield]);
  }
};

}  // namespace

void bond_yield_risk(const Call& call) { dispatch<YieldRisk, YieldRiskBackward>(call); }

}  // namespace tensorad::TENSORAD_TARGET
