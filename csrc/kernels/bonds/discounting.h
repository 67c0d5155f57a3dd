// The two ways to discount a bond: on a curve plus a spread, and at a yield.
//
// Both give value = scale * sum(amount * exp(-rate * t)). The bond's quote sets `scale` and a
// `shift`, and the shift sets each flow's continuous `rate`.
#pragma once

#include "core/root.h"
#include "kernels/bonds/book.h"
#include "kernels/bonds/curve.h"

namespace tensorad::TENSORAD_TARGET {

inline constexpr double kBasisPoint = 1e-4;

template <class N>
struct BondTerms {
  N shift;
  N scale;
  N shift_by_quote;
  N log_scale_by_quote;
  N log_scale_by_stub;

  // From the unscaled sum and its slope by the shift, the same for the value and the quote.
  [[nodiscard]] TENSORAD_INLINE Valuation<N> apply(const Valuation<N>& sum) const {
    return {scale * sum.value,
            scale * ((sum.slope * shift_by_quote) + (sum.value * log_scale_by_quote)),
            scale * sum.gross};
  }
};

template <class N>
struct FlowRate {
  N rate;
  N by_shift;
  N by_zero;  // by the curve's zero rate, which `point` holds
  CurvePoint<N> point;
};

// With m payments a year, a flow is discounted by (exp(z / m) + spread / m)^(-m t). That is the
// continuous rate z + m log(1 + r), where r = exp(-z / m) spread / m.
template <class S, bool kCommonCase>
class DiscountingOnCurve {
 public:
  using N = Lanes<S>;
  using T = Element<S>;
  static constexpr bool kHasCurve = true;
  static constexpr bool kByFlow = !kCommonCase;  // whether flows and knot times can have gradients
  static constexpr T kTypicalQuote = T(0.02);

  struct Operands {
    Curves<S> curves;
    T period;  // 1 / m, or 0 for continuous compounding

    explicit Operands(const Call& call)
        : curves(call, book::kKnots, book::kZeroRates, call.extent[book::kKnotAxis],
                 call.options[book::kInterpolation], call.extent[book::kScenarioAxis]),
          period(call.options[book::kCompounding] == 0
                     ? 0
                     : 1 / static_cast<T>(call.options[book::kCompounding])) {}
  };

  TENSORAD_INLINE DiscountingOnCurve(const Operands& operands, int64_t row, const Bonds<S>& bonds)
      : cursor_(operands.curves.row_for_team(row), operands.curves.knots(),
                kCommonCase ? kLinearZero : operands.curves.interpolation()),
        period_(kCommonCase ? 0 : operands.period),
        valid_(bonds.valid) {}

  // Whether every flow's rate moves one for one with the shift.
  [[nodiscard]] TENSORAD_INLINE bool parallel() const { return period_ == 0; }
  [[nodiscard]] TENSORAD_INLINE T period() const { return period_; }
  [[nodiscard]] TENSORAD_INLINE const CurveCursor<S>& cursor() const { return cursor_; }

  [[nodiscard]] TENSORAD_INLINE BondTerms<N> terms(const N& spread) const {
    return {spread, one_or_nan<S>(is_finite(primal(spread)) && valid_), N(T(1)), N(), N()};
  }

  template <class Leave>
  TENSORAD_INLINE FlowRate<N> at(const N& t, const N& shift, Leave leave) {
    const CurvePoint<N> point = cursor_.at(t, leave);
    if (parallel()) return {point.rate + shift, N(T(1)), N(T(1)), point};
    const N one_period = exp(-point.rate * period_);
    const N r = one_period * shift * period_;
    const N by_zero = N(T(1)) / (r + T(1));
    return {point.rate + (log1p(r) / period_), one_period * by_zero, by_zero, point};
  }

 private:
  CurveCursor<S> cursor_;
  T period_;
  bool valid_;
};

template <class S>
using CurveDiscounting = DiscountingOnCurve<S, false>;
template <class S>
using CommonCurveDiscounting = DiscountingOnCurve<S, true>;

// Runs Function<discounting> on a curve. The defaults, differentiated by the quotes and zero rates
// alone, have kernels of their own, without the other cases' branches and registers.
template <template <template <class> class> class Function>
void dispatch_on_curve(const Call& call) {
  if (is_plain(call) && call.options[book::kInterpolation] == kLinearZero &&
      call.options[book::kCompounding] == 0 && (call.wanted & book::kByFlowInputs) == 0) {
    using Common = Function<CommonCurveDiscounting>;
    dispatch_plain<Common::template Value, Common::template Backward>(call);
  } else {
    Function<CurveDiscounting>::run(call);
  }
}

// A yield y earns simple interest for the first `stub` years, and compounds f times a year after:
// a flow is discounted by (1 + y / f)^(-f (t - stub)) / (1 + y stub). A frequency of 0 says that
// nothing compounds, so that simple yields below -f exist.
template <class S>
class YieldDiscounting {
 public:
  using N = Lanes<S>;
  using T = Element<S>;
  static constexpr bool kHasCurve = false;
  static constexpr bool kByFlow = true;
  static constexpr T kTypicalQuote = T(0.04);

