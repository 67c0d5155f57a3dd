// W numbers side by side, on the compiler's vector extensions. CPU targets only.
#pragma once

#include <cstddef>

#include "core/target.h"

namespace tensorad::TENSORAD_TARGET {

#ifdef __AVX512F__
inline constexpr int kRegisterBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kRegisterBytes = 32;
#else
inline constexpr int kRegisterBytes = 16;
#endif

// An interpreter's targets have several registers in a pack, which share each instruction's cost.
#ifdef TENSORAD_PACK_REGISTERS
inline constexpr int kPackRegisters = TENSORAD_PACK_REGISTERS;
#else
inline constexpr int kPackRegisters = 1;
#endif

// GCC drops the attribute from an alias template, hence the struct.
template <class T, int W>
struct BuiltInOf {
  typedef T type __attribute__((vector_size(W * sizeof(T))));  // NOLINT(modernize-use-using)
};
template <class T, int W>
using BuiltIn = typename BuiltInOf<T, W>::type;

// A vector of several registers. GCC keeps its own such vectors in memory, and compares them lane
// by lane.
template <class T, int W>
struct Registers {
  static constexpr int kLanes = kRegisterBytes / sizeof(T);
  BuiltIn<T, kLanes> part[W / kLanes];

  T operator[](int i) const { return part[i / kLanes][i % kLanes]; }
  T& operator[](int i) { return reinterpret_cast<T*>(part)[i]; }
};

template <class T, int W>
inline constexpr bool kNeedsRegisters = W * sizeof(T) > kRegisterBytes;

template <class T, int W, bool = kNeedsRegisters<T, W>>
struct NativeOf : BuiltInOf<T, W> {};
template <class T, int W>
struct NativeOf<T, W, true> {
  using type = Registers<T, W>;
};
template <class T, int W>
using Native = typename NativeOf<T, W>::type;

// The function of each register in turn, as a Native<T, W>.
template <class T, int W, class Function, class... Vectors>
[[gnu::always_inline]] inline Native<T, W> by_register(Function function, const Vectors&... x) {
  if constexpr (kNeedsRegisters<T, W>) {
    using Part = BuiltIn<T, Registers<T, W>::kLanes>;
    Registers<T, W> result;
    TENSORAD_UNROLL
    for (size_t i = 0; i < sizeof(result) / kRegisterBytes; ++i)
      result.part[i] = __builtin_bit_cast(Part, function(x.part[i]...));
    return result;
  } else {
    return __builtin_bit_cast(Native<T, W>, function(x...));
  }
}

}  // namespace tensorad::TENSORAD_TARGET
