// What the engine lends to kernels: threads, workspace and a stream.
#include <exception>

#include "engine/tensor/library.h"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace tensorad::engine {
namespace {

std::atomic<int> chosen_threads = 0;
std::atomic<bool> allows_tf32 = false;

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

namespace detail {

Context Library::Launch::context(bool /*is_interruptible*/) {
  const auto take = [](void* owner, size_t bytes) -> void* {
    auto& own = *static_cast<Launch*>(owner);
    Ref<Storage>& storage = own.first_ ? own.workspace_.emplace_back() : own.first_;
    storage = allocate_storage(own.device_, bytes);
    return storage->block.data;
  };
  return {device_.is_cpu() ? nullptr : Queue::current(device_).stream(), this, take, parallel_for};
}

Tf32 Library::Launch::tf32() { return {allows_tf32, allows_tf32}; }

}  // namespace detail
}  // namespace tensorad::engine
