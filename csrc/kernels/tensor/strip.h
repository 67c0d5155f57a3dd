// Neighbouring elements, one for each lane: a SIMD register on the CPU, unless the rows are too
// short to be worth one, and a single element on the GPU.
#pragma once

#include "kernels/tensor/storage.h"

namespace tensorad::TENSORAD_TARGET::tensor {

template <class S, bool kIsSingle = (kTeamThreads > 1)>
struct Strip {
  using T = Real<S>;
  using V = std::conditional_t<kIsSingle, T, Lanes<T>>;
  using Total = decltype(convert<double>(V()));
  static constexpr int kStep = kIsSingle ? 1 : kWidth<T>;

  TENSORAD_INLINE static V load(const Port& port, int64_t offset, [[maybe_unused]] int count,
                                [[maybe_unused]] int64_t stride = 1) {
    if constexpr (kIsSingle) {
      return read<S>(port, offset);
    } else {
      return fetch<S, S>(port, offset, stride, count);
    }
  }

  TENSORAD_INLINE static void save(const Port& port, int64_t offset, [[maybe_unused]] int count,
                                   const V& x, [[maybe_unused]] int64_t stride = 1) {
    if constexpr (kIsSingle) {
      write<S>(port, offset, x);
    } else {
      store<S, S>(port, offset, stride, count, &x);
    }
  }
};

// Calls run.operator()<S, Strip>(), for rows of that width.
template <class Run>
void with_strips(Dtype dtype, [[maybe_unused]] int64_t width, Run run) {
  with_storage(dtype, [&]<class S> {
    if constexpr (kTeamThreads == 1) {
      if (width < kWidth<Real<S>> / 2) return run.template operator()<S, Strip<S, true>>();
    }
    run.template operator()<S, Strip<S>>();
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
