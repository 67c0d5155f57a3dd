// Walks down two kDense operands together, one strided row at a time.
#pragma once

#include "core/launch.h"

#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>
#endif

namespace tensorad::TENSORAD_TARGET {

// Calls visit(position, a[position], b[position]) at `rows` positions, kStride apart.
template <int kStride, class S, class Visit>
TENSORAD_INLINE void stream_rows(const Source<S>& a, const Source<S>& b, int64_t position, int rows,
                                 Visit visit) {
  for (int row = 0; row < rows; ++row, position += kStride) {
    visit(position, a.load_dense(position), b.load_dense(position));
  }
}

#ifdef __CUDACC__
inline constexpr int kRingRows = 4;

template <class T>
TENSORAD_INLINE T* own_ring() {
  __shared__ T rings[kRingRows][2][driver::kThreads];
  return &rings[0][0][threadIdx.x];
}

// Each thread keeps its next rows on their way into a ring of its own in shared memory, so no
// barrier is needed. Loading ahead into registers does not work here: any other load in `visit`
// can share a scoreboard with those, and then waits for them.
template <int kStride, Plain T, class Visit>
TENSORAD_INLINE void stream_rows(const Source<T>& a, const Source<T>& b, int64_t position, int rows,
                                 Visit visit) {
  T* const ring = own_ring<T>();
  const T* next_a = a.data + position;
  const T* next_b = b.data + position;
  const auto slot = [&](unsigned row) { return ring + ((row % kRingRows) * 2 * driver::kThreads); };
  const auto fetch = [&](int row) {
    if (row < rows) {
      __pipeline_memcpy_async(slot(row), next_a, sizeof(T));
      __pipeline_memcpy_async(slot(row) + driver::kThreads, next_b, sizeof(T));
    }
    __pipeline_commit();
    next_a += kStride;
    next_b += kStride;
  };
  TENSORAD_UNROLL
  for (int row = 0; row < kRingRows - 1; ++row) fetch(row);
  for (int row = 0; row < rows; ++row, position += kStride) {
    fetch(row + kRingRows - 1);
    __pipeline_wait_prior(kRingRows - 1);
    visit(position, T(slot(row)[0]), T(slot(row)[driver::kThreads]));
  }
}
#endif

}  // namespace tensorad::TENSORAD_TARGET
