#include "torch/aten.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>

#include <algorithm>

#include "torch/interrupts.h"
#include "torch/tensor/stack.h"
#include "torch/threads.h"

#ifdef TENSORAD_WITH_CUDA
#include <c10/cuda/CUDAStream.h>
#endif

namespace tensorad::torch_frontend {
namespace {

constexpr std::array kScalarTypes{at::kHalf, at::kBFloat16, at::kFloat, at::kDouble,
                                  at::kLong, at::kBool,     at::kInt};

}  // namespace

at::ScalarType scalar_type_of(Dtype dtype) { return kScalarTypes[static_cast<int>(dtype)]; }

void parallel_for(int64_t tasks, Context::Task task, const void* closure) {
  at::parallel_for(0, tasks, 1, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) task(closure, index);
  });
}

std::optional<Dtype> Aten::dtype(const Tensor& x) {
  const auto* found = std::ranges::find(kScalarTypes, x.scalar_type());
  if (found == kScalarTypes.end()) return std::nullopt;
  return static_cast<Dtype>(found - kScalarTypes.begin());
}

Tensor Aten::empty(c10::SymIntArrayRef sizes, Dtype dtype, Device device) {
  return at::empty_symint(sizes, at::TensorOptions(device).dtype(scalar_type_of(dtype)));
}

// Our copy takes any strides, so it does not come back here.
Tensor Aten::dense(const Tensor& x, c10::SymIntArrayRef sizes) {
  static const TensorOp& copy = find_tensor_op("_copy");
  if (x.sym_sizes() == sizes && x.is_contiguous()) return x;
  TensorArguments expanded{{x.expand_symint(sizes)}};
  if (expanded.inputs[0].is_contiguous()) return expanded.inputs[0];
  return x.is_floating_point() ? run_tensor_kernel(copy, expanded, {})[0]
                               : expanded.inputs[0].contiguous();
}

Context Aten::Launch::context(bool is_interruptible) {
  Context context{.owner = this, .parallel_for = parallel_for};
  context.workspace = [](void* owner, size_t bytes) {
    auto& own = *static_cast<Launch*>(owner);
    const auto options = at::TensorOptions(own.device_).dtype(at::kByte);
    return own.workspace_.emplace_back(at::empty({static_cast<int64_t>(bytes)}, options))
        .data_ptr();
  };
  if (is_interruptible) {
    watch_.emplace();
    context.interrupted = [](void* owner) {
      auto& watch = static_cast<Launch*>(owner)->watch_;
      return watch && watch->interrupted(signal_handler_raised);
    };
  }
#ifdef TENSORAD_WITH_CUDA
  if (!device_.is_cpu()) context.stream = c10::cuda::getCurrentCUDAStream(device_.index()).stream();
#endif
  return context;
}

Tf32 Aten::Launch::tf32() {
  const auto allows = [](at::Float32Op kind) {
    return at::globalContext().float32Precision(at::Float32Backend::CUDA, kind) ==
           at::Float32Precision::TF32;
  };
  return {allows(at::Float32Op::MATMUL), allows(at::Float32Op::CONV)};
}

}  // namespace tensorad::torch_frontend
