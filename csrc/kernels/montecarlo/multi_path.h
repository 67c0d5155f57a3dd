// The path loop of several assets. A lane owns a path. Log spots are sums, so the sweep back needs
// no checkpoints: it takes each step's draws again and subtracts the step.
//
// A Payoff::Path reads the log spots and adds to their cotangents. It has
//   runs(step)                              whether a step comes before the payment
//   start(), reach(point, interest)         at time 0, and on each date
//   settle(interest, weight)                the weighted cash
//   pull_back(point, interest), pull_back_start()
//   by_interest()                           the cotangent of the interest in the sweep's next step
//   cotangents_seen()
#pragma once

#include "kernels/montecarlo/multi_gbm.h"

namespace tensorad::TENSORAD_TARGET {

// With kFew, there are at most kBlockDraws assets, and the GPU keeps everything in registers.
template <bool kFew>
inline constexpr int kMostAssets = kFew ? kBlockDraws : mc::kMaxAssets;

template <class S, bool kFew, class Payoff, bool kGradient>
struct MultiKernel {
  using T = Element<S>;
  using N = Lanes<S>;
  using V = Values<S>;
  using Model = MultiGbm<S>;
  static constexpr int kMost = kMostAssets<kFew>;

  Setup<S, Model> setup;
  Payoff payoff;

  static TeamNeeds needs(const Setup<S, Model>& setup) {
    const int64_t sums =
        kGradient && !kFew ? triangle(setup.model.count) * kTeamThreads * sizeof(N) : 0;
    const int64_t kept = keeps_draws(setup) ? setup.parameters.steps * setup.model.count : 0;
    return {setup.total_count(), setup.sampling.scratch_bytes() + sums, kept * int64_t{sizeof(V)}};
  }

  // Reading draws from the CPU's cache is quicker than making them again.
  TENSORAD_HOST_INLINE static bool keeps_draws(const Setup<S, Model>& setup) {
    constexpr int64_t kMostKept = 4096;
    return kGradient && kTeamThreads == 1 &&
           int64_t{setup.parameters.steps} * setup.model.count <= kMostKept;
  }

  static const double* launch(const Call& call, const Setup<S, Model>& setup) {
    return sum_by_teams<S>(call.context, setup.sampling.work(call, kGradient ? 12 : 4),
                           needs(setup), MultiKernel{setup, Payoff(call)});
  }

  // Apart from Walk: on the GPU, an array that a loop indexes takes its whole object out of
  // registers.
  struct Arrays {
    V draws[divide_up(kMost, kBlockDraws) * kBlockDraws];
    N log_spots[kMost];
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
      cash += Walk(payoff, {setup, sampler, team, contract, mirror, 0}, arrays).run(weight);
    }
    if constexpr (Payoff::kAverages || kGradient) setup.add_cash(team, cash);
  }
};

template <class S, bool kFew, class Payoff, bool kGradient>
class MultiKernel<S, kFew, Payoff, kGradient>::Walk {
 public:
  TENSORAD_INLINE Walk(const Payoff& payoff, const Place<S, Model>& place, Arrays& arrays)
      : setup_(place.setup),
        sampler_(place.sampler),
        team_(place.team),
        count_(Payoff::kAssets > 0 ? Payoff::kAssets : setup_.model.count),
        mirror_(place.mirror),
        rows_(setup_.rows + (place.contract * setup_.row_count())),
        assets_(setup_.model.assets + (place.contract * count_)),
        loadings_(setup_.model.loadings + (place.contract * triangle(count_))),
        draws_(arrays.draws),
        log_spots_(arrays.log_spots),
        by_log_spots_(arrays.by_log_spots),
        payoff_(payoff, place, log_spots_, by_log_spots_) {
    each([&](int a) { by_log_spots_[a] = N(); });
  }

