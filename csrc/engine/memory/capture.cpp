// A graph has a queue of its own, so no other work gets the blocks that its capture freed.
#include <tensorad/engine/capture.h>
#include <tensorad/engine/creation.h>

#include "engine/memory/storage.h"

namespace tensorad::engine {

namespace gpu = detail::gpu;

namespace {

struct Opened {
  explicit Opened(detail::Capture& capture) {
    detail::active_capture() = &capture;
    ++detail::open_captures;
  }
  Opened(const Opened&) = delete;
  Opened& operator=(const Opened&) = delete;
  ~Opened() {
    detail::active_capture() = nullptr;
    --detail::open_captures;
  }
};

}  // namespace

struct CapturedGraph::State {
  Device device;
  Tensor epoch;
  std::shared_ptr<detail::Queue> queue;
  detail::Capture capture;
  void* executable = nullptr;

  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    const gpu::Guard guard(device);
    if (executable != nullptr) {
      gpu::synchronize_device();  // a replay may still be using what this keeps alive
      gpu::destroy_graph(executable);
    }
    if (queue) queue->set_pinned(false);
  }
};

CapturedGraph::CapturedGraph(Device device, const std::function<void()>& step)
    : state_(std::make_shared<State>()) {
  detail::refuse_during_capture("another capture");
  if (device.is_cpu())
    fail(Fault::kValue, "engine.CapturedGraph: the device must be a GPU, but is cpu");
  State& own = *state_;
  own.epoch = zeros({}, {Dtype::kInt64, device});
  own.device = device;
  synchronize(device);
  const gpu::Guard guard(device);
  const StreamScope scope{Stream(device)};
  own.queue = detail::Queue::current(device).shared_from_this();
  own.queue->set_pinned(true);
  own.capture = {own.queue.get(), reinterpret_cast<const int64_t*>(own.epoch.state().data)};

  gpu::begin_capture(own.queue->stream());
  try {
    const Opened opened(own.capture);
    own.epoch.add_(1);
    step();
  } catch (...) {
    gpu::abandon_capture(own.queue->stream());
    throw;
  }
  for (auto& [storage, use] : own.capture.uses) use.version = storage->changes();
  own.executable = gpu::end_capture(own.queue->stream());
}

void CapturedGraph::replay() const {
  detail::refuse_during_capture("a replay");
  for (const auto& [storage, use] : state_->capture.uses) {
    if (storage->home || storage->changes() == use.version) continue;
    fail(Fault::kValue, "engine.CapturedGraph: the step read a tensor on the CPU, which has since ",
         "changed; the graph has its old value, so keep that tensor on the GPU");
  }
  ++state_->queue->replays;
  for (const auto& [storage, use] : state_->capture.uses) {
    if (use.is_written) use.storage->version.fetch_add(1, std::memory_order_relaxed);
  }
  const gpu::Guard guard(state_->device);
  gpu::launch_graph(state_->executable, detail::Queue::current(state_->device).stream());
}

}  // namespace tensorad::engine
