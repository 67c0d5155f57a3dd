#include "engine/memory/queue.h"

#include <algorithm>
#include <array>
#include <utility>

namespace tensorad::engine::detail {
namespace {

// Small blocks come many at a time, so a loop whose later steps keep a few more finds them there.
constexpr size_t kSegmentBytes = size_t{2} << 20;
constexpr size_t kMostBlocks = 256;

// It is never destroyed, since static tensors may be freed after it would be.
struct Registry {
  std::mutex mutex;
  std::vector<std::weak_ptr<Queue>> all;
  std::array<std::shared_ptr<Queue>, gpu::kMaxDevices> defaults;
};

Registry& registry() {
  static Registry& own = *[] {
    auto* made = new Registry;
    for (int index = 0; index < gpu_count(); ++index) {
      made->defaults[index] = std::make_shared<Queue>(Device{index}, nullptr, false);
      made->all.push_back(made->defaults[index]);
    }
    return made;
  }();
  return own;
}

constinit thread_local std::array<Queue*, gpu::kMaxDevices> current_queues{};

}  // namespace

std::shared_ptr<Queue> Queue::make(Device device, void* stream, bool owns_stream) {
  auto queue = std::make_shared<Queue>(device, stream, owns_stream);
  const std::scoped_lock lock(registry().mutex);
  std::erase_if(registry().all, [](const std::weak_ptr<Queue>& each) { return each.expired(); });
  registry().all.push_back(queue);
  return queue;
}

Queue& Queue::default_of(Device device) {
  return *registry().defaults[Device::cuda(device.index).index];
}

Queue& Queue::current(Device device) {
  Queue* own = current_queues[Device::cuda(device.index).index];
  return own != nullptr ? *own : default_of(device);
}

Queue* Queue::exchange_current(Device device, Queue* queue) {
  return std::exchange(current_queues[device.index], queue);
}

void Queue::trim_all(Device device) {
  const std::scoped_lock lock(registry().mutex);
  for (const std::weak_ptr<Queue>& each : registry().all) {
    if (const auto queue = each.lock(); queue && queue->device_ == device) queue->trim();
  }
}

// Each block in use holds its queue, so all are free by now.
Queue::~Queue() {
  is_pinned_ = false;
  trim();
  if (owns_stream_) gpu::destroy_stream(stream_);
}

Block Queue::take(DeviceClass size) {
  const std::scoped_lock lock(mutex_);
  if (size.index >= std::ssize(shelves_)) shelves_.resize(size.index + 1);
  Shelf& shelf = shelves_[size.index];
  if (shelf.free.empty() && !add_segment(shelf, size.bytes)) return {};
  const Block block = shelf.free.back();
  shelf.free.pop_back();
  --block.segment->free_blocks;
  return block;
}

void Queue::give_back(Block block, DeviceClass size) noexcept {
  const std::scoped_lock lock(mutex_);
  shelves_[size.index].free.push_back(block);
  ++block.segment->free_blocks;
}

void Queue::set_pinned(bool is_pinned) {
  const std::scoped_lock lock(mutex_);
  is_pinned_ = is_pinned;
}

bool Queue::add_segment(Shelf& shelf, size_t block_bytes) {
  const size_t blocks = std::clamp<size_t>(kSegmentBytes / block_bytes, 1, kMostBlocks);
  shelf.free.reserve(std::bit_ceil(shelf.blocks + blocks));
  segments_.reserve(std::bit_ceil(segments_.size() + 1));
  auto segment = std::make_unique<Segment>(Segment{nullptr, blocks * block_bytes, blocks, blocks});
  const gpu::Guard guard(device_);
  segment->base = static_cast<std::byte*>(gpu::try_allocate(segment->bytes));
  if (segment->base == nullptr) return false;
  for (size_t i = blocks; i-- > 0;)
    shelf.free.push_back({segment->base + (i * block_bytes), segment.get()});
  shelf.blocks += blocks;
  Account& account = account_of(device_);
  account.reserved += static_cast<int64_t>(segment->bytes);
  ++account.system_allocations;
  segments_.push_back(std::move(segment));
  return true;
}

// NOLINTNEXTLINE(bugprone-exception-escape): a queue's device exists
void Queue::trim() noexcept {
  const std::scoped_lock lock(mutex_);
  if (is_pinned_) return;
  const auto is_free = [](const Segment& x) { return x.free_blocks == x.blocks; };
  for (Shelf& shelf : shelves_)
    shelf.blocks -= std::erase_if(shelf.free, [&](Block block) { return is_free(*block.segment); });
  const gpu::Guard guard(device_);
  std::erase_if(segments_, [&](const std::unique_ptr<Segment>& segment) {
    if (!is_free(*segment)) return false;
    gpu::release(segment->base);  // it waits for the device
    account_of(device_).reserved -= static_cast<int64_t>(segment->bytes);
    return true;
  });
}

}  // namespace tensorad::engine::detail
