// A bond's sensitivities to the curve's zero rates, in one pass over its flows.
//
// With q the slope of a flow's rate by the zero rate z (1 when compounding is continuous),
//   -d pv / dz = pv t q,   d^2 pv / dz^2 = pv t q (t q - (1 - q) / m).
// The first is shared between the two knots of the flow's segment by its blend.
#include "core/row_sums.h"
#include "kernels/bonds/book_adjoint.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

// The dirty price, and its first two derivatives by a parallel fall in the zero rates.
template <class N>
struct Sensitivities {
  N price, slope, curvature;
};

// Calls visit(-d pv / dz, blend) for each flow, and leave(lane) before a lane changes segment.
template <class S, template <class> class Discounting, class Leave, class Visit>
TENSORAD_INLINE Sensitivities<Lanes<S>> sensitivities(QuotedBonds<S, Discounting>& own, Leave leave,
                                                      Visit visit) {
  using N = Lanes<S>;
  const BondTerms<N> terms = own.discounting.terms(own.quote);
  Sum<S> price;
  Sum<S> slope;
  Sum<S> curvature;
  own.bonds.for_each_flow([&](int64_t /*position*/, const N& t, const N& amount) {
    const FlowRate<N> flow = own.discounting.at(t, terms.shift, leave);
    const N pv = amount * exp(-flow.rate * t);
    const N exposure = t * flow.by_zero;
    const N loss = pv * exposure;
    price.add(pv);
    slope.add(loss);
    curvature.add(loss * (exposure - ((Element<S>(1) - flow.by_zero) * own.discounting.period())));
    visit(loss, flow.point.blend);
  });
  return {price.total() * terms.scale, slope.total() * terms.scale,
          curvature.total() * terms.scale};
}

// All cotangents as one weight on pv: g_price + e (h + g_curvature (e - (1 - q) / m)), where
// e = t q, and h joins the cotangents of the slope and of the segment's two key rates.
template <class S, template <class> class Discounting>
struct RiskWeight {
  using N = Lanes<S>;
  using T = Element<S>;
  static constexpr bool kVaries = true;

  const QuotedBonds<S, Discounting>& own;
  Sensitivities<N> g;
  Source<T> g_key_rates;
  int knots;

  [[nodiscard]] TENSORAD_INLINE T g_key_rate(int i, int knot) const {
    const int64_t bond = own.bonds.index[i];
    return bond >= 0 ? g_key_rates[(bond * knots) + knot] * T(kBasisPoint) : 0;
  }

  [[nodiscard]] TENSORAD_INLINE Conditions<S> live() const {
    const Values<S> keyed = from_lanes<T>([&](int i) {
      bool found = false;
      for (int k = 0; g_key_rates.data != nullptr && k < knots; ++k) {
        found = found || g_key_rate(i, k) != 0;
      }
      return found;
    });
    return nonzero(g.price) || nonzero(g.slope) || nonzero(g.curvature) || nonzero(keyed);
  }

  [[nodiscard]] TENSORAD_INLINE FlowWeight<N> at(const N& t, const FlowRate<N>& flow) const {
    const CurveCursor<S>& cursor = own.discounting.cursor();
    const Values<S> lower = from_lanes<T>([&](int i) { return g_key_rate(i, cursor.lower(i)); });
    const Values<S> upper = from_lanes<T>([&](int i) { return g_key_rate(i, cursor.upper(i)); });
    const N h = g.slope + lower + (flow.point.blend * (upper - lower));
    const N exposure = t * flow.by_zero;
    const T period = own.discounting.period();
    const N factor = h + (g.curvature * (exposure - ((T(1) - flow.by_zero) * period)));
    const N by_exposure = factor + (g.curvature * exposure);
    return {g.price + (exposure * factor), by_exposure * flow.by_zero,
            (by_exposure * t) + (g.curvature * exposure * period), exposure * (upper - lower)};
  }
};

template <template <class> class Discounting>
struct Risk {
  template <class S>
  struct Value {
    using N = Lanes<S>;
    using T = Element<S>;
    static constexpr int kMinBlocks = Discounting<S>::kByFlow ? 0 : 8;

    QuotedBook<S, Discounting> operands;
    Sink<T> dirty_price, dv01, duration, convexity, key_rate_dv01;
    int knots;

