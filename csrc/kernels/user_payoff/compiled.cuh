// Launches the kernel that NVRTC made of a user's payoff. Only price.cpp includes this.
#pragma once

#include "kernels/user_payoff/cuda_source.h"
#include "kernels/user_payoff/loops.h"

namespace tensorad::cuda {

// The Code of a loop that the host only fills in.
struct CompiledLater {
  static constexpr int kAssets = 0;
  static constexpr bool kIsBrief = false;
};

template <class S, class Model>
user_payoff::LoopChoice loop_choice(int assets, bool has_gradients, bool is_quick) {
  const char* number = kDepth<S> > 0 ? "Dual<double>" : sizeof(S) == 4 ? "float" : "double";
  const char* model = Model::kHasAssets                  ? "MultiGbm"
                      : std::same_as<Model, Heston<S>>   ? "Heston"
                      : std::same_as<Model, LocalVol<S>> ? "LocalVol"
                                                         : "Gbm";
  constexpr size_t kBytes = sizeof(UserLoop<S, Model, CompiledLater, false, false>);
  return {number, model, assets, has_gradients, is_quick, kBytes};
}

// sum_by_teams, where `loop` points to the kernel's first argument.
inline const double* sum_by_compiled(const Context& context, Work work, TeamNeeds needs,
                                     const user_payoff::Pass& pass,
                                     const user_payoff::LoopChoice& choice, const void* loop) {
  int device = 0;
  driver::check(cudaGetDevice(&device));
  // The launch of the Setup has made the device's context current on this thread.
  const LoadedKernel& kernel = user_payoff::loaded_kernel(pass, choice, device);
  return driver::sum_by_warps(
      context, work, needs,
      [&](size_t shared_bytes) { return kernel.resident_blocks(driver::kThreads, shared_bytes); },
      [&](int64_t blocks, size_t shared_bytes, const driver::TeamPlan& plan) {
        const void* arguments[] = {loop, &plan};
        kernel.launch(blocks, driver::kThreads, shared_bytes, context.stream, arguments);
      });
}

template <template <class> class Model>
user_payoff::LoopChoice choice_by_number(int number, int assets, bool has_gradients,
                                         bool is_quick) {
  if (number == 0) return loop_choice<float, Model<float>>(assets, has_gradients, is_quick);
  if (number == 1) return loop_choice<double, Model<double>>(assets, has_gradients, is_quick);
  return loop_choice<Dual<double>, Model<Dual<double>>>(assets, has_gradients, is_quick);
}

}  // namespace tensorad::cuda

std::string tensorad::user_payoff::source_of_loop(std::string_view text, int model, int number,
                                                  bool has_gradients, bool is_quick) {
  using namespace cuda;
  const std::array choosers{choice_by_number<Gbm>, choice_by_number<Heston>,
                            choice_by_number<LocalVol>, choice_by_number<MultiGbm>};
  const Program& program = read_program(text);
  const PassKind with_gradients = is_quick && model == 0 ? kTangent : kReverse;
  const int assets = static_cast<int>(larger<int64_t>(program.count[kAssets], 1));
  return cuda_source(program.passes[has_gradients ? with_gradients : kValue],
                     choosers.at(model)(number, assets, has_gradients, is_quick));
}
