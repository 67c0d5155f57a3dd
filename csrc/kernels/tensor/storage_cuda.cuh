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

template <class P>
TENSORAD_INLINE bool is_whole(const void* address, int64_t stride, int count) {
  return stride == 1 && count * sizeof(P::of[0]) == sizeof(P) &&
         reinterpret_cast<uintptr_t>(address) % alignof(P) == 0;
}

// As words, or the compiler would unpack narrow elements at once, and wait for them.
template <class S, class E>
TENSORAD_INLINE Raw<S, E> fetch(const Port& port, int64_t offset, int64_t stride, int count) {
  using Words = Packed<uint32_t, divide_up(sizeof(Raw<S, E>), 4)>;
  union {
    Raw<S, E> elements;
    Words words;
  } raw{};
  if (port.data == nullptr) return raw.elements;
  const E* data = static_cast<const E*>(port.data) + offset;
  if (sizeof(Words) == sizeof(Raw<S, E>) && is_whole<Raw<S, E>>(data, stride, count)) {
    raw.words = *reinterpret_cast<const Words*>(data);
  } else {
    TENSORAD_UNROLL
    for (int i = 0; i < kChunk<S>; ++i) {
      if (i < count) raw.elements.of[i] = data[i * stride];
    }
  }
  return raw.elements;
}

template <class S, class E>
TENSORAD_INLINE Real<S> widen(const Port& port, const Raw<S, E>& raw, int part) {
  return port.data == nullptr ? static_cast<Real<S>>(port.constant)
                              : widened<Real<S>>(raw.of[part], port.dtype);
}

template <class S, class E>
TENSORAD_INLINE void store(const Port& port, int64_t offset, int64_t stride, int count,
                           const Real<S>* parts) {
  E* data = static_cast<E*>(port.data) + offset;
  Raw<S, E> raw;
  TENSORAD_UNROLL
  for (int i = 0; i < kChunk<S>; ++i) raw.of[i] = narrowed<E>(parts[i], port.dtype);
  if (is_whole<Raw<S, E>>(data, stride, count)) {
    *reinterpret_cast<Raw<S, E>*>(data) = raw;
    return;
  }
  TENSORAD_UNROLL
  for (int i = 0; i < kChunk<S>; ++i) {
    if (i < count) data[i * stride] = raw.of[i];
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
