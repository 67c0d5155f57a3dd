// The path loop of the single-asset models. Sampler, model and payoff are compile-time roles that
// know nothing of each other, and a lane owns a path.
//
// Derivatives come from one sweep back along the path, however many parameters there are. Going
// forward it keeps a checkpoint every kBlockDraws steps; going back it draws and steps each block
// again, and pulls the cotangents through it.
//
// On the GPU, a short payoff's blocks before the last may be hurried: unrolled, and with no tests.
// That takes a model that allows it, even steps and pseudo-random draws.
//
// Model::Path has start(), look(row, state) -> Note, move(row, note, state, draws) -> Move,
// pull_back(...) and finish_sweep(). Payoff::Path has start, advance, pull_back and settle.
#pragma once

#include "kernels/montecarlo/state.h"

namespace tensorad::TENSORAD_TARGET {

template <class S, class Model, class Payoff, bool kGradient>
struct PathKernel {
  using T = Element<S>;
  using N = Lanes<S>;
  using V = Values<S>;
  using Row = typename Setup<S, Model>::Row;
  static constexpr bool kHurries =
      kTeamThreads > 1 && std::same_as<S, float>&& Payoff::kIsShort&& Model::kHurries;
  static constexpr int kMinBlocks = kHurries ? 6 : 0;
  static constexpr bool kKeepsSpot = Model::kReadsSpot || Payoff::kReadsSpot;
  static constexpr bool kKeepsHidden = Model::kHasVariance && Payoff::kHasState;
  static constexpr int kCheckpointSize =
      int{kKeepsSpot} + int{Model::kHasVariance} + int{kKeepsHidden} + (Payoff::kHasState ? 3 : 0);

  Setup<S, Model> setup;
  Payoff payoff;

  static TeamNeeds needs(const Setup<S, Model>& setup) {
    const int64_t checkpoints = kGradient ? divide_up(setup.parameters.steps, kBlockDraws) : 0;
    const int64_t checkpoint_bytes = checkpoints * kCheckpointSize * kTeamThreads * sizeof(N);
    const TeamNeeds model = kGradient ? setup.model.needs(setup.wanted) : TeamNeeds{};
    return {setup.total_count(),
            setup.sampling.scratch_bytes() + model.scratch_bytes + checkpoint_bytes,
            model.quick_bytes};
  }

  static const double* launch(const Call& call, const Setup<S, Model>& setup) {
    return sum_by_teams<S>(call.context, setup.sampling.work(call, kGradient ? 12 : 4),
                           needs(setup), PathKernel{setup, Payoff(call)});
  }

