// The short loop of a user's payoff on a few assets with even steps. Each step adds
// mean_a + sum_b C_ab z_b to asset a's log spot, so the sweep back only sums that log spot's
// cotangent g_a, and g_a z_b. A lane owns a path. It keeps as many of its draws as there is quick
// memory for, and makes the rest again. A team totals its sums once for a run of paths.
#pragma once

#include "kernels/montecarlo/multi_gbm.h"
#include "kernels/user_payoff/roles.h"

namespace tensorad::TENSORAD_TARGET {

template <class T, class Code, bool kGradient>
struct EvenAssetsKernel {
  using V = Lanes<T>;
  using Model = MultiGbm<T>;
  using Path = typename UserPayoff<T, Model, Code>::Path;
  // The kept draws leave shared memory for four blocks, which may as well use all their registers.
  static constexpr int kMinBlocks = kGradient && Code::kIsBrief && Code::kAssets <= 3 ? 4 : 0;

  Setup<T, Model> setup;
  UserMemory memory;

  static TeamNeeds needs(const Setup<T, Model>& setup) { return {setup.total_count(), 0, 0}; }

  // Hands the quick memory that the tape has left to draws, and makes each item a run of paths.
  static void plan(const Setup<T, Model>& setup, UserMemory& memory, TeamNeeds& needs, Work& work) {
    constexpr int64_t kRoom = kMaxSharedByTeam * (kTeamThreads > 1 ? 1 : 16);  // or the CPU's cache
    constexpr int64_t kEnoughRuns = int64_t{512} * kTeamThreads;
    constexpr int64_t kLongestRun = 16;
    const int64_t date_bytes = sizeof(V) * kTeamThreads * setup.model.count;
    const int64_t room = kGradient ? kRoom - needs.quick_bytes : 0;
    memory.draws_offset = needs.quick_bytes;
    memory.kept_dates =
        static_cast<int>(smaller<int64_t>(setup.parameters.dates - 1, room / date_bytes));
    needs.quick_bytes += memory.kept_dates * date_bytes;

    const int64_t rounds = divide_up(work.items, kTeamLanes<T>);
    const int64_t run =
        smaller(larger<int64_t>(rounds / divide_up(kEnoughRuns, work.rows), 1), kLongestRun);
    memory.run_length = static_cast<int>(run);
    work = {work.rows, divide_up(rounds, run) * kTeamLanes<T>, work.cost * run};
  }

  // Sums are masked only when they are totalled, so a round with idle lanes is totalled alone.
  TENSORAD_INLINE void operator()(int64_t contract, int64_t item, int /*count*/,
                                  const Team& team) const {
    const Step step = step_of(contract);
    int64_t first = (item - team_rank(0)) * memory.run_length;
    int64_t left = smaller(setup.sampling.samples_of(contract) - first,
                           int64_t{memory.run_length} * kTeamLanes<T>);
    while (left > 0) {
      Sums sums;
      Conditions<T> live;
      do {
        const Sampler<T, true> sampler(setup.sampling, contract, first + team_rank(0), nullptr);
        live = sampler.live();
        walk(team, contract, step, sampler, sums);
        first += kTeamLanes<T>;
        left -= kTeamLanes<T>;
      } while (left >= kTeamLanes<T>);
      hand_over(team, contract, live, sums);
    }
  }

 private:
  // The rises are of logarithms to base 2.
  struct Step {
    T interest;
    T means[kBlockDraws];
    T loadings[triangle(kBlockDraws)];  // times the root of the step's length
  };

  struct Sums {
    Wide<T> cash{}, squares{};
    V by_interest{};
    V by_starts[kBlockDraws] = {};
    V by_means[kBlockDraws] = {};
    V by_loadings[triangle(kBlockDraws)] = {};
  };

