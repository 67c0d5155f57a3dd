// What the paths of a call read: each contract's terms and each step's coefficients. A small kernel
// works them out in float64. Paths sum derivatives by these; totals.h takes those to the inputs.
//
// A Model has
//   kLastInput, kCoefficients   its last input, and the end of its own coefficients of a step
//   kInputsOfSteps              a mask of its inputs that move those coefficients
//   kDependsOnTime              whether they differ between steps of one length
//   coefficients(contract, step, out) -> an index for the step
//   prepare(contract, share)    fills its own tables
//   is_sound(contract), can_smooth(contract, smoothing)   a team member's part of the answer
//   log_variance(contract)      the log spot's at maturity, roughly
//   has_derivative(contract, input, smoothing)
#pragma once

#include "core/pointers.h"
#include "core/team_sums.h"
#include "kernels/montecarlo/parameters.h"
#include "kernels/montecarlo/sampler.h"

namespace tensorad::TENSORAD_TARGET {

// The coefficients that every model has: of the log spot's drift, and of the discount.
enum Coefficient : uint8_t { kStepDrift, kStepInterest, kFirstCoefficient };

template <class S, int kCount>
struct alignas(16) StepRow {
  S coefficient[kCount];
  int index;
};

// Log spots are relative to `reference`, the spot without its derivatives, so they start at zero.
template <class S>
struct ContractTerms {
  Element<S> reference;  // NaN if any parameter is bad
  S start, inverse_spot;
  S strike, level, inverse_barrier, rebate;
  bool is_smooth;  // or else no derivative can be estimated
};

inline int64_t payoff_of(const Call& call) {
  return call.text != nullptr ? int64_t{mc::kUsers} : call.options[mc::kPayoff];
}

// The noise that a call's derivatives rest on, since it smooths a jump or a kink of the payoff.
struct Smoothing {
  bool by_own_noise = false;         // the spot's, apart from what it shares with a variance
  bool at_every_step = false;        // for a barrier
  double draws = kInfinity<double>;  // of each factor: an estimate misses what is rarer than this

  Smoothing() = default;
  explicit Smoothing(const Call& call)
      : at_every_step(payoff_of(call) == mc::kBarrierOption),
        draws(static_cast<double>(call.options[mc::kPaths]) *
              static_cast<double>(call.options[mc::kSteps])) {
    by_own_noise = call.order > 1 || payoff_of(call) == mc::kDigital ||
                   (at_every_step && (call.options[mc::kStyle] & mc::kDiscrete) != 0);
  }
};

// Whether the cash may grow without bound with the spot. A basket put's does if a weight is
// negative.
inline bool is_unbounded(const Call& call) {
  const int64_t payoff = payoff_of(call);
  const bool is_capped = payoff == mc::kBarrierOption &&
                         (call.options[mc::kStyle] & (mc::kUp | mc::kKnockIn)) == mc::kUp;
  return payoff == mc::kFloatingLookback || payoff == mc::kUsers || payoff == mc::kBasket ||
         (call.options[mc::kIsCall] != 0 && payoff != mc::kDigital && !is_capped);
}

// The items of a contract's tables that one thread fills.
struct Share {
  int first, stride;
};

enum TotalsBin : uint8_t { kCashBin, kSquareBin, kFirstEntryBin };

// The answers of a model whose every derivative can be estimated.
struct AlwaysDifferentiable {
  template <class C>
  TENSORAD_INLINE static bool can_smooth(const C& /*contract*/, const Smoothing& /*smoothing*/) {
    return true;
  }

  template <class C>
  TENSORAD_INLINE static bool has_derivative(const C& /*contract*/, int /*input*/,
                                             const Smoothing& /*smoothing*/) {
    return true;
  }
};

template <class S, class Model>
struct Setup {
  using T = Element<S>;
  using Row = StepRow<S, Model::kCoefficients>;
  static constexpr int kFirstOfPayoff = Model::kLastInput + 1;
  static constexpr int64_t kInputsOfTime =
      1 << mc::kMaturity | 1 << mc::kTimes | Model::kInputsOfSteps;
  static constexpr int64_t kInputsOfSteps = kInputsOfTime | 1 << mc::kRate | 1 << mc::kInterest |
                                            (Model::kHasAssets ? 0 : 1 << mc::kDividend);

