// Nothing is allocated for a tensor until the whole header has been checked against the file's
// size.
#include <fcntl.h>
#include <tensorad/engine/creation.h>

#include <nlohmann/json.hpp>

#include "engine/files/format.h"

namespace tensorad::engine {
namespace {

using nlohmann::json;

struct Entry {
  std::string name;
  Dtype dtype;
  Shape shape;
  uint64_t begin, end;
};

class Reader {
 public:
  Reader(const std::filesystem::path& path, const LoadOptions& options)
      : path_(path), options_(options), file_(path, O_RDONLY, path), size_(file_.size()) {}

  Loaded read() {
    if (options_.max_bytes && std::cmp_greater(size_, *options_.max_bytes))
      refuse("it has ", size_, " bytes, and max_bytes is ", *options_.max_bytes);
    Loaded loaded;
    std::vector<Entry> entries;
    const json header = read_header();
    for (const auto& [name, value] : header.items()) {
      if (name == detail::kMetadataKey) {
        loaded.metadata = metadata_of(value);
      } else {
        entries.push_back(entry_of(name, value));
      }
    }
    const std::optional<std::string> expected = take_checksum(loaded.metadata);
    check_coverage(entries);

    detail::Checksum checksum(loaded.metadata);
    for (const Entry& entry : entries) {
      const Tensor x = read_tensor(entry);
      if (expected) checksum.add(entry.name, x);
      loaded.tensors[entry.name] = x.to(options_.device);
    }
    if (expected && checksum.text() != *expected)
      refuse("it is corrupt: its checksum is ", checksum.text(), ", but its header says ",
             *expected);
    return loaded;
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(Fault::kValue, "engine.load: ", path_.string(), ": ", parts...);
  }

  json read_header() {
    uint64_t length = 0;
    if (size_ < sizeof(length)) refuse("it is truncated, at ", size_, " bytes");
    file_.read(&length, sizeof(length), 0);
    if (length > detail::kMostHeaderBytes) {
      refuse("it is no safetensors file, or its header is oversized: that may have ",
             detail::kMostHeaderBytes, " bytes, but claims ", length);
    }
    data_start_ = sizeof(length) + length;
    if (data_start_ > size_)
      refuse("it is truncated: the header needs ", data_start_, " bytes, but it has ", size_);
    std::string text(length, ' ');
    file_.read(text.data(), length, sizeof(length));
    json header = json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!header.is_object()) refuse("it is corrupt: its header is not a JSON object");
    return header;
  }

  [[nodiscard]] Metadata metadata_of(const json& value) const {
    if (value.is_null()) return {};
    if (!value.is_object() || !std::ranges::all_of(value, &json::is_string))
      refuse("it is corrupt: its metadata does not map strings to strings");
    return value.get<Metadata>();
  }

  // It takes the engine's keys out of the metadata.
  std::optional<std::string> take_checksum(Metadata& metadata) const {
    const auto version = metadata.extract(detail::kVersionKey);
    const auto checksum = metadata.extract(detail::kChecksumKey);
    if (version.empty() && checksum.empty()) return std::nullopt;
    if (!version.empty() && version.mapped() != detail::kFormatVersion) {
      refuse("it has format version ", version.mapped(), ", but this release reads ",
             detail::kFormatVersion, "; upgrade tensorad");
    }
    if (version.empty() || checksum.empty())
      refuse("it is corrupt: ", version.empty() ? detail::kVersionKey : detail::kChecksumKey,
             " is missing");
    return checksum.mapped();
  }

  [[nodiscard]] Shape sizes_in(const std::string& name, const json& entry, const char* key) const {
    const auto found = entry.find(key);
    const auto is_size = [](const json& x) {
      return x.is_number_unsigned() && x.get<uint64_t>() >> 62 == 0;
    };
    if (found == entry.end() || !found->is_array() ||
        !std::all_of(found->begin(), found->end(), is_size))
      refuse("it is corrupt: '", name, "' has no list of sizes for ", key);
    if (found->size() > kMaxRank)
      refuse("'", name, "' has ", found->size(), " values for ", key, ", and ", kMaxRank,
             " is the limit");
    return Shape(found->get<std::vector<int64_t>>());
  }

  [[nodiscard]] Entry entry_of(const std::string& name, const json& value) const {
    const auto tag = value.find("dtype");
    if (tag == value.end() || !tag->is_string()) refuse("it is corrupt: '", name, "' has no dtype");
    const auto* known = std::ranges::find(detail::kDtypeTags, tag->get<std::string>());
    if (known == detail::kDtypeTags.end())
      refuse("'", name, "' has the dtype ", tag->get<std::string>(),
             ", which the engine does not have");
    const auto dtype = static_cast<Dtype>(known - detail::kDtypeTags.begin());
    const Shape shape = sizes_in(name, value, "shape");
    const Shape offsets = sizes_in(name, value, "data_offsets");
    int64_t bytes = size_of(dtype);
    bool is_oversized = false;
    for (const int64_t size : shape) {
      is_oversized = is_oversized ||
                     __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes) ||
                     bytes >> 60 != 0;
    }
    if (is_oversized) refuse("'", name, "' is oversized, with shape ", shape);
    if (offsets.rank() != 2 || offsets[1] - offsets[0] != (shape.product() == 0 ? 0 : bytes))
      refuse("it is corrupt: '", name, "' has shape ", shape, " but the offsets ", offsets);
    return {name, dtype, shape, static_cast<uint64_t>(offsets[0]),
            static_cast<uint64_t>(offsets[1])};
  }

  void check_coverage(std::vector<Entry> entries) const {
    std::ranges::sort(entries, {}, [](const Entry& x) { return std::pair(x.begin, x.end); });
    uint64_t end = 0;
    for (const Entry& entry : entries) {
      if (entry.begin != end)
        refuse("it is corrupt: '", entry.name, "' starts at ", entry.begin, " and not at ", end);
      end = entry.end;
    }
    if (data_start_ + end == size_) return;
    refuse(data_start_ + end > size_ ? "it is truncated" : "it is oversized",
           ": its header describes ", data_start_ + end, " bytes, but it has ", size_);
  }

  [[nodiscard]] Tensor read_tensor(const Entry& entry) const {
    Tensor x = empty(entry.shape, {entry.dtype});
    const std::span bytes(static_cast<uint8_t*>(x.mutable_data()), entry.end - entry.begin);
    file_.read(bytes.data(), bytes.size(), data_start_ + entry.begin);
    if (entry.dtype == Dtype::kBool && std::ranges::any_of(bytes, [](uint8_t b) { return b > 1; }))
      refuse("it is corrupt: '", entry.name, "' has a bool that is neither 0 nor 1");
    return x;
  }

  const std::filesystem::path& path_;
  const LoadOptions& options_;
  detail::File file_;
  uint64_t size_;
  uint64_t data_start_ = 0;
};

}  // namespace

Loaded load(const std::filesystem::path& path, const LoadOptions& options) {
  return Reader(path, options).read();
}

}  // namespace tensorad::engine