    static void launch(const Call& call) {
      const Value kernel{QuotedBook<S, Discounting>(call),
                         scattered_result<T>(call, book::kDirtyPrice),
                         result_sink<S>(call, book::kDv01),
                         result_sink<S>(call, book::kDuration),
                         result_sink<S>(call, book::kConvexity),
                         result_sink<S>(call, book::kKeyRateDv01),
                         static_cast<int>(call.extent[book::kKnotAxis])};
      for_each<kWidth<S>>(call.context, kernel.operands.book.work(call), kernel,
                          RowSums<S>::shared_bytes(kernel.knots));
    }

    TENSORAD_INLINE void operator()(int64_t row, int64_t first, int /*count*/) const {
      QuotedBonds<S, Discounting> own(operands, row, first);
      const RowSums<S> key_rates(key_rate_dv01.row(row).data, own.bonds.index, knots);
      SegmentSums<S> by_knot;
      const auto leave = [&](int i) {
        by_knot.flush(i, own.discounting.cursor(),
                      [&](int knot, double sum) { key_rates.add(i, knot, sum * kBasisPoint); });
      };
      const Sensitivities<N> sums = sensitivities(own, leave, [&](const N& loss, const N& blend) {
        by_knot.add(loss * (T(1) - blend), loss * blend);
      });
      for (int i = 0; i < kWidth<S>; ++i) {
        leave(i);
        if (std::isnan(lane(primal(sums.price), i))) key_rates.fill(i, kNaN<T>);
      }
      key_rates.finish();
      const N per_price = one_or_nan<S>(primal(sums.price) != Values<S>()) / sums.price;
      own.bonds.scatter(dirty_price, row, sums.price);
      own.bonds.scatter(dv01, row, sums.slope * T(kBasisPoint));
      own.bonds.scatter(duration, row, sums.slope * per_price);
      own.bonds.scatter(convexity, row, sums.curvature * per_price);
    }
  };

  template <class S>
  struct Backward : BookBackward<S, Discounting> {
    using Base = BookBackward<S, Discounting>;
    using N = Lanes<S>;
    Source<S> g_price, g_dv01, g_duration, g_convexity;
    Source<Element<S>> g_key_rates;

    static void launch(const Call& call) {
      const auto cotangent = [&](int output) { return fixed_source<S>(call.cotangents[output]); };
      Base::run(call, Backward{Base(call), cotangent(book::kDirtyPrice), cotangent(book::kDv01),
                               cotangent(book::kDuration), cotangent(book::kConvexity),
                               Source<Element<S>>::of(call.cotangents[book::kKeyRateDv01])});
    }

    template <class Bins>
    TENSORAD_INLINE void operator()(int64_t row, int64_t first, int /*count*/,
                                    const Bins& bins) const {
      QuotedBonds<S, Discounting> own(this->operands, row, first);
      const auto read = [&](const Source<S>& source) { return own.bonds.gather(source.row(row)); };
      Sensitivities<N> g{read(g_price), read(g_dv01) * Element<S>(kBasisPoint), N()};
      const N by_duration = read(g_duration);
      const N by_convexity = read(g_convexity);
      const Conditions<S> divides = nonzero(by_duration) || nonzero(by_convexity);
      if (any(divides)) {  // the two ratios need their terms, and so a pass of their own
        const auto sums = sensitivities(own, [](int /*lane*/) {}, [](const N&, const N&) {});
        const N weighted = (by_duration * sums.slope) + (by_convexity * sums.curvature);
        g.price -= keep(divides, weighted / sums.price / sums.price);
        g.slope += keep(divides, by_duration / sums.price);
        g.curvature = keep(divides, by_convexity / sums.price);
      }
      const RiskWeight<S, Discounting> weight{own, g, g_key_rates.row(row),
                                              this->gradients.curve.count};
      const N d_spread = this->gradients.sweep(row, own, own.quote, weight, weight.live(), bins);
      own.bonds.scatter(this->gradients.d_quotes, row, d_spread);
    }
  };

  static void run(const Call& call) { dispatch<Value, Backward>(call); }
};

}  // namespace

void bond_risk(const Call& call) { dispatch_on_curve<Risk>(call); }

}  // namespace tensorad::TENSORAD_TARGET
