// The shape of a CUDA block. Of the drivers, code that is compiled at run time sees only this.
#pragma once

#include "core/lanes.h"

namespace tensorad::cuda {

inline constexpr bool kHasDualKernels = true;

namespace driver {

inline constexpr int kThreads = 128;
inline constexpr int kWarps = kThreads / kWarpSize;

// A kernel may ask for this many resident blocks, which caps its registers. 0 sets no cap.
template <class Kernel>
constexpr int min_blocks() {
  if constexpr (requires { Kernel::kMinBlocks; }) {
    return Kernel::kMinBlocks;
  } else {
    return 0;
  }
}

}  // namespace driver
}  // namespace tensorad::cuda
