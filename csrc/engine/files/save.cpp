#include <fcntl.h>

#include <nlohmann/json.hpp>
#include <random>

#include "engine/files/format.h"

namespace tensorad::engine {
namespace {

namespace fs = std::filesystem;
using detail::File;
using nlohmann::json;

// Wide elements come first, so that each tensor is aligned.
json entries_of(const NamedTensors& tensors) {
  json header = json::object();
  uint64_t offset = 0;
  for (const int width : {8, 4, 2, 1}) {
    for (const auto& [name, x] : tensors) {
      if (name == detail::kMetadataKey)
        fail(Fault::kValue, "engine.save: no tensor may be named ", name);
      if (size_of(x.dtype()) != width) continue;
      header[name] = {{"dtype", detail::kDtypeTags[static_cast<int>(x.dtype())]},
                      {"shape", std::vector<int64_t>(x.shape().begin(), x.shape().end())},
                      {"data_offsets", {offset, offset + detail::bytes_of(x)}}};
      offset += detail::bytes_of(x);
    }
  }
  return header;
}

std::string text_of(json& header, const detail::Checksum& checksum) {
  header[detail::kMetadataKey][detail::kChecksumKey] = checksum.text();
  std::string text;
  try {
    text = header.dump();
  } catch (const json::exception& error) {
    fail(Fault::kValue, "engine.save: names and metadata must be UTF-8: ", error.what());
  }
  text.append(-text.size() % 8, ' ');
  if (text.size() > detail::kMostHeaderBytes) {
    fail(Fault::kValue, "engine.save: the header may have ", detail::kMostHeaderBytes,
         " bytes, but needs ", text.size());
  }
  return text;
}

// The header comes last, when the checksum is known. Its length does not change.
void write_all(const File& file, const NamedTensors& tensors, const Metadata& metadata) {
  json header = entries_of(tensors);
  header[detail::kMetadataKey] = metadata;
  header[detail::kMetadataKey][detail::kVersionKey] = detail::kFormatVersion;
  detail::Checksum checksum(metadata);
  const uint64_t length = text_of(header, checksum).size();
  for (const auto& [name, x] : tensors) {
    Tensor on_host = x.detach().contiguous().to(Device::cpu());
    if (x.dtype() == Dtype::kBool) on_host = on_host.to(Dtype::kInt32).to(Dtype::kBool);  // 0 or 1
    checksum.add(name, on_host);
    file.write(on_host.data(), detail::bytes_of(x),
               sizeof(length) + length + header[name]["data_offsets"][0].get<uint64_t>());
  }
  file.write(&length, sizeof(length), 0);
  file.write(text_of(header, checksum).data(), length, sizeof(length));
  file.flush();
}

}  // namespace

void save(const fs::path& path, const NamedTensors& tensors, const Metadata& metadata) {
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(detail::kOwnPrefix))
      fail(Fault::kValue, "engine.save: the metadata key '", key, "' is kept for the engine");
  }
  // A link stays a link, even if its target does not exist yet.
  fs::path target = fs::weakly_canonical(fs::absolute(path));
  while (fs::is_symlink(target))
    target = fs::weakly_canonical(target.parent_path() / fs::read_symlink(target));
  const fs::file_status before = fs::status(target);
  if (fs::exists(before) && !fs::is_regular_file(before)) {
    throw fs::filesystem_error(
        "not a regular file", path,
        std::make_error_code(fs::is_directory(before) ? std::errc::is_a_directory
                                                      : std::errc::invalid_argument));
  }
  std::random_device entropy;
  const fs::path draft = target.parent_path() / (".tensorad-" + std::to_string(entropy()) +
                                                 std::to_string(entropy()) + ".tmp");
  const File file(draft, O_WRONLY | O_CREAT | O_EXCL, path);
  try {
    if (fs::exists(before)) fs::permissions(draft, before.permissions());
    write_all(file, tensors, metadata);
    fs::rename(draft, target);
  } catch (...) {
    std::error_code ignored;
    fs::remove(draft, ignored);
    throw;
  }
  File(target.parent_path(), O_RDONLY, path).flush();
}

}  // namespace tensorad::engine
