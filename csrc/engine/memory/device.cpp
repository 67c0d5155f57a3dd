#include <tensorad/engine/device.h>

#include <charconv>

#include "engine/memory/queue.h"

namespace tensorad::engine {

using detail::Queue;
namespace gpu = detail::gpu;

Device Device::cuda(int index) {
  if (index >= 0 && index < gpu_count()) return {index};
#ifdef TENSORAD_WITH_CUDA
  fail(Fault::kDevice, "engine: there is no cuda:", index, "; ", gpu_count(), " GPU(s) were found");
#else
  gpu::throw_last_error();
#endif
}

Device Device::named(std::string_view name) {
  if (name == "cpu") return cpu();
  if (name == "cuda") return cuda();
  constexpr std::string_view kPrefix = "cuda:";
  if (int index = 0; name.starts_with(kPrefix)) {
    const auto [end, error] = std::from_chars(name.begin() + kPrefix.size(), name.end(), index);
    if (error == std::errc() && end == name.end()) return cuda(index);
  }
  fail(Fault::kValue, "engine: a device must be cpu, cuda or like cuda:1, but is '", name, "'");
}

void synchronize(Device device) {
  const gpu::Guard guard(device);
  if (!device.is_cpu() && !gpu::synchronize_device()) gpu::throw_last_error();
}

namespace {

Device with_streams(Device device) {
  if (device.is_cpu()) fail(Fault::kValue, "engine.Stream: the device must be a GPU, but is cpu");
  return Device::cuda(device.index);
}

}  // namespace

Stream::Stream(Device device) {
  const gpu::Guard guard(with_streams(device));
  queue_ = Queue::make(device, gpu::create_stream(), true);
}

Stream Stream::current(Device device) {
  return Stream(Queue::current(with_streams(device)).shared_from_this());
}

Stream Stream::borrowed(Device device, void* handle) {
  Queue& usual = Queue::default_of(with_streams(device));
  return Stream(handle == nullptr ? usual.shared_from_this() : Queue::make(device, handle, false));
}

void* Stream::handle() const { return queue_->stream(); }

void Stream::wait(const Stream& other) const {
  if (handle() == other.handle() && queue_->device() == other.queue_->device()) return;
  const gpu::Guard guard(other.queue_->device());
  // A null handle would mean the other device's default stream.
  if (handle() == nullptr && queue_->device() != other.queue_->device()) {
    other.synchronize();
  } else if (!gpu::order(handle(), other.handle())) {
    gpu::throw_last_error();
  }
}

void Stream::synchronize() const {
  const gpu::Guard guard(queue_->device());
  gpu::synchronize(handle());
}

StreamScope::StreamScope(Stream stream)
    : stream_(std::move(stream)),
      before_(Queue::exchange_current(stream_.queue_->device(), stream_.queue_.get())) {}

StreamScope::~StreamScope() { Queue::exchange_current(stream_.queue_->device(), before_); }

}  // namespace tensorad::engine
