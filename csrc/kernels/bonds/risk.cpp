// A bond's sensitivities to the curve's zero rates, in one pass over its flows.
//
// With q the slope of a flow's rate by the zero rate z (1 when compounding is continuous),
//   -d pv / dz = pv t q,   d^2 pv / dz^2 = pv t q (t q - (1 - q) / m).
// The first is shared between the two knots of the flow's segment by its blend.
#include "kernels/bonds/book_adjoint.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

constexpr double kBasisPoint = 1e-4;

template <class S>
struct Risk {
  using N = Lanes<S>;
  using T = Element<S>;

  QuotedBook<S, CurveDiscounting> operands;
  Sink<T> dirty_price, dv01, curvature, key_rate_dv01;
  int knots;

  static void launch(const Call& call) {
    const Risk kernel{QuotedBook<S, CurveDiscounting>(call),
                      scattered_result<T>(call, book::kDirtyPrice),
                      scattered_result<T>(call, book::kDv01),
                      scattered_result<T>(call, book::kCurvature),
                      scattered_result<T>(call, book::kKeyRateDv01),
                      static_cast<int>(call.extent[book::kKnotAxis])};
    for_each<kWidth<S>>(call.context, kernel.operands.book.work(call), kernel);
  }

  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int /*count*/) const {
    QuotedBonds<S, CurveDiscounting> own(operands, row, first);
    const BondTerms<N> terms = own.discounting.terms(own.quote);
    const auto key_rates = [&](int i) {
      return key_rate_dv01.row(row).data + (own.bonds.index[i] * knots);
    };
    for (int i = 0; i < kWidth<S>; ++i) {
      for (int k = 0; own.bonds.index[i] >= 0 && k < knots; ++k) key_rates(i)[k] = 0;
    }
    SegmentSums<S> by_knot;
    const auto leave = [&](int i) {
      if (own.bonds.index[i] < 0) return;
      by_knot.flush(i, own.discounting.cursor(), [&](int knot, double sum) {
        key_rates(i)[knot] += static_cast<T>(sum * kBasisPoint);
      });
    };

    Sum<S> value;
    Sum<S> first_order;
    Sum<S> second_order;
    own.bonds.for_each_flow([&](int64_t /*position*/, const N& t, const N& amount) {
      const FlowRate<N> flow = own.discounting.at(t, terms.shift, leave);
      const N pv = amount * exp(-flow.rate * t);
      const N exposure = t * flow.by_zero;
      const N loss = pv * exposure;
      value.add(pv);
      first_order.add(loss);
      second_order.add(loss * (exposure - ((T(1) - flow.by_zero) * own.discounting.period())));
      by_knot.add(loss * (T(1) - flow.point.blend), loss * flow.point.blend);
    });

    const N dirty = value.total() * terms.scale;
    for (int i = 0; i < kWidth<S>; ++i) {
      leave(i);
      const bool bad = own.bonds.index[i] >= 0 && std::isnan(lane(primal(dirty), i));
      for (int k = 0; bad && k < knots; ++k) key_rates(i)[k] = kNaN<T>;
    }
    own.bonds.scatter(dirty_price, row, dirty);
    own.bonds.scatter(dv01, row, first_order.total() * terms.scale * T(kBasisPoint));
    own.bonds.scatter(curvature, row, second_order.total() * terms.scale);
  }
};

// All four cotangents as one weight on pv: g_price + e (h + g_curvature (e - (1 - q) / m)), where
// e = t q, and h joins the cotangents of the DV01 and of the segment's two key rates.
template <class S>
struct RiskWeight {
  using N = Lanes<S>;
  using T = Element<S>;
  static constexpr bool kVaries = true;

  const QuotedBonds<S, CurveDiscounting>& own;
  N g_price, g_dv01, g_curvature;
  Source<T> g_key_rates;
  int knots;

  [[nodiscard]] TENSORAD_INLINE T g_key_rate(int i, int knot) const {
    return own.bonds.index[i] >= 0 ? g_key_rates[(own.bonds.index[i] * knots) + knot] : 0;
  }

  [[nodiscard]] TENSORAD_INLINE Conditions<S> live() const {
    const Values<S> keyed = from_lanes<T>([&](int i) {
      bool found = false;
      for (int k = 0; g_key_rates.data != nullptr && k < knots; ++k) {
        found = found || g_key_rate(i, k) != 0;
      }
      return found;
    });
    return nonzero(g_price) || nonzero(g_dv01) || nonzero(g_curvature) || nonzero(keyed);
  }

  [[nodiscard]] TENSORAD_INLINE FlowWeight<N> at(const N& t, const FlowRate<N>& flow) const {
    const CurveCursor<S>& cursor = own.discounting.cursor();
    const Values<S> lower = from_lanes<T>([&](int i) { return g_key_rate(i, cursor.lower(i)); });
    const Values<S> upper = from_lanes<T>([&](int i) { return g_key_rate(i, cursor.upper(i)); });
    const N h = (g_dv01 + lower + (flow.point.blend * (upper - lower))) * T(kBasisPoint);
    const N exposure = t * flow.by_zero;
    const T period = own.discounting.period();
    const N factor = h + (g_curvature * (exposure - ((T(1) - flow.by_zero) * period)));
    const N by_exposure = factor + (g_curvature * exposure);
    return {g_price + (exposure * factor), by_exposure * flow.by_zero,
            (by_exposure * t) + (g_curvature * exposure * period),
            exposure * (upper - lower) * T(kBasisPoint)};
  }
};

template <class S>
struct RiskBackward : BookBackward<S, CurveDiscounting> {
  using Base = BookBackward<S, CurveDiscounting>;
  Source<S> g_price, g_dv01, g_curvature;
  Source<Element<S>> g_key_rates;

  static void launch(const Call& call) {
    Base::run(call, RiskBackward{Base(call), fixed_source<S>(call.cotangents[book::kDirtyPrice]),
                                 fixed_source<S>(call.cotangents[book::kDv01]),
                                 fixed_source<S>(call.cotangents[book::kCurvature]),
                                 Source<Element<S>>::of(call.cotangents[book::kKeyRateDv01])});
  }

  template <class Bins>
  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int /*count*/,
                                  const Bins& bins) const {
    QuotedBonds<S, CurveDiscounting> own(this->operands, row, first);
    const RiskWeight<S> weight{own,
                               own.bonds.gather(g_price.row(row)),
                               own.bonds.gather(g_dv01.row(row)),
                               own.bonds.gather(g_curvature.row(row)),
                               g_key_rates.row(row),
                               this->gradients.curve.count};
    own.bonds.scatter(this->gradients.d_quotes, row,
                      this->gradients.sweep(row, own, own.quote, weight, weight.live(), bins));
  }
};

}  // namespace

void bond_risk(const Call& call) { dispatch<Risk, RiskBackward>(call); }

}  // namespace tensorad::TENSORAD_TARGET
