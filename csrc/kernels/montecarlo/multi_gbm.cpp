// Prices and paths of several assets. A lane owns a path. Log spots are sums, so the sweep back
// needs no checkpoints: it draws each step again and subtracts it.
#include "kernels/montecarlo/multi_gbm.h"

#include "kernels/montecarlo/calls.h"
#include "kernels/montecarlo/multi_final.h"
#include "kernels/montecarlo/recorder.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

// With kFew, there are at most kBlockDraws assets, and the GPU keeps everything in registers.
template <class S, bool kFew, bool kRecords, bool kGradient>
struct MultiKernel {
  using T = Element<S>;
  using N = Lanes<S>;
  using V = Values<S>;
  using Model = MultiGbm<S>;
  static constexpr int kMost = kFew ? kBlockDraws : mc::kMaxAssets;
  static constexpr int kFirstOfPayoff = Model::kLastInput + 1;

  Setup<S, Model> setup;
  PathArray<S> spots;
  Source<int32_t> exercise;
  MultiRules<T> rules;
  bool early;

  static const double* launch(const Call& call, const Setup<S, Model>& setup) {
    const int64_t sums =
        kGradient && !kFew ? triangle(setup.model.count) * kTeamThreads * sizeof(N) : 0;
    const View& exercise = call.inputs[kFirstOfPayoff + mc::kExercise];
    const MultiKernel kernel{setup, PathArray<S>(call, mc::kSpotPaths),
                             Source<int32_t>::of(exercise), MultiRules<T>(call), exercise.present};
    return sum_by_teams<S>(call.context, setup.sampling.work(call, kGradient ? 12 : 4),
                           {setup.total_count(), setup.sampling.scratch_bytes() + sums, 0}, kernel);
  }

  // Apart from Walk: on the GPU, an array that a loop indexes takes its whole object out of
  // registers.
  struct Arrays {
    V draws[divide_up(kMost, kBlockDraws) * kBlockDraws];
    N log_spots[kMost];  // settle() leaves the spots themselves here
    N by_log_spots[kMost];
  };

  class Walk;

  TENSORAD_INLINE void operator()(int64_t contract, int64_t first, int /*count*/,
                                  const Team& team) const {
    const Sampler<T> sampler(setup.sampling, contract, first, team.scratch);
    const V weight = keep(sampler.live(), V(T(1) / static_cast<T>(setup.sampling.mirrors)));
    V cash{};
    for (int mirror = 0; mirror < setup.sampling.mirrors; ++mirror) {
      Arrays arrays;
      cash += Walk(*this, sampler, team, contract, mirror, arrays).run(weight);
    }
    if constexpr (!kRecords || kGradient) setup.add_cash(team, cash);
  }
};

template <class S, bool kFew, bool kRecords, bool kGradient>
class MultiKernel<S, kFew, kRecords, kGradient>::Walk {
 public:
  TENSORAD_INLINE Walk(const MultiKernel& kernel, const Sampler<T>& sampler, const Team& team,
                       int64_t contract, int mirror, Arrays& arrays)
      : kernel_(kernel),
        setup_(kernel.setup),
        sampler_(sampler),
        team_(team),
        terms_(setup_.terms[contract]),
        rows_(setup_.rows + (contract * setup_.row_count())),
        assets_(setup_.model.assets + (contract * setup_.model.count)),
        loadings_(setup_.model.loadings + (contract * triangle(setup_.model.count))),
        spots_(kernel.spots.own(sampler, contract, mirror)),
        count_(setup_.model.count),

        mirror_(mirror),
        steps_paid_(static_cast<T>(setup_.parameters.steps)),
        draws_(arrays.draws),
        log_spots_(arrays.log_spots),
        by_log_spots_(arrays.by_log_spots) {
    each([&](int a) { by_log_spots_[a] = N(); });
    if (kRecords || !kernel.early) return;
    steps_paid_ = from_lanes<T>([&](int i) {
      const int64_t path = sampler.path(i, mirror);
      const int date = path < 0 ? 0 : kernel.exercise.row(contract)[path];
      return date >= 0 && date < setup_.parameters.dates
                 ? static_cast<T>((date + 1) * setup_.parameters.substeps)
                 : T(kNaN<T>);
    });
  }

