// Decides when a long CPU call asks its front end whether to stop.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace tensorad {

class InterruptWatch {
 public:
  // Any thread may ask. Only the one that made the watch calls `must_stop`, and only now and then.
  template <class MustStop>
  bool interrupted(const MustStop& must_stop) {
    if (interrupted_.load(std::memory_order_relaxed)) return true;
    if (std::this_thread::get_id() != caller_) return false;
    const auto now = std::chrono::steady_clock::now();
    if (now < next_look_) return false;
    const bool is_first = next_look_ == decltype(next_look_)();
    next_look_ = now + std::chrono::milliseconds(50);
    if (is_first) return false;  // a short call never waits for Python's lock
    interrupted_ = must_stop();
    return interrupted_;
  }

 private:
  std::atomic<bool> interrupted_ = false;
  std::thread::id caller_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point next_look_;
};

}  // namespace tensorad
