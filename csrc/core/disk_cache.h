// Compiled kernels on disk, in $TENSORAD_CACHE_DIR, or else `tensorad` in the user's cache folder.
//
// A file holds a checksum, its whole key and its bytes, and appears by a rename. So a reader takes
// no lock, and sees a damaged or foreign file as a miss. Only a folder of the user's that nobody
// else can write to is used. Nothing here throws for a fault of the disk.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tensorad {

// 64-bit FNV-1a.
uint64_t fingerprint(std::string_view bytes);

std::optional<std::string> read_cached(std::string_view key);
void write_cached(std::string_view key, std::string_view bytes);

}  // namespace tensorad
