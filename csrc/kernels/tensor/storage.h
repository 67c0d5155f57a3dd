// How elements are stored, and the chunk of them that a thread moves at once: 16 bytes on the GPU,
// and a SIMD register on the CPU. Both halves are one storage type, told apart at run time.
#pragma once

#include <utility>

#include "core/lanes.h"
#include "kernels/tensor/call.h"

namespace tensorad::TENSORAD_TARGET::tensor {

using Half = uint16_t;
using Flag = uint8_t;

template <class S>
using Real = std::conditional_t<std::same_as<S, double>, double, float>;

template <class S, Role kRole>
using Stored = std::conditional_t<kRole == Role::kFlag, Flag,
                                  std::conditional_t<kRole == Role::kData, S, Real<S>>>;

template <class S>
inline constexpr int kParts = kTeamThreads > 1 ? 16 / sizeof(S) : 1;
template <class S>
inline constexpr int kChunk = kParts<S> * kWidth<Real<S>>;

// In place of a chunk's count: it is full, and either contiguous and aligned, or one element
// repeated.
template <class S>
using Whole = std::integral_constant<int, kChunk<S>>;

// Calls body.operator()<i>() for each i below kCount.
template <int kCount, int kFirst = 0, class Body>
TENSORAD_INLINE void unrolled([[maybe_unused]] const Body& body) {
  if constexpr (kFirst < kCount) {
    body.template operator()<kFirst>();
    unrolled<kCount, kFirst + 1>(body);
  }
}

// Calls run.operator()<S>() for the storage type of the dtype.
template <class Run>
void with_storage(Dtype dtype, Run run) {
  if (dtype == Dtype::kFloat32) {
    run.template operator()<float>();
  } else if (dtype == Dtype::kFloat64) {
    run.template operator()<double>();
  } else {
    run.template operator()<Half>();
  }
}

// The same, with the call's member of a List: run.operator()<S, Member>().
template <class Members, class Run>
void with_formula(const TensorCall& call, Run run) {
  Members::each([&]<class Member>(int place) {
    if (place != call.formula) return;
    with_storage(call.dtype, [&]<class S> { run.template operator()<S, Member>(); });
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor

// Each target has, for elements E in the chunks of S, of which the first `count` exist:
//   fetch<S, E>(port, offset, stride, count)           starts the read, and gives a Raw<S, E>
//   widen<S, E>(port, raw, part)                       one part of it, as Lanes<Real<S>>
//   store<S, E>(port, offset, stride, count, parts)
// and for a single element, read<E>(port, offset) and write<E>(port, offset, x).
#ifdef __CUDACC__
#include "kernels/tensor/storage_cuda.cuh"
#else
#include "kernels/tensor/storage_cpu.h"
#endif

namespace tensorad::TENSORAD_TARGET::tensor {

template <class S>
TENSORAD_INLINE Real<S> read_or_constant(const Port& port, int64_t offset) {
  return port.data != nullptr ? read<S>(port, offset) : static_cast<Real<S>>(port.constant);
}

// One result, in whatever dtype its port has.
TENSORAD_INLINE void write_result(const Port& port, int64_t offset, double x) {
  if (port.data == nullptr) return;
  if (port.dtype == Dtype::kFloat64) {
    write<double>(port, offset, x);
  } else if (port.dtype == Dtype::kFloat32) {
    write<float>(port, offset, static_cast<float>(x));
  } else if (port.dtype == Dtype::kInt64) {
    static_cast<int64_t*>(port.data)[offset] = static_cast<int64_t>(x);
  } else {
    write<Half>(port, offset, static_cast<float>(x));
  }
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
