// The engine of calls.h for the single-asset models: it picks the path loop's payoff role.
#pragma once

#include "kernels/montecarlo/calls.h"
#include "kernels/montecarlo/path.h"
#include "kernels/montecarlo/payoffs.h"
#include "kernels/montecarlo/recorder.h"

namespace tensorad::TENSORAD_TARGET {

struct SingleAsset {
  // Whether the payoff reads the last spot alone.
  template <class S, class Model>
  static bool is_final(const Call& call, const Setup<S, Model>& /*setup*/) {
    return call.options[mc::kPayoff] <= mc::kDigital &&
           !call.inputs[Model::kLastInput + 1 + mc::kExercise].present;
  }

  template <class S, class Model>
  static const double* price(const Call& call, const Setup<S, Model>& setup) {
    return is_final(call, setup) ? with<FinalPayoff>(call, setup) : with<PathPayoff>(call, setup);
  }

  template <class S, class Model>
  static void simulate(const Call& call, const Setup<S, Model>& setup) {
    PathKernel<S, Model, Recorder<S, Model>, false>::launch(call, setup);
  }

  template <class S, class Model>
  static const double* pull_back(const Call& call, const Setup<S, Model>& setup) {
    return PathKernel<S, Model, Recorder<S, Model>, true>::launch(call, setup);
  }

 private:
  template <template <class, class> class Payoff, class S, class Model>
  static const double* with(const Call& call, const Setup<S, Model>& setup) {
    if (setup.wanted != 0) return PathKernel<S, Model, Payoff<S, Model>, true>::launch(call, setup);
    if constexpr (kDepth<S> == 0) {
      return PathKernel<S, Model, Payoff<S, Model>, false>::launch(call, setup);
    } else {
      return call.context.allocate<double>(call.batch * setup.total_count());  // nothing reads them
    }
  }
};

}  // namespace tensorad::TENSORAD_TARGET
