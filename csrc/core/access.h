// Typed reads and writes of a call's operands, for every number type that a kernel runs on.
#pragma once

#include <cstring>

#include "core/call.h"
#include "core/lanes.h"

namespace tensorad::TENSORAD_TARGET {

// On the GPU, 16 bytes of consecutive elements, moved by one instruction. Elsewhere one Lanes<S>.
#ifdef __CUDACC__
template <class S>
inline constexpr int kPacketParts = kDepth<S> == 0 ? 16 / sizeof(S) : 1;
#else
template <class S>
inline constexpr int kPacketParts = 1;
#endif
template <class S>
inline constexpr int kPacketSize = kPacketParts<S> * kWidth<S>;
template <class N>
inline constexpr size_t kPacketAlignment = larger<size_t>(16, alignof(N));

template <class S>
struct alignas(kPacketAlignment<Lanes<S>>) Packet {
  Lanes<S> part[kPacketParts<S>];
};

TENSORAD_INLINE bool packet_aligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % 16 == 0;
}

// An operand to read. `row` picks a batch entry; the other methods index within it.
template <class T>
struct Source {
  const T* data = nullptr;
  int64_t batch_stride = 0;
  bool varies = false;  // within a row
  T constant = 0;

  static Source of(const View& view) {
    const T constant =
        std::integral<T> ? static_cast<T>(view.index_constant) : static_cast<T>(view.real_constant);
    return {static_cast<const T*>(view.data), view.batch_stride, view.stride != 0, constant};
  }

  [[nodiscard]] TENSORAD_INLINE Source row(int64_t batch) const {
    return {data + (batch * batch_stride), 0, varies, constant};
  }

  TENSORAD_INLINE T operator[](int64_t index) const {
    return data != nullptr ? data[varies ? index : 0] : constant;
  }

  // A whole register from a kDense operand.
  [[nodiscard]] TENSORAD_INLINE auto load_dense(int64_t first) const {
#ifdef __CUDACC__
    return data[first];
#else
    Lanes<T> result;
    std::memcpy(&result.v, data + first, sizeof(result));
    return result;
#endif
  }

  // The first `count` lanes. The others hold zero or a copy of the first.
  [[nodiscard]] TENSORAD_INLINE auto load(int64_t first, int count) const {
    if constexpr (kWidth<T> > 1) {
      if (!varies) return Lanes<T>((*this)[0]);
      if (count == kWidth<T>) return load_dense(first);
    }
    return from_lanes<T>([&](int i) { return i < count ? (*this)[first + i] : 0; });
  }
};

template <class X>
struct Source<Dual<X>> {
  Source<X> value;
  Source<X> tangent;

  [[nodiscard]] TENSORAD_INLINE Source row(int64_t batch) const {
    return {value.row(batch), tangent.row(batch)};
  }

  TENSORAD_INLINE Dual<X> operator[](int64_t index) const {
    return Dual<X>::of(value[index], [&](int) { return tangent[index]; });
  }

  [[nodiscard]] TENSORAD_INLINE Lanes<Dual<X>> load_dense(int64_t first) const {
    return load(first, kWidth<X>);
  }

  [[nodiscard]] TENSORAD_INLINE Lanes<Dual<X>> load(int64_t first, int count) const {
    return Lanes<Dual<X>>::of(value.load(first, count),
                              [&](int) { return tangent.load(first, count); });
  }
};

template <class S>
TENSORAD_INLINE Packet<S> load_packet(const Source<S>& source, int64_t first, int count) {
  Packet<S> packet;
  if constexpr (kPacketParts<S> == 1) {
    packet.part[0] = source.load(first, count);
  } else if (!source.varies) {
    TENSORAD_UNROLL
    for (int i = 0; i < kPacketParts<S>; ++i) packet.part[i] = source[0];
  } else if (count == kPacketSize<S> && packet_aligned(source.data)) {
    packet = *reinterpret_cast<const Packet<S>*>(source.data + first);
  } else {
    TENSORAD_UNROLL
    for (int i = 0; i < kPacketParts<S>; ++i)
      packet.part[i] = i < count ? source.data[first + i] : 0;
  }
  return packet;
}

// A contiguous result. It is false, and must not be written, when it was not asked for.
// Of a dual number it stores the highest derivative.
template <class T>
struct Sink {
  T* data = nullptr;
  int64_t batch_stride = 0;

  static Sink of(const View& view) { return {static_cast<T*>(view.data), view.batch_stride}; }

  TENSORAD_HOST_INLINE explicit operator bool() const { return data != nullptr; }

  [[nodiscard]] TENSORAD_INLINE Sink row(int64_t batch) const {
    return {data + (batch * batch_stride), 0};
  }

  template <class S>
  TENSORAD_INLINE void set(int64_t index, const S& x) const {
    data[index] = static_cast<T>(highest(x));
  }

  template <class N>
  TENSORAD_INLINE void store(int64_t first, int count, const N& x) const {
    const Lanes<T> lanes = highest(x);
    if constexpr (kWidth<T> > 1) {
      if (count == kWidth<T>) {
        std::memcpy(data + first, &lanes, sizeof(lanes));
        return;
      }
    }
    for (int i = 0; i < kWidth<T> && i < count; ++i) data[first + i] = lane(lanes, i);
  }

  template <class S>
  TENSORAD_INLINE void store_packet(int64_t first, int count, const Packet<S>& packet) const {
    if constexpr (kPacketParts<S> == 1) {
      store(first, count, packet.part[0]);
    } else if (count == kPacketSize<S> && packet_aligned(data)) {
      *reinterpret_cast<Packet<S>*>(data + first) = packet;
    } else {
      TENSORAD_UNROLL
      for (int i = 0; i < kPacketParts<S>; ++i) {
        if (i < count) data[first + i] = packet.part[i];
      }
    }
  }
};

// A result whose whole registers are added to, once they have been cleared.
template <class T>
struct AddingSink {
  Sink<T> sink;

  TENSORAD_HOST_INLINE explicit operator bool() const { return static_cast<bool>(sink); }
  [[nodiscard]] TENSORAD_INLINE AddingSink row(int64_t batch) const { return {sink.row(batch)}; }
  TENSORAD_INLINE void clear(int64_t first) const { sink.store(first, kWidth<T>, Lanes<T>()); }

  template <class N>
  TENSORAD_INLINE void store(int64_t first, int count, const N& x) const {
    sink.store(first, count, Source<T>{sink.data}.load_dense(first) + highest(x));
  }
};

// An operand that no direction moves.
template <class S>
Source<S> fixed_source(const View& view) {
  if constexpr (kDepth<S> == 0) {
    return Source<S>::of(view);
  } else {
    return {fixed_source<decltype(S::value)>(view), {}};
  }
}

// Input `position`, seeded so that the highest derivative of a result is the one the call asks for.
// A first-order tangent rides in the mixed slot, so one kernel serves both orders.
template <class S>
Source<S> input_source(const Call& call, int position) {
  using Part = Source<Element<S>>;
  const Part x = Part::of(call.inputs[position]);
  const Part u = Part::of(call.directions[0][position]);
  if constexpr (kDepth<S> == 0) {
    return x;
  } else if constexpr (kDepth<S> == 1) {
    return {x, u};
  } else {
    if (call.order == 1) return {{x, {}}, {{}, u}};
    return {{x, u}, {Part::of(call.directions[1][position]), {}}};
  }
}

template <class S>
Sink<Element<S>> result_sink(const Call& call, int position) {
  return Sink<Element<S>>::of(call.results[position]);
}

}  // namespace tensorad::TENSORAD_TARGET