  // The path's weighted cash, or for a simulation the size of its cotangents.
  TENSORAD_INLINE V run(const V& weight) {
    go_to_start();
    payoff_.start();
    N interest{};
    for (int step = 0; step < setup_.parameters.steps; ++step) {
      draw(step);
      if (keeps_draws(setup_)) each([&](int a) { kept_draw(step, a) = draws_[a]; });
      const Conditions<S> running = payoff_.runs(step);
      each([&](int a) { log_spots_[a] += keep(running, rise(step, a, shock(a))); });
      interest += keep(running, coefficient(step, kStepInterest));
      if (const int point = point_after(step); point > 0) payoff_.reach(point, interest);
    }
    const V cash = payoff_.template settle<kGradient>(interest, weight);
    if constexpr (kGradient) sweep_back(interest);
    return cash + payoff_.cotangents_seen();
  }

 private:
  template <class Body>
  TENSORAD_INLINE void each(Body body) const {
    for_each_below<kMost, kFew>(count_, body);
  }

  [[nodiscard]] TENSORAD_INLINE N coefficient(int step, int i) const {
    return splat(rows_[setup_.is_uneven ? step : 0].coefficient[i]);
  }
  [[nodiscard]] TENSORAD_INLINE int point_after(int step) const {
    return Payoff::kReadsDates ? setup_.parameters.point_after(step) : 0;
  }

  TENSORAD_INLINE void go_to_start() {
    each([&](int a) { log_spots_[a] = splat(assets_[a].start); });
  }

  TENSORAD_INLINE void draw(int step) {
    for (int block = 0; block < (kFew ? 1 : divide_up(count_, kBlockDraws)); ++block) {
      sampler_.template across<Payoff::kAverages>(step, block, mirror_,
                                                  draws_ + (block * kBlockDraws));
    }
  }

  [[nodiscard]] TENSORAD_INLINE V& kept_draw(int step, int a) const {
    return reinterpret_cast<V*>(team_.quick)[(step * count_) + a];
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

  TENSORAD_INLINE void sweep_back(N interest) {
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
      if (keeps_draws(setup_)) {
        each([&](int a) { draws_[a] = kept_draw(step, a); });
      } else if (step + 1 < setup_.parameters.steps) {
        draw(step);
      }
      if (const int point = point_after(step); point > 0) payoff_.pull_back(point, interest);
      const Conditions<S> running = payoff_.runs(step);
      by[kStepInterest] += keep(running, payoff_.by_interest());
      each([&](int a) {
        const N own = keep(running, by_log_spots_[a]);
        const N own_shock = shock(a);
        by[kStepDrift] += own;
        by[Model::kLength] += own * splat(assets_[a].carry);
        by[Model::kRootStep] += own * own_shock;
        by_carry[a] += own * coefficient(step, Model::kLength);
        const N by_shock = own * coefficient(step, Model::kRootStep);
        each_loading(a, [&](int b) { by_loading(a, b) += by_shock * draws_[b]; });
        if constexpr (Payoff::kReadsDates) log_spots_[a] -= rise(step, a, own_shock);
      });
      interest -= coefficient(step, kStepInterest);
      if (setup_.bins_by_step) setup_.flush_step(team_, step, by);
    }
    if (!setup_.bins_by_step && (setup_.wanted & Setup<S, Model>::kInputsOfSteps) != 0)
      setup_.flush_step(team_, 0, by);
    if constexpr (Payoff::kReadsDates) go_to_start();
    payoff_.pull_back_start();
    each([&](int a) {
      setup_.add_entry(team_, mc::kSpot, by_log_spots_[a] * splat(assets_[a].inverse_spot), a);
      setup_.add_entry(team_, mc::kDividend, -by_carry[a], a);
      each_loading(a, [&](int b) {
        const N total = by_loading(a, b) - (by_carry[a] * splat(loadings_[triangle(a, b)]));
        setup_.add_entry(team_, mc::kLoadings, total, (a * count_) + b);
      });
    });
  }

  const Setup<S, Model>& setup_;
  const Sampler<T>& sampler_;
  const Team& team_;
  int count_, mirror_;
  const typename Setup<S, Model>::Row* rows_;
  const typename Model::Asset* assets_;
  const S* loadings_;
  V* draws_;
  N* log_spots_;
  N* by_log_spots_;
  typename Payoff::Path payoff_;
};

}  // namespace tensorad::TENSORAD_TARGET
