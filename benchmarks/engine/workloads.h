// The work that both libraries are given, from the same numbers.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace benchmark {

using Numbers = std::vector<float>;

struct Entrant {
  std::function<void()> run;
  std::function<double()> result;  // of the last run; it waits for the device
};

// x = tanh(x * scale + shift), over and over, and the gradient of its sum by both.
struct Chain {
  static constexpr int kLinks = 333;
  bool is_on_gpu;
  Numbers start, scale, shift;
};

enum class Activation : uint8_t { kNone, kRelu, kTanh, kSigmoid };

struct Layer {
  int64_t inputs, outputs;
  Activation activation;
  Numbers weight;  // the bias starts at zero
};

// A step of SGD with momentum on the mean squared error.
struct Training {
  static constexpr double kRate = 0.05, kMomentum = 0.9;
  bool is_on_gpu;
  bool is_bfloat16;  // or else float32
  bool is_captured;
  std::vector<Layer> layers;
  int64_t samples;
  Numbers inputs, targets;
};

Entrant with_engine(const Chain& chain);
Entrant with_engine(const Training& training);
// Tuned, its backward pass stays on the calling thread, and its optimiser is one fused op.
Entrant with_libtorch(const Chain& chain, bool is_tuned);
Entrant with_libtorch(const Training& training, bool is_tuned);

}  // namespace benchmark
