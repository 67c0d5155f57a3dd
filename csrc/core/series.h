// Taylor coefficients and constants for the elementary functions, worked out at compile time.
#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include "core/target.h"

namespace tensorad::TENSORAD_TARGET::series {

template <class T>
inline constexpr bool kSingle = sizeof(T) == 4;
template <class T>
inline constexpr int kMantissaBits = std::numeric_limits<T>::digits - 1;
template <class T>
inline constexpr int kExponentBias = std::numeric_limits<T>::max_exponent - 1;
// Adding this rounds a small number to an integer, and leaves that integer in the low bits.
template <class T>
inline constexpr T kRounder = static_cast<T>(int64_t{3} << (kMantissaBits<T> - 1));
// ln 2 in two parts, the first so short that its product with an exponent is exact.
inline constexpr double kLn2High = 355.0 / 512;
inline constexpr double kLn2Low = -2.12194440054690582768e-4;

// sign^k / (first + step k)!, for k from 0.
template <class T, int kTerms>
constexpr std::array<T, kTerms> inverse_factorials(int first, int step, int sign) {
  std::array<T, kTerms> terms{};
  double term = 1;
  for (int k = 0, n = 1; k < kTerms; ++k, term *= sign) {
    for (; n <= first + (step * k); ++n) term /= n;
    terms[k] = static_cast<T>(term);
  }
  return terms;
}

// Ends with 1, n, n (n - 1) and so on, read backwards.
template <int kTerms>
constexpr std::array<double, kTerms> falling_products(int n) {
  std::array<double, kTerms> terms{};
  double product = 1;
  for (int k = kTerms - 1; k >= 0; --k, product *= n--) terms[k] = product;
  return terms;
}

// Enough for exp(r) with |r| <= ln(2) / 2.
template <class T>
inline constexpr auto kExpTerms = inverse_factorials<T, (kSingle<T> ? 8 : 14)>(0, 1, 1);

template <class T, int kTerms>
constexpr std::array<T, kTerms> inverse_odd_numbers_from_three() {
  std::array<T, kTerms> terms{};
  for (int k = 0; k < kTerms; ++k) terms[k] = static_cast<T>(1.0 / ((2 * k) + 3));
  return terms;
}

template <class V, class T, size_t kTerms>
TENSORAD_INLINE V horner(V x, const std::array<T, kTerms>& terms) {
  V sum = terms[kTerms - 1];
  TENSORAD_UNROLL
  for (int k = static_cast<int>(kTerms) - 2; k >= 0; --k) sum = (sum * x) + terms[k];
  return sum;
}

}  // namespace tensorad::TENSORAD_TARGET::series
