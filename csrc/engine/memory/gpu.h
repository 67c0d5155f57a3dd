// All that the engine asks of the CUDA runtime. Without CUDA there are no GPUs, and the rest
// throws.
#pragma once

#include <tensorad/engine/device.h>

#include <cstddef>

namespace tensorad::engine::detail::gpu {

inline constexpr int kMaxDevices = 32;

// Makes a GPU current while it lives. For the CPU it does nothing.
class Guard {
 public:
  explicit Guard(Device device) : before_(device.is_cpu() ? -1 : enter(device.index)) {}
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard() {
    if (before_ >= 0) leave(before_);
  }

 private:
  static int enter(int index);  // gives the one to go back to, or -1
  static void leave(int index) noexcept;

  int before_;
};

// On the current device. The ones that cannot throw also run while the process ends.
void* try_allocate(size_t bytes);
void release(void* data) noexcept;
void* create_stream();
void destroy_stream(void* stream) noexcept;
void synchronize(void* stream);
bool synchronize_device() noexcept;
// `waiter` goes on after what `stream` has so far. That stream's device is current.
bool order(void* waiter, void* stream) noexcept;
void copy_and_wait(void* target, const void* source, size_t bytes, void* stream);
void clear(void* data, size_t bytes, void* stream);
// Throws the error that made one of those give false.
[[noreturn]] void throw_last_error();

void begin_capture(void* stream);
void* end_capture(void* stream);  // gives an executable graph
void abandon_capture(void* stream) noexcept;
void launch_graph(void* graph, void* stream);
void destroy_graph(void* graph) noexcept;

}  // namespace tensorad::engine::detail::gpu
