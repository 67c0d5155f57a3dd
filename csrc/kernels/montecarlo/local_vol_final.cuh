// European and digital prices under local volatility, for the GPU in float32. It gives the general
// loop's estimate, from the same checkpoints and sweep back.
//
// Each step waits for a lookup, and shared memory caps the warps that could hide it. So a thread
// takes two paths at once. They also share the rows that they read and the sums that they add to.
#pragma once

#include "kernels/montecarlo/local_vol.h"
#include "kernels/montecarlo/payoffs.h"

namespace tensorad::TENSORAD_TARGET {

template <bool kGradient>
struct LocalVolFinalKernel {
  using Model = LocalVol<float>;
  using Row = Setup<float, Model>::Row;
  static constexpr int kPaths = 2;
  static constexpr int kMinBlocks = kGradient ? 4 : 5;

  Setup<float, Model> setup;
  PayoffRules<float> rules;
  int64_t stride;  // between a thread's samples; 0 if its second path mirrors the first

  static bool takes(const Setup<float, Model>& setup) {
    return !setup.sampling.is_sobol() && !setup.bins_by_step && !setup.wants(mc::kSurfaceSpots) &&
           (setup.wanted == 0 || setup.model.needs(setup.wanted).quick_bytes <= kMaxSharedByTeam);
  }

  static const double* launch(const Call& call, const Setup<float, Model>& setup) {
    Work work = setup.sampling.work(call, 8);
    const bool mirrors = setup.sampling.mirrors > 1;
    if (!mirrors) work.items = divide_up(work.items, kPaths * kWarpSize) * kWarpSize;
    TeamNeeds needs{setup.total_count(), 0, 0};
    if (kGradient) {
      needs.scratch_bytes =
          divide_up(setup.parameters.steps, kBlockDraws) * kWarpSize * sizeof(Pair);
      needs.quick_bytes = setup.model.needs(setup.wanted).quick_bytes;
    }
    const PayoffRules<float> rules(call, Model::kLastInput + 1);
    return sum_by_teams<float>(call.context, work, needs,
                               LocalVolFinalKernel{setup, rules, mirrors ? 0 : work.items});
  }

  TENSORAD_INLINE void operator()(int64_t contract, int64_t first, int /*count*/,
                                  const Team& team) const {
    Walk walk(*this, contract, first, team);
    if (setup.model.surfaces.rulers[contract].is_even) {
      walk.template run<true>();
    } else {
      walk.template run<false>();
    }
  }

 private:
  struct Pair {
    float of[kPaths];
  };

  class Walk;
};

template <bool kGradient>
class LocalVolFinalKernel<kGradient>::Walk {
 public:
  TENSORAD_INLINE Walk(const LocalVolFinalKernel& kernel, int64_t contract, int64_t first,
                       const Team& team)
      : kernel_(kernel),
        setup_(kernel.setup),
        team_(team),
        contract_(contract),
        samples_{setup_.sampling.sample(contract, first),
                 setup_.sampling.sample(contract, first + kernel.stride)},
        random_(setup_.sampling.seeds.row(contract)[0], samples_[0]),
        surface_(setup_.model.surfaces.of(contract)),
        rows_(settled(setup_.rows + (contract * setup_.row_count()))),
        checkpoints_(settled(reinterpret_cast<float2*>(team.scratch) + team_rank(0))) {}

  template <bool kEven>
  TENSORAD_INLINE void run() {
    const int last = (setup_.parameters.steps - 1) / kBlockDraws;
    Tape unused;
    if (last == 0) checkpoint(0);  // the sweep back fetches one in any case
    for (int block = 0; block < last; ++block) {
      checkpoint(block);
      advance<kEven, false>(block, unused);
    }
    const Pair last_start = log_spots_;
    advance<kEven, true>(last, unused);
    const Pair by_last_vol = settle();
    if constexpr (kGradient) {
      SurfaceAdjoint<float> adjoint = setup_.model.adjoint(setup_, team_, nullptr);
      adjoint.start();
      log_spots_ = last_start;
      go_back<kEven, true>(last, by_last_vol, adjoint);
      for (int block = last - 1; block >= 0; --block) go_back<kEven, false>(block, {}, adjoint);
      adjoint.finish({});
      setup_.add(team_, setup_.step_bin(0) + kStepDrift, by_drift_);
      setup_.add_entry(
          team_, mc::kSpot,
          (by_log_spots_.of[0] + by_log_spots_.of[1]) * setup_.terms[contract_].inverse_spot);
    }
  }

 private:
  // What the sweep back needs of a block's steps.
  struct Tape {
    int rows[kBlockDraws];
    float weights[kBlockDraws];
    SurfacePoint<float> points[kBlockDraws][kPaths];
    float moves_by_vol[kBlockDraws][kPaths];
  };

  // Past the nearest cache, which holds the surface.
  TENSORAD_INLINE void checkpoint(int block) const {
    if constexpr (kGradient)
      __stcg(checkpoints_ + (block * kWarpSize), {log_spots_.of[0], log_spots_.of[1]});
  }
  [[nodiscard]] TENSORAD_INLINE Pair restore(int block) const {
    const float2 kept = __ldcg(checkpoints_ + (larger(block, 0) * kWarpSize));
    return {kept.x, kept.y};
  }

