// European and Asian options under GBM: the value, its standard error, and the pathwise derivatives
// of both, from one simulation. A lane owns a path; contracts of a batch redraw the same numbers.
#include "core/launch.h"
#include "kernels/montecarlo/averages.h"
#include "kernels/montecarlo/gbm.h"
#include "kernels/montecarlo/jacobian.h"
#include "kernels/montecarlo/operands.h"
#include "kernels/montecarlo/path.h"
#include "kernels/montecarlo/sampler.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

using namespace gbm;

// What a path's cash is differentiated by. finish() takes these on to the parameters.
enum Factor : uint8_t { kByDrift, kByDiffusion, kBySpot, kByStrike, kFactors };

// kTangents: whether any parameter that moves the paths needs a derivative.
template <class T, class Payoff, bool kTangents>
struct Simulation {
  using Scalar = T;
  using V = Lanes<T>;
  // The cash and its derivatives, then each of those times the cash.
  static constexpr int kTerms = 1 + kFactors;
  static constexpr int kSums = 2 * kTerms;
  static constexpr int kMinBlocks = sizeof(T) == 4 ? 6 : 0;

  Source<T> parameters[kParameters];
  Source<int64_t> seeds;
  Sink<T> estimates[kEstimates];
  Sink<T> jacobian;
  int64_t paths;
  int steps;
  T sign;  // 1 for a call and -1 for a put
  int64_t wanted;

  static void launch(const Call& call) {
    Simulation kernel{{},
                      Source<int64_t>::of(call.inputs[kSeed]),
                      {result_sink<T>(call, kValue), result_sink<T>(call, kStandardError)},
                      result_sink<T>(call, kJacobian),
                      call.options[kPaths],
                      static_cast<int>(call.options[kSteps]),
                      call.options[kIsCall] != 0 ? T(1) : T(-1),
                      call.wanted};
    for (int i = 0; i < kParameters; ++i) kernel.parameters[i] = input_source<T>(call, i);
    sum_fixed<kWidth<T>>(call.context, {call.batch, kernel.paths, 4 + (2 * kernel.steps)}, kernel);
  }

  [[nodiscard]] TENSORAD_INLINE T parameter(int64_t contract, int position) const {
    return parameters[position].row(contract)[0];
  }

  // Cash is summed as its excess over this, so that a small variance survives a large mean.
  [[nodiscard]] TENSORAD_INLINE T pivot(int64_t contract) const {
    return larger<T>((parameter(contract, kSpot) - parameter(contract, kStrike)) * sign, 0);
  }

  TENSORAD_INLINE void operator()(int64_t contract, int64_t first_path, int count,
                                  Wide<T> (&sums)[kSums]) const {
    const T spot = parameter(contract, kSpot);
    const T inverse_steps = 1 / static_cast<T>(steps);
    const GbmPath<T, kTangents> model(gbm_coefficients(
        parameter(contract, kRate), parameter(contract, kVol), parameter(contract, kDividend),
        parameter(contract, kMaturity) * inverse_steps));
    const PseudoRandom<T> sampler(seeds.row(contract)[0], first_path);
    const auto growth = Payoff::average(sum_fixings<Payoff>(sampler, model, steps), inverse_steps);

    const V intrinsic = ((primal(growth) * spot) - parameter(contract, kStrike)) * sign;
    V terms[kTerms] = {};
    if constexpr (kTangents) {
      terms[1 + kByDrift] = growth.tangent[0] * (sign * spot);
      terms[1 + kByDiffusion] = growth.tangent[1] * (sign * spot);
    }
    terms[1 + kBySpot] = primal(growth) * sign;
    terms[1 + kByStrike] = -sign;
    // Written so that an overflow's NaN counts as paying, and shows in the result.
    const Conditions<T> pays = first_lanes<T>(count) && !(intrinsic <= V());
    const Wide<T> excess = convert<double>(keep(pays, intrinsic)) -
                           convert<double>(keep(first_lanes<T>(count), V(pivot(contract))));
    TENSORAD_UNROLL
    for (int i = 0; i < kTerms; ++i) {
      const Wide<T> term = i == 0 ? excess : convert<double>(keep(pays, terms[i]));
      sums[i] += term;
      sums[kTerms + i] += term * excess;
    }
  }

