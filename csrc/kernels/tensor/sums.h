// What reducers share that only add: kCount sums in float64, each times a scale.
#pragma once

#include "kernels/tensor/entry_points.h"
#include "kernels/tensor/formulas.h"
#include "kernels/tensor/long_sum.h"
#include "kernels/tensor/reduce.h"

namespace tensorad::TENSORAD_TARGET::tensor {

template <class T, int kCount>
struct Summing {
  static constexpr int kResults = kCount;
  using Total = Totals<kCount>;

  struct Lane {
    LongSum<T> sums[kCount];

    TENSORAD_INLINE void add(int k, Conditions<T> live, const Lanes<T>& term) {
      sums[k].add(convert<double>(keep(live, term)));
    }
  };

  double scale = 1;

  TENSORAD_INLINE static Total empty() { return {}; }

  template <class Place>
  TENSORAD_INLINE static Total close(const Lane& state, int i, Place /*place*/) {
    Total total;
    TENSORAD_UNROLL
    for (int k = 0; k < kCount; ++k) total.of[k] = lane(state.sums[k].total(), i);
    return total;
  }

  TENSORAD_INLINE static Total merge(Total a, const Total& b) {
    TENSORAD_UNROLL
    for (int k = 0; k < kCount; ++k) a.of[k] += b.of[k];
    return a;
  }

  TENSORAD_INLINE void finish(const Total& total, double* results) const {
    TENSORAD_UNROLL
    for (int k = 0; k < kCount; ++k) results[k] = total.of[k] * scale;
  }
};

// One over the count of the call's axes, less its correction, if its mode asks for a mean.
inline double mean_scale(const TensorCall& call) {
  if (call.attributes.mode == 0) return 1;
  const auto count = static_cast<double>(call.count(call.attributes.axes));
  return 1 / larger(count - call.attributes.correction, 0.0);
}

// The constants of a formula's inputs, which start at `first`, as it must see them.
template <class S, class F>
void round_constants(const TensorCall& call, Array* first) {
  if constexpr (F::kCompares && std::same_as<S, Half>) {
    for (int i = 0; i < F::kInputs; ++i)
      first[i].port.constant = rounded_to_half(first[i].port.constant, call.dtype);
  }
}

// Sums `partials`, [rows, width], over its rows.
template <class T>
void sum_rows(const Context& context, T* partials, int64_t rows, int64_t width,
              const Port& result) {
  const Dtype dtype = sizeof(T) == 4 ? Dtype::kFloat32 : Dtype::kFloat64;
  TensorCall call{context, 0, dtype, {.axes = 2}};
  call.sizes[0] = width;
  call.sizes[1] = rows;
  call.inputs[0] = {{partials, 0, dtype}, {1, width}};
  call.outputs[0] = {result, {1}};
  sum_formula(call);
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
