// The exceptions of the framework-free layers. A front end translates them into its own.
#pragma once

#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>

namespace tensorad {

enum class Fault : uint8_t { kValue, kType, kIndex, kUnsupported, kDevice };

class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}
  [[nodiscard]] Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

template <class... Parts>
[[noreturn]] [[gnu::cold]] [[gnu::noinline]] void fail(Fault fault, const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(fault, message.str());
}

}  // namespace tensorad
