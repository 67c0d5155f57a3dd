// Prices of a user's payoff: the engine of calls.h, which picks a pass and a loop and runs them.
#include "kernels/montecarlo/calls.h"
#include "kernels/user_payoff/loops.h"
#include "kernels/user_payoff/program.h"

#ifdef __CUDACC__
#include "kernels/user_payoff/compiled.cuh"
#else
#include "kernels/user_payoff/interpreter.h"
#endif

namespace tensorad::TENSORAD_TARGET {
namespace {

using user_payoff::Pass;
using user_payoff::Program;

// Adds the role's memory to the loop's needs.
template <class N>
UserMemory reserve(const Pass& pass, int dates, TeamNeeds& needs) {
  constexpr int64_t kBytes = sizeof(N) * kTeamThreads;
  UserMemory memory{&pass, needs.scratch_bytes, 0, pass.taped, false};
  if (kTeamThreads == 1) needs.scratch_bytes += std::ssize(pass.is_kept) * kBytes;
  const int64_t tape_bytes = kBytes * pass.taped * dates;
  memory.is_tape_quick = needs.quick_bytes + tape_bytes <= kMaxSharedByTeam;
  int64_t& bytes = memory.is_tape_quick ? needs.quick_bytes : needs.scratch_bytes;
  memory.tape_offset = bytes;
  bytes += tape_bytes;
  return memory;
}

// The longer tape pays while it stays in the CPU's cache.
template <class S>
const Pass& sweep_back(const Program& program, int64_t dates) {
  constexpr int64_t kCacheBytes = 256 << 10;
  const Pass& taped = program.passes[user_payoff::kTaped];
  const bool pays = kTeamThreads == 1 && taped.exists() &&
                    taped.taped * dates * int64_t{sizeof(Lanes<S>)} <= kCacheBytes;
  return pays ? taped : program.passes[user_payoff::kReverse];
}

template <class S, class Model>
bool has_even_steps(const Setup<S, Model>& setup) {
  return !setup.is_uneven && setup.parameters.substeps == 1 && !setup.sampling.is_sobol() &&
         setup.sampling.mirrors == 1;
}

struct UserEngine {
  template <class S, class Model>
  static const double* price(const Call& call, const Setup<S, Model>& setup) {
    const Program& program = user_payoff::read_program(call.text);
    if (setup.wanted != 0) return choose_loop<true>(call, setup, program);
    if constexpr (kDepth<S> == 0) {
      return choose_loop<false>(call, setup, program);
    } else {
      return call.context.allocate<double>(call.batch * setup.total_count());  // nothing reads them
    }
  }

 private:
  template <bool kGradient, class S, class Model>
  static const double* choose_loop(const Call& call, const Setup<S, Model>& setup,
                                   const Program& program) {
    const Pass& pass = kGradient ? sweep_back<S>(program, setup.parameters.dates)
                                 : program.passes[user_payoff::kValue];
    if constexpr (kDepth<S> == 0 && std::same_as<Model, Gbm<S>>) {
      const Pass& forward = kGradient ? program.passes[user_payoff::kTangent] : pass;
      if (forward.exists() && has_even_steps(setup) && !setup.wants(Ports<S, Model>::kSchedules))
        return run<kGradient, true>(call, setup, forward);
    } else if constexpr (kDepth<S> == 0 && Model::kHasAssets) {
      if (setup.model.count <= kBlockDraws && has_even_steps(setup))
        return run<kGradient, true>(call, setup, pass);
    }
    return run<kGradient, false>(call, setup, pass);
  }

  template <bool kGradient, bool kQuick, class S, class Model>
  static const double* run(const Call& call, const Setup<S, Model>& setup, const Pass& pass) {
#ifdef __CUDACC__
    using Loop = UserLoop<S, Model, CompiledLater, kGradient, kQuick>;
#else
    using Loop = UserLoop<S, Model, Interpreter<Lanes<S>>, kGradient, kQuick>;
#endif
    TeamNeeds needs = Loop::needs(setup);
    UserMemory memory = reserve<Lanes<S>>(pass, setup.parameters.dates, needs);
    const int64_t instructions = std::ssize(pass.routines[user_payoff::kStep]) +
                                 std::ssize(pass.routines[user_payoff::kStepBack]);
    Work work = setup.sampling.work(call, (kGradient ? 12 : 4) + (instructions / 4));
    work.cost += std::ssize(pass.routines[user_payoff::kFinish]) / 4;
    if constexpr (kQuick && Model::kHasAssets) Loop::plan(setup, memory, needs, work);
    const Loop loop{setup, {memory}};
#ifdef __CUDACC__
    const int assets = Model::kHasAssets ? setup.model.factors() : 1;
    return sum_by_compiled(call.context, work, needs, pass,
                           loop_choice<S, Model>(assets, kGradient, kQuick), &loop);
#else
    return sum_by_teams<S>(call.context, work, needs, loop);
#endif
  }
};

}  // namespace

void mc_gbm_user_price(const Call& call) { run_price<Gbm, UserEngine, 2>(call); }
void mc_heston_user_price(const Call& call) { run_price<Heston, UserEngine, 1>(call); }
void mc_local_vol_user_price(const Call& call) { run_price<LocalVol, UserEngine, 1>(call); }
void mc_multi_gbm_user_price(const Call& call) { run_price<MultiGbm, UserEngine, 2>(call); }

}  // namespace tensorad::TENSORAD_TARGET
