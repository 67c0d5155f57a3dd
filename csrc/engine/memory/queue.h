// A stream, with the blocks of GPU memory that were freed on it. Work on one stream runs in order,
// so such a block can serve that stream again at once.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/memory/account.h"

namespace tensorad::engine::detail {

using DeviceClass = SizeClass<512, 4>;

// One allocation from the driver, cut into blocks of one class.
struct Segment {
  std::byte* base;
  size_t bytes;
  size_t blocks, free_blocks;
};

struct Block {
  std::byte* data = nullptr;
  Segment* segment = nullptr;
};

class Queue : public std::enable_shared_from_this<Queue> {
 public:
  // It destroys a stream that it owns.
  static std::shared_ptr<Queue> make(Device device, void* stream, bool owns_stream);
  static Queue& default_of(Device device);
  static Queue& current(Device device);
  // For this thread; null stands for the default. It gives the one before.
  static Queue* exchange_current(Device device, Queue* queue);
  // Gives the driver every segment that is wholly free.
  static void trim_all(Device device);

  Queue(Device device, void* stream, bool owns_stream)
      : device_(device), stream_(stream), owns_stream_(owns_stream) {}
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] void* stream() const { return stream_; }

  // Its data is null if the driver has no room.
  Block take(DeviceClass size);
  void give_back(Block block, DeviceClass size) noexcept;
  // A captured graph goes on using the blocks that were freed during its capture.
  void set_pinned(bool is_pinned);

  std::atomic<uint64_t> replays{0};  // of that graph

 private:
  struct Shelf {
    std::vector<Block> free;
    size_t blocks = 0;  // `free` has room for all, so that giving one back cannot fail
  };

  bool add_segment(Shelf& shelf, size_t block_bytes);
  void trim() noexcept;

  Device device_;
  void* stream_;
  bool owns_stream_;
  bool is_pinned_ = false;
  std::mutex mutex_;
  std::vector<Shelf> shelves_;  // by class
  std::vector<std::unique_ptr<Segment>> segments_;
};

}  // namespace tensorad::engine::detail
