// Prices and paths under GBM. The commonest contracts have a loop of their own,
// which gives the same estimate as the general one from gbm_summaries.h.
#include "kernels/montecarlo/gbm.h"

#include "kernels/montecarlo/gbm_summaries.h"
#include "kernels/montecarlo/single_asset.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

enum Direction : uint8_t {
  kByMean,
  kByDeviation,
  kByLevel,
  kByStart,
  kByInterest,
  kByStrike,
  kByRebate,
  kDirectionCount
};

// A lane owns a path.
template <class T, template <class, bool> class Summary, bool kTangents>
struct ForwardKernel {
  using Scalar = T;
  using V = Lanes<T>;
  using X = std::conditional_t<kTangents, Dual<V, kDirectionCount>, V>;
  using Own = Summary<T, kTangents>;
  static constexpr int kSums = kFirstEntryBin + (kTangents ? kDirectionCount : 0);
  static constexpr int kMinBlocks = sizeof(T) == 4 ? 6 : 0;

  Setup<T, Gbm<T>> setup;
  PayoffRules<T> rules;
  double* totals;

  TENSORAD_INLINE static X variable(T value, [[maybe_unused]] Direction direction) {
    if constexpr (kTangents) {
      return X::variable(value, direction);
    } else {
      return value;
    }
  }

  // Returns the sum of the draws.
  TENSORAD_INLINE V walk(const PseudoRandom<T>& random, Own& summary) const {
    constexpr int kBlocksPerRun = 64;
    V w{};
    T n = 0;
    if constexpr (Own::kHides) {  // half of the first step's variance
      V unused;
      PseudoRandom<T>::pair(random.block(0), 0, w, unused);
      w *= T(kRootHalf - 1);
    }
    // With a constant `count`, the tests fold away.
    const auto step_block = [&](int index, int count) {
      const auto bits = random.block(index);
      TENSORAD_UNROLL
      for (int i = 0; i < kBlockDraws / 2; ++i) {
        if (2 * i >= count) break;
        V first;
        V second;
        PseudoRandom<T>::pair(bits, i, first, second);
        summary.step(n += 1, w += first);
        if ((2 * i) + 1 < count) summary.step(n += 1, w += second);
      }
    };
    const int whole_blocks = rules.dates / kBlockDraws;
    for (int index = 0; index < whole_blocks;) {
      for (const int end = smaller(index + kBlocksPerRun, whole_blocks); index < end; ++index) {
        step_block(index, kBlockDraws);
      }
      summary.end_run();
    }
    if (rules.dates % kBlockDraws != 0) step_block(whole_blocks, rules.dates % kBlockDraws);
    summary.end_run();
    return w;
  }

  TENSORAD_INLINE void operator()(int64_t contract, int64_t first, int count,
                                  Wide<T> (&sums)[kSums]) const {
    const T* coefficient = setup.rows[contract].coefficient;
    const ContractTerms<T>& terms = setup.terms[contract];
    const T step_deviation = coefficient[Gbm<T>::kDeviation];
    const T step_mean = coefficient[kStepDrift] - (step_deviation * step_deviation / 2);
    Own summary(step_mean, step_deviation, terms.level, rules.side);
    const Sampling<T>& sampling = setup.sampling;
    const int64_t sample = sampling.sample(contract, first);
    const V w = walk(
        {static_cast<uint64_t>(sampling.seeds.row(contract)[0]), sample, sampling.parts}, summary);
    // Only the last item of a part can be past the end.
    if (sample + ((count - 1) * sampling.parts) >= sampling.samples) --count;

    const auto steps = static_cast<T>(rules.dates);
    const X mean = variable(step_mean, kByMean);
    const X deviation = variable(step_deviation, kByDeviation);
    const X start = variable(0, kByStart);
    const X strike = variable(terms.strike, kByStrike);
    const PathState<X> state{
        start + (mean * steps) + (deviation * w),
        variable(coefficient[kStepInterest], kByInterest) * steps, deviation * deviation * T(0.5),
        X(),
        summary.first(mean, deviation, variable(Own::kHides ? 0 : terms.level, kByLevel), start)};
    const X cash = keep(first_lanes<T>(count),
                        Own::kHides ? rules.asian_cash(state, terms.reference, strike)
                                    : rules.barrier_cash(state, terms.reference, strike,
                                                         variable(terms.rebate, kByRebate), 0));
    const Wide<T> wide = convert<double>(primal(cash));
    sums[kCashBin] += wide;
    sums[kSquareBin] += wide * wide;
    if constexpr (kTangents) {
      TENSORAD_UNROLL
      for (int i = 0; i < kDirectionCount; ++i)
        sums[kFirstEntryBin + i] += convert<double>(cash.tangent[i]);
    }
  }

