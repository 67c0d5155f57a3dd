// The price of a payoff on several assets after one step. So short a path costs less than totalling
// its derivatives over a team, so a lane takes a run of paths, and keeps their sums until its end.
//
// With g_a the growth of asset a where the payoff moves with it, and otherwise zero, all
// derivatives follow from the sums of g_a and of g_a z_b.
#pragma once

#include "kernels/montecarlo/multi_gbm.h"

namespace tensorad::TENSORAD_TARGET {

// kAssets is their number, for pseudo-random paths without mirrors. With 0 it takes any call.
template <class T, int kAssets, bool kGradient>
struct MultiFinalKernel {
  using V = Lanes<T>;
  using Model = MultiGbm<T>;
  static constexpr int kMost = kAssets > 0 ? kAssets : mc::kMaxAssets;
  static constexpr bool kUnrolled = std::same_as<T, float>;
  static constexpr int kMinBlocks = kAssets > 0 ? 4 : 0;

  Setup<T, Model> setup;
  MultiRules<T> rules;
  int run;
  int64_t stride;  // between a lane's samples

  static const double* launch(const Call& call, const Setup<T, Model>& setup) {
    constexpr int64_t kLongestRun = 256;  // its sums are not widened
    constexpr int64_t kEnoughLanes = int64_t{4096} * kTeamThreads;
    const Work work = setup.sampling.work(call, 4);
    const int64_t rounds = divide_up(work.items, kTeamLanes<T>);
    const int64_t run = smaller(divide_up(work.items, divide_up(kEnoughLanes, work.rows)),
                                smaller(rounds, kLongestRun));
    const int64_t stride = divide_up(rounds, run) * kTeamLanes<T>;
    return sum_by_teams<T>(
        call.context, {work.rows, stride, work.cost * run},
        {setup.total_count(), setup.sampling.scratch_bytes(), 0},
        MultiFinalKernel{setup, MultiRules<T>(call), static_cast<int>(run), stride});
  }

  TENSORAD_INLINE void operator()(int64_t contract, int64_t first, int /*count*/,
                                  const Team& team) const {
    const T* coefficient = setup.rows[contract].coefficient;
    const typename Model::Asset* assets = setup.model.assets + (contract * count());
    const T* loadings = setup.model.loadings + (contract * triangle(count()));
    const T strike = setup.terms[contract].strike;
    const T deviation = coefficient[Model::kRootStep] * T(kLog2E);
    T means[kMost];  // of the logarithms to base 2, as is the deviation
    T sizes[kMost];
    T held_loadings[larger(triangle(kAssets), 1)];
    each(count(), [&](int a) {
      means[a] =
          (coefficient[kStepDrift] + (coefficient[Model::kLength] * assets[a].carry)) * T(kLog2E);
      sizes[a] = assets[a].reference * (rules.is_basket() ? assets[a].weight : 1);
    });
    for_each_below<triangle(kAssets), true>(
        triangle(kAssets), [&](int i) { held_loadings[i] = loadings[i] * deviation; });

    Sums sums;
    Wide<T> gains{};
    Wide<T> squares{};
    Sampler<T, (kAssets > 0)> sampler(setup.sampling, contract, first, team.scratch);
    const int mirrors = kAssets > 0 ? 1 : setup.sampling.mirrors;
    const auto take_sample = [&](bool is_basket) {
      V draws[divide_up(kMost, kBlockDraws) * kBlockDraws];
      for_each_below<divide_up(kMost, kBlockDraws), kUnrolled>(
          static_cast<int>(divide_up(count(), kBlockDraws)),
          [&](int block) { sampler.across(0, block, 0, draws + (block * kBlockDraws)); });
      V gain{};
      for (int mirror = 0; mirror < mirrors; ++mirror) {
        if (mirror > 0) each(count(), [&](int a) { draws[a] = -draws[a]; });
        V growths[kMost];
        grow(draws, kAssets > 0 ? held_loadings : loadings, means, deviation, growths);
        gain += pay(is_basket, sampler.live(), strike, sizes, growths, draws, sums);
      }
      const Wide<T> wide = convert<double>(gain);
      gains += wide;
      squares += wide * wide;
    };
    const auto take_run = [&](bool is_basket) {
      for (int k = 0; k < run; ++k) {
        take_sample(is_basket);
        if (kAssets > 0 || k + 1 < run) sampler.skip(contract, stride);
      }
    };
    if (kAssets > 0 && rules.is_basket()) {  // so that neither loop has a branch
      take_run(true);
    } else {
      take_run(kAssets == 0 && rules.is_basket());
    }

    const double scale =
        exp(-static_cast<double>(coefficient[kStepInterest])) / setup.sampling.mirrors;
    setup.add_cash(team, gains * scale, squares * (scale * scale));
    if constexpr (kGradient) {
      hand_over(team, contract, sizes, sums, static_cast<T>(scale) * rules.sign,
                convert<T>(gains * scale));
    }
  }

