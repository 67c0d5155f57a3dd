#include "torch/interrupts.h"

#include <unistd.h>

namespace tensorad::torch_frontend {
namespace {

PythonHooks python{};

// Only the main thread touches this.
struct {
  void* type;
  void* value;
  void* traceback;
} raised;

int raise_again(void* /*argument*/) {
  python.restore_error(raised.type, raised.value, raised.traceback);
  return -1;
}

bool on_main_thread() {
  thread_local const bool is_main = gettid() == getpid();
  return is_main;
}

}  // namespace

void set_python_hooks(const PythonHooks& hooks) { python = hooks; }

bool InterruptWatch::interrupted() {
  if (interrupted_.load(std::memory_order_relaxed)) return true;
  if (python.check_signals == nullptr || !on_main_thread()) return false;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_look_) return false;
  const bool first = next_look_ == decltype(next_look_)();
  next_look_ = now + std::chrono::milliseconds(50);
  if (first) return false;  // a short call never waits for Python's lock

  const int state = python.acquire_lock();
  if (python.check_signals() != 0) {
    python.fetch_error(&raised.type, &raised.value, &raised.traceback);
    python.add_pending_call(raise_again, nullptr);
    interrupted_ = true;
  }
  python.release_lock(state);
  return interrupted_;
}

}  // namespace tensorad::torch_frontend
