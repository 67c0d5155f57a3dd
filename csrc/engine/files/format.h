// What writing and reading a safetensors file share. It is the length of a JSON header, as 8 bytes,
// that header, and then the tensors' bytes without gaps. All is little-endian.
#pragma once

#include <tensorad/engine/files.h>

#include <array>
#include <bit>
#include <string_view>

namespace tensorad::engine::detail {

static_assert(std::endian::native == std::endian::little);

inline constexpr const char* kMetadataKey = "__metadata__";
inline constexpr std::string_view kOwnPrefix = "tensorad.";
inline constexpr const char* kVersionKey = "tensorad.format_version";
inline constexpr const char* kChecksumKey = "tensorad.crc32";
inline constexpr const char* kFormatVersion = "1";
inline constexpr uint64_t kMostHeaderBytes = 16 << 20;
inline constexpr std::array<std::string_view, kDtypes> kDtypeTags{"F16", "BF16", "F32", "F64",
                                                                  "I64", "BOOL", "I32"};

// The CRC-32 of zlib, over fields that each start with their length as 8 bytes: each key and value
// of the user's metadata, and then each tensor's name, dtype, sizes and data. Both go by name, so
// it does not depend on how a file is laid out.
class Checksum {
 public:
  explicit Checksum(const Metadata& metadata);
  // It must be contiguous, and on the host.
  void add(const std::string& name, const Tensor& x);
  [[nodiscard]] std::string text() const;  // eight hexadecimal digits

 private:
  void add_field(const void* data, uint64_t bytes);
  void add_bytes(const void* data, uint64_t bytes);

  uint32_t state_ = ~0U;
};

inline uint64_t bytes_of(const Tensor& x) { return x.numel() * size_of(x.dtype()); }

// A file descriptor. Failures throw filesystem_error, with the name that the user gave.
class File {
 public:
  File(const std::filesystem::path& path, int flags, std::filesystem::path shown);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  [[nodiscard]] uint64_t size() const;  // it must be a regular file
  void read(void* data, uint64_t bytes, uint64_t offset) const;
  void write(const void* data, uint64_t bytes, uint64_t offset) const;
  void flush() const;

 private:
  [[noreturn]] void fail_with(int code, const char* action) const;

  std::filesystem::path shown_;
  int descriptor_;
};

}  // namespace tensorad::engine::detail
