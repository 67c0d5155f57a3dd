// What each device's tensors use, and may use.
#pragma once

#include <tensorad/engine/memory.h>

#include <atomic>
#include <bit>
#include <limits>

#include "engine/memory/gpu.h"

namespace tensorad::engine::detail {

struct alignas(64) Account {
  std::atomic<int64_t> live{0}, peak{0}, reserved{0}, requests{0}, system_allocations{0};
  std::atomic<int64_t> limit{std::numeric_limits<int64_t>::max()};

  // False if the limit forbids it.
  bool charge(int64_t bytes) {
    requests.fetch_add(1, std::memory_order_relaxed);
    const int64_t now = live.fetch_add(bytes, std::memory_order_relaxed) + bytes;
    if (now <= limit.load(std::memory_order_relaxed)) return true;
    refund(bytes);
    return false;
  }

  void note_peak() {
    const int64_t now = live.load(std::memory_order_relaxed);
    int64_t highest = peak.load(std::memory_order_relaxed);
    while (now > highest && !peak.compare_exchange_weak(highest, now)) {
    }
  }

  void refund(int64_t bytes) { live.fetch_sub(bytes, std::memory_order_relaxed); }
};

Account& account_of(Device device);
[[noreturn]] void refuse_memory(Device device, double bytes);

// Blocks come in few sizes, so that a freed one soon serves again: whole units, of which only the
// first kBits bits count.
template <size_t kUnit, int kBits>
struct SizeClass {
  size_t bytes;
  int index;

  explicit constexpr SizeClass(size_t wanted) {
    const size_t last = (wanted - (wanted > 0 ? 1 : 0)) / kUnit;
    const int shift = std::max<int>(static_cast<int>(std::bit_width(last)) - kBits, 0);
    bytes = (((last >> shift) + 1) << shift) * kUnit;
    index = (shift << (kBits - 1)) + static_cast<int>(last >> shift);
  }
};

}  // namespace tensorad::engine::detail
