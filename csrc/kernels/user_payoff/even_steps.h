// The short loop of a user's payoff under GBM with even steps. After n steps whose draws sum to w,
// the log spot is n mean + deviation w, so a tangent pass needs no sweep back. A lane owns a path.
#pragma once

#include "kernels/montecarlo/gbm.h"
#include "kernels/user_payoff/roles.h"

namespace tensorad::TENSORAD_TARGET {

template <class T, class Code, bool kGradient>
struct EvenStepsKernel {
  using V = Lanes<T>;
  using Model = Gbm<T>;

  Setup<T, Model> setup;
  UserMemory memory;

  static TeamNeeds needs(const Setup<T, Model>& setup) { return {setup.total_count(), 0, 0}; }

  TENSORAD_INLINE void operator()(int64_t contract, int64_t first, int /*count*/,
                                  const Team& team) const {
    const Sampler<T, true> sampler(setup.sampling, contract, first, nullptr);
    const T* coefficient = setup.rows[contract].coefficient;
    const T deviation = coefficient[Model::kDeviation];
    const T mean = coefficient[kStepDrift] - (deviation * deviation / 2);
    const T step_interest = coefficient[kStepInterest];
    V log_spot{};
    V by_start{};
    typename UserPayoff<T, Model, Code>::Path path(memory, setup, team, contract, &log_spot,
                                                   &by_start);
    Ports<T, Model>& ports = path.ports;
    ports.is_binary = true;
    const auto step_block = [&](int block, int count) {
      V draws[kBlockDraws];
      sampler.template along<true>(0, block, 0, draws);
      for_each_below<kBlockDraws, Code::kIsBrief>(count, [&](int i) {
        ports.steps_taken += 1;
        ports.draws += draws[i];
        log_spot =
            (ports.draws * (deviation * T(kLog2E))) + (ports.steps_taken * (mean * T(kLog2E)));
        path.reach((block * kBlockDraws) + i + 1, ports.steps_taken * step_interest);
      });
    };

    path.start();
    const int dates = setup.parameters.dates;
    // Whole blocks of brief code have a loop of their own, in which the tests fold away.
    int block = 0;
    if constexpr (Code::kIsBrief) {
      for (; block < dates / kBlockDraws; ++block) step_block(block, kBlockDraws);
    }
    for (; block * kBlockDraws < dates; ++block)
      step_block(block, smaller(kBlockDraws, dates - (block * kBlockDraws)));
    const V weight = keep(sampler.live(), V(T(1)));
    setup.add_cash(team, path.settle(ports.steps_taken * step_interest, weight));
    if constexpr (kGradient) {
      V by[] = {ports.by_means, ports.by_interests,
                ports.by_deviations - (ports.by_means * deviation)};
      setup.flush_step(team, 0, by);
      setup.add_entry(team, mc::kSpot, by_start * setup.terms[contract].inverse_spot);
      setup.add_entry(team, mc::kMaturity, ports.by_maturities);
    }
  }
};

}  // namespace tensorad::TENSORAD_TARGET
