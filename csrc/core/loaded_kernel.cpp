#include "core/loaded_kernel.h"

#include <cuda.h>

#include "core/error.h"
#include "core/runtime_compiler.h"
#include "core/shared_library.h"

namespace tensorad {
namespace {

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name
#define TENSORAD_DRIVER_CALL(name) decltype(&::name) name = library.find(#name)
struct Driver {
  SharedLibrary library{{"libcuda.so.1"}, "is NVIDIA's driver"};
  TENSORAD_DRIVER_CALL(cuGetErrorString);
  TENSORAD_DRIVER_CALL(cuDeviceGet);
  TENSORAD_DRIVER_CALL(cuDeviceGetAttribute);
  TENSORAD_DRIVER_CALL(cuModuleLoadData);
  TENSORAD_DRIVER_CALL(cuModuleGetFunction);
  TENSORAD_DRIVER_CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor);
  TENSORAD_DRIVER_CALL(cuLaunchKernel);
};

const Driver& driver() {
  static const Driver calls;
  return calls;
}

void check(CUresult status) {
  if (status == CUDA_SUCCESS) return;
  const char* description = nullptr;
  driver().cuGetErrorString(status, &description);
  fail(Fault::kDevice, "tensorad: CUDA: ", description != nullptr ? description : "unknown error");
}

int attribute(CUdevice_attribute which, int ordinal) {
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, ordinal));
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, device));
  return value;
}

}  // namespace

LoadedKernel::LoadedKernel(const std::string& source, int device)
    : processors_(attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device)) {
  const int architecture = (10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)) +
                           attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  CUmodule module = nullptr;
  const auto load = [&](bool afresh) {
    return driver().cuModuleLoadData(&module, compiled_image(source, architecture, afresh).data());
  };
  // A cached image may be from an NVRTC that is too new for this driver.
  if (load(false) != CUDA_SUCCESS) check(load(true));
  CUfunction function = nullptr;
  check(driver().cuModuleGetFunction(&function, module, kKernelName));
  function_ = function;
}

int64_t LoadedKernel::resident_blocks(int threads, size_t shared_bytes) const {
  int per_processor = 0;
  check(driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(
      &per_processor, static_cast<CUfunction>(function_), threads, shared_bytes));
  return int64_t{processors_} * per_processor;
}

void LoadedKernel::launch(int64_t blocks, int threads, size_t shared_bytes, void* stream,
                          const void** arguments) const {
  check(driver().cuLaunchKernel(static_cast<CUfunction>(function_), blocks, 1, 1, threads, 1, 1,
                                shared_bytes, static_cast<CUstream>(stream),
                                const_cast<void**>(arguments), nullptr));
}

}  // namespace tensorad
