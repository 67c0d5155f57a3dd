// Sums by bin that each lane keeps for a row of its own in a [rows, bins] result.
#pragma once

#include "core/launch.h"

namespace tensorad::TENSORAD_TARGET {

// On the GPU, threads that wrote their rows themselves would touch a memory sector for each
// element. So short rows are summed in shared memory, and the warp then writes them out together.
template <class S>
class RowSums {
 public:
  using T = Element<S>;
  using Rows = int64_t[kWidth<S>];

  // What the launch must provide for each thread.
  static size_t shared_bytes(int bins) { return is_staged(bins) ? pitch(bins) * sizeof(T) : 0; }

  // A lane whose row is negative has none. All threads of a warp must take part.
  TENSORAD_INLINE RowSums(T* result, const Rows& rows, int bins)
      : result_(result), rows_(rows), bins_(bins) {
    for (int i = 0; i < kWidth<S>; ++i) {
      own_[i] = result + (larger<int64_t>(rows[i], 0) * bins);
#ifdef __CUDACC__
      if (is_staged(bins)) own_[i] = staged_rows() + (threadIdx.x * pitch(bins));
#endif
      fill(i, bins, 0);
    }
  }

  TENSORAD_INLINE void add(int i, int bin, double term) const {
    if (rows_[i] >= 0) own_[i][bin] += static_cast<T>(term);
  }

  TENSORAD_INLINE void fill(int i, int count, T value) const {
    for (int bin = 0; rows_[i] >= 0 && bin < count; ++bin) own_[i][bin] = value;
  }

  TENSORAD_INLINE void finish() const {
#ifdef __CUDACC__
    if (!is_staged(bins_)) return;
    team_sync();  // each thread now reads the others' rows
    // A group of threads, whose size is a power of two, writes each row.
    const int log_group = 32 - __clz(bins_ - 1);
    const int bin = team_rank(0) & ((1 << log_group) - 1);
    const int step = kWarpSize >> log_group;
    int owner = team_rank(0) >> log_group;
    const T* source = staged_rows() + ((threadIdx.x - team_rank(0) + owner) * pitch(bins_)) + bin;
    const int64_t own_start = rows_[0] * bins_;
#pragma unroll 4
    for (int pass = 0; pass < 1 << log_group; ++pass) {
      const int64_t start = __shfl_sync(kWholeWarp, own_start, owner);
      if (start >= 0 && bin < bins_) result_[start + bin] = *source;
      owner += step;
      source += step * pitch(bins_);
    }
    team_sync();  // before the rows are cleared again
#endif
  }

 private:
  static constexpr int kMaxStaged = kWarpSize;

#ifdef __CUDACC__
  TENSORAD_INLINE static T* staged_rows() {
    extern __shared__ double columns[];
    return reinterpret_cast<T*>(columns);
  }
#endif

  TENSORAD_HOST_INLINE static bool is_staged(int bins) {
    return kTeamThreads > 1 && bins <= kMaxStaged;
  }
  // Odd, so that one bin of all threads falls in different banks.
  TENSORAD_HOST_INLINE static int pitch(int bins) { return bins | 1; }

  T* result_;
  const Rows& rows_;
  int bins_;
  T* own_[kWidth<S>];
};

}  // namespace tensorad::TENSORAD_TARGET
