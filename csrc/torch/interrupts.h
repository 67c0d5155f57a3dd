// Lets Ctrl-C end a long CPU kernel, although the library does not link Python.
#pragma once

#include <atomic>
#include <chrono>

namespace tensorad::torch_frontend {

// Functions of Python's stable ABI, which the Python package passes in.
struct PythonHooks {
  int (*acquire_lock)();
  void (*release_lock)(int state);
  int (*check_signals)();
  void (*fetch_error)(void** type, void** value, void** traceback);
  void (*restore_error)(void* type, void* value, void* traceback);
  int (*add_pending_call)(int (*function)(void*), void* argument);
};

void set_python_hooks(const PythonHooks& hooks);

// Runs Python's signal handlers during one call. If a handler raises, the call ends early, and
// Python raises the same exception as soon as it has control again.
class InterruptWatch {
 public:
  // Any thread may ask. Only the main thread looks for signals, and only now and then.
  bool interrupted();

 private:
  std::atomic<bool> interrupted_ = false;
  std::chrono::steady_clock::time_point next_look_;
};

}  // namespace tensorad::torch_frontend