  // Fills the bins that the general loop would.
  TENSORAD_INLINE void finish(int64_t contract, const double* sums) const {
    double* bins = totals + (contract * setup.total_count());
    for (int64_t bin = 0; bin < setup.total_count(); ++bin) bins[bin] = 0;
    bins[kCashBin] = sums[kCashBin];
    bins[kSquareBin] = sums[kSquareBin];
    if constexpr (kTangents) {
      const double* by = sums + kFirstEntryBin;
      const ContractTerms<T>& terms = setup.terms[contract];
      const auto set = [&](int input, double total) {
        if (setup.wants(input)) bins[setup.entry_bin(input)] = total;
      };
      constexpr int kFirst = Setup<T, Gbm<T>>::kFirstOfPayoff;
      set(mc::kSpot, by[kByStart] * terms.inverse_spot);
      set(kFirst + mc::kStrike, by[kByStrike]);
      set(kFirst + mc::kBarrier, Own::kHides ? 0 : by[kByLevel] * terms.inverse_barrier);
      set(kFirst + mc::kRebate, by[kByRebate]);
      double* step = bins + setup.step_bin(0);
      step[kStepDrift] = by[kByMean];
      step[kStepInterest] = by[kByInterest];
      step[Gbm<T>::kDeviation] =
          by[kByDeviation] - (by[kByMean] * setup.rows[contract].coefficient[Gbm<T>::kDeviation]);
    }
  }
};

struct GbmEngine : SingleAsset {
  template <class S>
  static const double* price(const Call& call, const Setup<S, Gbm<S>>& setup) {
    if constexpr (kDepth<S> == 0) {
      const PayoffRules<S> rules(call, mc::kVol + 1);
      const Sampling<S>& sampling = setup.sampling;
      if (!setup.is_uneven && setup.parameters.substeps == 1 && !sampling.is_sobol() &&
          sampling.mirrors == 1) {
        // A payoff on the spot after one step is an Asian with one fixing.
        const bool has_one_fixing = is_final(call, setup) && rules.dates == 1;
        if (rules.kind == mc::kArithmeticAsian || has_one_fixing)
          return forward<ArithmeticSummary>(call, setup, rules);
        if (rules.kind == mc::kGeometricAsian) return forward<GeometricSummary>(call, setup, rules);
        if (rules.kind == mc::kBarrierOption && !rules.discrete &&
            (rules.knocks_in || !rules.has_rebate)) {
          return forward<SurvivalSummary>(call, setup, rules);
        }
      }
    }
    return SingleAsset::price(call, setup);
  }

 private:
  template <template <class, bool> class Summary, class T>
  static const double* forward(const Call& call, const Setup<T, Gbm<T>>& setup,
                               const PayoffRules<T>& rules) {
    auto* totals = call.context.allocate<double>(call.batch * setup.total_count());
    const Work work = setup.sampling.work(call, 2);
    if (setup.wanted != 0) {
      sum_fixed<kWidth<T>>(call.context, work,
                           ForwardKernel<T, Summary, true>{setup, rules, totals});
    } else {
      sum_fixed<kWidth<T>>(call.context, work,
                           ForwardKernel<T, Summary, false>{setup, rules, totals});
    }
    return totals;
  }
};

}  // namespace

void mc_gbm_price(const Call& call) { run_price<Gbm, GbmEngine, 2>(call); }
void mc_gbm_simulate(const Call& call) { Simulation<Gbm, SingleAsset>::run<2>(call); }

}  // namespace tensorad::TENSORAD_TARGET
