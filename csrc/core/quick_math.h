// Functions for the inside of a hot loop. In float32 on the GPU each is one instruction of the
// special function unit, good to about 2^-21; elsewhere they are the usual ones.
#pragma once

#include "core/lanes.h"
#include "core/pointers.h"

namespace tensorad::TENSORAD_TARGET {

#ifdef __CUDACC__
#define TENSORAD_APPROXIMATE(name, instruction)                         \
  TENSORAD_INLINE float name(float x) {                                 \
    float result;                                                       \
    asm(instruction ".approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x)); \
    return result;                                                      \
  }
TENSORAD_APPROXIMATE(quick_exp2, "ex2")
TENSORAD_APPROXIMATE(quick_log2, "lg2")
TENSORAD_APPROXIMATE(quick_inverse, "rcp")
TENSORAD_APPROXIMATE(quick_sqrt, "sqrt")
TENSORAD_APPROXIMATE(quick_inverse_sqrt, "rsqrt")
#undef TENSORAD_APPROXIMATE

TENSORAD_INLINE float quick_exp(float x) { return quick_exp2(x * float(kLog2E)); }
TENSORAD_INLINE float quick_log(float x) { return quick_log2(x) * float(kLn2); }
#endif

template <class X>
TENSORAD_INLINE X quick_exp2(const X& x) {
  return exp2(x);
}

template <class X>
TENSORAD_INLINE X quick_exp(const X& x) {
  if constexpr (kDepth<X> == 0) {
    return exp(x);
  } else {
    const auto value = quick_exp(x.value);
    return x.chain(value, value);
  }
}

template <class X>
TENSORAD_INLINE X quick_inverse(const X& x) {
  if constexpr (kDepth<X> == 0) {
    return X(1) / x;
  } else {
    const auto value = quick_inverse(x.value);
    return x.chain(value, -value * value);
  }
}

template <class X>
TENSORAD_INLINE X quick_log(const X& x) {
  if constexpr (kDepth<X> == 0) {
    return log(x);
  } else {
    return x.chain(quick_log(x.value), quick_inverse(x.value));
  }
}

// The slope of a square root, given the root. At zero it is taken as zero.
template <class X>
TENSORAD_INLINE X root_slope(const X& root) {
  return keep(primal(root) > Primal<X>(), quick_inverse(root + root));
}

template <class X>
TENSORAD_INLINE X quick_sqrt(const X& x) {
  if constexpr (kDepth<X> == 0) {
    return sqrt(x);
  } else {
    const auto root = quick_sqrt(x.value);
    return x.chain(root, root_slope(root));
  }
}

template <class X>
TENSORAD_INLINE X quick_inverse_sqrt(const X& x) {
  if constexpr (kDepth<X> == 0) {
    return X(1) / sqrt(x);
  } else {
    const auto value = quick_inverse_sqrt(x.value);
    return x.chain(value, value * value * value * Element<X>(-0.5));
  }
}

// Holds a position between 0 and `last`, with NaN at 0. Returns what is left of it after `whole`.
template <class T>
TENSORAD_INLINE Lanes<T> split_position(const Lanes<T>& position, T last, int (&whole)[kWidth<T>]) {
#ifdef __CUDACC__
  if constexpr (std::same_as<T, float>) {  // conversions would queue at the special function unit
    const float held = fminf(fmaxf(position, 0), last);
    const float shifted = __fadd_rd(held, 0x1p23F);
    whole[0] = __float_as_int(shifted) - __float_as_int(0x1p23F);
    return held - (shifted - 0x1p23F);
  }
#endif
  const Lanes<T> held = keep(position > T(0), select(position < last, position, Lanes<T>(last)));
  const auto rounded = convert<int32_t>(held);
  for (int i = 0; i < kWidth<T>; ++i) whole[i] = lane(rounded, i);
  return held - convert<T>(rounded);
}

// NaN passes through, so that an overflow shows in the result.
template <class X>
TENSORAD_INLINE X positive_part(const X& x) {
  return keep(!(primal(x) <= Primal<X>()), x);
}

// Calls body(i) for i below `count`, which is at most kMost. Unrolled, on the GPU, arrays indexed
// by i stay in registers.
template <int kMost, bool kUnrolled, class Body>
TENSORAD_INLINE void for_each_below(int count, Body body) {
  if constexpr (kUnrolled && kTeamThreads > 1) {
    TENSORAD_UNROLL
    for (int i = 0; i < kMost; ++i) {
      if (i < count) body(i);
    }
  } else {
#ifdef __CUDACC__
#pragma unroll 1
#endif
    for (int i = 0; i < count; ++i) body(i);
  }
}

}  // namespace tensorad::TENSORAD_TARGET
