#include "core/kernel_set.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "core/error.h"

namespace tensorad {
namespace {

enum Level : uint8_t { kPortable, kAvx2, kAvx512 };
constexpr std::array<const char*, 3> kLevelNames{"portable", "avx2", "avx512"};

Level processor_level() {
#ifdef TENSORAD_WITH_X86
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    return kAvx512;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return kAvx2;
#endif
  return kPortable;
}

Level allowed_level() {
  const char* cap = std::getenv("TENSORAD_SIMD");
  if (cap == nullptr || *cap == '\0') return kAvx512;
  for (const Level level : {kPortable, kAvx2, kAvx512}) {
    if (std::string_view(cap) == kLevelNames[level]) return level;
  }
  fail(Fault::kValue, "TENSORAD_SIMD must be portable, avx2 or avx512, but is '", cap, "'");
}

Level level() {
  static const Level chosen = std::min(processor_level(), allowed_level());
  return chosen;
}

}  // namespace

const char* simd_level() { return kLevelNames[level()]; }

Kernel* cpu_kernel(const KernelSet& kernels, bool on_dual_numbers) {
  if (on_dual_numbers || level() == kPortable) return kernels.portable;
  return level() == kAvx2 ? kernels.avx2 : kernels.avx512;
}

}  // namespace tensorad
