#include <cstring>
#include <iomanip>

#include "engine/files/format.h"

namespace tensorad::engine::detail {
namespace {

// Entry b of table k is the remainder of the byte b with k zeros after it, so eight bytes take one
// step.
constexpr auto kRemainders = [] {
  std::array<std::array<uint32_t, 256>, 8> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t rest = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) rest = (rest >> 1) ^ ((rest & 1) * 0xEDB88320U);
      table[byte] = rest;
    }
  }
  return tables;
}();

}  // namespace

Checksum::Checksum(const Metadata& metadata) {
  for (const auto& [key, value] : metadata) {
    add_field(key.data(), key.size());
    add_field(value.data(), value.size());
  }
}

void Checksum::add(const std::string& name, const Tensor& x) {
  const std::string_view tag = kDtypeTags[static_cast<int>(x.dtype())];
  add_field(name.data(), name.size());
  add_field(tag.data(), tag.size());
  add_field(x.shape().begin(), x.shape().size() * sizeof(int64_t));
  add_field(x.data(), bytes_of(x));
}

std::string Checksum::text() const {
  std::ostringstream digits;
  digits.imbue(std::locale::classic());
  digits << std::hex << std::setw(8) << std::setfill('0') << ~state_;
  return digits.str();
}

void Checksum::add_field(const void* data, uint64_t bytes) {
  add_bytes(&bytes, sizeof(bytes));
  add_bytes(data, bytes);
}

void Checksum::add_bytes(const void* data, uint64_t bytes) {
  const auto* next = static_cast<const uint8_t*>(data);
  uint32_t rest = state_;
  for (; bytes >= 8; bytes -= 8, next += 8) {
    uint64_t word = 0;
    std::memcpy(&word, next, sizeof(word));
    word ^= std::exchange(rest, 0);
#pragma GCC unroll 8
    for (int k = 0; k < 8; ++k) rest ^= kRemainders[7 - k][(word >> (8 * k)) & 0xff];
  }
  for (; bytes > 0; --bytes) rest = (rest >> 8) ^ kRemainders[0][(rest ^ *next++) & 0xff];
  state_ = rest;
}

}  // namespace tensorad::engine::detail
