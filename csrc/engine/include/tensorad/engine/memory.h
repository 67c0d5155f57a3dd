// The statistics and limits of tensors' memory. Every allocation is aligned to 64 bytes at least.
#pragma once

#include <tensorad/engine/device.h>
#include <tensorad/error.h>

#include <cstdint>
#include <optional>
#include <string>

namespace tensorad::engine {

// Nothing that existed before the call has changed, and the engine stays usable.
class OutOfMemory : public Error {
 public:
  explicit OutOfMemory(const std::string& message) : Error(Fault::kDevice, message) {}
};

struct MemoryStatistics {
  int64_t live_bytes = 0;  // of tensors and workspace, in whole blocks
  int64_t peak_bytes = 0;
  int64_t reserved_bytes = 0;  // what a GPU's pool has from the driver; on the CPU, the live bytes
  int64_t requests = 0;
  int64_t system_allocations = 0;  // the requests that no cached block could serve

  [[nodiscard]] double hit_rate() const {
    return requests == 0
               ? 1
               : 1 - (static_cast<double>(system_allocations) / static_cast<double>(requests));
  }
};

MemoryStatistics memory_statistics(Device device = {});
// The peak starts again from the live bytes, and the counts from 0.
void reset_memory_statistics(Device device = {});
// Gives back a GPU's cached blocks, or on the CPU this thread's.
void release_cached_memory(Device device = {});
// A request that would take the live bytes beyond it throws OutOfMemory.
void set_memory_limit(Device device, std::optional<int64_t> bytes);

}  // namespace tensorad::engine
