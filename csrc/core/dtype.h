// The types of a tensor's elements.
#pragma once

#include <array>
#include <cstdint>

namespace tensorad {

enum class Dtype : uint8_t { kFloat16, kBFloat16, kFloat32, kFloat64, kInt64, kBool, kInt32 };
inline constexpr int kDtypes = 7;

constexpr bool is_floating(Dtype dtype) { return dtype <= Dtype::kFloat64; }
constexpr bool is_half(Dtype dtype) { return dtype <= Dtype::kBFloat16; }

// In bytes.
constexpr int size_of(Dtype dtype) {
  return std::array{2, 2, 4, 8, 8, 1, 4}[static_cast<int>(dtype)];
}

// For a floating dtype, the gap between 1 and the next number.
constexpr double epsilon_of(Dtype dtype) {
  return std::array{0x1p-10, 0x1p-7, 0x1p-23, 0x1p-52}[static_cast<int>(dtype)];
}

constexpr double smallest_normal_of(Dtype dtype) {
  return std::array{0x1p-14, 0x1p-126, 0x1p-126, 0x1p-1022}[static_cast<int>(dtype)];
}

constexpr const char* name_of(Dtype dtype) {
  return std::array{
      "float16", "bfloat16", "float32", "float64", "int64", "bool", "int32"}[static_cast<int>(
      dtype)];
}

}  // namespace tensorad
