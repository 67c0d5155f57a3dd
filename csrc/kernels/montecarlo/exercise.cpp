// When each path of a Bermudan is exercised, by Longstaff and Schwartz's regression.
//
// Going back from the last date, one kernel a date applies the rule that was fitted for the date
// after, and sums the normal equations for its own over the paths in the money. Its last thread
// solves them, so the host never waits. A lane owns a path. Where processes share the paths, a call
// does one date and gives its sums back, and the next call starts by solving their total.
//
// Three things keep the rule's noise down. A path's cash is hedged with the underlying while it is
// in the money, which leaves its mean. Cash and features are divided by 1 + |moneyness|, so that no
// far path rules the fit. And a convex payoff is never exercised for less than its next forward's.
#include "core/launch.h"
#include "core/quick_math.h"
#include "kernels/montecarlo/operands.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

// With one factor a, the features are its powers up to the fourth. A second factor b is the
// variance, or the runner-up among the assets, and c is the third asset.
template <class T, int kFeatures>
struct Regression {
  using Scalar = T;
  using V = Lanes<T>;
  static constexpr int kProducts = kFeatures * (kFeatures + 1) / 2;
  static constexpr int kSums = kProducts + kFeatures;

  Source<T> spots, variances, discounts, strikes, weights, dividend_discounts;
  Sink<int32_t> exercise;
  T* values;             // each path's hedged cash, discounted to time 0
  double* coefficients;  // of the latest rule
  int64_t paths;
  int assets, last;
  mc::Payoff kind;
  T sign;
  bool pays_dividends;
  int point = 0;  // that is fitted; point 0 is time 0
  Source<T> later_values{};
  Source<double> later_sums{};
  Sink<double> shared_sums{};  // of a call that does one date

  static void launch(const Call& call) {
    const auto input = [&](int position) { return Source<T>::of(call.inputs[position]); };
    const int64_t paths = call.extent[exercise::kPathAxis];
    const auto cash = Sink<T>::of(call.results[exercise::kCash]);
    Regression kernel{input(exercise::kSpots),
                      input(exercise::kVariances),
                      input(exercise::kDiscounts),
                      input(exercise::kStrike),
                      input(exercise::kWeights),
                      input(exercise::kDividendDiscounts),
                      Sink<int32_t>::of(call.results[0]),
                      cash ? cash.data : call.context.allocate<T>(call.batch * paths),
                      call.context.allocate<double>(call.batch * kFeatures),
                      paths,
                      static_cast<int>(call.extent[exercise::kAssetAxis]),
                      static_cast<int>(call.extent[exercise::kDateAxis] - 1),
                      static_cast<mc::Payoff>(call.options[exercise::kPayoff]),
                      call.options[exercise::kIsCall] != 0 ? T(1) : T(-1),
                      call.inputs[exercise::kDividendDiscounts].present};
    if (cash) {
      kernel.launch_step(call);
      return;
    }
    kernel.later_values = {kernel.values, paths, true};
    Context context = call.context;
    ReusedWorkspace reused(context);
    for (kernel.point = kernel.last - 1; kernel.point >= 0; --kernel.point) {
      sum_fixed<kWidth<T>>(context, {call.batch, paths, kSums / 2}, kernel);
    }
  }

  // An item is a contract.
  struct SolveLater {
    Regression kernel;

    TENSORAD_INLINE void operator()(int64_t contract, int64_t /*item*/, int /*count*/) const {
      double totals[kSums];
      TENSORAD_UNROLL
      for (int i = 0; i < kSums; ++i) totals[i] = kernel.later_sums.row(contract)[i];
      kernel.solve(contract, totals);
    }
  };

  void launch_step(const Call& call) {
    point = static_cast<int>(call.options[exercise::kPoint]);
    later_values = Source<T>::of(call.inputs[exercise::kLaterCash]);
    later_sums = Source<double>::of(call.inputs[exercise::kLaterSums]);
    shared_sums = Sink<double>::of(call.results[exercise::kNormalEquations]);
    for_each<1>(call.context, {call.batch, 1, kSums}, SolveLater{*this});
    sum_fixed<kWidth<T>>(call.context, {call.batch, paths, kSums / 2}, *this);
  }

  // Each date's partial sums are the same size, and the stream is done with one before the next.
  struct ReusedWorkspace {
    Context lender;
    void* memory = nullptr;

