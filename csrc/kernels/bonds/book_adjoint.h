// The backward pass that prices, solvers and risk share: the gradient of sum(weight * pv) over a
// bond's flows, in one pass.
#pragma once

#include "kernels/bonds/curve_adjoint.h"
#include "kernels/bonds/discounting.h"

namespace tensorad::TENSORAD_TARGET {

// A flow's weight, and its slopes by what it depends on.
template <class N>
struct FlowWeight {
  N value;
  N by_time;
  N by_rate_slope;  // by FlowRate::by_zero
  N by_blend;
};

// The same weight for all of a bond's flows.
template <class N>
struct BondWeight {
  static constexpr bool kVaries = false;
  N value;
};

template <class S, template <class> class Discounting, class FlowSink = Sink<Element<S>>>
struct BookGradients {
  using N = Lanes<S>;
  using T = Element<S>;
  static constexpr bool kHasCurve = Discounting<S>::kHasCurve;
  static constexpr bool kByFlow = Discounting<S>::kByFlow;

  FlowSink d_times, d_amounts;
  Sink<T> d_quotes, d_accrued, d_stub;
  CurveGradients<T> curve{};

  BookGradients() = default;

  explicit BookGradients(const Call& call)
      : d_times(scattered_result<T>(call, book::kTimes)),
        d_amounts(scattered_result<T>(call, book::kAmounts)),
        d_quotes(scattered_result<T>(call, book::kQuote)),
        d_accrued(scattered_result<T>(call, book::kAccrued)) {
    if constexpr (kHasCurve) {
      curve = {result_sink<S>(call, book::kKnots), result_sink<S>(call, book::kZeroRates),
               static_cast<int>(call.extent[book::kKnotAxis])};
    } else {
      d_stub = scattered_result<T>(call, book::kStub);
    }
  }

  // Whether anything but the quote's and the accrued interest's gradient is wanted.
  [[nodiscard]] TENSORAD_INLINE bool reach_flows() const {
    return d_times || d_amounts || d_stub || curve.d_knots || curve.d_rates;
  }

  // Writes or bins the gradients of the flows, the curve and the stub, and returns that of `quote`.
  // A bond that is not `live` gives zero everywhere, even if it holds NaN.
  // `own` has the bonds and their discounting.
  template <class Own, class Weight, class Bins>
  TENSORAD_INLINE N sweep(int64_t row, Own& own, const N& quote, const Weight& weight,
                          Conditions<S> live, const Bins& bins) const {
    const BondTerms<N> terms = own.discounting.terms(quote);
    auto adjoint = curve_adjoint(own.discounting, bins, live);
    Sum<S> total;
    Sum<S> by_shift;
    own.bonds.for_each_flow([&](int64_t position, const N& t, const N& amount) {
      const FlowRate<N> flow = own.discounting.at(t, terms.shift, [&](int i) { adjoint.leave(i); });
      const N discount = terms.scale * exp(-flow.rate * t);
      const N pv = amount * discount;
      FlowWeight<N> w{};
      if constexpr (Weight::kVaries) {
        w = weight.at(t, flow);
      } else {
        w.value = weight.value;
      }
      const N weighted = pv * w.value;
      N d_rate = -weighted * t;
      N d_zero = d_rate;
      N d_time = -weighted * flow.rate;
      N d_blend{};
      if constexpr (Weight::kVaries) d_time += pv * w.by_time;
      if constexpr (Weight::kVaries && kHasCurve) {
        // With q = by_zero: dq/dz = q (1 - q) / m, and dq/dshift = -by_shift q / m.
        const N through_slope = pv * w.by_rate_slope * own.discounting.period();
        d_zero += through_slope * (T(1) - flow.by_zero);
        d_rate -= through_slope * flow.by_zero;
        d_blend = pv * w.by_blend;
      }
      d_time += adjoint.add(t, flow.point, d_zero * flow.by_zero, d_blend);
      total.add(weighted);
      by_shift.add(d_rate * flow.by_shift);
      if (kByFlow && d_amounts)
        d_amounts.row(row).store(position, kWidth<S>, keep(live, discount * w.value));
      if (kByFlow && d_times) d_times.row(row).store(position, kWidth<S>, keep(live, d_time));
    });
    adjoint.finish();
    if constexpr (kHasCurve) {
      return keep(live, by_shift.total() * terms.scale);  // the scale is 1, or NaN for a bad row
    } else {
      N by_stub = total.total() * terms.log_scale_by_stub;
      if constexpr (Weight::kVaries) by_stub += weight.by_stub;
      own.bonds.scatter(d_stub, row, keep(live, by_stub));
      return keep(live, (by_shift.total() * terms.shift_by_quote) +
                            (total.total() * terms.log_scale_by_quote));
    }
  }

 private:
  struct NoCurve {
    [[nodiscard]] TENSORAD_INLINE N add(const N& /*t*/, const CurvePoint<N>& /*point*/,
                                        const N& /*d_rate*/, const N& /*d_blend*/) const {
      return N();
    }
    TENSORAD_INLINE void leave(int /*lane*/) const {}
    TENSORAD_INLINE void finish() const {}
  };

  template <class Bins>
  [[nodiscard]] TENSORAD_INLINE auto curve_adjoint(const Discounting<S>& discounting,
                                                   const Bins& bins, Conditions<S> live) const {
    if constexpr (kHasCurve) {
      const CurveGradients<T> wanted{kByFlow ? curve.d_knots : Sink<T>(), curve.d_rates,
                                     curve.count};
      return CurveAdjoint<S, Bins>(discounting.cursor(), wanted, bins, live, kByFlow && d_times);
    } else {
      return NoCurve{};
    }
  }
};

// The operands and the launch of a book function's backward kernel.
template <class S, template <class> class Discounting>
struct BookBackward {
  QuotedBook<S, Discounting> operands;
  BookGradients<S, Discounting> gradients;

  explicit BookBackward(const Call& call) : operands(call), gradients(call) {}

  template <class Kernel>
  static void run(const Call& call, const Kernel& kernel) {
    sum_binned<kWidth<S>>(call.context, kernel.operands.book.work(call),
                          kernel.gradients.curve.bins(), kernel);
  }

  TENSORAD_INLINE void finish(int64_t row, int bin, double total) const {
    gradients.curve.finish(row, bin, total);
  }
};

}  // namespace tensorad::TENSORAD_TARGET
