// A user's payoff as a role of the path loops. Its Code runs the routines of one pass: on the CPU
// that is interpreter.h, and on the GPU the struct that cuda_source.cpp writes. A Code has
//   kAssets                       their number, or 0 if it is known only at run time
//   kIsBrief                      whether its steps are worth unrolling
//   Code(pass, registers)
//   run<routine>(ports)
#pragma once

#include "kernels/user_payoff/operations.h"
#include "kernels/user_payoff/ports.h"

namespace tensorad::TENSORAD_TARGET {

// What a role is given. Its memory follows that of the loop.
struct UserMemory {
  const user_payoff::Pass* pass;  // on the host, for the interpreter
  int64_t registers_offset, tape_offset;
  int taped;
  bool is_tape_quick;

  // Only even_assets.h has these.
  int64_t draws_offset = 0;  // in quick memory
  int kept_dates = 0;        // the first ones, whose draws are there
  int run_length = 1;        // in rounds of a path for each lane
};

// The role of multi_path.h, on which the others are built.
template <class S, class Model, class Code>
struct UserPayoff : UserMemory {
  using N = Lanes<S>;
  using V = Values<S>;
  static constexpr bool kAverages = true;
  static constexpr bool kReadsDates = true;
  static constexpr int kAssets = Code::kAssets;

  class Path {
   public:
    TENSORAD_INLINE Path(const UserMemory& memory, const Setup<S, Model>& setup, const Team& team,
                         int64_t contract, const N* log_spots, N* by_log_spots)
        : ports{setup,       team, contract, log_spots, by_log_spots, tape_of(memory, team),
                memory.taped},
          code_(memory.pass, reinterpret_cast<N*>(team.scratch + memory.registers_offset)) {}
    TENSORAD_INLINE Path(const UserMemory& memory, const Place<S, Model>& place, const N* log_spots,
                         N* by_log_spots)
        : Path(memory, place.setup, place.team, place.contract, log_spots, by_log_spots) {}

    TENSORAD_INLINE static Conditions<S> runs(int /*step*/) { return true; }
    TENSORAD_INLINE static V cotangents_seen() { return V(); }
    [[nodiscard]] TENSORAD_INLINE N by_interest() const { return ports.by_interests; }

    TENSORAD_INLINE void start() { run<user_payoff::kStart>(0, N()); }
    TENSORAD_INLINE void reach(int point, const N& interest) {
      run<user_payoff::kStep>(point, interest);
    }

    // Whether there are gradients is a matter of the pass.
    template <bool kGradient = false>
    TENSORAD_INLINE V settle(const N& interest, const V& weight) {
      ports.weight = weight;
      run<user_payoff::kFinish>(ports.setup.parameters.dates, interest);
      return ports.cash;
    }

    TENSORAD_INLINE void pull_back(int point, const N& interest) {
      run<user_payoff::kStepBack>(point, interest);
    }

    TENSORAD_INLINE void pull_back_start() {
      run<user_payoff::kStartBack>(0, N());
      ports.setup.add_entry(ports.team, mc::kMaturity, ports.by_maturities);
    }

    Ports<S, Model> ports;

   private:
    TENSORAD_INLINE static N* tape_of(const UserMemory& memory, const Team& team) {
      char* const start = memory.is_tape_quick ? team.quick : team.scratch;
      return opaque(reinterpret_cast<N*>(start + memory.tape_offset) + team_rank(0));
    }

    template <user_payoff::Routine kRoutine>
    TENSORAD_INLINE void run(int point, const N& interest) {
      ports.point = point;
      ports.interest = interest;
      code_.template run<kRoutine>(ports);
    }

    Code code_;
  };
};

// The role of path.h. It keeps a tape of its own, so it sits out the steps that are taken again.
template <class S, class Model, class Code>
struct SingleUserPayoff : UserMemory {
  using N = Lanes<S>;
  using V = Values<S>;
  static constexpr bool kAverages = true;
  static constexpr bool kHasStrike = false;
  static constexpr bool kIsShort = false;
  static constexpr bool kHasState = false;
  static constexpr bool kReadsSpot = true;
  static constexpr bool kDrawsSpot = true;

  TENSORAD_INLINE static int legs() { return 1; }

  class Path {
   public:
    TENSORAD_INLINE Path(const UserMemory& memory, const Place<S, Model>& place)
        : path_(memory, place, &log_spot_, &by_log_spot_) {}

    TENSORAD_INLINE static bool draws_exponentials() { return false; }
    TENSORAD_INLINE static V cotangents_seen() { return V(); }

    TENSORAD_INLINE void start(const PathState<N>& state) {
      log_spot_ = state.log_spot;
      path_.start();
    }

    template <class Row>
    TENSORAD_INLINE void advance(Step step, const Row& row, const Move<N>& move,
                                 const StepDraws<V>& draws, PathState<N>& state) {
      state.log_spot += whole_rise(row, move, draws.spot);
      if (is_settled_) return;
      log_spot_ = state.log_spot;
      interest_ += splat(row.coefficient[kStepInterest]);
      if (step.point > 0) path_.reach(step.point, interest_);
    }

    template <class... Unused>
    TENSORAD_INLINE V settle(const PathState<N>& /*state*/, const V& weight,
                             const Unused&... /*cotangents*/) {
      is_settled_ = true;
      return path_.settle(interest_, weight);
    }

    // The log spot after a step is the one before the step that was pulled back last.
    template <class Row>
    TENSORAD_INLINE Move<N> pull_back(Step step, const Row& row, const Move<N>& /*move*/,
                                      const StepDraws<V>& draws, const PathState<N>& before,
                                      PathState<N>& by, TermGradients<N>& /*by_term*/,
                                      N& by_interest) {
      if (step.point > 0) path_.pull_back(step.point, interest_);
      hand_over(by);
      by_interest += path_.by_interest();
      log_spot_ = before.log_spot;
      interest_ -= splat(row.coefficient[kStepInterest]);
      return {by.log_spot, by.log_spot * draws.spot, N(), N()};
    }

    TENSORAD_INLINE void pull_back_start(PathState<N>& by) {
      path_.pull_back_start();
      hand_over(by);
    }

   private:
    TENSORAD_INLINE void hand_over(PathState<N>& by) {
      by.log_spot += by_log_spot_;
      by_log_spot_ = N();
    }

    N log_spot_{}, by_log_spot_{}, interest_{};
    bool is_settled_ = false;
    typename UserPayoff<S, Model, Code>::Path path_;
  };
};

}  // namespace tensorad::TENSORAD_TARGET
