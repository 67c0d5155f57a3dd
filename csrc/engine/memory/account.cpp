#include "engine/memory/account.h"

#include <array>
#include <iomanip>

#include "engine/memory/host_cache.h"
#include "engine/memory/queue.h"

namespace tensorad::engine {
namespace detail {

Account& account_of(Device device) {
  static constinit std::array<Account, 1 + gpu::kMaxDevices> accounts;
  return accounts[device.is_cpu() ? 0 : 1 + Device::cuda(device.index).index];
}

void refuse_memory(Device device, double bytes) {
  const Account& account = account_of(device);
  std::ostringstream message;
  message << "engine: out of memory on " << device << ": " << std::fixed << std::setprecision(0)
          << bytes << " bytes were asked for, with " << account.live << " in use";
  if (account.limit != std::numeric_limits<int64_t>::max())
    message << " and a limit of " << account.limit;
  throw OutOfMemory(message.str());
}

}  // namespace detail

MemoryStatistics memory_statistics(Device device) {
  const detail::Account& own = detail::account_of(device);
  return {own.live, own.peak, device.is_cpu() ? own.live : own.reserved, own.requests,
          own.system_allocations};
}

void reset_memory_statistics(Device device) {
  detail::Account& own = detail::account_of(device);
  own.peak = own.live.load();
  own.requests = own.system_allocations = 0;
}

void release_cached_memory(Device device) {
  if (device.is_cpu()) {
    detail::empty_host_cache();
  } else {
    detail::Queue::trim_all(Device::cuda(device.index));
  }
}

void set_memory_limit(Device device, std::optional<int64_t> bytes) {
  const int64_t limit = bytes.value_or(std::numeric_limits<int64_t>::max());
  if (limit < 0)
    fail(Fault::kValue, "engine.set_memory_limit: bytes must not be negative, but is ", limit);
  detail::account_of(device).limit = limit;
}

}  // namespace tensorad::engine
