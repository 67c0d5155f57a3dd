// The path loop of the single-asset models. Sampler, model and payoff are compile-time roles that
// know nothing of each other, and a lane owns a path.
//
// Derivatives come from one sweep back along the path, however many parameters there are. Going
// forward it keeps a checkpoint every kBlockDraws steps; going back it draws and steps each block
// again, and pulls the cotangents through it.
//
// Model::Path has start(), look(row, state) -> Note, move(row, note, state, draws) -> Move,
// pull_back(...) and finish(). Payoff::Path has start, advance, pull_back and settle.
#pragma once

#include "kernels/montecarlo/state.h"

namespace tensorad::TENSORAD_TARGET {

template <class S, class Model, class Payoff, bool kGradient>
struct PathKernel {
  using T = Element<S>;
  using N = Lanes<S>;
  using V = Values<S>;
  using Row = typename Setup<S, Model>::Row;
  static constexpr bool kUnrolled = Payoff::kIsShort && std::same_as<S, float>;
  static constexpr int kMinBlocks = kUnrolled ? 5 : 0;
  static constexpr bool kKeepsSpot = Model::kReadsSpot || Payoff::kReadsSpot;
  static constexpr int kCheckpointSize =
      int{kKeepsSpot} + int{Model::kHasVariance} + (Payoff::kHasState ? 3 : 0);

  Setup<S, Model> setup;
  Payoff payoff;

  static const double* launch(const Call& call, const Setup<S, Model>& setup) {
    const int64_t checkpoints = kGradient ? divide_up(setup.parameters.steps, kBlockDraws) : 0;
    const int64_t checkpoint_bytes = checkpoints * kCheckpointSize * kTeamThreads * sizeof(N);
    const TeamNeeds model = kGradient ? setup.model.needs(setup.wanted) : TeamNeeds{};
    const TeamNeeds needs{setup.total_count(),
                          setup.sampling.scratch_bytes() + model.scratch_bytes + checkpoint_bytes,
                          model.quick_bytes};
    return sum_by_teams<S>(call.context, setup.sampling.work(call, kGradient ? 12 : 4), needs,
                           PathKernel{setup, Payoff(call)});
  }

  // Calls visit(index, field) for what a step reads of a state.
  template <class State, class Visit>
  TENSORAD_INLINE static void for_each_kept(State& state, Visit visit) {
    int index = 0;
    if constexpr (kKeepsSpot) visit(index++, state.log_spot);
    if constexpr (Model::kHasVariance) visit(index++, state.variance);
    if constexpr (Payoff::kHasState) {
      visit(index++, state.interest);
      visit(index++, state.first);
      visit(index++, state.second);
    }
  }

  class Walk;

  TENSORAD_INLINE void operator()(int64_t contract, int64_t first, int /*count*/,
                                  const Team& team) const {
    const Sampler<T> sampler(setup.sampling, contract, first, team.scratch,
                             Payoff::kDrawsSpot ? 0 : 1);
    const int mirrors = setup.sampling.mirrors;
    const V weight =
        keep(sampler.live(), V(Payoff::kAverages ? T(1) / static_cast<T>(mirrors) : T(1)));
    V cash{};
    for (int leg = 0; leg < mirrors * payoff.legs(); ++leg) {
      cash += Walk(*this, sampler, team, contract, leg & (mirrors - 1), leg >> (mirrors - 1))
                  .run(weight);
    }
    if constexpr (Payoff::kAverages || kGradient) {
      const Wide<S> wide = convert<double>(cash);
      team.add(kCashBin * kComponents<S>, wide);
      team.add(kSquareBin * kComponents<S>, wide * wide);
    }
  }
};

template <class S, class Model, class Payoff, bool kGradient>
class PathKernel<S, Model, Payoff, kGradient>::Walk {
 public:
  TENSORAD_INLINE Walk(const PathKernel& kernel, const Sampler<T>& sampler, const Team& team,
                       int64_t contract, int mirror, int leg)
      : setup_(kernel.setup),
        sampler_(sampler),
        team_(team),
        terms_(setup_.terms[contract]),
        rows_(setup_.rows + (contract * setup_.row_count())),
        mirror_(mirror),
        model_(setup_, contract, team, team.scratch + setup_.sampling.scratch_bytes()),
        payoff_(kernel.payoff, terms_, sampler, contract, mirror, leg),
        row_(rows_[0]) {}

  // The path's weighted cash.
  TENSORAD_INLINE V run(const V& weight) {
    PathState<N> state;
    state.log_spot = splat(terms_.start);
    model_.start(state);
    payoff_.start(state);
    const int steps = setup_.parameters.steps;
    for (int block = 0; block * kBlockDraws < steps; ++block) {
      if constexpr (kGradient)
        for_each_kept(state, [&](int i, const N& x) { checkpoint(block, i) = x; });
      BlockDraws draws;
      advance(block, draws, state,
              [](int /*i*/, const PathState<N>& /*before*/, const Note& /*note*/) {});
    }
    if constexpr (kGradient) {
      PathState<N> cotangent;
      TermGradients<N> by_term;
      const V cash = payoff_.settle(state, weight, cotangent, by_term);
      sweep_back(cotangent, by_term);
      return cash + payoff_.cotangents_seen();
    } else {
      return payoff_.settle(state, weight);
    }
  }

