// What the Python package asks the library at import, through plain C functions.
#include <string>

#include "core/error.h"
#include "core/kernel_set.h"
#include "rules/op.h"

// Null if $TENSORAD_SIMD names no level.
extern "C" [[gnu::visibility("default")]] const char* tensorad_simd_level() {
  try {
    return tensorad::simd_level();
  } catch (const tensorad::Error&) {
    return nullptr;
  }
}

// JSON: for each op, the [name, core rank, whether the core may be missing] of its tensors.
extern "C" [[gnu::visibility("default")]] const char* tensorad_describe_ops() {
  static const std::string json = [] {
    std::string text;
    for (const tensorad::Op& op : tensorad::ops()) {
      text += (text.empty() ? "{\"" : ",\"") + op.name + "\":[";
      for (const tensorad::Slot& slot : op.tensors) {
        text += "[\"" + slot.name + "\"," + std::to_string(slot.operand.axes.size()) +
                (slot.operand.is(tensorad::kBroadcasts) ? ",true]," : ",false],");
      }
      text.back() = ']';
    }
    return text + "}";
  }();
  return json.c_str();
}
