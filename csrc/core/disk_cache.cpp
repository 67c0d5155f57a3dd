#include "core/disk_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>
#include <utility>

namespace tensorad {
namespace {

namespace fs = std::filesystem;

fs::path named_folder() {
  for (const auto& [variable, rest] : {std::pair{"TENSORAD_CACHE_DIR", ""},
                                       {"XDG_CACHE_HOME", "tensorad"},
                                       {"HOME", ".cache/tensorad"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return (fs::path(value) / rest / "").parent_path();
  }
  return {};
}

bool is_private(const fs::path& path, mode_t type) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && (status.st_mode & S_IFMT) == type &&
         status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// Empty if there is no folder to trust.
fs::path file_of(std::string_view key) {
  const fs::path folder = named_folder();
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), S_IRWXU);
  if (is_private(folder, S_IFDIR)) return folder / (std::to_string(fingerprint(key)) + ".kernel");
  if (static std::atomic_flag warned; !warned.test_and_set()) {
    std::cerr << "tensorad: compiled payoffs are not kept on disk: " << folder
              << " must be a folder that only you can write to; TENSORAD_CACHE_DIR names another\n";
  }
  return {};
}

std::string contents(std::string_view key, std::string_view bytes) {
  return std::string(key)
      .append(1, '\0')
      .append(std::to_string(fingerprint(bytes)))
      .append(1, '\0')
      .append(bytes);
}

}  // namespace

uint64_t fingerprint(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325U;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3U;
  return hash;
}

std::optional<std::string> read_cached(std::string_view key) {
  const fs::path file = file_of(key);
  if (!is_private(file, S_IFREG)) return std::nullopt;
  std::ostringstream stream;
  stream << std::ifstream(file, std::ios::binary).rdbuf();
  const std::string found = stream.str();
  std::string bytes = found.substr(found.find('\0', key.size() + 1) + 1);
  if (found != contents(key, bytes)) return std::nullopt;
  return bytes;
}

void write_cached(std::string_view key, std::string_view bytes) {
  const fs::path file = file_of(key);
  if (file.empty()) return;
  std::string draft = file.string() + ".XXXXXX";
  const int descriptor = mkstemp(draft.data());  // for the user alone
  if (descriptor < 0) return;
  const std::string whole = contents(key, bytes);
  const bool is_written =
      std::cmp_equal(write(descriptor, whole.data(), whole.size()), whole.size());
  if (close(descriptor) != 0 || !is_written || std::rename(draft.c_str(), file.c_str()) != 0)
    unlink(draft.c_str());
}

}  // namespace tensorad
