#include "engine/memory/gpu.h"

#include <algorithm>

#include "core/error.h"

#ifdef TENSORAD_WITH_CUDA
#include <cuda_runtime_api.h>
#define TENSORAD_SUCCEEDS(call) ((call) == cudaSuccess)
#else
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#define TENSORAD_SUCCEEDS(call) false
#endif

namespace tensorad::engine {
namespace detail::gpu {
namespace {

void require(bool has_succeeded) {
  if (!has_succeeded) throw_last_error();
}

// A failure stays in the runtime until it is read, and the next launch would take it for its own.
bool forgive(bool has_succeeded) {
  if (!has_succeeded) static_cast<void>(TENSORAD_SUCCEEDS(cudaGetLastError()));
  return has_succeeded;
}

}  // namespace

void throw_last_error() {
#ifdef TENSORAD_WITH_CUDA
  fail(Fault::kDevice, "engine: CUDA: ", cudaGetErrorString(cudaGetLastError()));
#else
  fail(Fault::kDevice, "engine: tensorad was built without CUDA");
#endif
}

int Guard::enter(int index) {
  int current = 0;
  if (!forgive(TENSORAD_SUCCEEDS(cudaGetDevice(&current))) || current == index) return -1;
  // Device::cuda checks the index, so this fails only if all later calls do.
  return forgive(TENSORAD_SUCCEEDS(cudaSetDevice(index))) ? current : -1;
}

void Guard::leave(int index) noexcept { forgive(TENSORAD_SUCCEEDS(cudaSetDevice(index))); }

void* try_allocate(size_t bytes) {
  void* data = nullptr;
  if (TENSORAD_SUCCEEDS(cudaMalloc(&data, bytes))) return data;
#ifdef TENSORAD_WITH_CUDA
  require(cudaPeekAtLastError() == cudaErrorMemoryAllocation);
#endif
  forgive(false);
  return nullptr;
}

void release(void* data) noexcept { forgive(TENSORAD_SUCCEEDS(cudaFree(data))); }

void* create_stream() {
  void* handle = nullptr;
  require(TENSORAD_SUCCEEDS(
      cudaStreamCreateWithFlags(reinterpret_cast<cudaStream_t*>(&handle), cudaStreamNonBlocking)));
  return handle;
}

void destroy_stream(void* stream) noexcept {
  forgive(TENSORAD_SUCCEEDS(cudaStreamDestroy(static_cast<cudaStream_t>(stream))));
}

void synchronize(void* stream) {
  require(TENSORAD_SUCCEEDS(cudaStreamSynchronize(static_cast<cudaStream_t>(stream))));
}

bool synchronize_device() noexcept { return TENSORAD_SUCCEEDS(cudaDeviceSynchronize()); }

bool order(void* waiter, void* stream) noexcept {
#ifdef TENSORAD_WITH_CUDA
  cudaEvent_t event = nullptr;
  if (cudaEventCreateWithFlags(&event, cudaEventDisableTiming) != cudaSuccess) return false;
  const bool is_ordered =
      cudaEventRecord(event, static_cast<cudaStream_t>(stream)) == cudaSuccess &&
      cudaStreamWaitEvent(static_cast<cudaStream_t>(waiter), event) == cudaSuccess;
  return cudaEventDestroy(event) == cudaSuccess && is_ordered;
#else
  return false;
#endif
}

void copy_and_wait(void* target, const void* source, size_t bytes, void* stream) {
  require(TENSORAD_SUCCEEDS(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault,
                                            static_cast<cudaStream_t>(stream))));
  synchronize(stream);
}

void clear(void* data, size_t bytes, void* stream) {
  require(TENSORAD_SUCCEEDS(cudaMemsetAsync(data, 0, bytes, static_cast<cudaStream_t>(stream))));
}

// Relaxed, so that the pool may grow meanwhile.
void begin_capture(void* stream) {
  require(TENSORAD_SUCCEEDS(
      cudaStreamBeginCapture(static_cast<cudaStream_t>(stream), cudaStreamCaptureModeRelaxed)));
}

void* end_capture(void* stream) {
  void* executable = nullptr;
#ifdef TENSORAD_WITH_CUDA
  cudaGraph_t graph = nullptr;
  require(cudaStreamEndCapture(static_cast<cudaStream_t>(stream), &graph) == cudaSuccess);
  cudaGraphInstantiate(reinterpret_cast<cudaGraphExec_t*>(&executable), graph);
  cudaGraphDestroy(graph);
#endif
  require(executable != nullptr);
  return executable;
}

void abandon_capture(void* stream) noexcept {
#ifdef TENSORAD_WITH_CUDA
  cudaGraph_t graph = nullptr;
  if (forgive(cudaStreamEndCapture(static_cast<cudaStream_t>(stream), &graph) == cudaSuccess))
    cudaGraphDestroy(graph);
#endif
}

void launch_graph(void* graph, void* stream) {
  require(TENSORAD_SUCCEEDS(
      cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph), static_cast<cudaStream_t>(stream))));
}

void destroy_graph(void* graph) noexcept {
  forgive(TENSORAD_SUCCEEDS(cudaGraphExecDestroy(static_cast<cudaGraphExec_t>(graph))));
}

}  // namespace detail::gpu

int gpu_count() {
  static const int count = [] {
    int found = 0;
    return detail::gpu::forgive(TENSORAD_SUCCEEDS(cudaGetDeviceCount(&found))) ? found : 0;
  }();
  return std::min(count, detail::gpu::kMaxDevices);
}

}  // namespace tensorad::engine
