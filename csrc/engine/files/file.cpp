#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "engine/files/format.h"

namespace tensorad::engine::detail {
namespace {

// Calls move(done) until it has moved them all. It gives 0, or the error.
template <class Move>
int move_all(uint64_t bytes, Move move) {
  for (uint64_t done = 0; done < bytes;) {
    const ssize_t count = move(done);
    if (count == 0) return EIO;
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) done += count;
  }
  return 0;
}

}  // namespace

// A pipe must not block the opening.
File::File(const std::filesystem::path& path, int flags, std::filesystem::path shown)
    : shown_(std::move(shown)),
      descriptor_(open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666)) {
  if (descriptor_ < 0) fail_with(errno, "cannot open");
}

File::~File() { close(descriptor_); }

uint64_t File::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail_with(errno, "cannot read");
  if (!S_ISREG(status.st_mode))
    fail_with(S_ISDIR(status.st_mode) ? EISDIR : EINVAL, "not a regular file");
  return status.st_size;
}

void File::read(void* data, uint64_t bytes, uint64_t offset) const {
  const int error = move_all(bytes, [&](uint64_t done) {
    return pread(descriptor_, static_cast<char*>(data) + done, bytes - done,
                 static_cast<off_t>(offset + done));
  });
  if (error != 0) fail_with(error, "cannot read");
}

void File::write(const void* data, uint64_t bytes, uint64_t offset) const {
  const int error = move_all(bytes, [&](uint64_t done) {
    return pwrite(descriptor_, static_cast<const char*>(data) + done, bytes - done,
                  static_cast<off_t>(offset + done));
  });
  if (error != 0) fail_with(error, "cannot write");
}

// Some file systems cannot flush a folder.
void File::flush() const {
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail_with(errno, "cannot write");
}

void File::fail_with(int code, const char* action) const {
  throw std::filesystem::filesystem_error(action, shown_,
                                          std::error_code(code, std::generic_category()));
}

}  // namespace tensorad::engine::detail
