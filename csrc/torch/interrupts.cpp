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

}  // namespace

void set_python_hooks(const PythonHooks& hooks) { python = hooks; }

bool signal_handler_raised() {
  if (python.check_signals == nullptr || gettid() != getpid()) return false;
  const int state = python.acquire_lock();
  const bool has_raised = python.check_signals() != 0;
  if (has_raised) {
    python.fetch_error(&raised.type, &raised.value, &raised.traceback);
    python.add_pending_call(raise_again, nullptr);
  }
  python.release_lock(state);
  return has_raised;
}

}  // namespace tensorad::torch_frontend
