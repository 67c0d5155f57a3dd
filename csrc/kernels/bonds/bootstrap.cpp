// Zero rates from par yields. A team solves one curve, knot after knot, and shares out the coupons
// of each par bond. The arithmetic is float64 whatever the operands are.
#include "core/launch.h"
#include "core/root.h"
#include "kernels/bonds/curve.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

constexpr double kMaxTenor = 1000;  // years; it bounds the loop over coupons
constexpr double kMaxParYield = 1;  // anything larger is taken for a percentage

// Quotes as numbers of type D. If D is one level deeper than S, it is the derivative by `seeded`.
template <class D, class S>
struct Quotes {
  Source<S> source;
  int64_t seeded;

  TENSORAD_INLINE D operator[](int k) const {
    if constexpr (kDepth<D> == kDepth<S>) {
      return source[k];
    } else {
      return D::variable(source[k], k == seeded ? 0 : -1);
    }
  }
};

// The rates solved so far, and a trial value for the next.
template <class D>
struct TrialRates {
  const D* solved;
  int next;
  D trial;

  TENSORAD_INLINE D operator[](int k) const { return k == next ? trial : solved[k]; }
};

template <class D, class S>
struct ParCurve {
  Quotes<D, S> tenors;
  Quotes<D, S> yields;
  int count;
  Interpolation interpolation;
  double frequency;

  [[nodiscard]] TENSORAD_INLINE bool valid() const {
    bool good = true;
    for (int k = 0; k < count; ++k) {
      const double tenor = primal(tenors[k]);
      good = good && tenor > (k == 0 ? 0 : primal(tenors[k - 1])) && tenor <= kMaxTenor &&
             abs(primal(yields[k])) <= kMaxParYield;
    }
    return good;
  }

  // Par bond k per unit face, and the slope by its own knot's rate. Coupon j falls j periods before
  // the tenor and accrues for one period, or since time 0 if that is shorter.
  [[nodiscard]] TENSORAD_INLINE Valuation<D> value(const TrialRates<D>& rates) const {
    using N = Lanes<D>;
    using V = Lanes<double>;
    const int k = rates.next;
    const D tenor = tenors[k];
    const double previous = k == 0 ? 0 : primal(tenors[k - 1]);
    const int coupons = static_cast<int>(std::ceil(primal(tenor) * frequency));

    N value{};
    V slope{};
    V gross{};
    for (int first = 0; first < coupons; first += kTeamThreads * kWidth<D>) {
      const V j = from_lanes<double>([&](int i) { return first + team_rank(i); });
      const auto exists = j < static_cast<double>(coupons);
      const N t = splat(tenor) - (keep(exists, j) / frequency);
      const N accrual = select(j == static_cast<double>(coupons - 1), t, N(1 / frequency));
      const N amount = (splat(yields[k]) * accrual) + keep(j == V(), V(1.0));
      Segment<N> segments;
      for (int i = 0; i < kWidth<D>; ++i) {
        const int index =
            count_up_to(lane(primal(t), i), k, [&](int j) { return primal(tenors[j]); });
        set_lane(segments, i, make_segment<D>(tenors, rates, k + 1, index, interpolation));
      }
      const CurvePoint<N> point = segments.at(t, interpolation);
      const N pv = keep(exists, amount * exp(-point.rate * t));
      const V own_share = k == 0 ? V(1.0) : keep(primal(t) >= previous, primal(point.blend));
      value += pv;
      slope -= primal(pv) * primal(t) * own_share;
      gross += abs(primal(pv));
    }
    return {team_sum<D>(value), team_sum<double>(slope), team_sum<double>(gross)};
  }

  // Fills `rates`. Plain numbers are solved for; dual ones start from the `saved` solution.
  // Returns false if the quotes are bad or some knot has no solution.
  TENSORAD_INLINE bool solve(D* rates, const Source<Element<S>>& saved) const {
    if (!valid()) return false;
    for (int k = 0; k < count; ++k) {
      D rate;
      if constexpr (kDepth<D> == 0) {
        const auto evaluate = [&](double trial) { return value({rates, k, trial}); };
        rate = find_root(evaluate, 1.0, yields[k], true).x;
      } else {
        const auto newton_step = [&](const D& trial) {
          const Valuation<D> at = value({rates, k, trial});
          return (at.value - 1.0) / at.slope;
        };
        rate = differentiate_root<D>(newton_step, static_cast<double>(saved[k]), 1.0);
      }
      if (!is_finite(primal(rate))) return false;
      if (team_rank(0) == 0) rates[k] = rate;
      team_sync();
    }
    return true;
  }
};

