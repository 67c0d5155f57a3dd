// What each kind of call of a price or simulate function runs. An Engine has
//   template <class S> static const double* price(call, setup)      the paths' totals
//   template <class S> static void simulate(call, setup)            writes the paths
//   template <class S> static const double* pull_back(call, setup)  the totals of their cotangents
#pragma once

#include "kernels/montecarlo/jacobian.h"
#include "kernels/montecarlo/totals.h"

namespace tensorad::TENSORAD_TARGET {

template <class T>
Source<T> as_source(Sink<T> sink) {
  return {sink.data, sink.batch_stride, true};
}

template <class T>
Sink<T> temporary_jacobian(const Call& call) {
  const int64_t entries = call.jacobian_offset[kMaxOperands];
  return {call.context.allocate<T>(call.batch * entries), entries};
}

template <class S, template <class> class Model, class Engine>
void estimate(const Call& call, int64_t wanted, Sink<Element<S>> jacobian) {
  using T = Element<S>;
  const Setup<S, Model<S>> setup(call, wanted, true);
  const auto result = [&](int position) {
    return kDepth<S> == 0 ? result_sink<T>(call, position) : Sink<T>();
  };
  Totals<S, Model<S>>{
      setup, Engine::price(call, setup), jacobian, result(mc::kValue), result(mc::kStandardError),
      true}
      .launch(call);
}

// A second derivative is the Jacobian on dual numbers, along the first direction.
template <template <class> class Model, class Engine, int kOrder>
void run_price(const Call& call) {
  if (call.order < 2) {
    with_precision(call, [&]<class T>(Number<T>) {
      if (call.mode == Mode::kValue) {
        estimate<T, Model, Engine>(call, call.wanted, result_sink<T>(call, mc::kJacobian));
      } else {
        JacobianProduct<T>::launch(call, Source<T>::of(call.saved[mc::kJacobian]),
                                   Source<T>::of(call.cotangents[mc::kValue]));
      }
    });
  } else if constexpr (kHasDualKernels && kOrder > 1) {
    int64_t wanted = call.mode == Mode::kBackward ? call.wanted : 0;
    for (int i = 0; i < kMaxOperands; ++i) wanted |= int64_t{call.directions[1][i].present} << i;
    const Sink<double> jacobian = temporary_jacobian<double>(call);
    estimate<Dual<double>, Model, Engine>(call, wanted, jacobian);
    JacobianProduct<double>::launch(call, as_source(jacobian),
                                    Source<double>::of(call.cotangents[mc::kValue]));
  }
}

template <template <class> class Model, class Engine>
struct Simulation {
  template <class S>
  struct Value {
    static void launch(const Call& call) {
      Engine::simulate(call, Setup<S, Model<S>>(call, 0, false));
    }
  };

  template <class S>
  struct Backward {
    static void launch(const Call& call) {
      using T = Element<S>;
      // Even with nothing wanted, the paths add to their bins.
      const Setup<S, Model<S>> setup(call, call.wanted | (int64_t{1} << kMaxOperands), false);
      const Sink<T> gradients = temporary_jacobian<T>(call);
      Totals<S, Model<S>>{setup, Engine::pull_back(call, setup), gradients, {}, {}, false}.launch(
          call);
      JacobianProduct<T>::launch(call, as_source(gradients), {.constant = 1});
    }
  };

  template <int kOrder>
  static void run(const Call& call) {
    if constexpr (kOrder > 1) {
      dispatch<Value, Backward>(call);
    } else if (is_plain(call)) {
      dispatch_plain<Value, Backward>(call);
    } else if constexpr (kHasDualKernels) {
      Value<Dual<double>>::launch(call);
    }
  }
};

}  // namespace tensorad::TENSORAD_TARGET
