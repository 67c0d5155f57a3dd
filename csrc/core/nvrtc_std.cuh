// NVRTC has no standard library. This is the part of it that the kernels' headers use, and it
// stands in for each standard header that they include.
#ifndef TENSORAD_NVRTC_STD  // it is read under many names, so `#pragma once` would not do
#define TENSORAD_NVRTC_STD

using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
using uintptr_t = unsigned long;

namespace std {

using ::abs;
using ::exp2;
using ::log;
using ::log1p;
using ::sqrt;

template <class A, class B>
inline constexpr bool is_same_v = false;
template <class A>
inline constexpr bool is_same_v<A, A> = true;
template <class A, class B>
concept same_as = is_same_v<A, B>;

template <class T, class... Choices>
concept one_of = (same_as<T, Choices> || ...);
template <class T>
concept integral = one_of<T, bool, char, uint8_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t>;
template <class T>
inline constexpr bool is_arithmetic_v = integral<T> || one_of<T, float, double>;

template <class From, class To>
concept convertible_to = requires(From from, void (*take)(To)) { take(from); };

template <bool kFirst, class A, class B>
struct conditional {
  using type = A;
};
template <class A, class B>
struct conditional<false, A, B> {
  using type = B;
};
template <bool kFirst, class A, class B>
using conditional_t = typename conditional<kFirst, A, B>::type;

template <class T, size_t kSize>
struct array {
  T elements[kSize];
  constexpr T& operator[](size_t i) { return elements[i]; }
  constexpr const T& operator[](size_t i) const { return elements[i]; }
};

template <class T>
struct numeric_limits {
  static constexpr int digits = sizeof(T) == 4 ? 24 : 53;
  static constexpr int max_exponent = sizeof(T) == 4 ? 128 : 1024;
  static constexpr T epsilon() { return sizeof(T) == 4 ? 0x1p-23 : 0x1p-52; }
  static constexpr T infinity() { return __builtin_bit_cast(double, 0x7ffULL << 52); }
  static constexpr T quiet_NaN() { return __builtin_bit_cast(double, 0xfffULL << 51); }
};

namespace numbers {
inline constexpr double ln2 = 0.693147180559945309417;
inline constexpr double log2e = 1.442695040888963407360;
inline constexpr double pi = 3.141592653589793238463;
}  // namespace numbers

// Only the host's side of a launch calls these.
int bit_width(uint64_t x);
void* memcpy(void* to, const void* from, size_t bytes);

}  // namespace std

#endif