  TENSORAD_INLINE void walk(const Team& team, int64_t contract, const Step& step,
                            const Sampler<T, true>& sampler, Sums& sums) const {
    V* const kept = opaque(reinterpret_cast<V*>(team.quick + memory.draws_offset) + team_rank(0));
    V draws[kBlockDraws];
    V log_spots[kBlockDraws] = {};
    V by_log_spots[kBlockDraws] = {};
    V interest{};
    Path path(memory, setup, team, contract, log_spots, by_log_spots);
    path.ports.weighs_loop = false;
    path.ports.is_binary = true;

    path.start();
    const int dates = setup.parameters.dates;
    TENSORAD_UNROLL_BY(1)
    for (int date = 0; date < dates; ++date) {
      sampler.across(date, 0, 0, draws);
      if (kGradient && date < memory.kept_dates)
        each(count(), [&](int a) { kept[slot(date, a)] = draws[a]; });
      each(count(), [&](int a) { log_spots[a] += rise(step, a, draws); });
      interest += step.interest;
      path.reach(date + 1, interest);
    }
    const Wide<T> cash = convert<double>(path.settle(interest, keep(sampler.live(), V(T(1)))));
    sums.cash += cash;
    sums.squares += cash * cash;
    if constexpr (kGradient) {
      const auto restore = [&](int date) {
        each(count(), [&](int a) { draws[a] = kept[slot(date, a)]; });
      };
      const auto step_back = [&](int date) {
        path.pull_back(date + 1, interest);
        sums.by_interest += path.by_interest();
        interest -= step.interest;
        each(count(), [&](int a) {
          log_spots[a] -= rise(step, a, draws);
          sums.by_means[a] += by_log_spots[a];
          each(a + 1,
               [&](int b) { sums.by_loadings[triangle(a, b)] += by_log_spots[a] * draws[b]; });
        });
      };
      // Brief code has a second loop for the kept dates, in which the sampler holds no registers.
      const int second_loop = Code::kIsBrief ? memory.kept_dates : 0;
      TENSORAD_UNROLL_BY(1)
      for (int date = dates - 1; date >= second_loop; --date) {
        if (!Code::kIsBrief && date < memory.kept_dates) {
          restore(date);
        } else if (date + 1 < dates) {
          sampler.across(date, 0, 0, draws);
        }
        step_back(date);
      }
      TENSORAD_UNROLL_BY(2)
      for (int date = second_loop - 1; date >= 0; --date) {
        restore(date);
        step_back(date);
      }
      each(count(), [&](int a) { log_spots[a] = V(); });
      path.pull_back_start();
      each(count(), [&](int a) { sums.by_starts[a] += by_log_spots[a]; });
    }
  }

  [[nodiscard]] TENSORAD_INLINE int count() const {
    return Code::kAssets > 0 ? Code::kAssets : setup.model.count;
  }
  [[nodiscard]] TENSORAD_INLINE int slot(int date, int a) const {
    return ((date * count()) + a) * kTeamThreads;
  }

  template <class Body>
  TENSORAD_INLINE static void each(int count, Body body) {
    for_each_below<kBlockDraws, true>(count, body);
  }

  [[nodiscard]] TENSORAD_INLINE Step step_of(int64_t contract) const {
    const T* coefficient = setup.rows[contract].coefficient;
    const T* loadings = setup.model.loadings + (contract * triangle(count()));
    Step step{coefficient[kStepInterest], {}, {}};
    each(count(), [&](int a) {
      const T carry = setup.model.assets[(contract * count()) + a].carry;
      step.means[a] = (coefficient[kStepDrift] + (coefficient[Model::kLength] * carry)) * T(kLog2E);
      each(a + 1, [&](int b) {
        step.loadings[triangle(a, b)] =
            loadings[triangle(a, b)] * coefficient[Model::kRootStep] * T(kLog2E);
      });
    });
    return step;
  }

  TENSORAD_INLINE static V rise(const Step& step, int a, const V* draws) {
    V sum = step.means[a];
    each(a + 1, [&](int b) { sum += draws[b] * step.loadings[triangle(a, b)]; });
    return sum;
  }

  TENSORAD_INLINE void hand_over(const Team& team, int64_t contract, Conditions<T> live,
                                 const Sums& sums) const {
    setup.add_cash(team, sums.cash, sums.squares);
    if constexpr (kGradient) {
      V by[Model::kCoefficients] = {};
      by[kStepInterest] = keep(live, sums.by_interest);
      each(count(), [&](int a) {
        const ByAsset<V> by_asset{keep(live, sums.by_starts[a]), keep(live, sums.by_means[a])};
        const auto by_shock = [&](int b) { return keep(live, sums.by_loadings[triangle(a, b)]); };
        add_asset<kBlockDraws, true>(setup, team, contract, count(), a, by_asset, by_shock, by);
      });
      setup.flush_step(team, 0, by);
    }
  }
};

}  // namespace tensorad::TENSORAD_TARGET
