#include "core/runtime_compiler.h"

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "core/disk_cache.h"
#include "core/error.h"
#include "core/shared_library.h"

namespace tensorad {
namespace {

// Functions without a mark are the host's side of a launch. They are read, and never compiled.
constexpr std::array kOptions{"--std=c++20", "--device-as-default-execution-space",
                              "-DTENSORAD_TARGET=cuda", "--disable-warnings"};
constexpr std::array kStandardHeaders{"array",   "bit",     "cmath",  "concepts", "cstddef",
                                      "cstdint", "cstring", "limits", "numbers"};

// The calls of nvrtc.h, which a machine with only PyTorch's wheels may lack. 0 is success.
struct Nvrtc {
  SharedLibrary library{{"libnvrtc.so.13", "libnvrtc.so.12"},
                        "compiles payoffs for the GPU and comes with PyTorch's CUDA builds"};
  using Texts = const char* const*;
  int (*create)(void**, const char*, const char*, int, Texts,
                Texts) = library.find("nvrtcCreateProgram");
  int (*destroy)(void**) = library.find("nvrtcDestroyProgram");
  int (*compile)(void*, int, Texts) = library.find("nvrtcCompileProgram");
  int (*log_size)(void*, size_t*) = library.find("nvrtcGetProgramLogSize");
  int (*log)(void*, char*) = library.find("nvrtcGetProgramLog");
  int (*image_size)(void*, size_t*) = library.find("nvrtcGetCUBINSize");
  int (*image)(void*, char*) = library.find("nvrtcGetCUBIN");
  const char* (*describe)(int) = library.find("nvrtcGetErrorString");
};

std::string compile(const std::string& source, const std::vector<const char*>& options) {
  static const Nvrtc nvrtc;
  const auto check = [](int status, std::string_view log = "") {
    if (status != 0) fail(Fault::kDevice, "tensorad: NVRTC: ", nvrtc.describe(status), "\n", log);
  };
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const EmbeddedHeader& header : embedded_headers()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  names.insert(names.end(), kStandardHeaders.begin(), kStandardHeaders.end());
  texts.resize(names.size(), "#include \"core/nvrtc_std.cuh\"\n");

  void* program = nullptr;
  check(nvrtc.create(&program, source.c_str(), "payoff.cu", static_cast<int>(names.size()),
                     texts.data(), names.data()));
  const std::unique_ptr<void*, int (*)(void**)> owner(&program, nvrtc.destroy);
  const auto fetch = [&](auto size_of, auto copy) {
    size_t size = 0;
    check(size_of(program, &size));
    std::string bytes(size, '\0');
    check(copy(program, bytes.data()));
    return bytes;
  };
  const int status = nvrtc.compile(program, static_cast<int>(options.size()), options.data());
  check(status, fetch(nvrtc.log_size, nvrtc.log));
  return fetch(nvrtc.image_size, nvrtc.image);
}

// It changes with any header, so it tells builds of one version apart too.
const std::string& library_version() {
  static const std::string version = [] {
    std::string all;
    for (const EmbeddedHeader& header : embedded_headers()) all += header.text;
    return std::string(TENSORAD_VERSION) + " " + std::to_string(fingerprint(all));
  }();
  return version;
}

}  // namespace

std::string compiled_image(const std::string& source, int architecture, bool afresh) {
  const std::string target = "--gpu-architecture=sm_" + std::to_string(architecture);
  std::vector<const char*> options(kOptions.begin(), kOptions.end());
  options.push_back(target.c_str());
  std::string key = library_version();
  for (const char* option : options) key.append(" ").append(option);
  key.append("\n").append(source);
  if (const auto cached = afresh ? std::nullopt : read_cached(key)) return *cached;
  std::string image = compile(source, options);
  write_cached(key, image);
  return image;
}

}  // namespace tensorad
