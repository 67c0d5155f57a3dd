// CUDA source to machine code, by NVRTC and through the disk cache. It needs no GPU.
#pragma once

#include <span>
#include <string>

namespace tensorad {

// The library's headers, which the source may include. CMake puts them into the build.
struct EmbeddedHeader {
  const char* name;
  const char* text;
};
std::span<const EmbeddedHeader> embedded_headers();

// `architecture` is as in 90 for sm_90. With `afresh`, what is cached is replaced.
std::string compiled_image(const std::string& source, int architecture, bool afresh = false);

}  // namespace tensorad