    explicit ReusedWorkspace(Context& context) : lender(context) {
      context.owner = this;
      context.workspace = [](void* owner, size_t bytes) {
        auto* self = static_cast<ReusedWorkspace*>(owner);
        if (self->memory == nullptr)
          self->memory = self->lender.workspace(self->lender.owner, bytes);
        return self->memory;
      };
      if (lender.interrupted == nullptr) return;
      context.interrupted = [](void* owner) {
        const Context& own = static_cast<ReusedWorkspace*>(owner)->lender;
        return own.interrupted(own.owner);
      };
    }
  };

  static constexpr int kRanked = kFeatures > 5 ? 3 : 1;  // assets that the features tell apart

  // Money is discounted to time 0.
  struct View {
    V cash;                // on exercise
    V expected, realised;  // at the next date: the value of the assets that make the underlying now
    V scale;
    Wide<T> features[kFeatures];
  };

  [[nodiscard]] TENSORAD_INLINE View view(int64_t contract, int at, int64_t first,
                                          int count) const {
    const Source<T> own = spots.row(contract);
    const Source<T> kept = dividend_discounts.row(contract);
    const T strike = strikes.row(contract)[0];
    const T side = kind == mc::kWorstOf ? -1 : 1;
    const bool is_basket = kind == mc::kBasket;
    const int after = smaller(at + 1, last);
    V ranked[3] = {-kInfinity<T>, -kInfinity<T>, -kInfinity<T>};
    V basket{};
    T size = 0;
    View result{};
    for (int a = 0; a < assets; ++a) {
      const auto place = [&](int date) { return (int64_t{date} * assets) + a; };
      const T weight = is_basket ? weights.row(contract)[a] : 1;
      V spot = own.load((place(at) * paths) + first, count) * weight;
      const V expected = spot * (pays_dividends ? kept[place(after)] / kept[place(at)] : 1);
      const V realised = own.load((place(after) * paths) + first, count) * weight;
      const Conditions<T> leads = spot * side > ranked[0];
      result.expected =
          is_basket ? result.expected + expected : select(leads, expected, result.expected);
      result.realised =
          is_basket ? result.realised + realised : select(leads, realised, result.realised);
      basket += spot;
      size += abs(weight * own[a * paths]);
      spot *= side;
      TENSORAD_UNROLL
      for (int rank = 0; rank < kRanked; ++rank) {
        const Conditions<T> ahead = spot > ranked[rank];
        const V behind = select(ahead, ranked[rank], spot);
        ranked[rank] = select(ahead, spot, ranked[rank]);
        spot = behind;
      }
    }
    const V moneyness = (is_basket ? basket : ranked[0] * side) - strike;
    const V gain = positive_part(moneyness * sign);
    const T discount = discounts.row(contract)[at];
    result.cash = (kind == mc::kDigital ? keep(gain > V(), V(T(1))) : gain) * discount;
    result.expected *= discount;
    result.realised *= discounts.row(contract)[after];

    const T unit = 1 / (is_basket ? size : size / static_cast<T>(assets));
    result.scale = quick_inverse(abs(moneyness * unit) + T(1));
    const Wide<T> a = convert<double>(moneyness * unit * result.scale);
    Wide<T>* f = result.features;
    f[0] = 1.0;
    f[1] = a;
    f[2] = a * a;
    f[3] = f[2] * a;
    f[4] = f[3] * a;
    if constexpr (kFeatures > 5) {
      const auto follower = [&](int rank) {
        const V x = is_basket ? ranked[rank - 1] : (ranked[rank] * side) - strike;
        return bounded(x * unit, result.scale);
      };
      const Wide<T> b =
          assets > 1
              ? follower(1)
              : convert<double>(sqrt(variances.row(contract).load((at * paths) + first, count)));
      mix_in(b, assets > 2 ? follower(2) : a * b * b, f);
    }
    return result;
  }

  // Behind the worst of the assets, the leader's scale does not bound a follower.
  [[nodiscard]] TENSORAD_INLINE Wide<T> bounded(const V& follower, const V& scale) const {
    return convert<double>(follower *
                           (kind == mc::kWorstOf ? quick_inverse(abs(follower) + T(1)) : scale));
  }

  // Two more variables join the powers of the first.
  TENSORAD_INLINE void mix_in(const Wide<T>& b, const Wide<T>& c, Wide<T>* f) const {
    f[4] = b;
    f[5] = b * b;
    f[6] = f[1] * b;
    f[7] = c;
    f[8] = assets > 2 ? f[1] * c : f[2] * b;
    f[9] = assets > 2 ? b * c : f[5] * b;
  }

