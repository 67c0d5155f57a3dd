// What running an op needs of a front end's tensor library L. None of it is differentiated.
//
//   Tensor     defined(), dim(), size(i), stride(i), numel(), is_contiguous(), device()
//   Device     is_cpu(), ==, <<; and L::host()
//   Size, Shape, sizes(x)                      sizes may be symbolic
//   is_one(size), expect_equal(a, b), expect_not_negative(size), concrete(size)
//   dtype(x), dtype_name(x)                    the first is empty for a dtype that we do not have
//   data(x), number(x), empty(sizes, dtype, device), set_shape(new tensor, shape)
//   cast(x, dtype), copy(x), dense(x, sizes), fill(x, number)     dense broadcasts
//   Launch(device)                             makes it current; context(is_interruptible), tf32(),
//                                              throw_interruption(), which may return
#pragma once

#include <sstream>
#include <string>

#include "core/error.h"
#include "core/kernel_set.h"

namespace tensorad {

template <class Sizes>
std::string listed(const Sizes& sizes) {
  std::ostringstream text;
  const char* before = "";
  for (const auto& size : sizes) {
    text << before << size;
    before = ", ";
  }
  return "[" + text.str() + "]";
}

// It may stand for a constant on any device.
template <class Tensor>
bool is_host_scalar(const Tensor& tensor) {
  return tensor.dim() == 0 && tensor.device().is_cpu();
}

template <class Function, class Device>
Function* kernel_for(const KernelSetOf<Function>& kernels, const Device& device,
                     bool on_dual_numbers = false) {
  if (device.is_cpu()) return cpu_kernel(kernels, on_dual_numbers);
  if (kernels.cuda == nullptr) {
    fail(Fault::kDevice, "tensorad was built without CUDA, but the tensors are on ", device,
         "; put nvcc on PATH and rebuild");
  }
  return kernels.cuda;
}

}  // namespace tensorad
