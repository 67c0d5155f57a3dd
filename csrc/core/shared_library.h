// A library that is opened when it is first needed, so that all else works without it.
#pragma once

#include <dlfcn.h>

#include <initializer_list>

#include "core/error.h"

namespace tensorad {

class SharedLibrary {
 public:
  // One that the process already has comes first. `need` ends the error if there is none.
  SharedLibrary(std::initializer_list<const char*> names, const char* need) {
    for (const int flags : {RTLD_NOW | RTLD_NOLOAD, RTLD_NOW}) {
      for (const char* name : names) {
        handle_ = dlopen(name, flags);
        if (handle_ != nullptr) return;
      }
    }
    fail(Fault::kDevice, "tensorad: cannot open ", *names.begin(), ", which ", need);
  }

  // It becomes whichever function pointer it is assigned to.
  struct Symbol {
    void* address;
    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };

  [[nodiscard]] Symbol find(const char* name) const {
    void* address = dlsym(handle_, name);
    if (address == nullptr) fail(Fault::kDevice, "tensorad: ", name, " is not in its library");
    return {address};
  }

 private:
  void* handle_ = nullptr;
};

}  // namespace tensorad