  TENSORAD_INLINE void finish(int64_t contract, const double* totals) const {
    using D = Dual<double, kParameters>;
    D x[kParameters];
    bool valid = true;
    TENSORAD_UNROLL
    for (int i = 0; i < kParameters; ++i) {
      x[i] = D::variable(parameter(contract, i), i);
      valid = valid && is_finite(x[i].value) && (i == kRate || i == kDividend || x[i].value >= 0);
    }
    // A call's value comes from draws near vol sqrt(T), and the largest draw is near
    // sqrt(2 log paths). Past that, the estimate and its standard error would both be far too
    // small.
    const double log_variance = x[kVol].value * x[kVol].value * x[kMaturity].value;
    valid = valid &&
            (sign < 0 || log_variance <= 2 * log(static_cast<double>(larger<int64_t>(paths, 100))));
    const auto path = gbm_coefficients(x[kRate], x[kVol], x[kDividend], x[kMaturity] / steps);
    const D factors[kFactors] = {path.drift, path.diffusion, x[kSpot], x[kStrike]};
    // The mean of sums[0], whose derivatives by the factors sum to `scale` times the sums after it.
    const auto mean = [&](const double* sums, double scale) {
      const auto count = static_cast<double>(paths);
      return D::of(sums[0] / count, [&](int i) {
        double slope = 0;
        TENSORAD_UNROLL
        for (int k = 0; k < kFactors; ++k) slope += sums[1 + k] * factors[k].tangent[i];
        return slope * (scale / count);
      });
    };
    const D excess = mean(totals, 1);
    const D variance = mean(totals + kTerms, 2) - (excess * excess);
    D cash = excess + static_cast<double>(pivot(contract));
    if (cash.value < 0) cash.value = 0;  // the pivot's rounding, where no path pays
    const D discount = exp(-x[kRate] * x[kMaturity]);
    const D deviation = variance.value <= 0 ? D() : sqrt(variance);
    const double per_path = paths > 1 ? 1 / sqrt(static_cast<double>(paths - 1)) : kNaN<double>;
    const D results[kEstimates] = {discount * cash, discount * deviation * per_path};

    TENSORAD_UNROLL
    for (int e = 0; e < kEstimates; ++e) {
      estimates[e].row(contract).set(0, select(valid, results[e].value, kNaN<double>));
      TENSORAD_UNROLL
      for (int i = 0; i < kParameters; ++i) {
        // At maturity 0 the pathwise theta is noise times infinity.
        const bool defined = valid && (i != kMaturity || is_finite(results[e].tangent[i]));
        const double slope = defined ? results[e].tangent[i] : kNaN<double>;
        jacobian.row(contract).set((e * kParameters) + i, (wanted >> i & 1) != 0 ? slope : 0);
      }
    }
  }
};

template <class T, class Payoff>
void simulate(const Call& call) {
  constexpr int64_t kMovePaths = 1 << kRate | 1 << kVol | 1 << kDividend | 1 << kMaturity;
  if ((call.wanted & kMovePaths) != 0) {
    Simulation<T, Payoff, true>::launch(call);
  } else {
    Simulation<T, Payoff, false>::launch(call);
  }
}

}  // namespace

void mc_gbm_price(const Call& call) {
  with_precision(call, [&]<class T>(Number<T>) {
    if (call.mode != Mode::kValue) {
      ContractJacobian<T>::launch(call, kJacobian, kParameters);
    } else if (call.options[kAverage] == kArithmetic) {
      simulate<T, ArithmeticAverage>(call);
    } else {
      simulate<T, GeometricAverage>(call);
    }
  });
}

}  // namespace tensorad::TENSORAD_TARGET
