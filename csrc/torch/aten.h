// ATen as the tensor library that rules/library.h asks for.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>

#include <optional>
#include <string>
#include <vector>

#include "core/interrupt_watch.h"
#include "kernels/tensor/call.h"

namespace tensorad::torch_frontend {

at::ScalarType scalar_type_of(Dtype dtype);

struct Aten {
  using Tensor = at::Tensor;
  using Device = at::Device;
  using Size = c10::SymInt;
  using Shape = c10::SymDimVector;

  static Device host() { return at::kCPU; }
  static c10::SymIntArrayRef sizes(const Tensor& x) { return x.sym_sizes(); }
  static bool is_one(const Size& size) { return TORCH_GUARD_OR_FALSE(size.sym_eq(1)); }
  static bool expect_equal(const Size& a, const Size& b) {
    return a.sym_eq(b).expect_true(__FILE__, __LINE__);
  }
  static bool expect_not_negative(const Size& size) {
    return size.sym_ge(0).expect_true(__FILE__, __LINE__);
  }
  static int64_t concrete(const Size& size) { return size.expect_int(); }

  static std::optional<Dtype> dtype(const Tensor& x);
  static std::string dtype_name(const Tensor& x) {
    return c10::str(c10::getDtypeNames(x.scalar_type()).first);
  }
  static void* data(const Tensor& x) { return const_cast<void*>(x.const_data_ptr()); }
  static double number(const Tensor& x) { return x.item<double>(); }

  static Tensor empty(c10::SymIntArrayRef sizes, Dtype dtype, Device device);
  static Tensor empty(at::IntArrayRef sizes, Dtype dtype, Device device) {
    return empty(c10::fromIntArrayRefKnownNonNegative(sizes), dtype, device);
  }
  static void set_shape(const Tensor& x, const Shape& shape) {
    x.unsafeGetTensorImpl()->set_sizes_contiguous(C10_AS_INTARRAYREF_SLOW(shape));
  }

  static Tensor cast(const Tensor& x, Dtype to) { return x.to(scalar_type_of(to)); }
  static Tensor copy(const Tensor& x) { return x.clone(at::MemoryFormat::Contiguous); }
  static Tensor dense(const Tensor& x, c10::SymIntArrayRef sizes);
  static Tensor dense(const Tensor& x, at::IntArrayRef sizes) {
    return x.expand(sizes).contiguous();
  }
  static void fill(const Tensor& x, double number) { x.fill_(number); }

  // Its workspace lasts until the call returns; the allocator orders its reuse on the stream.
  class Launch {
   public:
    explicit Launch(Device device) : device_(device), guard_(device) {}

    Context context(bool is_interruptible);
    static void throw_interruption() {}  // Python raises it on return
    static Tf32 tf32();

   private:
    Device device_;
    c10::DeviceGuard guard_;
    std::vector<Tensor> workspace_;
    std::optional<InterruptWatch> watch_;
  };
};

}  // namespace tensorad::torch_frontend
