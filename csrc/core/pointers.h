// What the GPU's compiler cannot work out about a pointer. On the CPU these change nothing.
#pragma once

#include "core/target.h"

namespace tensorad::TENSORAD_TARGET {

// The same pointer, with its offsets added in. Otherwise the GPU's compiler adds them again at each
// access, in five instructions.
template <class X>
TENSORAD_INLINE X* opaque(X* pointer) {
#ifdef __CUDACC__
  asm("" : "+l"(pointer));
#endif
  return pointer;
}

// The same, for a pointer into global memory.
template <class X>
TENSORAD_INLINE X* settled(X* pointer) {
  pointer = opaque(pointer);
#ifdef __CUDACC__
  __builtin_assume(__isGlobal(pointer));
#endif
  return pointer;
}

// For a record in the workspace that is about to be set. Copies of it will read its padding too.
template <class X>
TENSORAD_INLINE X& with_padding_set(X& record) {
#ifdef __CUDACC__
  memset(&record, 0, sizeof(X));
  asm volatile("" ::: "memory");  // or the stores that follow would make it dead
#endif
  return record;
}

// Reads what this kernel never writes. The GPU's compiler may then move the read out of a loop.
template <class T>
TENSORAD_INLINE T read_only(const T* pointer) {
#ifdef __CUDACC__
  return __ldg(pointer);
#else
  return *pointer;
#endif
}

}  // namespace tensorad::TENSORAD_TARGET
