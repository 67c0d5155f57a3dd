// Loading named tensors into those of a module or an optimiser.
#pragma once

#include <tensorad/engine/autograd.h>

namespace tensorad::engine::detail {

// All that can fail comes before the first write.
inline void assign_all(const char* label, const NamedTensors& targets,
                       const NamedTensors& sources) {
  for (const auto& [name, source] : sources) {
    if (!targets.contains(name)) fail(Fault::kValue, label, ": there is no place for '", name, "'");
  }
  const NoGrad no_grad;
  Tensors ready;
  for (const auto& [name, target] : targets) {
    const auto found = sources.find(name);
    if (found == sources.end()) fail(Fault::kValue, label, ": '", name, "' is missing");
    const Tensor& source = found->second;
    if (source.shape() != target.shape()) {
      fail(Fault::kValue, label, ": '", name, "' must have shape ", target.shape(), ", but has ",
           source.shape());
    }
    static_cast<void>(target.mutable_data());  // it throws if the target cannot be written
    ready.push_back(source.to(target.device()).to(target.dtype()).clone());  // it may be a target
  }
  for (size_t i = 0; const auto& [name, target] : targets) target.copy_(ready[i++]);
}

}  // namespace tensorad::engine::detail