  // The path's weighted cash, or for a simulation the size of its cotangents.
  TENSORAD_INLINE V run(const V& weight) {
    each([&](int a) { log_spots_[a] = splat(assets_[a].start); });
    if constexpr (kRecords && !kGradient) write(0);
    N interest{};
    for (int step = 0; step < setup_.parameters.steps; ++step) {
      draw(step);
      const Conditions<S> running = runs(step);
      each([&](int a) { log_spots_[a] += keep(running, rise(step, a, shock(a))); });
      interest += keep(running, coefficient(step, kStepInterest));
      if constexpr (kRecords && !kGradient) {
        if (const int point = setup_.parameters.point_after(step); point > 0) write(point);
      }
    }
    V cash{};
    if constexpr (!kRecords) cash = settle(interest, weight);
    if constexpr (kGradient) sweep_back(cash);
    return cash + seen_;
  }

 private:
  template <class Body>
  TENSORAD_INLINE void each(Body body) const {
    for_each_below<kMost, kFew>(count_, body);
  }

  [[nodiscard]] TENSORAD_INLINE N coefficient(int step, int i) const {
    return splat(rows_[setup_.is_uneven ? step : 0].coefficient[i]);
  }
  [[nodiscard]] TENSORAD_INLINE Conditions<S> runs(int step) const {
    return kRecords ? Conditions<S>(true) : V(static_cast<T>(step)) < steps_paid_;
  }

  TENSORAD_INLINE void draw(int step) {
    for (int block = 0; block < (kFew ? 1 : divide_up(count_, kBlockDraws)); ++block) {
      sampler_.across(step, block, mirror_, draws_ + (block * kBlockDraws));
    }
  }

  [[nodiscard]] TENSORAD_INLINE N shock(int a) const {
    N sum{};
    for_each_below<kMost, kFew>(
        a + 1, [&](int b) { sum += splat(loadings_[triangle(a, b)]) * draws_[b]; });
    return sum;
  }

  [[nodiscard]] TENSORAD_INLINE N rise(int step, int a, const N& shock) const {
    return coefficient(step, kStepDrift) +
           (coefficient(step, Model::kLength) * splat(assets_[a].carry)) +
           (coefficient(step, Model::kRootStep) * shock);
  }

  [[nodiscard]] TENSORAD_INLINE N spot(int a) const {
    return exp(log_spots_[a]) * (is_finite(terms_.reference) ? assets_[a].reference : T(kNaN<T>));
  }

  TENSORAD_INLINE void write(int point) const {
    each([&](int a) { spots_.write((int64_t{point} * count_) + a, spot(a)); });
  }

  TENSORAD_INLINE void read(int point) {
    each([&](int a) {
      const V g = spots_.read((int64_t{point} * count_) + a);
      by_log_spots_[a] += keep(g != V(), spot(a) * g);
      seen_ += abs(g);
    });
  }

  // The weighted cash. With kGradient, also its cotangents.
  TENSORAD_INLINE V settle(const N& interest, const V& weight) {
    const MultiRules<T>& rules = kernel_.rules;
    const bool basket = rules.is_basket();
    V underlying{};
    V leader{};
    each([&](int a) {
      log_spots_[a] = spot(a);
      if (basket) {
        underlying += log_spots_[a] * assets_[a].weight;
      } else {
        rules.compete(a, log_spots_[a], underlying, leader);
      }
    });
    const V gain = rules.gain(underlying, terms_.strike);
    const V scale =
        keep(weight != V(), exp(-interest) * weight * one_or_nan<S>(is_finite(steps_paid_)));
    if constexpr (kGradient) {
      const V slope = keep(gain != V(), scale * rules.sign);
      setup_.add_entry(team_, kFirstOfPayoff + mc::kStrike, -slope);
      each([&](int a) {
        const V by_weight = log_spots_[a] * slope;
        if (basket) setup_.add_entry(team_, kFirstOfPayoff + mc::kWeights, by_weight, a);
        by_log_spots_[a] = basket ? by_weight * assets_[a].weight
                                  : keep(leader == V(static_cast<T>(a)), by_weight);
      });
    }
    return keep(weight != V(), gain * scale);
  }