  Parameters<S> parameters;
  Model model;
  Sampling<T> sampling;
  int64_t wanted;
  Smoothing smoothing;
  bool needs_tail;
  bool is_users;      // whose terms may be negative or infinite
  bool is_uneven;     // in the lengths of its steps, or in their interest
  bool bins_by_step;  // or else one row of bins sums over the steps
  int teams;          // that prepare each contract
  ContractTerms<S>* terms;
  Row* rows;

  Setup(const Call& call, int64_t wanted, bool is_price)
      : parameters(call),
        model(call),
        sampling(call, model.factors(), is_price ? kFirstOfPayoff + mc::kPart : -1),
        wanted(wanted),
        smoothing(is_price ? Smoothing(call) : Smoothing()),
        needs_tail(is_price && is_unbounded(call)),
        is_users(payoff_of(call) == mc::kUsers) {
    is_uneven = call.inputs[mc::kTimes].present || call.inputs[mc::kInterest].present;
    bins_by_step = (is_uneven && (wanted & kInputsOfSteps) != 0) ||
                   (Model::kDependsOnTime && (wanted & kInputsOfTime) != 0);
    terms = call.context.allocate<ContractTerms<S>>(call.batch);
    rows = call.context.allocate<Row>(call.batch * row_count());
    const int64_t items = larger(parameters.entries(), row_count());
    teams =
        kTeamThreads > 1 ? static_cast<int>(smaller<int64_t>(1 + (items / kTeamThreads), 64)) : 1;
    for_each_team<char>(call.context, call.batch * teams, parameters.entries() + (8 * row_count()),
                        0, *this);
  }

  [[nodiscard]] TENSORAD_HOST_INLINE int64_t row_count() const {
    return is_uneven || Model::kDependsOnTime ? parameters.steps : 1;
  }
  [[nodiscard]] TENSORAD_HOST_INLINE int binned_steps() const {
    return bins_by_step ? parameters.steps : 1;
  }

  // A bin for each entry of the Jacobian that paths reach directly, then those of the coefficients.
  [[nodiscard]] TENSORAD_HOST_INLINE int64_t entry_bin(int input) const {
    return kFirstEntryBin + parameters.offset[input];
  }
  [[nodiscard]] TENSORAD_HOST_INLINE int64_t step_bin(int step) const {
    return kFirstEntryBin + parameters.entries() + (int64_t{step} * Model::kCoefficients);
  }
  // A bin of dual numbers takes one float64 total for each component.
  [[nodiscard]] TENSORAD_HOST_INLINE int64_t total_count() const {
    return (wanted != 0 ? step_bin(binned_steps()) : int64_t{kFirstEntryBin}) * kComponents<S>;
  }

  [[nodiscard]] TENSORAD_HOST_INLINE bool wants(int input) const {
    return (wanted >> input & 1) != 0 && parameters.size(input) > 0;
  }

  template <class N>
  TENSORAD_INLINE static void add(const Team& team, int64_t bin, const N& term) {
    TENSORAD_UNROLL
    for (int i = 0; i < kComponents<N>; ++i) team.add((bin * kComponents<N>)+i, component(term, i));
  }

  template <class N>
  TENSORAD_INLINE void add_entry(const Team& team, int input, const N& term,
                                 int64_t index = 0) const {
    if (wants(input)) add(team, entry_bin(input) + index, term);
  }

  TENSORAD_INLINE static void add_cash(const Team& team, const Wide<S>& sum,
                                       const Wide<S>& squares) {
    team.add(kCashBin * kComponents<S>, sum);
    team.add(kSquareBin * kComponents<S>, squares);
  }

