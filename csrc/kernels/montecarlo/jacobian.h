// Contracts each contract's Jacobian with a cotangent or with directions. The value kernel saved
// it, so a first derivative simulates nothing. A zero factor is skipped, so that an entry that was
// not asked about cannot spread NaN.
#pragma once

#include "core/launch.h"

namespace tensorad::TENSORAD_TARGET {

template <class T>
struct JacobianProduct {
  Source<T> jacobian;
  Source<T> cotangent;
  Source<T> directions[kMaxOperands];
  Sink<T> results[kMaxOperands];
  int64_t offset[kMaxOperands + 1];
  bool backward;

  static void launch(const Call& call, Source<T> jacobian, Source<T> cotangent) {
    JacobianProduct kernel{jacobian, cotangent, {}, {}, {}, call.mode == Mode::kBackward};
    for (int i = 0; i < kMaxOperands; ++i) {
      kernel.directions[i] = Source<T>::of(call.directions[call.order - 1][i]);
      kernel.results[i] = result_sink<T>(call, i);
      kernel.offset[i + 1] = call.jacobian_offset[i + 1];
    }
    if (kernel.backward) kernel.clear_absent(call);
    const int64_t entries = kernel.offset[kMaxOperands];
    for_each<1>(call.context, {call.batch, kernel.backward ? entries : 1, 1}, kernel);
  }

  TENSORAD_INLINE void operator()(int64_t contract, int64_t entry, int /*count*/) const {
    const Source<T> slopes = jacobian.row(contract);
    if (backward) {
      int input = 0;
      while (entry >= offset[input + 1]) ++input;
      const T g = cotangent.row(contract)[0];
      if (results[input])
        results[input].row(contract).set(entry - offset[input], g == 0 ? 0 : g * slopes[entry]);
      return;
    }
    double sum = 0;
    for (int input = 0; input < kMaxOperands; ++input) {
      for (int64_t i = offset[input]; i < offset[input + 1]; ++i) {
        const T u = directions[input].row(contract)[i - offset[input]];
        if (u != 0) sum += static_cast<double>(u) * slopes[i];
      }
    }
    results[0].row(contract).set(0, sum);
  }

  struct Clear {
    Sink<T> result;
    TENSORAD_INLINE void operator()(int64_t row, int64_t index, int /*count*/) const {
      result.row(row).set(index, T(0));
    }
  };

 private:
  // Only a direct call of the raw op asks for the gradient of an absent input.
  void clear_absent(const Call& call) const {
    for (int i = 0; i < kMaxOperands; ++i) {
      if (!results[i] || offset[i + 1] > offset[i]) continue;
      for_each<1>(call.context, {call.batch, results[i].batch_stride, 1}, Clear{results[i]});
    }
  }
};

}  // namespace tensorad::TENSORAD_TARGET
