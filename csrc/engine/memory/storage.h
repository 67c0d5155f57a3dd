// The memory that views share.
#pragma once

#include <tensorad/engine/counted.h>

#include <unordered_map>

#include "engine/memory/queue.h"

namespace tensorad::engine::detail {

// Over all threads, so that an access on the CPU need not look for its own.
inline std::atomic<int> open_captures{0};

struct Storage : Counted {
  std::atomic<uint64_t> version{0};  // each write in place adds one
  Device device;
  bool is_foreign = false;
  bool is_read_only = false;
  size_t bytes = 0;  // as asked for
  Block block;
  std::shared_ptr<const void> owner;  // of foreign memory
  // On a GPU. Before the block serves `home` again, that waits for the other streams that used it.
  std::shared_ptr<Queue> home;
  std::vector<std::shared_ptr<Queue>> visitors;

  // Each comes before a kernel's access, on the current stream.
  void note_read() {
    if (home) {
      note_on_gpu(false);
    } else if (open_captures.load(std::memory_order_relaxed) > 0) {
      note_on_host();
    }
  }
  void note_write();

  // A replay rewrites all that its graph allocated.
  [[nodiscard]] uint64_t changes() const {
    return version.load(std::memory_order_relaxed) +
           (home ? home->replays.load(std::memory_order_relaxed) : 0);
  }

 private:
  void note_on_gpu(bool writes);
  void note_on_host();
};

Ref<Storage> allocate_storage(Device device, size_t bytes);
Ref<Storage> foreign_storage(Device device, std::shared_ptr<const void> owner, bool is_read_only);

// What this thread's graph capture has touched so far.
struct Capture {
  struct Use {
    Ref<Storage> storage;
    bool is_written = false;
    uint64_t version = 0;  // at the end of the capture, which took what is on the CPU by value
  };

  Queue* queue = nullptr;
  const int64_t* epoch = nullptr;                // on the device; each replay first adds one
  std::unordered_map<const Storage*, Use> uses;  // of storage from outside the graph
};

// Null outside a capture.
Capture*& active_capture();
void refuse_during_capture(const char* what);

}  // namespace tensorad::engine::detail
