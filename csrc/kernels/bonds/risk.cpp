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

template <class S>
struct Cotangents {
  Source<Element<S>> source;
  int64_t columns;

  [[nodiscard]] TENSORAD_INLINE Element<S> at(int64_t bond, int column) const {
    return bond >= 0 ? source[(bond * columns) + column] : 0;
  }
};

// All cotangents as one weight on pv: g_price + e (h + g_curvature (e - (1 - q) / m)), where
// e = t q, and h joins the cotangents of the slope and of the segment's two key rates.
template <class S, template <class> class Discounting>
struct RiskWeight {
  using N = Lanes<S>;
  using T = Element<S>;
  static constexpr bool kVaries = true;

  const QuotedBonds<S, Discounting>& own;
  Sensitivities<N> g;
  Cotangents<S> table;
  int knots;

  [[nodiscard]] TENSORAD_INLINE T g_key_rate(int i, int knot) const {
    return table.at(own.bonds.index[i], book::kFirstKeyRate + knot) * T(kBasisPoint);
  }

  [[nodiscard]] TENSORAD_INLINE Conditions<S> live() const {
    const Values<S> keyed = from_lanes<T>([&](int i) {
      bool found = false;
      for (int k = 0; k < knots; ++k) {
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

// Puts NaN in the rows that a bad index, which only the GPU meets, leaves unwritten. Each bond has
// a mark for that, since to poison the table first would double its traffic.
template <class T>
struct LostRows {
  Sink<T> table;
  int columns;
  Sink<int8_t> is_lost;

  LostRows(const Call& call, Sink<T> table, int columns) : table(table), columns(columns) {
    if constexpr (kTeamThreads > 1) {
      const int64_t bonds = call.extent[book::kBondAxis];
      is_lost = {call.context.allocate<int8_t>(call.batch * bonds), bonds};
      poison(call.context, is_lost, call.batch);
    }
  }

  void fill(const Call& call) const {
    if (is_lost) for_each<1>(call.context, {call.batch, is_lost.batch_stride, 1}, *this);
  }

  TENSORAD_INLINE void operator()(int64_t row, int64_t bond, int /*count*/) const {
    if (is_lost.row(row).data[bond] == 0) return;
    for (int column = 0; column < columns; ++column)
      table.row(row).set((bond * columns) + column, T(kNaN<T>));
  }
};

template <template <class> class Discounting>
struct Risk {
  template <class S>
  struct Value {
    using N = Lanes<S>;
    using T = Element<S>;
    static constexpr int kMinBlocks = Discounting<S>::kByFlow ? 0 : 6;

    QuotedBook<S, Discounting> operands;
    Sink<T> table;
    int knots, columns;
    Sink<int8_t> is_lost;

    static void launch(const Call& call) {
      const LostRows<T> lost(call, result_sink<S>(call, 0),
                             static_cast<int>(call.extent[book::kColumnAxis]));
      const Value kernel{QuotedBook<S, Discounting>(call), lost.table,
                         static_cast<int>(call.extent[book::kKnotAxis]), lost.columns,
                         lost.is_lost};
      for_each<kWidth<S>>(call.context, kernel.operands.book.work(call), kernel,
                          RowSums<S>::shared_bytes(kernel.columns));
      lost.fill(call);
    }

    TENSORAD_INLINE void operator()(int64_t row, int64_t first, int /*count*/) const {
      QuotedBonds<S, Discounting> own(operands, row, first);
      const RowSums<S> rows(table.row(row).data, own.bonds.index, columns);
      SegmentSums<S> by_knot;
      const auto leave = [&](int i) {
        by_knot.flush(i, own.discounting.cursor(), [&](int knot, double sum) {
          rows.add(i, book::kFirstKeyRate + knot, sum * kBasisPoint);
        });
      };
      const Sensitivities<N> sums = sensitivities(own, leave, [&](const N& loss, const N& blend) {
        by_knot.add(loss * (T(1) - blend), loss * blend);
      });
      const N per_price = one_or_nan<S>(primal(sums.price) != Values<S>()) / sums.price;
      const N measures[] = {sums.price, sums.slope * T(kBasisPoint), sums.slope * per_price,
                            sums.curvature * per_price};
      for (int i = 0; i < kWidth<S>; ++i) {
        leave(i);
        TENSORAD_UNROLL
        for (int column = 0; column < book::kFirstKeyRate; ++column) {
          rows.add(i, column, highest(lane(measures[column], i)));
        }
        if (std::isnan(lane(primal(sums.price), i)))
          rows.fill(i, book::kFirstKeyRate + knots, kNaN<T>);
      }
      rows.finish();
      own.bonds.scatter(is_lost, row, Values<S>());
    }
  };

  template <class S>
  struct Backward : BookBackward<S, Discounting> {
    using Base = BookBackward<S, Discounting>;
    using N = Lanes<S>;
    Cotangents<S> cotangents;

    static void launch(const Call& call) {
      const auto source = Source<Element<S>>::of(call.cotangents[0]);
      Base::run(call, Backward{Base(call), {source, call.extent[book::kColumnAxis]}});
    }

    template <class Bins>
    TENSORAD_INLINE void operator()(int64_t row, int64_t first, int /*count*/,
                                    const Bins& bins) const {
      QuotedBonds<S, Discounting> own(this->operands, row, first);
      const Cotangents<S> table{cotangents.source.row(row), cotangents.columns};
      const auto read = [&](int column) {
        return N(
            from_lanes<Element<S>>([&](int i) { return table.at(own.bonds.index[i], column); }));
      };
      Sensitivities<N> g{read(book::kDirtyPrice), read(book::kDv01) * Element<S>(kBasisPoint), N()};
      const N by_duration = read(book::kDuration);
      const N by_convexity = read(book::kConvexity);
      const Conditions<S> divides = nonzero(by_duration) || nonzero(by_convexity);
      if (team_any(divides)) {  // the two ratios need their terms, and so a pass of their own
        const auto sums = sensitivities(own, [](int /*lane*/) {}, [](const N&, const N&) {});
        const N weighted = (by_duration * sums.slope) + (by_convexity * sums.curvature);
        g.price -= keep(divides, weighted / sums.price / sums.price);
        g.slope += keep(divides, by_duration / sums.price);
        g.curvature = keep(divides, by_convexity / sums.price);
      }
      const RiskWeight<S, Discounting> weight{own, g, table, this->gradients.curve.count};
      const N d_spread = this->gradients.sweep(row, own, own.quote, weight, weight.live(), bins);
      own.bonds.scatter(this->gradients.d_quotes, row, d_spread);
    }
  };

  static void run(const Call& call) { dispatch<Value, Backward>(call); }
};

}  // namespace

void bond_risk(const Call& call) { dispatch_on_curve<Risk>(call); }

}  // namespace tensorad::TENSORAD_TARGET
