// A kernel that was compiled at run time, on one GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace tensorad {

// What the source must call its kernel, with C linkage.
inline constexpr const char* kKernelName = "tensorad_kernel";

// The device's context must be current for every call. The kernel is never unloaded, since a CUDA
// graph may hold it.
class LoadedKernel {
 public:
  LoadedKernel(const std::string& source, int device);

  // How many blocks the GPU holds at once.
  [[nodiscard]] int64_t resident_blocks(int threads, size_t shared_bytes) const;

  // A block may have up to 48 KiB of shared memory.
  void launch(int64_t blocks, int threads, size_t shared_bytes, void* stream,
              const void** arguments) const;

 private:
  void* function_ = nullptr;
  int processors_ = 0;
};

}  // namespace tensorad
