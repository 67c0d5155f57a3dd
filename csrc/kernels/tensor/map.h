// The driver of elementwise work. A Kernel has
//   kInputs, kOutputs, role(i)   its operands, inputs first
//   operator()(in, out)          on Lanes of each
#pragma once

#include "core/launch.h"
#include "kernels/tensor/space.h"
#include "kernels/tensor/storage.h"

namespace tensorad::TENSORAD_TARGET::tensor {

// The chunks of a kernel's first kCount inputs, on their way from memory.
template <class S, class Kernel, int kCount = Kernel::kInputs>
struct Fetched : Fetched<S, Kernel, kCount - 1> {
  Raw<S, Stored<S, Kernel::role(kCount - 1)>> raw;
};
template <class S, class Kernel>
struct Fetched<S, Kernel, 0> {};

// Moves a chunk of each operand. `stride` has each one's step between the chunk's elements.
template <class S, class Kernel>
struct Ports {
  using V = Lanes<Real<S>>;
  static constexpr int kInputs = Kernel::kInputs;
  static constexpr int kOutputs = Kernel::kOutputs;

  Port port[kInputs + kOutputs];

  explicit Ports(const Array* operands) {
    for (int i = 0; i < kInputs + kOutputs; ++i) port[i] = operands[i].port;
  }

  template <class At>
  TENSORAD_INLINE void start(const At& at, const int64_t* stride, Fetched<S, Kernel>& into) const {
    unrolled<kInputs>([&]<int kI> {
      static_cast<Fetched<S, Kernel, kI + 1>&>(into).raw =
          fetch<S, Stored<S, Kernel::role(kI)>>(port[kI], at.offset[kI], stride[kI], at.count);
    });
  }

  // Calls body(part, in, out) for each part of the chunk, and stores the outputs.
  template <class At, class Body>
  TENSORAD_INLINE void finish(const At& at, const int64_t* stride,
                              const Fetched<S, Kernel>& fetched, Body body) const {
    V results[kOutputs + 1][kParts<S>];
    TENSORAD_UNROLL
    for (int part = 0; part < kParts<S>; ++part) {
      V in[kInputs];
      V out[kOutputs + 1] = {};
      unrolled<kInputs>([&]<int kI> {
        using E = Stored<S, Kernel::role(kI)>;
        const auto& raw = static_cast<const Fetched<S, Kernel, kI + 1>&>(fetched).raw;
        const bool is_repeated = std::same_as<decltype(at.count), Whole<S>> && stride[kI] == 0;
        in[kI] = is_repeated ? widen<S, E>(port[kI], raw, 0) : widen<S, E>(port[kI], raw, part);
      });
      body(part, in, out);
      unrolled<kOutputs>([&]<int kI> { results[kI][part] = out[kI]; });
    }
    unrolled<kOutputs>([&]<int kI> {
      constexpr int kPlace = kInputs + kI;
      if (port[kPlace].data == nullptr) return;
      store<S, Stored<S, Kernel::role(kPlace)>>(port[kPlace], at.offset[kPlace], stride[kPlace],
                                                at.count, results[kI]);
    });
  }
};

// Less than this is not worth a CPU thread.
inline constexpr int64_t kTaskElements = 1 << 15;

template <class S, class Kernel>
struct Mapping {
  Kernel kernel;
  Ports<S, Kernel> ports;
  Space<Kernel::kInputs + Kernel::kOutputs> space;
};

}  // namespace tensorad::TENSORAD_TARGET::tensor

#ifdef __CUDACC__
#include "kernels/tensor/map_cuda.cuh"
#else
#include "kernels/tensor/map_cpu.h"
#endif

namespace tensorad::TENSORAD_TARGET::tensor {

// `operands` are the kernel's inputs and then its outputs.
template <class S, class Kernel>
void map(const TensorCall& call, const Array* operands, const Kernel& kernel) {
  int lead = Kernel::kInputs;
  while (lead + 1 < Kernel::kInputs + Kernel::kOutputs && operands[lead].port.data == nullptr)
    ++lead;
  Mapping<S, Kernel> job{kernel, Ports<S, Kernel>(operands), {call.sizes, -1, operands, lead}};
  job.space.take_steps_of(kChunk<S>);
  if (job.space.items > 0) run_map(call.context, job);
}

// The call's first inputs and then its first outputs, as the drivers take them.
template <int kInputs, int kOutputs>
std::array<Array, kInputs + kOutputs> operands_of(const TensorCall& call) {
  std::array<Array, kInputs + kOutputs> operands;
  for (int i = 0; i < kInputs; ++i) operands[i] = call.inputs[i];
  for (int i = 0; i < kOutputs; ++i) operands[kInputs + i] = call.outputs[i];
  return operands;
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