 private:
  using Note = typename Model::Note;

  // Not a member: on the GPU, an array that a loop indexes takes its whole object out of registers.
  struct BlockDraws {
    V spot[kBlockDraws], variance[kBlockDraws], exponential[kBlockDraws];
  };

  [[nodiscard]] TENSORAD_INLINE StepDraws<V> pick(const BlockDraws& draws, int i) const {
    return {Payoff::kDrawsSpot ? draws.spot[i] : V(), Model::kHasVariance ? draws.variance[i] : V(),
            payoff_.draws_exponentials() ? draws.exponential[i] : V()};
  }

  [[nodiscard]] TENSORAD_INLINE N& checkpoint(int block, int field) const {
    char* start = team_.scratch + setup_.sampling.scratch_bytes() +
                  setup_.model.needs(setup_.wanted).scratch_bytes;
    return reinterpret_cast<N*>(
        start)[(((block * kCheckpointSize) + field) * kTeamThreads) + team_rank(0)];
  }

  [[nodiscard]] TENSORAD_INLINE int steps_in(int block) const {
    return smaller(kBlockDraws, setup_.parameters.steps - (block * kBlockDraws));
  }

  TENSORAD_INLINE void load_row(int step) {
    if (Model::kDependsOnTime || setup_.steps_differ) row_ = rows_[step];
  }

  // Takes a block's steps, and shows each to keep(i, state before, note).
  template <class Keep>
  TENSORAD_INLINE void advance(int block, BlockDraws& draws, PathState<N>& state, Keep keep) {
    if constexpr (Payoff::kDrawsSpot) sampler_.along(0, block, mirror_, draws.spot);
    if constexpr (Model::kHasVariance) sampler_.along(1, block, mirror_, draws.variance);
    if (payoff_.draws_exponentials()) sampler_.exponentials(block, draws.exponential);
    for_each_below<kBlockDraws, kUnrolled>(steps_in(block), [&](int i) {
      const int step = (block * kBlockDraws) + i;
      load_row(step);
      const Note note = model_.look(row_, state);
      keep(i, state, note);
      payoff_.advance(step, row_, model_.move(row_, note, state, pick(draws, i)), pick(draws, i),
                      state);
    });
  }

  TENSORAD_INLINE void sweep_back(PathState<N>& cotangent, TermGradients<N>& by_term) {
    N by_coefficient[Model::kCoefficients] = {};
    model_.start_sweep();
    for (int block = (setup_.parameters.steps - 1) / kBlockDraws; block >= 0; --block) {
      N kept[kBlockDraws][larger(kCheckpointSize, 1)];
      Note notes[kBlockDraws];
      PathState<N> state;
      for_each_kept(state, [&](int field, N& x) { x = checkpoint(block, field); });
      BlockDraws draws;
      advance(block, draws, state, [&](int i, const PathState<N>& before, const Note& note) {
        for_each_kept(before, [&](int field, const N& x) { kept[i][field] = x; });
        notes[i] = note;
      });
      const int count = steps_in(block);
      for_each_below<kBlockDraws, kUnrolled>(kBlockDraws, [&](int from_end) {
        const int i = kBlockDraws - 1 - from_end;
        if (i >= count) return;
        const int step = (block * kBlockDraws) + i;
        load_row(step);
        PathState<N> before;
        for_each_kept(before, [&](int field, N& x) { x = kept[i][field]; });
        // The model is given the payoff's part as a function of its move, so it works that out
        // once.
        const auto through_payoff = [&](const Move<N>& move) {
          const Move<N> by_move =
              payoff_.pull_back(step, row_, move, pick(draws, i), before, cotangent, by_term,
                                by_coefficient[kStepInterest]);
          by_coefficient[kStepDrift] += by_move.mean;
          return by_move;
        };
        model_.template pull_back<Payoff>(row_, notes[i], before, pick(draws, i), through_payoff,
                                          cotangent, by_coefficient);
        if (setup_.bins_by_step) setup_.flush_step(team_, step, by_coefficient);
      });
    }
    if (!setup_.bins_by_step) setup_.flush_step(team_, 0, by_coefficient);
    payoff_.pull_back_start(cotangent);
    model_.finish_sweep(cotangent);
    constexpr int kFirst = Setup<S, Model>::kFirstOfPayoff;
    setup_.add_entry(team_, mc::kSpot, cotangent.log_spot * splat(terms_.inverse_spot));
    setup_.add_entry(team_, kFirst + mc::kStrike, by_term.strike);
    setup_.add_entry(team_, kFirst + mc::kBarrier, by_term.level * splat(terms_.inverse_barrier));
    setup_.add_entry(team_, kFirst + mc::kRebate, by_term.rebate);
  }

  const Setup<S, Model>& setup_;
  const Sampler<T>& sampler_;
  const Team& team_;
  const ContractTerms<S>& terms_;
  const Row* rows_;
  int mirror_;
  typename Model::Path model_;
  typename Payoff::Path payoff_;
  Row row_;
};

}  // namespace tensorad::TENSORAD_TARGET
