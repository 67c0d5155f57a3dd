// A whole step as one CUDA graph.
#pragma once

#include <tensorad/engine/device.h>

#include <functional>
#include <memory>

namespace tensorad::engine {

// A replay repeats the GPU's work on the same memory, and none of the host's. So feed it by copy_
// into the tensors that the step read, and read results from the tensors that it made. It keeps
// all of those alive.
class CapturedGraph {
 public:
  // It calls `step` once, and none of that work runs. In there, a copy to or from the host throws.
  CapturedGraph(Device device, const std::function<void()>& step);

  // On the current stream. It throws if a CPU tensor that the step read has since changed.
  void replay() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace tensorad::engine
