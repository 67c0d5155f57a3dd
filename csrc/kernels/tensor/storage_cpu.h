// The CPU's side of storage.h. Halves are converted by arithmetic on their bits, on every target.
#pragma once

#include <cstring>

namespace tensorad::TENSORAD_TARGET::tensor {

using HalfBits = Pack<uint32_t, kWidth<float>>;

// A float16's bits, moved into a float32's places, are its value times 2^-112.
inline Lanes<float> from_half(HalfBits bits, Dtype dtype) {
  if (dtype == Dtype::kBFloat16) return reinterpret<float>(bits << 16);
  const HalfBits size = (bits & 0x7fffU) << 13;
  const HalfBits normal =
      size + select(size >= (0x7c00U << 13), HalfBits(0x70000000U), 0x38000000U);
  const HalfBits subnormal =
      reinterpret<uint32_t>(reinterpret<float>(size + 0x38800000U) - 0x1p-14F);
  return reinterpret<float>(select(size < (0x400U << 13), subnormal, normal) |
                            ((bits & 0x8000U) << 16));
}

// To the nearest, and at a tie to the even one.
inline HalfBits to_half(Lanes<float> x, Dtype dtype) {
  const HalfBits bits = reinterpret<uint32_t>(x);
  const HalfBits size = bits & 0x7fffffffU;
  const auto is_nan = size > 0x7f800000U;
  if (dtype == Dtype::kBFloat16)
    return select(is_nan, HalfBits(0x7fc0U), (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
  const HalfBits normal = (size - 0x38000000U + 0xfffU + ((size >> 13) & 1U)) >> 13;
  // The last place of 0.5 is that of a subnormal float16.
  const HalfBits subnormal = reinterpret<uint32_t>(abs(x) + 0.5F) - 0x3f000000U;
  const HalfBits finite = select(size < 0x38800000U, subnormal, normal);
  const HalfBits beyond = select(is_nan, HalfBits(0x7e00U), 0x7c00U);
  return select(size < 0x47800000U, finite, beyond) | ((bits >> 16) & 0x8000U);
}

template <class S, class E>
using Elements = BuiltIn<E, kChunk<S>>;
template <class S, class E>
using Raw = Lanes<Real<S>>;

template <class S, class E>
inline Raw<S, E> widened(Elements<S, E> elements, [[maybe_unused]] Dtype dtype) {
  if constexpr (std::same_as<E, Half>) {
    return from_half(__builtin_convertvector(elements, Elements<S, uint32_t>), dtype);
  } else {
    return __builtin_convertvector(elements, Elements<S, Real<S>>);
  }
}

template <class S, class E>
inline Elements<S, E> narrowed(Lanes<Real<S>> x, [[maybe_unused]] Dtype dtype) {
  if constexpr (std::same_as<E, Half>) {
    return __builtin_convertvector(to_half(x, dtype).v, Elements<S, E>);
  } else if constexpr (std::same_as<E, Flag>) {
    return __builtin_convertvector((x != Real<S>(0)).bits & 1, Elements<S, E>);
  } else {
    return x.v;
  }
}

// These two touch the first `count` numbers alone.
template <class T>
[[gnu::always_inline]] inline Lanes<T> load_first(const T* data, int count) {
  using Whole = decltype(Lanes<T>::v);
#ifdef __AVX512F__
  return __builtin_bit_cast(Whole,
                            _mm512_maskz_loadu_epi32((1U << (sizeof(T) / 4 * count)) - 1, data));
#elif defined(__AVX2__)
  const auto mask = __builtin_bit_cast(__m256i, first_lanes<T>(count).bits);
  return __builtin_bit_cast(Whole, _mm256_maskload_epi32(reinterpret_cast<const int*>(data), mask));
#else
  Whole x{};
  for (int i = 0; i < count; ++i) x[i] = data[i];
  return x;
#endif
}

template <class T>
[[gnu::always_inline]] inline void store_first(T* data, int count, Lanes<T> x) {
#ifdef __AVX512F__
  _mm512_mask_storeu_epi32(data, (1U << (sizeof(T) / 4 * count)) - 1,
                           __builtin_bit_cast(__m512i, x.v));
#else  // AVX2's masked store is slow on AMD's processors
  if (count == kWidth<T>) {
    std::memcpy(data, &x.v, sizeof(x));
  } else {
    for (int i = 0; i < kWidth<T> - 1; ++i) {
      if (i < count) data[i] = x.v[i];
    }
  }
#endif
}

template <class S, class E>
TENSORAD_OUTLINE Raw<S, E> gather(const Port& port, int64_t offset, int64_t stride, int count) {
  const E* data = static_cast<const E*>(port.data) + offset;
  if constexpr (std::same_as<E, Real<S>>) {
    if (stride == 1 && count > 0) return load_first(data, count);
  }
  Elements<S, E> elements{};
  if (stride == 1 && count == kChunk<S>) {
    std::memcpy(&elements, data, sizeof(elements));
  } else if (stride == 0) {
    for (int i = 0; i < kChunk<S>; ++i) elements[i] = data[0];
  } else {
    for (int i = 0; i < count; ++i) elements[i] = data[i * stride];
  }
  return widened<S, E>(elements, port.dtype);
}

template <class S, class E>
TENSORAD_OUTLINE void scatter(const Port& port, int64_t offset, int64_t stride, int count,
                              Lanes<Real<S>> x) {
  E* data = static_cast<E*>(port.data) + offset;
  if constexpr (std::same_as<E, Real<S>>) {
    if (stride == 1 && count > 0) {
      store_first(data, count, x);
      return;
    }
  }
  const Elements<S, E> elements = narrowed<S, E>(x, port.dtype);
  if (stride == 1 && count == kChunk<S>) {
    std::memcpy(data, &elements, sizeof(elements));
  } else {
    for (int i = 0; i < count; ++i) data[i * stride] = elements[i];
  }
}

template <class S, class E>
[[gnu::always_inline]] inline Raw<S, E> fetch(const Port& port, int64_t offset, int64_t stride,
                                              int count) {
  if (port.data == nullptr) return static_cast<Real<S>>(port.constant);
  if constexpr (std::same_as<E, Real<S>>) {
    const E* data = static_cast<const E*>(port.data) + offset;
    if (stride == 0) return data[0];
    if (stride == 1 && count == kChunk<S>) {
      Raw<S, E> whole;
      std::memcpy(&whole.v, data, sizeof(whole));
      return whole;
    }
  }
  return gather<S, E>(port, offset, stride, count);
}

template <class S, class E>
inline Lanes<Real<S>> widen(const Port& /*port*/, const Raw<S, E>& raw, int /*part*/) {
  return raw;
}

template <class S, class E>
[[gnu::always_inline]] inline void store(const Port& port, int64_t offset, int64_t stride,
                                         int count, const Lanes<Real<S>>* parts) {
  if constexpr (std::same_as<E, Real<S>>) {
    if (stride == 1 && count == kChunk<S>) {
      std::memcpy(static_cast<E*>(port.data) + offset, parts, sizeof(*parts));
      return;
    }
  }
  scatter<S, E>(port, offset, stride, count, parts[0]);
}

template <class E>
inline Real<E> read(const Port& port, int64_t offset) {
  if constexpr (std::same_as<E, Half>) {
    return lane(gather<E, E>(port, offset, 1, 1), 0);
  } else {
    return static_cast<const E*>(port.data)[offset];
  }
}

template <class E>
inline void write(const Port& port, int64_t offset, Real<E> x) {
  if constexpr (std::same_as<E, Half>) {
    scatter<E, E>(port, offset, 1, 1, x);
  } else {
    static_cast<E*>(port.data)[offset] = x;
  }
}

inline double rounded_to_half(double x, Dtype dtype) {
  return lane(from_half(to_half(static_cast<float>(x), dtype), dtype), 0);
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
