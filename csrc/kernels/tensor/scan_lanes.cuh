// Running sums over the lanes of a warp.
#pragma once

#include "kernels/tensor/scan.h"

namespace tensorad::cuda::tensor {

inline constexpr int kScanWarps = kBlockThreads / kWarpSize;

// The sum over this lane and those before it, `spacing` apart, in groups of `group` lanes.
template <class T>
TENSORAD_INLINE T scan_lanes(T x, int spacing, int group) {
  TENSORAD_UNROLL
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    if (distance < spacing || distance >= group) continue;
    const T before = __shfl_up_sync(kWholeWarp, x, distance, group);
    if ((team_rank(0) & (group - 1)) >= distance) x += before;
  }
  return x;
}

// The same, without this lane.
template <class T>
TENSORAD_INLINE T before_lane(T scanned, int spacing, int group) {
  const T before = __shfl_up_sync(kWholeWarp, scanned, spacing, group);
  return (team_rank(0) & (group - 1)) >= spacing ? before : 0;
}

}  // namespace tensorad::cuda::tensor