  [[nodiscard]] TENSORAD_INLINE Conditions<T> is_exercised(int64_t contract, int at,
                                                           const View& then) const {
    Wide<T> continuation{};
    TENSORAD_UNROLL
    for (int i = 0; i < kFeatures; ++i)
      continuation += then.features[i] * coefficients[(contract * kFeatures) + i];
    const Conditions<T> taken =
        then.cash > V() && then.cash * then.scale >= convert<T>(continuation);
    const bool is_convex = kind != mc::kDigital && kind != (sign > 0 ? mc::kWorstOf : mc::kBestOf);
    if (!is_convex) return taken;
    const T paid = strikes.row(contract)[0] * discounts.row(contract)[at + 1];
    const V rounding = (abs(then.expected) + abs(paid)) * (2 * kEpsilon<T>);
    return taken && then.cash > ((then.expected - paid) * sign) + rounding;
  }

  TENSORAD_INLINE void operator()(int64_t contract, int64_t first, int count,
                                  Wide<T> (&sums)[kSums]) const {
    const int next = point + 1;
    const View later = view(contract, next, first, count);
    const Sink<T> own{values + (contract * paths)};
    V value = later.cash;
    Conditions<T> taken = true;
    if (next < last) {
      taken = is_exercised(contract, next, later);
      value = select(taken, later.cash, later_values.row(contract).load(first, count));
    }
    for (int i = 0; i < count; ++i) {
      if (lane(taken, i) || shared_sums)
        exercise.row(contract).set(first + i, lane(taken, i) ? point : -1);
    }
    if (point == 0 && !shared_sums) return;

    const View now = view(contract, point, first, count);
    const Conditions<T> in_the_money = now.cash > V() && first_lanes<T>(count);
    if (kind != mc::kDigital) value -= keep(in_the_money, (now.realised - now.expected) * sign);
    own.store(first, count, value);
    if (!any(in_the_money)) return;
    const Wide<T> counts = convert<double>(keep(in_the_money, V(T(1))));
    const Wide<T> target = convert<double>(value * now.scale);
    TENSORAD_UNROLL
    for (int i = 0; i < kFeatures; ++i) {
      const Wide<T> feature = now.features[i] * counts;
      sums[kProducts + i] += feature * target;
      TENSORAD_UNROLL
      for (int j = 0; j <= i; ++j) sums[(i * (i + 1) / 2) + j] += feature * now.features[j];
    }
  }

  TENSORAD_INLINE void finish(int64_t contract, const double* totals) const {
    if (!shared_sums) {
      solve(contract, totals);
      return;
    }
    TENSORAD_UNROLL
    for (int i = 0; i < exercise::kMostSums; ++i)
      shared_sums.row(contract).set(i, i < kSums ? totals[i] : 0);
  }

  // Gaussian elimination. A feature that the earlier ones already span is left out.
  TENSORAD_INLINE void solve(int64_t contract, const double* totals) const {
    double matrix[kSums];
    TENSORAD_UNROLL
    for (int i = 0; i < kSums; ++i) matrix[i] = totals[i];
    const auto at = [&](int i, int j) -> double& { return matrix[(i * (i + 1) / 2) + j]; };
    // The right-hand side follows the triangle as its last row.
    TENSORAD_UNROLL
    for (int k = 0; k < kFeatures; ++k) {
      const double inverse = at(k, k) > 1e-10 * totals[(k * (k + 1) / 2) + k] ? 1 / at(k, k) : 0;
      TENSORAD_UNROLL
      for (int i = kFeatures; i > k; --i) {
        const double ratio = at(i, k) * inverse;
        TENSORAD_UNROLL
        for (int j = k + 1; j < kFeatures; ++j) {
          if (j <= i) at(i, j) -= ratio * at(j, k);
        }
        at(i, k) = ratio;
      }
    }
    TENSORAD_UNROLL
    for (int k = kFeatures - 1; k >= 0; --k) {
      TENSORAD_UNROLL
      for (int i = k + 1; i < kFeatures; ++i) at(kFeatures, k) -= at(i, k) * at(kFeatures, i);
      coefficients[(contract * kFeatures) + k] = at(kFeatures, k);
    }
  }
};

}  // namespace

void mc_exercise(const Call& call) {
  with_precision(call, [&]<class T>(Number<T>) {
    if (call.extent[exercise::kAssetAxis] > 1 || call.inputs[exercise::kVariances].present) {
      Regression<T, 10>::launch(call);
    } else {
      Regression<T, 5>::launch(call);
    }
  });
}

}  // namespace tensorad::TENSORAD_TARGET
