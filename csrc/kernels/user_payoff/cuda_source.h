// A pass of a user's payoff as a CUDA kernel, written and compiled at run time.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "core/loaded_kernel.h"
#include "kernels/user_payoff/program.h"

namespace tensorad::user_payoff {

// The arguments of loops.h's UserLoop.
struct LoopChoice {
  std::string_view number, model;  // as C++ names them
  int assets;
  bool has_gradients, is_quick;
  size_t bytes;  // the loop's size on the host, which the source asserts

  auto operator<=>(const LoopChoice&) const = default;
};

// It holds numbers and this library's own names, and no text of the program.
std::string cuda_source(const Pass& pass, const LoopChoice& loop);

// On the current context of that device. It lasts as long as the process.
const LoadedKernel& loaded_kernel(const Pass& pass, const LoopChoice& loop, int device);

// Defined with the CUDA kernels, and needs no GPU: the source for a model's plain or quick loop.
// `model` counts GBM, Heston, local volatility, several assets; `number` float, double, dual.
std::string source_of_loop(std::string_view text, int model, int number, bool has_gradients,
                           bool is_quick);

}  // namespace tensorad::user_payoff
