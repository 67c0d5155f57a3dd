// Moving elements between layouts, dtypes and devices.
#include <cmath>
#include <cstring>

#include "engine/tensor/library.h"
#include "rules/tensor/execute.h"

namespace tensorad::engine::detail {
namespace {

ByAxis from_last(const Shape& shape) {
  ByAxis sizes{1, 1, 1, 1, 1, 1, 1, 1};
  std::ranges::reverse_copy(shape, sizes.begin());
  return sizes;
}

Array array_or_constant(const Numeric& x, Device device) {
  if (!x.tensor.defined()) return {{nullptr, x.number, Dtype::kFloat64}};
  if (x.tensor.device() != device) return {{nullptr, x.tensor.item(), Dtype::kFloat64}};
  return array_of<Library>(x.tensor, x.tensor.dtype());
}

size_t bytes_of(const Tensor& x) { return x.numel() * size_of(x.dtype()); }

// Both are contiguous and alike.
void transfer(const Tensor& target, const Tensor& source) {
  refuse_during_capture("a copy between devices");
  const Device device = target.device().is_cpu() ? source.device() : target.device();
  if (!source.device().is_cpu() && source.device() != device)
    Stream::current(source.device()).synchronize();
  const gpu::Guard guard(device);
  gpu::copy_and_wait(Library::data(target), Library::data(source), bytes_of(target),
                     Queue::current(device).stream());
}

void copy_on_device(const Tensor& target, const Tensor& source) {
  static const TensorOp& copy = find_tensor_op("_copy");
  const bool is_alike = source.dtype() == target.dtype() && target.is_contiguous();
  if (is_alike && target.device().is_cpu() && source.is_contiguous() &&
      source.numel() == target.numel() && bytes_of(target) < (1 << 18)) {
    std::memcpy(target.state().data, Library::data(source), bytes_of(target));
  } else if (is_alike && is_floating(target.dtype()) && !source.state().has_negative_stride) {
    map_into(copy, target, source, 0, 0);
  } else {
    map_elements(ElementOp::kCopy, target.shape(), source, 0, target);
  }
}

}  // namespace

void map_elements(ElementOp op, const Shape& shape, const Numeric& a, const Numeric& b,
                  const Tensor& result, int64_t line_length, int64_t line_stride) {
  const Device device = result.device();
  launch(map_elements_kernels, device,
         {{},
          op,
          from_last(shape),
          {array_or_constant(a, device), array_or_constant(b, device),
           array_of<Library>(result, result.dtype())},
          line_length,
          line_stride});
}

void map_into(const TensorOp& formula, const Tensor& result, const Tensor& a, const Numeric& b,
              double parameter) {
  Library::Launch own(result.device());
  TensorCall call{own.context(),
                  formula.formula,
                  result.dtype(),
                  {.parameter = parameter},
                  from_last(result.shape())};
  call.inputs[0] = array_of<Library>(a, a.dtype());
  call.inputs[1] = array_or_constant(b, result.device());
  call.outputs[0] = array_of<Library>(result, result.dtype());
  kernel_for(*formula.kernels, result.device())(call);
}

// NOLINTNEXTLINE(misc-no-recursion): what it makes dense stays on its device
void copy_into(const Tensor& target, const Tensor& source) {
  if (target.numel() == 0) return;
  if (target.device() == source.device()) {
    copy_on_device(target, source);
  } else if (is_host_scalar(source) && is_floating(source.dtype())) {
    Library::fill(target, source.item());  // by value, without a wait
  } else if (target.is_contiguous() && target.dtype() == source.dtype() &&
             target.numel() == source.numel()) {
    transfer(target, Library::dense(source, source.shape()));
  } else {
    const Tensor arrived = Library::empty(source.shape(), source.dtype(), target.device());
    transfer(arrived, Library::dense(source, source.shape()));
    copy_on_device(target, arrived);
  }
}

void Library::fill(const Tensor& x, double number) {
  if (number != 0 || std::signbit(number) || !x.is_contiguous()) {
    map_elements(ElementOp::kCopy, x.shape(), number, 0, x);
  } else if (x.device().is_cpu()) {
    std::memset(data(x), 0, bytes_of(x));
  } else {
    const gpu::Guard guard(x.device());
    gpu::clear(data(x), bytes_of(x), Queue::current(x.device()).stream());
  }
}

}  // namespace tensorad::engine::detail
