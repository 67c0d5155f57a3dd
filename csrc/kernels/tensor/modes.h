// The bits of Attributes::mode that a kernel, its checks and its rule share.
#pragma once

#include <cstdint>

namespace tensorad::modes {

// A product's mode is its activation.
enum Activation : uint8_t { kRelu = 1, kGelu, kTanhGelu };

// Attention. A causal query sees the keys up to its own place, which counts from the first of both
// or from the last. The scale is the parameter, or else one over the root of the depth.
inline constexpr int64_t kCausalFromFirst = 1;
inline constexpr int64_t kCausalFromLast = 2;
inline constexpr int64_t kScalesByDepth = 4;

// Structured matrices.
inline constexpr int64_t kTransposed = 1;
inline constexpr int64_t kUpper = 2;
inline constexpr int64_t kPacked = 4;  // or else banded
inline constexpr int64_t kUnitDiagonal = 8;

}  // namespace tensorad::modes