template <class S>
struct ParCurves {
  Source<S> tenors;
  Source<S> yields;
  Source<Element<S>> saved;
  int count;
  Interpolation interpolation;
  double frequency;

  explicit ParCurves(const Call& call)
      : tenors(input_source<S>(call, curve::kKnots)),
        yields(input_source<S>(call, curve::kQuotes)),
        saved(Source<Element<S>>::of(call.saved[0])),
        count(static_cast<int>(call.extent[curve::kKnotAxis])),
        interpolation(static_cast<Interpolation>(call.options[curve::kInterpolation])),
        frequency(static_cast<double>(call.options[curve::kFrequency])) {}

  [[nodiscard]] int64_t cost() const { return int64_t{count} * 256; }

  // `seeded` counts through the par yields and then the tenors.
  template <class D>
  TENSORAD_INLINE bool solve(int64_t row, int64_t seeded, D* rates) const {
    const ParCurve<D, S> par{{tenors.row(row), seeded - count},
                             {yields.row(row), seeded},
                             count,
                             interpolation,
                             frequency};
    return par.solve(rates, saved.row(row));
  }
};

template <class S>
struct Bootstrap {
  ParCurves<S> curves;
  Sink<Element<S>> zero_rates;

  static void launch(const Call& call) {
    const ParCurves<S> curves(call);
    for_each_team<Double<S>>(call.context, call.batch, curves.cost(), curves.count,
                             Bootstrap{curves, result_sink<S>(call, 0)});
  }

  TENSORAD_INLINE void operator()(int64_t row, Double<S>* rates) const {
    const bool solved = curves.solve(row, -1, rates);
    if (team_rank(0) != 0) return;
    for (int k = 0; k < curves.count; ++k) {
      zero_rates.row(row).set(k, solved ? highest(rates[k]) : kNaN<double>);
    }
  }
};

// A curve has few quotes, so each gets a team that carries its tangent through the whole curve and
// contracts the result with the cotangent.
template <class S>
struct BootstrapBackward {
  using D = Dual<Double<S>>;

  ParCurves<S> curves;
  Source<Element<S>> cotangent;
  Sink<Element<S>> d_tenors, d_yields;
  int first_quote, quotes;

  static void launch(const Call& call) {
    const ParCurves<S> curves(call);
    const auto d_tenors = result_sink<S>(call, curve::kKnots);
    const auto d_yields = result_sink<S>(call, curve::kQuotes);
    const int first_quote = d_yields ? 0 : curves.count;
    const int quotes = (d_tenors ? 2 * curves.count : curves.count) - first_quote;
    for_each_team<D>(call.context, call.batch * quotes, curves.cost(), curves.count,
                     BootstrapBackward{curves, Source<Element<S>>::of(call.cotangents[0]), d_tenors,
                                       d_yields, first_quote, quotes});
  }

  TENSORAD_INLINE void operator()(int64_t task, D* rates) const {
    const int64_t row = task / quotes;
    const int64_t quote = first_quote + (task % quotes);
    const bool solved = curves.solve(row, quote, rates);
    if (team_rank(0) != 0) return;
    double total = 0;
    for (int k = 0; k < curves.count; ++k) {
      const double g = cotangent.row(row)[k];
      if (g != 0) total += g * (solved ? highest(rates[k]) : kNaN<double>);
    }
    if (quote < curves.count) {
      d_yields.row(row).set(quote, total);
    } else {
      d_tenors.row(row).set(quote - curves.count, total);
    }
  }
};

}  // namespace

void bootstrap_par_yields(const Call& call) { dispatch<Bootstrap, BootstrapBackward>(call); }

}  // namespace tensorad::TENSORAD_TARGET
