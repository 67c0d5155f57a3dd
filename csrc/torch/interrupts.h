// Lets Ctrl-C end a long CPU kernel, although the library does not link Python.
#pragma once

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

// On the main thread, runs Python's signal handlers. If one raises, Python raises the same
// exception as soon as it has control again.
bool signal_handler_raised();

}  // namespace tensorad::torch_frontend