 private:
  struct Sums {
    V paying{};
    V growths[kGradient ? kMost : 1] = {};
    V products[kGradient ? triangle(kMost) : 1] = {};
  };

  [[nodiscard]] TENSORAD_INLINE int count() const {
    return kAssets > 0 ? kAssets : setup.model.count;
  }

  template <class Body>
  TENSORAD_INLINE static void each(int count, Body body) {
    for_each_below<kMost, kUnrolled>(count, body);
  }

  // With a fixed number of assets, the loadings have the deviation in them.
  TENSORAD_INLINE void grow(const V* draws, const T* loadings, const T* means, T deviation,
                            V* growths) const {
    each(count(), [&](int a) {
      V shock = kAssets > 0 ? means[a] : 0;
      each(a + 1, [&](int b) { shock += draws[b] * loadings[triangle(a, b)]; });
      growths[a] = quick_exp2(kAssets > 0 ? shock : (shock * deviation) + means[a]);
    });
  }

  // One path's gain. It adds the path to the sums.
  TENSORAD_INLINE V pay(bool is_basket, Conditions<T> live, T strike, const T* sizes, V* growths,
                        const V* draws, Sums& sums) const {
    V underlying{};
    if (is_basket) {
      each(count(), [&](int a) { underlying += growths[a] * sizes[a]; });
    } else {
      V leader{};
      each(count(), [&](int a) { rules.compete(a, growths[a] * sizes[a], underlying, leader); });
      each(count(), [&](int a) { growths[a] = keep(leader == V(static_cast<T>(a)), growths[a]); });
    }
    const V gain = keep(live, rules.gain(underlying, strike));
    if constexpr (kGradient) {
      const Conditions<T> pays = gain != V();
      sums.paying += keep(pays, V(T(1)));
      each(count(), [&](int a) {
        const V growth = keep(pays, growths[a]);
        sums.growths[a] += growth;
        each(a + 1, [&](int b) { sums.products[triangle(a, b)] += growth * draws[b]; });
      });
    }
    return gain;
  }

  // Fills the bins that the general loop would. `slope` is the cash's by the underlying.
  TENSORAD_INLINE void hand_over(const Team& team, int64_t contract, const T* sizes,
                                 const Sums& sums, T slope, const V& cash) const {
    constexpr int kFirstOfPayoff = Setup<T, Model>::kFirstOfPayoff;
    V by[Model::kCoefficients] = {};
    by[kStepInterest] = -cash;
    setup.add_entry(team, kFirstOfPayoff + mc::kStrike, sums.paying * -slope);
    each(count(), [&](int a) {
      const T scale = slope * sizes[a];
      const auto by_shock = [&](int b) { return sums.products[triangle(a, b)] * scale; };
      const V by_log_spot = sums.growths[a] * scale;
      add_asset<kMost, kUnrolled>(setup, team, contract, count(), a, {by_log_spot, by_log_spot},
                                  by_shock, by);
      if (!rules.is_basket()) return;
      const T reference = setup.model.assets[(contract * count()) + a].reference;
      setup.add_entry(team, kFirstOfPayoff + mc::kWeights, sums.growths[a] * (slope * reference),
                      a);
    });
    setup.flush_step(team, 0, by);
  }
};

}  // namespace tensorad::TENSORAD_TARGET
