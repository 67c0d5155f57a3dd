// Host memory in aligned blocks. Each thread keeps some that it has freed, so most requests take no
// lock.
#pragma once

#include <cstddef>

#include "engine/memory/account.h"

namespace tensorad::engine::detail {

inline constexpr size_t kHostAlignment = 64;
using HostClass = SizeClass<kHostAlignment, 3>;

// Null if this thread has none of that class.
void* take_cached(HostClass size) noexcept;
// Null if the system has none.
void* take_fresh(HostClass size) noexcept;
// From any thread.
void give_back(void* block, HostClass size) noexcept;
void empty_host_cache() noexcept;

// For the engine's own records, which no account counts.
inline void* take_host(HostClass size) {
  void* block = take_cached(size);
  if (block == nullptr) block = take_fresh(size);
  if (block == nullptr) refuse_memory({}, static_cast<double>(size.bytes));
  return block;
}

}  // namespace tensorad::engine::detail
