// Derivatives of a simulation. Its value kernel saved each contract's Jacobian, so these only
// contract it: nothing is simulated twice.
#pragma once

#include "core/launch.h"

namespace tensorad::TENSORAD_TARGET {

// result[i] = sum over j of factor[j] * jacobian[i * result_stride + j * factor_stride], for each
// contract. A zero factor is skipped, so that an entry that was not asked about cannot spread NaN.
template <class T>
struct ContractJacobian {
  Source<T> jacobian;
  Source<T> factors[8];
  Sink<T> results[8];
  int result_stride;
  int factor_stride;

  // The Jacobian is [estimates, parameters], and the saved output at `position`.
  static void launch(const Call& call, int position, int parameters) {
    const bool backward = call.mode == Mode::kBackward;
    ContractJacobian kernel{Source<T>::of(call.saved[position]),
                            {},
                            {},
                            backward ? 1 : parameters,
                            backward ? parameters : 1};
    for (int i = 0; i < 8; ++i) {
      kernel.factors[i] = Source<T>::of(backward ? call.cotangents[i] : call.directions[0][i]);
      kernel.results[i] = result_sink<T>(call, i);
    }
    for_each<1>(call.context, {call.batch, 1, 1}, kernel);
  }

  TENSORAD_INLINE void operator()(int64_t contract, int64_t /*first*/, int /*count*/) const {
    T factor[8];
    TENSORAD_UNROLL
    for (int j = 0; j < 8; ++j) factor[j] = factors[j].row(contract)[0];
    TENSORAD_UNROLL
    for (int i = 0; i < 8; ++i) {
      if (!results[i]) continue;
      T sum = 0;
      TENSORAD_UNROLL
      for (int j = 0; j < 8; ++j) {
        if (factor[j] == 0) continue;
        sum += factor[j] * jacobian.row(contract)[(i * result_stride) + (j * factor_stride)];
      }
      results[i].row(contract).set(0, sum);
    }
  }
};

}  // namespace tensorad::TENSORAD_TARGET
