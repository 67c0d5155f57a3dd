// The drivers that run shared kernel code, and the choice of its number type.
//
// A kernel is a trivially copyable struct, and Work says how many rows and items it has. Its
// operator() gets `count` items from `first` on, at most kStep of them.
//
//   for_each<kStep>     kernel(row, first, count)
//   sum_fixed<kStep>    kernel(row, first, count, sums) adds to Kernel::kSums wide lanes;
//                       kernel.finish(row, totals) gets their float64 totals over the row
//   sum_binned<kStep>   kernel(row, first, count, bins) calls bins.add(bin, term);
//                       kernel.finish(row, bin, total) gets each total
//   for_each_team       kernel(task, scratch) runs on a whole team, with memory of its own
//
// A summing kernel may have skips(row), which leaves out both the row's items and its finish.
// Sums are taken in an order that depends on the sizes alone, so a run repeats bit for bit.
#pragma once

#include "core/access.h"
#include "core/call.h"

namespace tensorad::TENSORAD_TARGET {

struct Work {
  int64_t rows;
  int64_t items;  // in each row
  int64_t cost;   // of an item, in rough units of one exponential
};

template <class Kernel>
TENSORAD_INLINE bool is_skipped(const Kernel& kernel, [[maybe_unused]] int64_t row) {
  if constexpr (requires { kernel.skips(row); }) {
    return kernel.skips(row);
  } else {
    return false;
  }
}

}  // namespace tensorad::TENSORAD_TARGET

#ifdef __CUDACC_RTC__
#include "core/blocks.cuh"
#elif defined(__CUDACC__)
#include "core/launch_cuda.cuh"
#else
#include "core/launch_cpu.h"
#endif

namespace tensorad::TENSORAD_TARGET {

template <class S>
struct Number {
  using type = S;
};

template <class Run>
void with_precision(const Call& call, Run run) {
  if (call.precision == Precision::kFloat32) {
    run(Number<float>{});
  } else {
    run(Number<double>{});
  }
}

// Whether the call is a value or a first-order backward pass, which need no dual numbers.
inline bool is_plain(const Call& call) {
  return call.mode == Mode::kValue || (call.mode == Mode::kBackward && call.order == 1);
}

template <template <class> class Value, template <class> class Backward>
void dispatch_plain(const Call& call) {
  with_precision(call, [&]<class S>(Number<S>) {
    if (call.mode == Mode::kValue) {
      Value<S>::launch(call);
    } else {
      Backward<S>::launch(call);
    }
  });
}

// Runs Value<S>::launch or Backward<S>::launch on the number type S that the call needs. Tangents
// are the value kernel on dual numbers, and second derivatives the backward kernel on them.
template <template <class> class Value, template <class> class Backward>
void dispatch(const Call& call) {
  if (is_plain(call)) {
    dispatch_plain<Value, Backward>(call);
  } else if constexpr (kHasDualKernels) {
    if (call.mode == Mode::kTangent) {
      Value<Dual<Dual<double>>>::launch(call);
    } else {
      Backward<Dual<double>>::launch(call);
    }
  }
}

}  // namespace tensorad::TENSORAD_TARGET
