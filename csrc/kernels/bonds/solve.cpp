// Z-spreads and yields from prices, differentiated by the implicit function theorem.
#include "core/root.h"
#include "kernels/bonds/book_adjoint.h"
#include "kernels/bonds/value_series.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

// Newton's method on the series, with log(v / target) taken as 2 (v - target) / (v + target).
// It needs no safeguards: a lane that it does not settle within the series' reach is left NaN.
template <class T, class Discounting>
TENSORAD_INLINE Root<Lanes<T>> solve_on_series(const Bonds<T>& bonds, Discounting& discounting,
                                               Lanes<T> target) {
  using V = Lanes<T>;
  constexpr int kMaxSteps = 8;
  V x = Discounting::kTypicalQuote;
  const ValueSeries<T> series(bonds, discounting, discounting.terms(x).shift);
  Conditions<T> active = series.bounded();
  Conditions<T> solved = false;
  Settling<V, Conditions<T>> settling;
  V slope{};
  for (int step = 0; step < kMaxSteps && any(active); ++step) {
    const BondTerms<V> terms = discounting.terms(x);
    const Valuation<V> at = terms.apply(series.at(terms.shift));
    const V residual = at.value - target;
    x -= keep(active, 2 * residual * at.value / ((at.value + target) * at.slope));
    slope = select(active, at.slope, slope);
    const Conditions<T> settled = settling.observe(residual, target);
    solved = solved || (active && settled && series.reaches(terms.shift));
    active = active && !settled;
  }
  return {select(solved, x, V(kNaN<T>)), 1 / slope, V(T(kSolved))};
}

// Most bonds are solved on their series, from one pass over the flows. The rest (distressed
// prices, mixed signs, periodic spreads) take a pass for each step of the safeguarded solver.
template <class T, template <class> class Discounting>
TENSORAD_INLINE Root<Lanes<T>> solve(QuotedBonds<T, Discounting>& own) {
  using V = Lanes<T>;
  const V target = own.quote + own.accrued;
  Root<V> quick{kNaN<T>};
  if (own.discounting.parallel()) quick = solve_on_series(own.bonds, own.discounting, target);
  const Conditions<T> done = is_finite(quick.x);
  const Root<V> slow = find_root([&](V quote) { return own.value(quote); }, target,
                                 V(Discounting<T>::kTypicalQuote), own.bonds.present() && !done);
  return {select(done, quick.x, slow.x), select(done, quick.inverse_slope, slow.inverse_slope),
          select(done, quick.status, slow.status)};
}

// The solution that the value kernel saved.
template <class S>
struct SavedRoots {
  using V = Values<S>;
  Source<Element<S>> roots;
  Source<Element<S>> inverse_slopes;

  explicit SavedRoots(const Call& call)
      : roots(Source<Element<S>>::of(call.saved[book::kRoot])),
        inverse_slopes(Source<Element<S>>::of(call.saved[book::kInverseSlope])) {}

  struct Solution {
    Lanes<S> root;  // with its derivatives
    V inverse_slope;
    Conditions<S> solved;
  };

  template <class Own>
  TENSORAD_INLINE Solution read(int64_t row, Own& own) const {
    const V root = own.bonds.gather(roots.row(row));
    const V inverse_slope = own.bonds.gather(inverse_slopes.row(row));
    const auto residual = [&](const Lanes<S>& x) {
      return own.value(x).value - own.accrued - own.quote;
    };
    return {differentiate_root<Lanes<S>>(residual, root, inverse_slope), inverse_slope,
            own.bonds.present() && is_finite(root)};
  }
};

template <template <class> class Discounting>
struct Solver {
  template <class S>
  struct Value {
    static constexpr int kMinBlocks = Discounting<S>::kByFlow ? 0 : 5;
    QuotedBook<S, Discounting> operands;
    SavedRoots<S> saved;
    Sink<Element<S>> roots, inverse_slopes;
    Sink<int32_t> statuses;

    static void launch(const Call& call) {
      const Value kernel{QuotedBook<S, Discounting>(call), SavedRoots<S>(call),
                         scattered_result<Element<S>>(call, book::kRoot),
                         scattered_result<Element<S>>(call, book::kInverseSlope),
                         scattered_result<int32_t>(call, book::kStatus)};
      for_each<kWidth<S>>(call.context, kernel.operands.book.work(call), kernel);
    }

    TENSORAD_INLINE void operator()(int64_t row, int64_t first, int /*count*/) const {
      QuotedBonds<S, Discounting> own(operands, row, first);
      if constexpr (kDepth<S> == 0) {
        const Root<Lanes<S>> root = solve(own);
        own.bonds.scatter(roots, row, root.x);
        own.bonds.scatter(inverse_slopes, row, root.inverse_slope);
        own.bonds.scatter(statuses, row, root.status);
      } else {
        const auto solution = saved.read(row, own);
        own.bonds.scatter(roots, row, keep(solution.solved, solution.root));
      }
    }
  };

  // From value(root, x) = price + accrued: the price gets g / slope, and everything else gets the
  // gradient of the value under the opposite weight.
  template <class S>
  struct Backward : BookBackward<S, Discounting> {
    using Base = BookBackward<S, Discounting>;
    static constexpr int kMinBlocks = Discounting<S>::kByFlow ? 0 : 7;
    SavedRoots<S> saved;
    Source<S> cotangent;

    static void launch(const Call& call) {
      Base::run(call, Backward{Base(call), SavedRoots<S>(call),
                               fixed_source<S>(call.cotangents[book::kRoot])});
    }

    template <class Bins>
    TENSORAD_INLINE void operator()(int64_t row, int64_t first, int /*count*/,
                                    const Bins& bins) const {
      QuotedBonds<S, Discounting> own(this->operands, row, first);
      const Lanes<S> g = own.bonds.gather(cotangent.row(row));
      const auto solution = saved.read(row, own);
      const Conditions<S> live = solution.solved && nonzero(g);
      Lanes<S> d_price;
      if constexpr (kDepth<S> == 0) {
        d_price = keep(live, g * solution.inverse_slope);
      } else {
        d_price = keep(live, g / own.value(solution.root).slope);
      }
      own.bonds.scatter(this->gradients.d_quotes, row, d_price);
      own.bonds.scatter(this->gradients.d_accrued, row, d_price);
      if (!this->gradients.reach_flows()) return;
      this->gradients.sweep(row, own, solution.root, BondWeight<Lanes<S>>{-d_price}, live, bins);
    }
  };

  static void run(const Call& call) { dispatch<Value, Backward>(call); }
};

}  // namespace

void bond_z_spread(const Call& call) { dispatch_on_curve<Solver>(call); }
void bond_yield_from_price(const Call& call) { Solver<YieldDiscounting>::run(call); }

}  // namespace tensorad::TENSORAD_TARGET
