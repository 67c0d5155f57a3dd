// The unit of work of shared kernel code. On the CPU it handles a SIMD register of items at once;
// on the GPU a thread handles one. A team is a register on the CPU and a warp on the GPU.
#pragma once

#include "core/dual.h"
#include "core/scalar.h"

#ifndef __CUDACC__
#include "core/pack_math.h"
#endif

namespace tensorad::TENSORAD_TARGET {

inline constexpr int kWarpSize = 32;

#ifdef __CUDACC__
template <class S>
inline constexpr int kWidth = 1;
inline constexpr int kTeamThreads = kWarpSize;
template <class T>
using Register = T;
#else
template <class S>
inline constexpr int kWidth = kPackRegisters * (kRegisterBytes / sizeof(Element<S>));
inline constexpr int kTeamThreads = 1;
template <class T>
using Register = Pack<T, kWidth<T>>;
#endif

template <class S>
struct LanesOf {
  using type = Register<S>;
};
template <class S, int N>
struct LanesOf<Dual<S, N>> {
  using type = Dual<typename LanesOf<S>::type, N>;
};

// kWidth<S> numbers of the scalar type S, which is float, double or a dual number of them.
template <class S>
using Lanes = typename LanesOf<S>::type;
template <class S>
using Values = Lanes<Element<S>>;
template <class S>
using Conditions = decltype(Values<S>() < Values<S>());
// The same lanes in float64, for long sums.
template <class S>
using Wide = decltype(convert<double>(Values<S>()));

template <class Condition>
TENSORAD_INLINE bool all(Condition mask) {
  return !any(!mask);
}

template <class V>
TENSORAD_INLINE auto is_finite(V x) {
  return abs(x) < V(kInfinity<Element<V>>);
}

// x where the mask holds, and zero elsewhere, even if x is NaN there.
template <class Condition, class N>
TENSORAD_INLINE N keep(const Condition& mask, const N& x) {
  return select(mask, x, N());
}

// As a factor, it marks the value and every derivative of a bad row.
template <class S>
TENSORAD_INLINE Lanes<S> one_or_nan(Conditions<S> valid) {
  return select(valid, Values<S>(1), Values<S>(kNaN<Element<S>>));
}

template <class S, class PerLane>
TENSORAD_INLINE Lanes<S> from_lanes(PerLane per_lane) {
  Lanes<S> result{};
  for (int i = 0; i < kWidth<S>; ++i) set_lane(result, i, static_cast<S>(per_lane(i)));
  return result;
}

template <class S>
TENSORAD_INLINE Lanes<S> splat(const S& x) {
  if constexpr (kDepth<S> == 0) {
    return x;
  } else {
    return Lanes<S>::of(splat(x.value), [&](int i) { return splat(x.tangent[i]); });
  }
}

// True in the first `count` lanes.
template <class S>
TENSORAD_INLINE Conditions<S> first_lanes(int count) {
  using T = Element<S>;
  return from_lanes<T>([](int i) { return i; }) < static_cast<T>(count);
}

// The sum over the lanes, in lane order.
template <class S, class N>
TENSORAD_INLINE auto lane_sum(const N& x) {
  auto sum = lane(x, 0);
  for (int i = 1; i < kWidth<S>; ++i) sum += lane(x, i);
  return sum;
}

// A running sum that keeps float32 terms in float64.
template <class S>
class Sum {
 public:
  TENSORAD_INLINE void add(const Lanes<S>& term) {
    if constexpr (kWidens) {
      total_ += convert<double>(term);
    } else {
      total_ += term;
    }
  }

  [[nodiscard]] TENSORAD_INLINE Lanes<S> total() const {
    if constexpr (kWidens) {
      return convert<float>(total_);
    } else {
      return total_;
    }
  }

 private:
  static constexpr bool kWidens = std::same_as<S, float>;
  std::conditional_t<kWidens, Wide<S>, Lanes<S>> total_{};
};

// team_rank(i) is the place of lane i in its team. team_sum, team_all and team_any give every
// member the same result, and team_sync makes the writes of rank 0 visible to all.
#ifdef __CUDACC__
inline constexpr unsigned kWholeWarp = 0xffffffffU;

TENSORAD_INLINE int team_rank(int /*lane*/) { return static_cast<int>(threadIdx.x) % kWarpSize; }
TENSORAD_INLINE bool team_all(bool condition) { return __all_sync(kWholeWarp, condition) != 0; }
TENSORAD_INLINE bool team_any(bool condition) { return __any_sync(kWholeWarp, condition) != 0; }
TENSORAD_INLINE void team_sync() { __syncwarp(); }

template <class S>
TENSORAD_INLINE S team_sum(S x) {
  if constexpr (kDepth<S> == 0) {
    TENSORAD_UNROLL
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
      x += __shfl_xor_sync(kWholeWarp, x, distance);
    }
    return x;
  } else {
    return S::of(team_sum(x.value), [&](int i) { return team_sum(x.tangent[i]); });
  }
}
#else
inline int team_rank(int lane) { return lane; }
inline bool team_all(bool condition) { return condition; }
inline void team_sync() {}

template <class Condition>
bool team_any(Condition mask) {
  return any(mask);
}

template <class S>
S team_sum(const Lanes<S>& x) {
  return lane_sum<S>(x);
}
#endif

}  // namespace tensorad::TENSORAD_TARGET
