#include "engine/memory/host_cache.h"

#include <array>
#include <cstdlib>
#include <utility>

namespace tensorad::engine::detail {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr size_t kMostCachedBytes = 0;  // or it would not see a use after a free
#else
constexpr size_t kMostCachedBytes = size_t{32} << 20;
#endif
constexpr int kCachedClasses = HostClass(size_t{4} << 20).index + 1;

// A free block starts with the address of the next. This has no destructor, since tensors may be
// freed after the thread's own have run.
struct Cache {
  std::array<void*, kCachedClasses> first{};
  size_t room = 0;
  bool has_opened = false;
};
constinit thread_local Cache cache;

struct Closer {
  ~Closer() {
    empty_host_cache();
    cache.room = 0;
  }
};

[[gnu::noinline]] void open_cache() {
  thread_local const Closer closer;
  cache.has_opened = true;
  cache.room = kMostCachedBytes;
}

}  // namespace

void* take_cached(HostClass size) noexcept {
  Cache& own = cache;
  if (size.index >= kCachedClasses || own.first[size.index] == nullptr) return nullptr;
  own.room += size.bytes;
  return std::exchange(own.first[size.index], *static_cast<void**>(own.first[size.index]));
}

void* take_fresh(HostClass size) noexcept {
  if (!cache.has_opened) open_cache();
  return std::aligned_alloc(kHostAlignment, size.bytes);
}

void give_back(void* block, HostClass size) noexcept {
  Cache& own = cache;
  if (size.index >= kCachedClasses || size.bytes > own.room) {
    std::free(block);
    return;
  }
  own.room -= size.bytes;
  *static_cast<void**>(block) = std::exchange(own.first[size.index], block);
}

void empty_host_cache() noexcept {
  for (HostClass size(1); size.index < kCachedClasses; size = HostClass(size.bytes + 1)) {
    while (void* block = take_cached(size)) std::free(block);
  }
}

}  // namespace tensorad::engine::detail
