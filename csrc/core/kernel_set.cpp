#include "core/kernel_set.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "core/error.h"

namespace tensorad {
namespace {

using enum Simd;
constexpr std::array<const char*, 3> kLevelNames{"portable", "avx2", "avx512"};

Simd processor_level() {
#ifdef TENSORAD_WITH_X86
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    return kAvx512;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return kAvx2;
#endif
  return kPortable;
}

Simd allowed_level() {
  const char* cap = std::getenv("TENSORAD_SIMD");
  if (cap == nullptr || *cap == '\0') return kAvx512;
  for (const Simd level : {kPortable, kAvx2, kAvx512}) {
    if (std::string_view(cap) == kLevelNames[static_cast<int>(level)]) return level;
  }
  fail(Fault::kValue, "TENSORAD_SIMD must be portable, avx2 or avx512, but is '", cap, "'");
}

}  // namespace

Simd simd() {
  static const Simd chosen = std::min(processor_level(), allowed_level());
  return chosen;
}

const char* simd_level() { return kLevelNames[static_cast<int>(simd())]; }

}  // namespace tensorad