  // Calls visit(index, field) for what a step reads of a state.
  template <class State, class Visit>
  TENSORAD_INLINE static void for_each_kept(State& state, Visit visit) {
    int index = 0;
    if constexpr (kKeepsSpot) visit(index++, state.log_spot);
    if constexpr (Model::kHasVariance) visit(index++, state.variance);
    if constexpr (kKeepsHidden) visit(index++, state.hidden);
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
    if constexpr (Payoff::kAverages || kGradient) setup.add_cash(team, cash);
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
        rows_(settled(setup_.rows + (contract * setup_.row_count()))),
        mirror_(mirror),
        model_(setup_, contract, team, team.scratch + setup_.sampling.scratch_bytes()),
        payoff_(kernel.payoff, Place<S, Model>{setup_, sampler, team, contract, mirror, leg}),
        checkpoints_(settled(reinterpret_cast<N*>(team.scratch + setup_.sampling.scratch_bytes() +
                                                  setup_.model.needs(setup_.wanted).scratch_bytes) +
                             team_rank(0))),
        row_(rows_[0]) {}

  // The path's weighted cash.
  TENSORAD_INLINE V run(const V& weight) {
    PathState<N> state;
    state.log_spot = splat(terms_.start);
    model_.start(state);
    payoff_.start(state);
    if constexpr (kHurries) go_forward<true>(0, hurried_blocks(), state);
    go_forward<false>(hurried_blocks(), block_count(), state);
    if constexpr (kGradient) {
      Cotangents by;
      const V cash = payoff_.settle(state, weight, by.state, by.terms);
      sweep_back(by);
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
    const int place = ((block * kCheckpointSize) + field) * kTeamThreads;
    return checkpoints_[place];
  }

  [[nodiscard]] TENSORAD_INLINE int block_count() const {
    return (setup_.parameters.steps + kBlockDraws - 1) / kBlockDraws;
  }

  [[nodiscard]] TENSORAD_INLINE int hurried_blocks() const {
    return kHurries && !setup_.sampling.is_sobol() && !setup_.is_uneven ? block_count() - 1 : 0;
  }

  template <bool kHurried>
  [[nodiscard]] TENSORAD_INLINE int steps_in(int block) const {
    if constexpr (kHurried) return kBlockDraws;
    return smaller(kBlockDraws, setup_.parameters.steps - (block * kBlockDraws));
  }

  // Also loads the step's row.
  template <bool kHurried>
  TENSORAD_INLINE Step enter(int block, int i) {
    const int index = (block * kBlockDraws) + i;
    if (Model::kDependsOnTime || (!kHurried && setup_.is_uneven)) row_ = rows_[index];
    return {index, setup_.parameters.point_after(index),
            !kHurried && index + 1 == setup_.parameters.steps};
  }

  // Draws and takes a block's steps, and shows each to keep(i, state before, note).
  template <bool kHurried, class Keep>
  TENSORAD_INLINE void advance(int block, BlockDraws& draws, PathState<N>& state, Keep keep) {
    if constexpr (Payoff::kDrawsSpot)
      sampler_.template along<kHurried, Payoff::kAverages>(0, block, mirror_, draws.spot);
    if constexpr (Model::kHasVariance)
      sampler_.template along<kHurried, Payoff::kAverages>(1, block, mirror_, draws.variance);
    if (payoff_.draws_exponentials()) sampler_.exponentials(block, draws.exponential);
    for_each_below<kBlockDraws, kHurried>(steps_in<kHurried>(block), [&](int i) {
      const Step step = enter<kHurried>(block, i);
      const Note note = model_.look(row_, state);
      keep(i, state, note);
      const Move<N> move = model_.template move<Payoff>(row_, note, state, pick(draws, i));
      payoff_.advance(step, row_, move, pick(draws, i), state);
    });
  }

  template <bool kHurried>
  TENSORAD_INLINE void go_forward(int first, int end, PathState<N>& state) {
    for (int block = first; block < end; ++block) {
      if constexpr (kGradient)
        for_each_kept(state, [&](int i, const N& x) { checkpoint(block, i) = x; });
      BlockDraws draws;
      advance<kHurried>(block, draws, state,
                        [](int /*i*/, const PathState<N>& /*before*/, const Note& /*note*/) {});
    }
  }

  struct Cotangents {
    PathState<N> state;
    TermGradients<N> terms;
    N coefficients[Model::kCoefficients] = {};
  };

  template <bool kHurried>
  TENSORAD_INLINE void go_back(int first, int end, Cotangents& by) {
    for (int block = end - 1; block >= first; --block) {
      // As bare arrays, nvcc would merge the hurried ones with the others, out of registers.
      struct {
        N states[kBlockDraws][larger(kCheckpointSize, 1)];
        Note notes[kBlockDraws];
      } kept;
      PathState<N> state;
      for_each_kept(state, [&](int field, N& x) { x = checkpoint(block, field); });
      BlockDraws draws;
      advance<kHurried>(
          block, draws, state, [&](int i, const PathState<N>& before, const Note& note) {
            for_each_kept(before, [&](int field, const N& x) { kept.states[i][field] = x; });
            kept.notes[i] = note;
          });

      const int count = steps_in<kHurried>(block);
      for_each_below<kBlockDraws, kHurried>(count, [&](int from_end) {
        const int i = count - 1 - from_end;
        PathState<N> before;
        for_each_kept(before, [&](int field, N& x) { x = kept.states[i][field]; });
        pull_back<kHurried>(enter<kHurried>(block, i), before, kept.notes[i], pick(draws, i), by);
      });
    }
  }

  template <bool kHurried>
  TENSORAD_INLINE void pull_back(Step step, const PathState<N>& before, const Note& note,
                                 const StepDraws<V>& draws, Cotangents& by) {
    // The model is given the payoff's part as a function of its move, so it works that out once.
    const auto through_payoff = [&](const Move<N>& move) {
      const Move<N> by_move = payoff_.pull_back(step, row_, move, draws, before, by.state, by.terms,
                                                by.coefficients[kStepInterest]);
      by.coefficients[kStepDrift] += by_move.mean;
      return by_move;
    };
    model_.template pull_back<Payoff>(row_, note, before, draws, through_payoff, by.state,
                                      by.coefficients);
    if (!kHurried && setup_.bins_by_step) setup_.flush_step(team_, step.index, by.coefficients);
  }

  TENSORAD_INLINE void sweep_back(Cotangents& by) {
    model_.start_sweep();
    go_back<false>(hurried_blocks(), block_count(), by);
    if constexpr (kHurries) go_back<true>(0, hurried_blocks(), by);
    if (!setup_.bins_by_step) setup_.flush_step(team_, 0, by.coefficients);
    payoff_.pull_back_start(by.state);
    model_.finish_sweep(by.state);
    setup_.add_entry(team_, mc::kSpot, by.state.log_spot * splat(terms_.inverse_spot));
    if constexpr (Payoff::kHasStrike) {
      constexpr int kFirst = Setup<S, Model>::kFirstOfPayoff;
      setup_.add_entry(team_, kFirst + mc::kStrike, by.terms.strike);
      setup_.add_entry(team_, kFirst + mc::kBarrier,
                       by.terms.level * splat(terms_.inverse_barrier));
      setup_.add_entry(team_, kFirst + mc::kRebate, by.terms.rebate);
    }
  }

  const Setup<S, Model>& setup_;
  const Sampler<T>& sampler_;
  const Team& team_;
  const ContractTerms<S>& terms_;
  const Row* rows_;
  int mirror_;
  typename Model::Path model_;
  typename Payoff::Path payoff_;
  N* checkpoints_;
  Row row_;
};

}  // namespace tensorad::TENSORAD_TARGET
