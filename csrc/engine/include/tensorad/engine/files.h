// Tensors in safetensors files. The system's errors are thrown as
// std::filesystem::filesystem_error.
#pragma once

#include <tensorad/engine/tensor.h>

#include <filesystem>

namespace tensorad::engine {

using Metadata = std::map<std::string, std::string>;

// The path has its old file or the whole new one, whatever happens. The metadata gains a format
// version and a checksum, under keys that start with "tensorad.".
void save(const std::filesystem::path& path, const NamedTensors& tensors,
          const Metadata& metadata = {});

struct LoadOptions {
  Device device{};
  std::optional<int64_t> max_bytes{};  // a larger file is refused
};

struct Loaded {
  NamedTensors tensors;
  Metadata metadata;  // without the engine's own keys
};

// All of the file, or an exception. Another program's file has no checksum, and loads too.
Loaded load(const std::filesystem::path& path, const LoadOptions& options = {});

}  // namespace tensorad::engine
