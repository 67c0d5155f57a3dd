#include "engine/memory/storage.h"

#include <algorithm>
#include <cstdlib>
#include <new>

#include "engine/memory/host_cache.h"

namespace tensorad::engine::detail {
namespace {

constexpr HostClass kRecord(sizeof(Storage));

Ref<Storage> new_storage(Device device) {
  Ref<Storage> storage(new (take_host(kRecord)) Storage);
  storage->device = device;
  return storage;
}

Block host_block(HostClass size, Account& account) {
  void* data = take_cached(size);
  if (data != nullptr) return {static_cast<std::byte*>(data)};
  ++account.system_allocations;
  data = take_fresh(size);
  if (data == nullptr) {
    empty_host_cache();
    data = take_fresh(size);
  }
  return {static_cast<std::byte*>(data)};
}

// A block without a segment is the driver's own, whose bounds compute-sanitizer knows.
Block device_block(Queue& queue, size_t bytes) {
  static const bool has_pool = std::getenv("TENSORAD_NO_GPU_POOL") == nullptr;
  if (!has_pool && active_capture() == nullptr) {
    const gpu::Guard guard(queue.device());
    return {static_cast<std::byte*>(gpu::try_allocate(std::max<size_t>(bytes, 1)))};
  }
  const DeviceClass size(bytes);
  const Block block = queue.take(size);
  if (block.data != nullptr || active_capture() != nullptr) return block;
  Queue::trim_all(queue.device());
  return queue.take(size);
}

int64_t charged_bytes(Device device, size_t bytes) {
  return static_cast<int64_t>(device.is_cpu() ? HostClass(bytes).bytes : DeviceClass(bytes).bytes);
}

// It guards every list of visitors. Few storages have any.
std::mutex visitors_mutex;

}  // namespace

Ref<Storage> allocate_storage(Device device, size_t bytes) {
  Account& account = account_of(device);
  Ref<Storage> storage = new_storage(device);
  if (!device.is_cpu()) storage->home = Queue::current(device).shared_from_this();
  storage->bytes = bytes;
  const int64_t charged = charged_bytes(device, bytes);
  if (!account.charge(charged)) refuse_memory(device, static_cast<double>(bytes));
  try {
    storage->block = device.is_cpu() ? host_block(HostClass(bytes), account)
                                     : device_block(*storage->home, bytes);
  } catch (...) {
    account.refund(charged);
    throw;
  }
  if (storage->block.data == nullptr) {
    account.refund(charged);
    refuse_memory(device, static_cast<double>(bytes));
  }
  account.note_peak();
  return storage;
}

Ref<Storage> foreign_storage(Device device, std::shared_ptr<const void> owner, bool is_read_only) {
  Ref<Storage> storage = new_storage(device);
  storage->is_foreign = true;
  storage->is_read_only = is_read_only;
  storage->owner = std::move(owner);
  if (!device.is_cpu()) storage->home = Queue::default_of(device).shared_from_this();
  return storage;
}

// NOLINTNEXTLINE(bugprone-exception-escape): the device was checked when the storage was made
template <>
void destroy<Storage>(Counted* object) noexcept {
  auto* storage = static_cast<Storage*>(object);
  for (const std::shared_ptr<Queue>& visitor : storage->visitors) {
    const gpu::Guard guard(storage->device);
    // If that fails, the device has, and every later call on it says so.
    gpu::order(storage->home->stream(), visitor->stream());
  }
  if (storage->block.data != nullptr) {
    account_of(storage->device).refund(charged_bytes(storage->device, storage->bytes));
    if (storage->block.segment != nullptr) {
      storage->home->give_back(storage->block, DeviceClass(storage->bytes));
    } else if (storage->home) {
      gpu::release(storage->block.data);
    } else {
      give_back(storage->block.data, HostClass(storage->bytes));
    }
  }
  storage->~Storage();
  give_back(storage, kRecord);
}

void Storage::note_write() {
  if (is_read_only) fail(Fault::kValue, "engine: the tensor is on a read-only buffer");
  if (home) note_on_gpu(true);
  version.fetch_add(1, std::memory_order_relaxed);
}

void Storage::note_on_gpu(bool writes) {
  Queue& now = Queue::current(device);
  if (Capture* capture = active_capture()) {
    if (&now != capture->queue)
      fail(Fault::kUnsupported, "engine.CapturedGraph: a step must stay on one device and stream");
    if (home.get() == &now) return;
    Capture::Use& use = capture->uses[this];
    if (!use.storage) use.storage = Ref<Storage>::to(this);
    use.is_written = use.is_written || writes;
  } else if (home.get() != &now) {
    const std::scoped_lock lock(visitors_mutex);
    if (std::ranges::find(visitors, &now, &std::shared_ptr<Queue>::get) == visitors.end())
      visitors.push_back(now.shared_from_this());
  }
}

void Storage::note_on_host() {
  if (Capture* capture = active_capture()) capture->uses[this].storage = Ref<Storage>::to(this);
}

Capture*& active_capture() {
  static constinit thread_local Capture* capture = nullptr;
  return capture;
}

void refuse_during_capture(const char* what) {
  if (active_capture() == nullptr) return;
  fail(Fault::kUnsupported, "engine.CapturedGraph: ", what,
       " cannot be captured; do it before the capture or after a replay");
}

}  // namespace tensorad::engine::detail