  TENSORAD_INLINE void sweep_back(const V& cash) {
    N own_sums[kFew ? triangle(kMost) : 1];
    N* const scratch =
        reinterpret_cast<N*>(team_.scratch + setup_.sampling.scratch_bytes()) + team_rank(0);
    const auto by_loading = [&](int a, int b) -> N& {
      return kFew ? own_sums[triangle(a, b)] : scratch[int64_t{triangle(a, b)} * kTeamThreads];
    };
    const auto each_loading = [&](int a, auto body) { for_each_below<kMost, kFew>(a + 1, body); };
    each([&](int a) { each_loading(a, [&](int b) { by_loading(a, b) = N(); }); });
    N by_carry[kMost] = {};
    N by[Model::kCoefficients] = {};
    for (int step = setup_.parameters.steps - 1; step >= 0; --step) {
      if (step + 1 < setup_.parameters.steps) draw(step);
      if (const int point = setup_.parameters.point_after(step); kRecords && point > 0) read(point);
      const Conditions<S> running = runs(step);
      by[kStepInterest] -= N(keep(running, cash));
      each([&](int a) {
        const N own = keep(running, by_log_spots_[a]);
        const N own_shock = shock(a);
        by[kStepDrift] += own;
        by[Model::kLength] += own * splat(assets_[a].carry);
        by[Model::kRootStep] += own * own_shock;
        by_carry[a] += own * coefficient(step, Model::kLength);
        const N by_shock = own * coefficient(step, Model::kRootStep);
        each_loading(a, [&](int b) { by_loading(a, b) += by_shock * draws_[b]; });
        if constexpr (kRecords) log_spots_[a] -= rise(step, a, own_shock);
      });
      if (setup_.bins_by_step) setup_.flush_step(team_, step, by);
    }
    if (!setup_.bins_by_step && (setup_.wanted & Setup<S, Model>::kInputsOfSteps) != 0)
      setup_.flush_step(team_, 0, by);
    if constexpr (kRecords) {
      each([&](int a) { log_spots_[a] = splat(assets_[a].start); });
      read(0);
    }
    each([&](int a) {
      setup_.add_entry(team_, mc::kSpot, by_log_spots_[a] * splat(assets_[a].inverse_spot), a);
      setup_.add_entry(team_, mc::kDividend, -by_carry[a], a);
      each_loading(a, [&](int b) {
        const N total = by_loading(a, b) - (by_carry[a] * splat(loadings_[triangle(a, b)]));
        setup_.add_entry(team_, mc::kLoadings, total, (a * count_) + b);
      });
    });
  }

  const MultiKernel& kernel_;
  const Setup<S, Model>& setup_;
  const Sampler<T>& sampler_;
  const Team& team_;
  const ContractTerms<S>& terms_;
  const typename Setup<S, Model>::Row* rows_;
  const typename Model::Asset* assets_;
  const S* loadings_;
  typename PathArray<S>::Own spots_;
  int count_, mirror_;
  V steps_paid_;  // how many steps come before the payment
  V seen_{};
  V* draws_;
  N* log_spots_;
  N* by_log_spots_;
};

struct MultiAsset {
  template <class S>
  static const double* price(const Call& call, const Setup<S, MultiGbm<S>>& setup) {
    if (setup.parameters.steps == 1 && !call.inputs[mc::kLoadings + 1 + mc::kExercise].present)
      return setup.wanted != 0 ? in_one_step<true>(call, setup) : in_one_step<false>(call, setup);
    return setup.wanted != 0 ? run<false, true>(call, setup) : run<false, false>(call, setup);
  }

  template <class S>
  static void simulate(const Call& call, const Setup<S, MultiGbm<S>>& setup) {
    run<true, false>(call, setup);
  }

  template <class S>
  static const double* pull_back(const Call& call, const Setup<S, MultiGbm<S>>& setup) {
    return run<true, true>(call, setup);
  }

 private:
  // On the GPU, float32 has a kernel for each small number of assets.
  template <bool kGradient, int kAssets = kBlockDraws, class T>
  static const double* in_one_step(const Call& call, const Setup<T, MultiGbm<T>>& setup) {
    if constexpr (kTeamThreads > 1 && std::same_as<T, float> && kAssets > 1) {
      const bool fits =
          setup.model.count == kAssets && setup.sampling.mirrors == 1 && !setup.sampling.is_sobol();
      return fits ? MultiFinalKernel<T, kAssets, kGradient>::launch(call, setup)
                  : in_one_step<kGradient, kAssets - 1>(call, setup);
    } else {
      return MultiFinalKernel<T, 0, kGradient>::launch(call, setup);
    }
  }

  template <bool kRecords, bool kGradient, class S>
  static const double* run(const Call& call, const Setup<S, MultiGbm<S>>& setup) {
    if constexpr (kTeamThreads > 1 && kDepth<S> == 0) {
      if (setup.model.count <= kBlockDraws)
        return MultiKernel<S, true, kRecords, kGradient>::launch(call, setup);
    }
    return MultiKernel<S, false, kRecords, kGradient>::launch(call, setup);
  }
};

}  // namespace

void mc_multi_gbm_price(const Call& call) { run_price<MultiGbm, MultiAsset, 1>(call); }
void mc_multi_gbm_simulate(const Call& call) { Simulation<MultiGbm, MultiAsset>::run<2>(call); }

}  // namespace tensorad::TENSORAD_TARGET
