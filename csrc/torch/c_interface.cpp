// What the Python package calls that is no tensor op, as plain C functions.
#include <string>

#include "core/error.h"
#include "core/kernel_set.h"
#include "core/runtime_compiler.h"
#include "kernels/bonds/schedule.h"
#include "kernels/tensor/table.h"
#include "kernels/user_payoff/cuda_source.h"
#include "rules/op.h"
#include "torch/interrupts.h"
#include "torch/threads.h"

extern "C" [[gnu::visibility("default")]] void tensorad_set_python_hooks(
    const tensorad::torch_frontend::PythonHooks* hooks) {
  set_python_hooks(*hooks);
}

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
    for (const tensorad::TensorOp& op : tensorad::tensor_ops()) {
      if (!op.broadcasts()) continue;
      text += ",\"" + op.name + "\":[";
      for (const tensorad::TensorOperand& input : op.inputs)
        text += "[\"" + input.name + "\",0,true],";
      text.back() = ']';
    }
    return text + "}";
  }();
  return json.c_str();
}

// A line for each op with letters that vmap may extend: its name, those letters, then those of each
// input and each output.
extern "C" [[gnu::visibility("default")]] const char* tensorad_describe_shaped_ops() {
  static const std::string lines = [] {
    std::string text;
    for (const tensorad::TensorOp& op : tensorad::tensor_ops()) {
      if (op.independent.empty()) continue;
      text += op.name + " " + op.independent;
      for (const auto* operands : {&op.inputs, &op.outputs}) {
        for (const tensorad::TensorOperand& operand : *operands) text += " " + operand.letters;
      }
      text += '\n';
    }
    return text;
  }();
  return lines.c_str();
}

extern "C" [[gnu::visibility("default")]] void tensorad_find_standings(
    const tensorad::Terms* terms, int64_t bonds, tensorad::Standing* standings) {
  find_standings({.parallel_for = tensorad::torch_frontend::parallel_for}, terms, bonds, standings);
}

extern "C" [[gnu::visibility("default")]] void tensorad_write_flows(
    const tensorad::Terms* terms, int64_t bonds, const int64_t* slices, const int64_t* order,
    double* curve_times, double* yield_times, double* amounts) {
  write_flows({.parallel_for = tensorad::torch_frontend::parallel_for}, terms, bonds,
              {slices, order, curve_times, yield_times, amounts});
}

#ifdef TENSORAD_WITH_CUDA
// Compiles one loop of a payoff's program into the disk cache, without a GPU. Null, or the error.
extern "C" [[gnu::visibility("default")]] const char* tensorad_compile_payoff(
    const char* program, int model, int number, int has_gradients, int is_quick, int architecture) {
  thread_local std::string message;
  try {
    tensorad::compiled_image(tensorad::user_payoff::source_of_loop(
                                 program, model, number, has_gradients != 0, is_quick != 0),
                             architecture);
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}
#endif