  template <bool kLast>
  [[nodiscard]] TENSORAD_INLINE int steps_in(int block) const {
    return kLast ? setup_.parameters.steps - (block * kBlockDraws) : kBlockDraws;
  }

  template <bool kEven, bool kLast>
  TENSORAD_INLINE void advance(int block, Tape& tape) {
    float draws[kPaths][kBlockDraws];
    random_.follow(samples_[0], 1);
    random_.normals(block, 0, draws[0]);
    if (kernel_.stride != 0) {
      random_.follow(samples_[1], 1);
      random_.normals(block, 0, draws[1]);
    } else {
      for_each_below<kBlockDraws, true>(kBlockDraws, [&](int i) { draws[1][i] = -draws[0][i]; });
    }
    const Row* rows = rows_ + (block * kBlockDraws);
    for_each_below<kBlockDraws, true>(steps_in<kLast>(block), [&](int i) {
      const Row row = rows[i];
      const float root_step = row.coefficient[Model::kRootStep];
      const bool hides = kLast && i + 1 == steps_in<kLast>(block);
      tape.rows[i] = row.index;
      tape.weights[i] = row.coefficient[Model::kWeight];
      interest_ += row.coefficient[kStepInterest];
      for_each_below<kPaths, true>(kPaths, [&](int p) {
        float& x = log_spots_.of[p];
        tape.points[i][p] = surface_.at(row.index, tape.weights[i], x, kEven);
        const float deviation = tape.points[i][p].vol * root_step;
        const float draw = draws[p][i] * (hides ? float(kRootHalf) : 1);
        x += row.coefficient[kStepDrift] + (deviation * (draw - (deviation * 0.5F)));
        tape.moves_by_vol[i][p] = root_step * (draw - deviation);
        if (hides) last_deviations_.of[p] = deviation;
      });
    });
  }

  // Adds the cash to the bins. Returns the last volatilities' cotangents through the hidden
  // variance.
  TENSORAD_INLINE Pair settle() {
    const ContractTerms<float>& terms = setup_.terms[contract_];
    const typename FinalPayoff<float, Model>::Path payoff(kernel_.rules, terms);
    const bool mirrors = kernel_.stride == 0;
    const float last_root = rows_[setup_.parameters.steps - 1].coefficient[Model::kRootStep];
    double cash[kPaths];
    Pair by_last_vol{};
    float by_interest = 0;
    float by_strike = 0;
    for_each_below<kPaths, true>(kPaths, [&](int p) {
      const float deviation = last_deviations_.of[p];
      const PathState<float> state{log_spots_.of[p], interest_, deviation * deviation / 2};
      const float weight = keep(samples_[p] < setup_.sampling.samples, mirrors ? 0.5F : 1);
      if constexpr (kGradient) {
        PathState<float> by;
        TermGradients<float> by_term;
        cash[p] = payoff.settle(state, weight, by, by_term);
        by_log_spots_.of[p] = by.log_spot;
        by_last_vol.of[p] = by.hidden * deviation * last_root;
        by_interest += by.interest;
        by_strike += by_term.strike;
      } else {
        cash[p] = payoff.settle(state, weight);
      }
    });
    const double sum = cash[0] + cash[1];
    setup_.add_cash(team_, sum, mirrors ? sum * sum : (cash[0] * cash[0]) + (cash[1] * cash[1]));
    if constexpr (kGradient) {
      const auto steps = static_cast<float>(setup_.parameters.steps);
      setup_.add(team_, setup_.step_bin(0) + kStepInterest, by_interest * steps);
      setup_.add_entry(team_, Model::kLastInput + 1 + mc::kStrike, by_strike);
    }
    return by_last_vol;
  }

  // It starts from the block's own log spots, and fetches the next block's early.
  template <bool kEven, bool kLast>
  TENSORAD_INLINE void go_back(int block, const Pair& by_last_vol, SurfaceAdjoint<float>& adjoint) {
    const Pair coming = restore(block - 1);
    Tape tape;
    advance<kEven, kLast>(block, tape);
    log_spots_ = coming;
    for_each_below<kBlockDraws, true>(kBlockDraws, [&](int from_end) {
      const int i = kBlockDraws - 1 - from_end;
      if (i >= steps_in<kLast>(block)) return;
      const float share = adjoint.enter<true>(tape.rows[i], tape.weights[i]);
      for_each_below<kPaths, true>(kPaths, [&](int p) {
        float& by_log_spot = by_log_spots_.of[p];
        float by_vol = by_log_spot * tape.moves_by_vol[i][p];
        if (kLast && i + 1 == steps_in<kLast>(block)) by_vol += by_last_vol.of[p];
        by_drift_ += by_log_spot;
        by_log_spot += by_vol * tape.points[i][p].slope;
        adjoint.add_to_vols<true>(tape.points[i][p], by_vol, share);
      });
    });
  }

  const LocalVolFinalKernel& kernel_;
  const Setup<float, Model>& setup_;
  const Team& team_;
  int64_t contract_;
  int64_t samples_[kPaths];
  PseudoRandom<float, false> random_;
  Surface<float> surface_;
  const Row* rows_;
  float2* checkpoints_;
  Pair log_spots_{}, by_log_spots_{}, last_deviations_{};
  float interest_ = 0;
  float by_drift_ = 0;
};

}  // namespace tensorad::TENSORAD_TARGET
