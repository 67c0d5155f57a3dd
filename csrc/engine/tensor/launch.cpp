// What the engine lends to kernels: threads, workspace, a stream and a way to be interrupted.
#include <exception>

#include "engine/tensor/library.h"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace tensorad::engine {
namespace {

std::atomic<int> chosen_threads = 0;
std::atomic<bool> allows_tf32 = false;
std::atomic<void (*)()> interrupt_check = nullptr;

void parallel_for(int64_t tasks, Context::Task task, const void* closure) {
  std::exception_ptr failure;
  [[maybe_unused]] const int threads = thread_count();
#pragma omp parallel for schedule(static) num_threads(threads)
  for (int64_t index = 0; index < tasks; ++index) {
    try {
      task(closure, index);
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

void set_thread_count(int count) {
  constexpr int kMost = 4096;
  if (count < 1 || count > kMost) {
    fail(Fault::kValue, "engine.set_thread_count: count must be from 1 to ", kMost, ", but is ",
         count);
  }
  chosen_threads = count;
}

int thread_count() {
#ifdef _OPENMP
  if (chosen_threads == 0) return omp_get_max_threads();
#endif
  return std::max(chosen_threads.load(), 1);
}

void allow_tf32(bool is_allowed) { allows_tf32 = is_allowed; }

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

namespace detail {

bool Library::Launch::check_throws() {
  try {
    if (const auto check = interrupt_check.load()) check();
    return false;
  } catch (...) {
    interruption_ = std::current_exception();
    return true;
  }
}

Context Library::Launch::context(bool is_interruptible) {
  const auto take = [](void* owner, size_t bytes) -> void* {
    auto& own = *static_cast<Launch*>(owner);
    Ref<Storage>& storage = own.first_ ? own.workspace_.emplace_back() : own.first_;
    storage = allocate_storage(own.device_, bytes);
    return storage->block.data;
  };
  if (!device_.is_cpu()) return {Queue::current(device_).stream(), this, take, parallel_for};
  Context context{nullptr, this, take, parallel_for};
  if (is_interruptible) {
    watch_.emplace();
    context.interrupted = [](void* owner) {
      auto& own = *static_cast<Launch*>(owner);
      return own.watch_ && own.watch_->interrupted([&] { return own.check_throws(); });
    };
  }
  return context;
}

Tf32 Library::Launch::tf32() { return {allows_tf32, allows_tf32}; }

}  // namespace detail
}  // namespace tensorad::engine