  TENSORAD_INLINE static void add_cash(const Team& team, const Values<S>& cash) {
    const Wide<S> wide = convert<double>(cash);
    add_cash(team, wide, wide * wide);
  }

  // Hands over the derivatives by a step's coefficients, and clears them.
  template <class N>
  TENSORAD_INLINE void flush_step(const Team& team, int step, N* by_coefficient) const {
    TENSORAD_UNROLL
    for (int i = 0; i < Model::kCoefficients; ++i) {
      add(team, step_bin(step) + i, by_coefficient[i]);
      by_coefficient[i] = N();
    }
  }

  template <class X>
  TENSORAD_INLINE int coefficients(const Contract<X, S>& contract, int step, X* out) const {
    out[kStepInterest] = out[kStepDrift] = contract.interest(step);
    if (!Model::kHasAssets) out[kStepDrift] -= contract(mc::kDividend) * contract.length(step);
    return model.coefficients(contract, step, out);
  }

  // A contract's teams share its tables. The last, which has the least of them, also checks it.
  TENSORAD_INLINE void operator()(int64_t task, char* /*scratch*/) const {
    using X = Double<S>;
    const int64_t number = task / teams;
    const int team = static_cast<int>(task % teams);
    const Share share{(team * kTeamThreads) + team_rank(0), teams * kTeamThreads};
    const Contract<X, S> contract{parameters, number};
    for (int step = share.first; step < row_count(); step += share.stride) {
      X exact[Model::kCoefficients];
      Row& row = with_padding_set(rows[(number * row_count()) + step]);
      row.index = coefficients(contract, step, exact);
      for (int i = 0; i < Model::kCoefficients; ++i) row.coefficient[i] = static_cast<S>(exact[i]);
    }
    model.prepare(contract, share);
    if (team + 1 < teams) return;
    const bool valid = team_all(is_sound(contract));
    const bool is_smooth = team_all(model.can_smooth(contract, smoothing));
    if (team_rank(0) != 0) return;
    const double reference = contract.value(mc::kSpot);
    const auto of_payoff = [&](int input) { return contract(kFirstOfPayoff + input); };
    with_padding_set(terms[number]) = {valid ? static_cast<T>(reference) : T(kNaN<T>),
                                       static_cast<S>(log(contract(mc::kSpot) / reference)),
                                       static_cast<S>(X(1.0) / contract(mc::kSpot)),
                                       static_cast<S>(of_payoff(mc::kStrike)),
                                       static_cast<S>(log(of_payoff(mc::kBarrier) / reference)),
                                       static_cast<S>(X(1.0) / of_payoff(mc::kBarrier)),
                                       static_cast<S>(of_payoff(mc::kRebate)),
                                       is_smooth};
  }

 private:
  template <class X>
  [[nodiscard]] TENSORAD_INLINE bool is_sound(const Contract<X, S>& contract) const {
    bool good = sampling.part(contract.number) >= 0;
    for (int input = 0; input < kMaxOperands; ++input) {
      const bool may_be_infinite = is_users && input >= kFirstOfPayoff;
      good = good && contract.holds(input, [&](double x, int64_t /*index*/) {
        return is_finite(x) || (may_be_infinite && abs(x) > 0);
      });
    }
    // A call's value comes from draws near the log spot's deviation, and the largest draw is near
    // sqrt(2 log paths). Past that, the estimate and its standard error would both be far too
    // small.
    const double reach =
        2 * log(static_cast<double>(larger<int64_t>(sampling.samples * sampling.mirrors, 100)));
    const bool reaches = !needs_tail || model.log_variance(contract) <= reach;  // by the whole team
    good = good && reaches && contract.positive(mc::kSpot) && contract.has_sound_times() &&
           model.is_sound(contract);
    return good && (Model::kHasAssets || is_users ||
                    (contract.at_least(kFirstOfPayoff + mc::kStrike, 0) &&
                     contract.positive(kFirstOfPayoff + mc::kBarrier)));
  }
};

}  // namespace tensorad::TENSORAD_TARGET