  struct Operands {
    Source<S> stub;
    Source<int64_t> frequency;

    explicit Operands(const Call& call)
        : stub(input_source<S>(call, book::kStub)),
          frequency(Source<int64_t>::of(call.inputs[book::kFrequency])) {}
  };

  TENSORAD_INLINE YieldDiscounting(const Operands& operands, int64_t row, const Bonds<S>& bonds)
      : stub_(bonds.gather(operands.stub.row(row))),
        frequency_(bonds.gather(operands.frequency.row(row))),
        valid_(bonds.valid) {}

  [[nodiscard]] TENSORAD_INLINE bool parallel() const { return true; }
  [[nodiscard]] TENSORAD_INLINE const N& stub() const { return stub_; }
  [[nodiscard]] TENSORAD_INLINE Values<S> frequency() const { return frequency_; }

  [[nodiscard]] TENSORAD_INLINE BondTerms<N> terms(const N& y) const {
    const Conditions<S> compounds = frequency_ > Values<S>();
    const N shift = keep(compounds, log1p(y / frequency_) * frequency_);
    const N shift_by_quote = keep(compounds, N(frequency_) / (y + frequency_));
    const N growth = (y * stub_) + T(1);
    const Conditions<S> defined =
        is_finite(primal(y)) && primal(growth) > Values<S>() && frequency_ >= Values<S>() && valid_;
    const N stub_discount = one_or_nan<S>(defined) / growth;
    return {shift, exp(shift * stub_) * stub_discount, shift_by_quote,
            stub_ * (shift_by_quote - stub_discount), shift - (y * stub_discount)};
  }

  template <class Leave>
  [[nodiscard]] TENSORAD_INLINE FlowRate<N> at(const N& /*t*/, const N& shift,
                                               Leave /*leave*/) const {
    return {shift, N(T(1)), N(), {}};
  }

 private:
  N stub_;
  Values<S> frequency_;
  bool valid_;
};

// The dirty value at a quote, in one pass over the flows.
template <class S, class Discounting>
TENSORAD_INLINE Valuation<Lanes<S>> value_at(const Bonds<S>& bonds, Discounting& discounting,
                                             const Lanes<S>& quote) {
  using N = Lanes<S>;
  const BondTerms<N> terms = discounting.terms(quote);
  Sum<S> value;
  Sum<S> slope;
  Values<S> negative{};
  bonds.for_each_flow([&](int64_t /*position*/, const N& t, const N& amount) {
    const FlowRate<N> flow = discounting.at(t, terms.shift, [](int /*lane*/) {});
    const N pv = amount * exp(-flow.rate * t);
    value.add(pv);
    slope.add(-pv * t * flow.by_shift);
    negative += keep(primal(pv) < Values<S>(), primal(pv));
  });
  return terms.apply({value.total(), slope.total(), value.total() - (2 * negative)});
}

// The operands that every function of a book shares.
template <class S, template <class> class Discounting>
struct QuotedBook {
  Book<S> book;
  typename Discounting<S>::Operands discounting;
  Source<S> quotes;
  Source<S> accrued;

  explicit QuotedBook(const Call& call)
      : book(call),
        discounting(call),
        quotes(input_source<S>(call, book::kQuote)),
        accrued(input_source<S>(call, book::kAccrued)) {}
};

// What one step of a kernel has read of them.
template <class S, template <class> class Discounting>
struct QuotedBonds {
  Bonds<S> bonds;
  Lanes<S> quote;
  Lanes<S> accrued;
  Discounting<S> discounting;

  TENSORAD_INLINE QuotedBonds(const QuotedBook<S, Discounting>& operands, int64_t row,
                              int64_t first)
      : bonds(operands.book.bonds(row, first)),
        quote(bonds.gather(operands.quotes.row(row))),
        accrued(bonds.gather(operands.accrued.row(row))),
        discounting(operands.discounting, row, bonds) {}

  TENSORAD_INLINE Valuation<Lanes<S>> value(const Lanes<S>& at) {
    return value_at(bonds, discounting, at);
  }
};

}  // namespace tensorad::TENSORAD_TARGET
