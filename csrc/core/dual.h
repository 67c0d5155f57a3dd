// Dual numbers: a value and its derivatives along N directions. Dual<Dual<V>> carries a mixed
// second derivative.
#pragma once

#include <concepts>

#include "core/scalar.h"

namespace tensorad::TENSORAD_TARGET {

template <class V, int N = 1>
struct Dual {
  V value{};
  V tangent[N]{};

  Dual() = default;
  template <std::convertible_to<V> Constant>
  TENSORAD_INLINE Dual(Constant constant) : value(constant) {}

  // The dual number whose tangent i is `along(i)`.
  template <class Along>
  TENSORAD_INLINE static Dual of(V value, Along along) {
    Dual result(value);
    TENSORAD_UNROLL
    for (int i = 0; i < N; ++i) result.tangent[i] = along(i);
    return result;
  }

  // The independent variable of one direction.
  TENSORAD_INLINE static Dual variable(V value, int direction) {
    return of(value, [&](int i) { return V(i == direction ? 1 : 0); });
  }

  // f(*this), given f and f' at this value.
  [[nodiscard]] TENSORAD_INLINE Dual chain(V f, V slope) const {
    return of(f, [&](int i) { return slope * tangent[i]; });
  }

  friend TENSORAD_INLINE Dual operator+(const Dual& a, const Dual& b) {
    return of(a.value + b.value, [&](int i) { return a.tangent[i] + b.tangent[i]; });
  }
  friend TENSORAD_INLINE Dual operator-(const Dual& a, const Dual& b) {
    return of(a.value - b.value, [&](int i) { return a.tangent[i] - b.tangent[i]; });
  }
  friend TENSORAD_INLINE Dual operator*(const Dual& a, const Dual& b) {
    return of(a.value * b.value,
              [&](int i) { return (a.tangent[i] * b.value) + (a.value * b.tangent[i]); });
  }
  friend TENSORAD_INLINE Dual operator/(const Dual& a, const Dual& b) {
    const V inverse = V(1) / b.value;
    const V ratio = a.value * inverse;
    return of(ratio, [&](int i) { return (a.tangent[i] - (ratio * b.tangent[i])) * inverse; });
  }
  friend TENSORAD_INLINE Dual operator-(const Dual& a) {
    return of(-a.value, [&](int i) { return -a.tangent[i]; });
  }
  // A constant has no tangents, and the compiler may not drop a product with zero by itself.
  template <std::convertible_to<V> Constant>
  friend TENSORAD_INLINE Dual operator+(const Dual& a, const Constant& b) {
    return of(a.value + V(b), [&](int i) { return a.tangent[i]; });
  }
  template <std::convertible_to<V> Constant>
  friend TENSORAD_INLINE Dual operator-(const Dual& a, const Constant& b) {
    return of(a.value - V(b), [&](int i) { return a.tangent[i]; });
  }
  template <std::convertible_to<V> Constant>
  friend TENSORAD_INLINE Dual operator*(const Dual& a, const Constant& b) {
    return a.chain(a.value * V(b), V(b));
  }

  TENSORAD_INLINE Dual& operator+=(const Dual& other) { return *this = *this + other; }
  TENSORAD_INLINE Dual& operator-=(const Dual& other) { return *this = *this - other; }
  TENSORAD_INLINE Dual& operator*=(const Dual& other) { return *this = *this * other; }
};

template <class V, int N>
struct ElementOf<Dual<V, N>> : ElementOf<V> {};

// How many derivatives deep a number type is.
template <class V>
inline constexpr int kDepth = 0;
template <class V, int N>
inline constexpr int kDepth<Dual<V, N>> = 1 + kDepth<V>;

template <class X>
struct PrimalOf {
  using type = X;
};
template <class V, int N>
struct PrimalOf<Dual<V, N>> : PrimalOf<V> {};
template <class X>
using Primal = typename PrimalOf<X>::type;

// The value without its derivatives. Comparisons are made on this.
template <class X>
TENSORAD_INLINE Primal<X> primal(const X& x) {
  if constexpr (kDepth<X> == 0) {
    return x;
  } else {
    return primal(x.value);
  }
}

// The highest derivative that a number carries, which is what a kernel stores.
template <class X>
TENSORAD_INLINE Primal<X> highest(const X& x) {
  if constexpr (kDepth<X> == 0) {
    return x;
  } else {
    return highest(x.tangent[0]);
  }
}

// A scalar number type with float raised to double. Dual numbers are always of doubles.
template <class S>
using Double = std::conditional_t<std::same_as<S, float>, double, S>;

// A nested dual number as a flat list of its values and tangents.
template <class X>
inline constexpr int kComponents = 1 << kDepth<X>;

template <class X>
TENSORAD_INLINE Primal<X> component(const X& x, [[maybe_unused]] int index) {
  if constexpr (kDepth<X> == 0) {
    return x;
  } else {
    constexpr int kHalf = kComponents<X> / 2;
    return component(index < kHalf ? x.value : x.tangent[0], index % kHalf);
  }
}

template <class X>
TENSORAD_INLINE X from_components(const double* components) {
  if constexpr (kDepth<X> == 0) {
    return *components;
  } else {
    using V = decltype(X::value);
    return X::of(from_components<V>(components),
                 [&](int) { return from_components<V>(components + kComponents<V>); });
  }
}

// Whether the value, or any of its derivatives, is other than zero. NaN is.
template <class X>
TENSORAD_INLINE auto nonzero(const X& x) {
  if constexpr (kDepth<X> == 0) {
    return x != X();
  } else {
    auto found = nonzero(x.value);
    TENSORAD_UNROLL
    for (const auto& tangent : x.tangent) found = found || nonzero(tangent);
    return found;
  }
}

template <class Condition, class V, int N>
TENSORAD_INLINE Dual<V, N> select(Condition mask, const Dual<V, N>& yes, const Dual<V, N>& no) {
  return Dual<V, N>::of(select(mask, yes.value, no.value),
                        [&](int i) { return select(mask, yes.tangent[i], no.tangent[i]); });
}

template <class V>
TENSORAD_INLINE auto lane(const Dual<V>& x, int index) {
  return Dual<decltype(lane(x.value, index))>::of(lane(x.value, index),
                                                  [&](int i) { return lane(x.tangent[i], index); });
}

template <class V, class S>
TENSORAD_INLINE void set_lane(Dual<V>& x, int index, const Dual<S>& value) {
  set_lane(x.value, index, value.value);
  set_lane(x.tangent[0], index, value.tangent[0]);
}

template <class V, int N>
TENSORAD_INLINE Dual<V, N> exp(const Dual<V, N>& x) {
  const V value = exp(x.value);
  return x.chain(value, value);
}

template <class V, int N>
TENSORAD_INLINE Dual<V, N> log(const Dual<V, N>& x) {
  return x.chain(log(x.value), V(1) / x.value);
}

template <class V, int N>
TENSORAD_INLINE Dual<V, N> log1p(const Dual<V, N>& x) {
  return x.chain(log1p(x.value), V(1) / (x.value + V(1)));
}

// The infinite slope at zero spoils only the directions that move x.
template <class V, int N>
TENSORAD_INLINE Dual<V, N> sqrt(const Dual<V, N>& x) {
  const V root = sqrt(x.value);
  const V slope = V(Element<V>(0.5)) / root;
  return Dual<V, N>::of(
      root, [&](int i) { return select(nonzero(x.tangent[i]), x.tangent[i] * slope, V()); });
}

}  // namespace tensorad::TENSORAD_TARGET
