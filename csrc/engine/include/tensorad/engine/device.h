// Devices, streams, and the settings of their kernels.
#pragma once

#include <memory>
#include <ostream>
#include <string_view>

namespace tensorad::engine {

namespace detail {
class Queue;
}

struct Device {
  int index = -1;  // of a GPU

  static constexpr Device cpu() { return {}; }
  static Device cuda(int index = 0);           // it must exist
  static Device named(std::string_view name);  // "cpu", "cuda" or "cuda:1"

  [[nodiscard]] constexpr bool is_cpu() const { return index < 0; }
  friend bool operator==(Device, Device) = default;
  friend std::ostream& operator<<(std::ostream& out, Device device) {
    return device.is_cpu() ? out << "cpu" : out << "cuda:" << device.index;
  }
};

// 0 without a driver, or in a build without CUDA.
int gpu_count();
// Waits for all work on the device.
void synchronize(Device device);

// For CPU kernels, whose results do not depend on it. The default is OpenMP's.
void set_thread_count(int count);
int thread_count();

// A pricing kernel on the CPU calls `check` about every 50 ms, on the thread that called it. What
// that throws ends the work, and reaches the caller. Null, the default, checks nothing.
void set_interrupt_check(void (*check)());

// Lets a GPU round the float32 factors of products and convolutions to 11 bits. Off by default.
void allow_tf32(bool is_allowed);

// A CUDA stream. A tensor may be used and freed on any, but the order of their work is yours to
// set.
class Stream {
 public:
  // A new one, which does not wait for the default stream.
  explicit Stream(Device device);
  // This thread's; at first the default stream.
  static Stream current(Device device);
  // Your own cudaStream_t. It must outlive the tensors that are used on it.
  static Stream borrowed(Device device, void* handle);

  [[nodiscard]] void* handle() const;
  // Later work on this stream starts after the work that `other` has so far.
  void wait(const Stream& other) const;
  void synchronize() const;

 private:
  friend class StreamScope;
  explicit Stream(std::shared_ptr<detail::Queue> queue) : queue_(std::move(queue)) {}

  std::shared_ptr<detail::Queue> queue_;
};

// While it lives, this thread's work on the stream's device goes to that stream.
class StreamScope {
 public:
  explicit StreamScope(Stream stream);
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope();

 private:
  Stream stream_;
  detail::Queue* before_;
};

}  // namespace tensorad::engine
