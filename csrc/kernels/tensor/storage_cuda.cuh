// The GPU's side of storage.h. A fetch does not touch what it reads, so a thread can have several
// in flight.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace tensorad::cuda::tensor {

template <class E, int kCount>
struct alignas(smaller<size_t>(16, sizeof(E) * kCount)) Packed {
  E of[kCount];
};
template <class S, class E>
using Raw = Packed<E, kChunk<S>>;

template <class T, class E>
TENSORAD_HOST_INLINE T widened(E x, [[maybe_unused]] Dtype dtype) {
  if constexpr (std::same_as<E, Half>) {
    return dtype == Dtype::kBFloat16 ? __bfloat162float(__nv_bfloat16_raw{x})
                                     : __half2float(__half_raw{x});
  } else {
    return static_cast<T>(x);
  }
}

template <class E, class T>
TENSORAD_HOST_INLINE E narrowed(T x, [[maybe_unused]] Dtype dtype) {
  if constexpr (std::same_as<E, Half>) {
    return dtype == Dtype::kBFloat16 ? __nv_bfloat16_raw(__float2bfloat16_rn(x)).x
                                     : __half_raw(__float2half_rn(x)).x;
  } else if constexpr (std::same_as<E, Flag>) {
    return x != 0;
  } else {
    return x;
  }
}

inline bool is_aligned(const Port& port) {
  return reinterpret_cast<uintptr_t>(port.data) % 16 == 0;
}

template <class P>
TENSORAD_INLINE bool is_whole(const void* address, int64_t stride, int count) {
  return stride == 1 && count * sizeof(P::of[0]) == sizeof(P) &&
         reinterpret_cast<uintptr_t>(address) % alignof(P) == 0;
}

// A chunk is read as words, or the compiler would unpack narrow elements at once, and wait for
// them.
template <class S, class E>
union RawWords {
  using Words = Packed<uint32_t, divide_up(sizeof(Raw<S, E>), 4)>;

  Raw<S, E> elements;
  Words words;

  TENSORAD_INLINE void load(const E* data) {
    if constexpr (sizeof(Words) == sizeof(Raw<S, E>)) {
      words = *reinterpret_cast<const Words*>(data);
    } else {
      elements = *reinterpret_cast<const Raw<S, E>*>(data);
    }
  }
};

template <class S, class E>
TENSORAD_INLINE Raw<S, E> fetch(const Port& port, int64_t offset, int64_t stride, int count) {
  RawWords<S, E> raw{};
  if (port.data == nullptr) return raw.elements;
  const E* data = static_cast<const E*>(port.data) + offset;
  if (is_whole<Raw<S, E>>(data, stride, count)) {
    raw.load(data);
  } else {
    TENSORAD_UNROLL
    for (int i = 0; i < kChunk<S>; ++i) {
      if (i < count) raw.elements.of[i] = data[i * stride];
    }
  }
  return raw.elements;
}

// A repeated element comes as part 0 alone.
template <class S, class E>
TENSORAD_INLINE Raw<S, E> fetch(const Port& port, int64_t offset, int64_t stride,
                                Whole<S> /*count*/) {
  RawWords<S, E> raw{};
  if (port.data == nullptr) return raw.elements;
  const E* data = static_cast<const E*>(port.data) + offset;
  if (stride != 0) {
    raw.load(data);
  } else if constexpr (sizeof(E) < 4) {
    raw.words.of[0] = *data;
  } else {
    raw.elements.of[0] = *data;
  }
  return raw.elements;
}

template <class S, class E>
TENSORAD_INLINE Real<S> widen(const Port& port, const Raw<S, E>& raw, int part) {
  return port.data == nullptr ? static_cast<Real<S>>(port.constant)
                              : widened<Real<S>>(raw.of[part], port.dtype);
}

template <class S, class E, class Count>
TENSORAD_INLINE void store(const Port& port, int64_t offset, int64_t stride, Count count,
                           const Real<S>* parts) {
  E* data = static_cast<E*>(port.data) + offset;
  Raw<S, E> raw;
  TENSORAD_UNROLL
  for (int i = 0; i < kChunk<S>; ++i) raw.of[i] = narrowed<E>(parts[i], port.dtype);
  if (std::same_as<Count, Whole<S>> || is_whole<Raw<S, E>>(data, stride, count)) {
    if constexpr (sizeof(raw) == sizeof(uint4)) {  // the compiler may split a plain store
      const auto [a, b, c, d] = __builtin_bit_cast(uint4, raw);
      asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(data), "r"(a), "r"(b), "r"(c),
                   "r"(d));
    } else {
      *reinterpret_cast<Raw<S, E>*>(data) = raw;
    }
  } else if constexpr (std::same_as<Count, int>) {
    TENSORAD_UNROLL
    for (int i = 0; i < kChunk<S>; ++i) {
      if (i < count) data[i * stride] = raw.of[i];
    }
  }
}

template <class E>
TENSORAD_INLINE Real<E> read(const Port& port, int64_t offset) {
  return widened<Real<E>>(static_cast<const E*>(port.data)[offset], port.dtype);
}

template <class E>
TENSORAD_INLINE void write(const Port& port, int64_t offset, Real<E> x) {
  static_cast<E*>(port.data)[offset] = narrowed<E>(x, port.dtype);
}

inline double rounded_to_half(double x, Dtype dtype) {
  return widened<float>(narrowed<Half>(static_cast<float>(x), dtype), dtype);
}

}  // namespace tensorad::cuda::tensor
